import numpy as np
import pytest
import torch

from core.bundle import Bundle
from core.kernel import Sequences
from core.labels import label
from core.predictor import Predictor
from core.refiner import Refiner, latest
from training.loop import seeded
from training.metrics import interest_outcomes
from training.refiner import Network, refined

RAGGED = Sequences(
    *(np.array(own, np.int32) for own in ([5, 6, 7, 8, 9, 4], [0, 1, 3, 3, 6], [0, 0, 2, 3, 4, 4]))
)


@pytest.fixture(scope="module")
def model(shared_registry, shared_traffic):
    histories = label(shared_traffic, 3_600_000).impressions.histories
    return Predictor(shared_registry.load().bundle), histories.take(np.arange(12_000) % len(histories.start))


def test_the_last_step_of_an_empty_history_is_an_empty_bag():
    bags = latest(RAGGED)
    assert [bag.tolist() for bag in np.split(bags.tokens, bags.offsets[1:-1])] == [
        [],
        [6, 7],
        [],
        [8, 9, 4],
        [],
    ]


def test_it_is_served_as_it_was_trained():
    with seeded(0, 1):
        tastes, scores = torch.randn(5, 32), torch.randn(5, 7)
        network = Network(10, np.array([4, 0, 2]), tastes, RAGGED)
        torch.nn.init.normal_(network.output, std=0.1)
    trained = network(scores, tastes, RAGGED).detach().numpy()
    served = scores.numpy().copy()
    Refiner(network.arrays()).correct(served, tastes.numpy(), RAGGED)
    assert not np.allclose(served, scores.numpy(), atol=0.01)
    np.testing.assert_allclose(served, trained, atol=1e-4)


def test_it_learns_what_the_model_missed_and_is_left_out_when_there_is_nothing_to_learn(model):
    predictor, histories = model
    random = np.random.default_rng(0)
    by_length = (histories.lengths > 8).astype(np.int64)
    scores = np.concatenate([own for _, own in predictor.campaign_scores(histories)])
    as_predicted = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    with seeded(0, 1):
        assert refined(predictor, histories, as_predicted, random) is predictor.bundle
        better = Predictor(Bundle.from_files(refined(predictor, histories, by_length, random).files()))
    before, after = (
        interest_outcomes(own.campaign_scores(histories), by_length)[:, 0].mean()
        for own in (predictor, better)
    )
    assert after < before / 2
