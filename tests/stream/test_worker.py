"""The worker as a process, on real Kafka, Redis and Triton."""

import json
import time

import pytest
from msgspec.structs import replace

from core.codec import encode
from core.events import Click, Impression, Rating
from core.registry import Registry
from tests.live import T, eventually, visit


@pytest.mark.parametrize("max_batch", [7, 8192])
def test_live_scores_equal_offline_ones_whatever_the_batch_size(live, shared_traffic, max_batch):
    events = shared_traffic[: 1500 if max_batch == 7 else None]
    live.send(events)
    live.start_worker({"worker.max_batch": str(max_batch)})
    live.settle()
    live.assert_equals_score(events)


def test_without_triton_the_worker_scores_alike_in_its_own_process(live, shared_traffic):
    live.send(shared_traffic[:3000])
    worker = live.start_worker({"triton.url": ""})
    live.settle()
    live.assert_equals_score(shared_traffic[:3000])
    assert "own process" in worker.child.log_tail()


def test_repeats_change_nothing(live, shared_traffic):
    events = shared_traffic[:2000]
    live.send(events)
    live.start_worker()
    live.settle()
    eventually(lambda: max(map(len, live.stored().values())) < 5000)
    before, interests = live.stored(), len(live.read(live.topics.interests))
    recent = [event for event in events[-50:] if event.user]
    live.send(recent + [replace(event, ts=event.ts + 5000) for event in recent])
    live.settle()
    assert live.stored() == before
    assert len(live.read(live.topics.interests)) == interests
    scores = {}
    for prediction in live.clicks():
        assert scores.setdefault(prediction["impression"], prediction["p_click"]) == pytest.approx(
            prediction["p_click"], abs=1e-5
        )


def test_bad_messages_become_dead_letters_and_their_neighbours_are_scored(live):
    good = visit("u", 0, 12)
    ahead = replace(good[0], id="ahead", ts=int(time.time() * 1000) + 10**9)
    bad = [
        b"{",
        b"\xff\xfe",
        None,
        b'{"type":"browse","id":"x","user":"u","ts":[]}',
        b"\1" * 800_000,
        encode(ahead),
    ]
    live.send_raw(
        [message for pair in zip(map(encode, good), bad * 2, strict=True) for message in pair], b"u"
    )
    worker = live.start_worker()
    live.settle()
    live.assert_equals_score(good)
    letters = sorted(live.dead_letters(), key=lambda letter: letter["offset"])
    assert [letter["offset"] for letter in letters] == list(range(1, 24, 2))
    assert {letter["topic"] for letter in letters} == set(live.topics.events)
    assert (letters[0]["value"], letters[1]["value_base64"]) == ("{", "//4=")
    assert letters[3]["field"] == letters[5]["field"] == "ts"
    assert letters[4]["truncated"]
    assert worker.metric("dead_letters_total", reason="ts") == 4


def test_the_unknown_and_the_odd_get_scores(live):
    zero = "00000000-0000-0000-0000-000000000000"
    events = [
        Click(id="early", user="new", ts=T, impression="later"),
        Click(id="orphan", ts=T, impression="never"),
        Rating(id="r", user="new", ts=T, item="book", rating=4),
        Impression(id="later", user="new", ts=T + 1, ad="new", campaign="new", categories=("new",)),
        Impression(id="nobody", ts=T + 2, ad="a1", campaign="c0", context={"new": "new"}),
        *visit(zero, 0, 4),
    ]
    live.send(events)
    worker = live.start_worker()
    live.settle()
    live.assert_equals_score(events)
    assert all(0.001 < prediction["p_click"] < 0.5 for prediction in live.clicks())
    assert [p["impression"] for p in live.clicks() if p["personalised"]] == ["later"]
    assert len(live.stored()) == 1
    assert worker.metric("unknown_ids_total", field="campaign") == 1


def test_a_late_event_sees_nothing_after_its_own_time(live):
    events = visit("u", 0, 30)
    live.start_worker()
    live.send(events[:9] + events[10:])
    live.settle()
    live.send(events[9:10])
    live.settle()
    live.send([replace(event, id=f"twin-{event.id}", user="twin") for event in events[:10]])
    live.settle()
    scores = {prediction["impression"]: prediction["p_click"] for prediction in live.clicks()}
    assert scores["u-9"] == pytest.approx(scores["twin-u-9"], abs=1e-5)
    assert live.interests()["u"]["ts"] == events[-1].ts


def test_histories_are_trimmed_and_expire_even_for_a_bot(live):
    events = visit("bot", 0, 20_000) + visit("u", 0, 10)
    live.send(events)
    worker = live.start_worker()
    live.settle()
    live.assert_equals_score(events)
    eventually(lambda: max(map(len, live.stored().values())) < 100 * 28)
    assert all(0 < ttl_s <= 30 * 86_400 for _, ttl_s in live.histories().values())
    assert worker.metric("capped_scores_total") == 0
    live.send(events[101:102])
    live.settle()
    assert worker.metric("capped_scores_total") == 1


def test_without_a_model_histories_are_kept_and_impressions_wait(
    live, shared_registry, shared_traffic, tmp_path
):
    events, registry = shared_traffic[:2000], Registry(str(tmp_path / "empty"))
    live.send(events)
    worker = live.start_worker({"registry": registry.location, "triton.url": ""})
    eventually(lambda: len(live.stored()) == len({event.user for event in events} - {None}))
    status, reason = worker.get("/ready")
    assert (status, worker.get("/live")[0]) == (503, 200)
    assert "clickwake train" in reason
    assert (live.clicks(), live.lag()) == ([], len(events))
    registry.publish(shared_registry.load().bundle)
    live.settle()
    live.assert_equals_score(events)


def test_an_emptied_redis_is_rebuilt_without_publishing_again(live, shared_traffic):
    events = shared_traffic[:6000]
    worker = live.start_worker()
    live.send(events[:2000])
    live.settle()
    live.wipe_redis()
    live.send(events[2000:4000])
    live.settle()
    assert worker.metric("rebuilt_messages_total") == 2000
    worker.child.stop()
    live.wipe_redis()
    live.send(events[4000:])
    live.start_worker()
    live.settle()
    live.assert_equals_score(events)
    assert len(live.clicks()) == sum(isinstance(event, Impression) for event in events)


def test_a_killed_worker_loses_nothing_and_its_replay_scores_alike(live, shared_traffic):
    live.send(shared_traffic)
    first = live.start_worker({"worker.max_batch": "64", "worker.session_timeout_s": "6"})
    eventually(lambda: first.metric("messages_total") > 3000)
    first.child.kill()
    assert live.lag() > 0
    live.start_worker()
    live.settle()
    live.assert_equals_score(shared_traffic)


def test_sigterm_finishes_the_batches_in_hand_so_nothing_is_published_twice(live, shared_traffic):
    live.send(shared_traffic)
    first = live.start_worker({"worker.max_batch": "64"})
    eventually(lambda: first.metric("messages_total") > 1000)
    first.child.stop()
    assert first.child.exit_code == 0
    assert all(json.loads(line)["level"] == "INFO" for line in first.child.log_tail().splitlines())
    assert live.lag() > 0
    live.start_worker()
    live.settle()
    live.assert_equals_score(shared_traffic)
    assert len(live.clicks()) == sum(isinstance(event, Impression) for event in shared_traffic)
