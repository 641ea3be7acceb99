import msgspec
import numpy as np
import pytest

from core.errors import ClickwakeError, NoExamplesError
from core.events import Consent, Impression, Privacy
from core.times import HOUR_MS
from tests.training.content.logs import SMALL, simulation, small_examples
from training.content.evaluate import predict
from training.content.examples import worded
from training.content.train import fit

BRIEF = SMALL.model_copy(update={"epochs": 1})


def shown(examples):
    keywords = np.split(examples.keywords.values, examples.keywords.offsets[1:-1])
    return sorted(
        (ts, examples.texts[query], [examples.texts[each] for each in own])
        for ts, query, own in zip(examples.times_ms.tolist(), examples.queries, keywords, strict=True)
    )


def test_each_allowed_impression_keeps_its_own_words_in_any_order():
    events = list(simulation())[:3000]
    impressions = [event for event in events if isinstance(event, Impression)]
    for event in impressions[::5]:
        event.privacy = Privacy(gpc=True)
    refuser = next(event.user for event in impressions[1:] if event.user)
    until_ms = events[2500].ts
    log = [
        *reversed(events),
        *events[:500],
        Consent(id="no", user=refuser, ts=events[-1].ts, personalised=False),
    ]
    examples = worded(log, (), HOUR_MS, until_ms)
    assert examples.end_ms < until_ms
    assert shown(examples) == sorted(
        (event.ts, event.query or "", list(event.keywords))
        for event in impressions
        if not event.privacy and event.user != refuser and event.ts + HOUR_MS <= examples.end_ms
    )


def test_what_only_one_user_searches_for_stays_out_of_the_bundle():
    events = list(simulation())[:4000]
    impressions = [event for event in events if isinstance(event, Impression) and event.user]
    for event in impressions:
        event.query = "rare ailment" if event.user == impressions[0].user else "common ailment"
    assert sum("rare" in event.query for event in impressions) >= SMALL.min_word_count
    bundle = fit(worded(events, (), HOUR_MS), BRIEF)
    assert {"rare", "common", "ailment"} & set(bundle.words) == {"common", "ailment"}
    assert bundle.files() == fit(worded(reversed(events), (), HOUR_MS), BRIEF).files()


@pytest.mark.parametrize(
    "changes", [{"schedule": "pretrain"}, {"auxiliary_steps": 0.5}, {"schedule": "main-only"}]
)
def test_every_schedule_undoes_down_sampling(changes):
    examples = small_examples().take(slice(2000))
    bundle = fit(examples, BRIEF.model_copy(update=changes | {"min_click_share": 0.6}))
    _, p_click, clicked = predict(bundle, examples)
    assert p_click.mean() == pytest.approx(clicked.mean(), rel=0.02)
    assert abs(bundle.calibration.intercept - (1 - bundle.calibration.slope) * np.log(0.3 / 0.7)) < 0.4
    assert bundle.arrays["attention"].any() == (changes != {"schedule": "main-only"})


def test_too_few_keywords_are_refused_with_advice():
    with pytest.raises(ClickwakeError, match=r"with keywords.*longer log"):
        fit(small_examples().take(slice(20)), SMALL)
    events = list(simulation())[:2000]
    plain = [msgspec.structs.replace(e, keywords=()) if isinstance(e, Impression) else e for e in events]
    with pytest.raises(NoExamplesError, match="has `keywords`"):
        worded(plain, (), HOUR_MS)
