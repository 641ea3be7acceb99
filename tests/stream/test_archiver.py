"""The archiver role, on a real Kafka."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import polars as pl
import pytest
from msgspec.structs import replace

from clickwake.local.roles import role
from clickwake.topics import Sender
from core.archive import Archive
from core.archive.store import Store
from core.codec import encode
from core.consent import Standing
from core.errors import OutageError
from core.events import Erase, Impression, Privacy
from core.predictions import ClickPrediction
from core.privacy import Pseudonyms
from stream.archiver import metrics
from stream.consent_topic import ConsentTopic
from stream.outlet import Records
from stream.spans import Seat, Spans
from tests.live import T, eventually, visit


@pytest.fixture
def site(live, tmp_path):
    quick = {"archive.flush_every_s": "0.1", "archive.purge_every_s": "0", "worker.session_timeout_s": "6"}
    return live.beside({"archive.location": str(tmp_path / "archive"), **quick})


def start(site, name):
    child = role("archiver", site.overrides, site.folder.with_name(f"{name}.log"))
    site.callback(child.kill)
    return child.start()


def until(condition, child):
    def holds():
        assert child.running, child.log_tail()
        return condition()

    eventually(holds, 60)


def ids(events):
    return sorted(event.id for event in events)


def state(site, user, standing):
    """Speak as a worker does once it has heard a choice."""
    records = ConsentTopic(site.settings).records({Pseudonyms(site.settings.privacy).of(user): standing})
    with Sender(site.settings) as sender:
        sender.publish(site.topics.consent, records)


def test_consent_holds_whoever_hears_it_first_and_through_outages_of_the_store_and_mysql(site, dead_database):
    site = site.beside(dead_database)
    archive, folder = Archive(site.settings), Path(site.settings.archive.location)
    private = Impression(id="private", ts=T, ad="a", campaign="c", privacy=Privacy(gpc=True))
    events = [event for user in ("kept", "early", "late", "erased") for event in visit(user, 0, 6)]
    shown = [event for event in [*events, private] if isinstance(event, Impression)]
    made = [ClickPrediction(e.id, e.user, e.ts, "a", "c", 0.5, False, bool(e.user), "1") for e in shown]
    state(site, "early", Standing(False, T, T))
    site.send([*events, private, replace(events[0], id="future", ts=T * 3)])
    site.send_raw([b"junk", None])
    with Sender(site.settings) as sender:
        values = [b"junk", *map(encode, made)]
        sender.publish(site.topics.clicks, Records([None] * len(values), values))

    folder.touch()
    child = start(site, "only")
    until(lambda: "Storage is unavailable" in child.log_tail(), child)
    until(lambda: "Mysql is unavailable" in child.log_tail(), child)
    folder.unlink()
    until(lambda: archive.watermark_ms() == T + 5000, child)
    assert ids(archive.events()) == ids(event for event in events if event.user != "early")
    assert sorted(archive.predictions()["user"]) == ["erased"] * 3 + ["kept"] * 3 + ["late"] * 3

    state(site, "late", Standing(False, T + 9000, T + 9000))
    site.send([Erase(id="e", user="erased", ts=T + 9000), *visit("erased", 0, 6)])
    until(lambda: archive.erased("late", T + 9000) and archive.erased("erased", T + 9000), child)
    child.stop()
    held = str([pl.read_parquet(path).rows() for path in folder.rglob("*.parquet")])
    assert [user for user in ("kept", "early", "late", "erased", "private") if user in held] == ["kept"]
    assert child.exit_code == 0


def test_each_event_is_archived_once_through_a_freeze_a_takeover_and_a_kill(site):
    archive, store, sent = Archive(site.settings), Store(site.settings.archive.location), []

    def send():
        events = [event for user in range(20) for event in visit(f"u{user}", len(sent), 25)]
        site.send(events)
        sent.extend(events)

    def archived(child):
        until(lambda: sum(store.latest().offsets.values()) == len(sent), child)

    first = start(site, "first")
    send()
    archived(first)
    send()
    first.freeze()
    second = start(site, "second")
    send()
    archived(second)
    send()
    first.thaw()
    send()
    second.kill()
    send()
    archived(first)
    assert ids(archive.events()) == ids(sent)


def test_a_topic_that_is_unseen_or_short_for_a_moment_is_an_outage(site):
    async def ask():
        async with aclosing(Spans(site.settings, metrics.EXPIRED)) as spans:
            with pytest.raises(OutageError, match="no topic"):
                await spans.ends([f"{site.topics.clicks}.unseen"])
            ends = await spans.ends([site.topics.clicks])
            with pytest.raises(OutageError, match="ends before"):
                await anext(spans.read({f"{site.topics.clicks}/0": 5}, ends))

    asyncio.run(ask())


def test_a_seat_whose_membership_has_stopped_joins_again(site):
    async def check():
        async with aclosing(Seat(site.settings, site.settings.archive.group)) as seat:
            assert await seat.held()
            (membership := seat._consumer._coordinator._coordination_task).cancel()
            await asyncio.wait([membership])
            with pytest.raises(OutageError, match="dropped out"):
                await seat.held()
            assert await seat.held()

    asyncio.run(check())
