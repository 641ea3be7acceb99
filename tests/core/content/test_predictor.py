import numpy as np
import pytest
import torch
from scipy.special import expit

from core import steps as step
from core.ads import Ad
from core.bundle import Bundle
from core.content import ContentBundle, ContentPredictor
from core.errors import ClickwakeError
from core.events import Browse, Click, Impression
from core.journal import Journal
from core.times import DAY_MS
from tests.training.content.logs import SMALL, simulation, small_bundle, small_examples
from training.content.dataset import Dataset
from training.content.network import ContentNetwork

NOW_MS = 1_767_225_600_000


@pytest.fixture(scope="module")
def predictor():
    return ContentPredictor(ContentBundle.from_files(small_bundle().files()))


def history(*events):
    return Journal(events).timeline().current()


def page(before_ms, *categories):
    return Browse(id=f"b{before_ms}", user="u", ts=NOW_MS - before_ms, categories=categories)


def test_it_equals_the_torch_network(predictor, monkeypatch):
    monkeypatch.setattr("core.content.predictor.SHOWN_KEYWORDS", 9)
    examples, bundle = small_examples(), predictor.bundle
    data, ads = Dataset(examples, SMALL, bundle.design), {step.tag(ad.id): ad for ad in simulation().ads}
    network = ContentNetwork(len(data.terms), SMALL).eval()
    network.load_state_dict({name: torch.tensor(bundle.arrays[name]) for name in network.state_dict()})
    rows = np.arange(0, len(data.shown_in), 97)
    with torch.no_grad():
        raw = network(data.batch(rows, main=True), main=True).numpy()
        whole = data.batch(data.shown_in[rows], main=False)
        attention = network.attended(network.asking(whole), whole.offered)[1].numpy()

    p_click, weights = [], []
    for row, shown in zip(rows, data.shown_in[rows], strict=True):
        own = examples.take([shown])
        ad = ads[step.ad(own.impressions.histories.words, own.impressions.at[0])]
        asked = own.texts[own.queries[0]], own.impressions.histories, own.times_ms[0]
        _, wording = predictor.wordings([simulation().ads[0], ad], *asked)
        found = {each.keyword: each.p for each in wording.keywords}
        p_click.append(found[examples.texts[examples.keywords.values[row]]])
        weights += [word.weight for word in wording.words]
    expected = expit(bundle.calibration.slope * raw + bundle.calibration.intercept)
    np.testing.assert_allclose(p_click, expected, atol=1e-5)
    np.testing.assert_allclose(weights, attention, atol=1e-5)
    assert np.ptp(attention[: whole.offered.offsets[1]]) > 0.001


def test_interests_are_the_pages_seen_and_the_ads_clicked_strictly_before(predictor):
    def interests(*events):
        words, weights = predictor.terms.of_users(history(*events), np.array([NOW_MS]))
        return {predictor.bundle.words[n - 1]: w for n, w in zip(words.values, weights, strict=True)}

    outside = page(31 * DAY_MS, "IAB2"), page(0, "IAB8"), page(-1, "IAB8")
    found = interests(*outside, page(9, "IAB17"), page(8, "IAB19", "unheard of"))
    assert found.keys() == {"iab17", "iab19"}
    assert found["iab19"] > found["iab17"] == pytest.approx(1 - found["iab19"])

    shown = Impression(id="i", user="u", ts=NOW_MS - 5, ad="a0", campaign="c0")
    assert interests(shown) == interests(shown, Click(id="k", user="u", ts=NOW_MS, impression="i")) == {}
    assert {"running", "shoes"} < interests(
        shown, Click(id="k", user="u", ts=NOW_MS - 1, impression="i")
    ).keys()


def test_unknown_words_and_bare_ads_are_ordinary(predictor):
    text = "Zorbing ☀️ 热气球, free returns"
    ads = [
        Ad(id="x", campaign="c"),
        Ad(id="y", campaign="c", text=text),
        Ad(id="z", campaign="c", keywords=("?",)),
    ]
    bare, strange, wordless = predictor.wordings(ads, "मुफ़्त", history(page(1, "new")), NOW_MS)
    assert (bare.keywords, bare.words, wordless.words) == ([], [], [])
    assert {each.keyword for each in strange.keywords} == {"Zorbing ☀️ 热气球", "free returns"}
    assert all(0.1 < each.p < 0.6 for each in strange.keywords + wordless.keywords)
    assert [text[word.start : word.end] for word in strange.words] == [word.word for word in strange.words]
    assert sum(word.weight for word in strange.words) == pytest.approx(1)
    assert predictor.wordings(ads, "मुफ़्त") == [bare, strange, wordless]
    assert predictor.wordings([]) == []


def test_a_bundle_of_another_task_is_refused():
    with pytest.raises(ClickwakeError, match="its task is 'content'"):
        Bundle.from_files(small_bundle().files())
