"""Training on a GPU, as far as it can be checked without one."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from clickwake.simulator import Traffic, simulate
from core.errors import ClickwakeError
from core.settings import Settings
from core.tasks import TASKS as NAMES
from training import loop
from training.tasks import TASKS

BRIEF = {
    **{f"{section}.epochs": "1" for section in ("training", "content", "rating")},
    "training.windows": (2, 4),
    "training.imbalance": "smote",
    "training.min_click_share": "0.5",
    "rating.imbalance": "smote",
    "rating.ablation": "false",
    "rating.refit": "false",
    "rating.steps": "2",
    "training.dropout": "0",
    "content.dropout": "0",
    "content.hidden": "16",
}
every_task = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def fit():
    traffic = Traffic(users=40, events=900, click_rate=0.3, keyword_share=0.5, ratings=300, products=20)
    simulation = simulate(traffic)
    events = list(simulation)

    def fit(name, *, gpu):
        task, settings = TASKS[name], Settings().replace(BRIEF | {"training.gpu": gpu})
        examples = task.examples(events, simulation.ads, settings)
        bundle = task.fit(examples, task.recipe(settings), on_progress=None)
        return task.predict(bundle, examples).predicted

    return fit


class Apart(TorchFunctionMode):
    """The CPU, except that it shares no memory with numpy."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function == torch.Tensor.is_cpu.__get__:
            return False
        assert function is not torch.Tensor.__array__
        assert function is not torch.Tensor.numpy or kwargs == {"force": True}
        return function(*args, **kwargs or {})


@every_task
def test_a_whole_run_needs_no_memory_shared_with_numpy(name, fit, monkeypatch):
    expected = fit(name, gpu=False)
    monkeypatch.setattr(loop, "_gpu", Apart)
    monkeypatch.delattr(torch, "from_numpy")
    assert fit(name, gpu=True) == pytest.approx(expected, abs=0.01)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
@every_task
def test_a_missing_gpu_is_named(name, fit):
    with pytest.raises(ClickwakeError, match="ask for a GPU"):
        fit(name, gpu=True)


def test_a_task_can_stay_on_the_cpu():
    settings = Settings().replace({"training.gpu": "true", "rating.gpu": "false"})
    assert [TASKS[name].recipe(settings).gpu for name in NAMES] == [True, True, False]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@every_task
def test_a_gpu_learns_much_the_same(name, fit):
    assert fit(name, gpu=True).mean() == pytest.approx(fit(name, gpu=False).mean(), rel=0.05)
