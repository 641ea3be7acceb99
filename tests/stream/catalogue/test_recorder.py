"""The recorder, a round at a time in this process, on real Kafka, Redis and MySQL."""

import asyncio
import math
import mmap
import weakref
from contextlib import aclosing, closing

import pytest

from clickwake.topics import Sender
from core.catalogue import Catalogue, Dwell, recording
from core.consent import Standing
from core.errors import OutageError
from core.events import Browse, Click, Consent, Erase, Impression, Privacy, Rating
from core.health import Health
from core.mysql import Database
from core.privacy import Pseudonyms
from core.times import DAY_MS, now_ms
from stream.catalogue import recorder as recorder_module
from stream.catalogue.aliases import AliasTopic, new_alias
from stream.catalogue.ratings import Ratings
from stream.catalogue.recorder import Recorder
from stream.consent_topic import ConsentTopic
from tests.cli import run
from tests.live import T


class Site:
    def __init__(self, live, runner):
        self.live, self.settings, self._run = live, live.settings, runner.run
        self.catalogue = live.enter_context(Catalogue(self.settings))
        self.sql = live.enter_context(closing(Database(self.settings.mysql))).query
        self.pseudonym = Pseudonyms(self.settings.privacy).of
        self.recorders = []
        self.restart()

    def restart(self, overrides=None):
        """The one before is given no chance to finish anything."""
        self.recorders.append(Recorder(self.settings.replace(overrides or {}), Health()))

    def record(self, *events, by=-1):
        self.live.send(events)
        self._run(self.recorders[by].run())

    def ratings(self, user):
        async def read():
            async with aclosing(Ratings(self.settings, self.catalogue)) as ratings:
                return [rated.item for rated in await ratings.of(user)]

        return self._run(read())

    def rows(self):
        """How many users, clicks and ratings MySQL has."""
        tables = ("users", "clicks", "ratings")
        return [self.sql(f"SELECT COUNT(*) FROM catalogue_{table}")[0][0] for table in tables]

    def alias(self, user):
        return dict(self.live.read(self.live.topics.aliases)).get(self.pseudonym(user).hex())

    def publish(self, topic, records):
        with Sender(self.settings) as sender:
            sender.publish(topic, records)


@pytest.fixture
def site(live, database):
    with asyncio.Runner() as runner:
        yield (site := Site(live.beside(database), runner))
        for recorder in site.recorders:
            runner.run(recorder.aclose())


def shown(id, user="ann", **fields):
    return Impression(id=id, user=user, ts=T, ad="a", campaign="c", **fields)


def click(impression, user="ann", at=1000, **fields):
    return Click(id=f"{impression}@{at}", user=user, ts=T + at, impression=impression, **fields)


def rating(user, item, at=0, **fields):
    return Rating(id=f"{user}:{item}", user=user, ts=T + at, item=item, rating=3.5, **fields)


def test_each_impression_falls_in_one_class_and_long_or_missing_dwell_stays_out_of_the_mean(site):
    dwells_ms = {"slip": 2999, "short": 3000, "long": 300_000, "forgotten": 300_001, "missing": None}
    site.record(
        *map(shown, [*dwells_ms, "bought", "ignored"]),
        *(click(id, dwell_ms=dwell_ms) for id, dwell_ms in dwells_ms.items()),
        *(click("bought", dwell_ms=1), click("bought", at=9000, converted=True)),
        *(shown("anonymous", None), click("anonymous", None)),
    )
    classes = {"uninterested": 1, "converted": 1, "accidental": 1, "browsed": 2, "unknown": 3}
    dwell = site.catalogue.activity.dwell
    assert dwell() == dwell("c", T, T + 1) == [Dwell(campaign="c", **classes, mean_dwell_ms=76_500)]
    assert dwell("C") == dwell(until_ms=T) == dwell(from_ms=T + DAY_MS) == []
    lenient = site.live.overrides | {"catalogue.max_dwell_ms": "400000"}
    row = run("catalogue", "dwell", settings=lenient).stdout.splitlines()[-1]
    assert row.split() == ["c", "1", "1", "1", "3", "2", "121.2", "s"]


def test_nothing_is_lost_or_doubled_by_a_crash_a_lost_answer_or_a_replay(site, monkeypatch):
    events = [shown("1"), shown("2"), rating("ann", "new", 5), rating("ann", "old")]
    site.record(*events)
    site.restart()
    write, failures = recording.Recording.write, [OutageError("mysql", "the answer was lost")]

    def unanswered(*args):
        write(*args)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(recording.Recording, "write", unanswered)
    site.record(*events, shown("3"), click("1"))
    site.restart()
    site.record(Browse(id="next", user="ann", ts=T + 8000), click("1"), *events)
    assert site.catalogue.activity.dwell() == [
        Dwell(campaign="c", uninterested=2, browsed=1, mean_dwell_ms=7000)
    ]
    assert (site.rows(), site.ratings("ann"), site.ratings("bob")) == ([1, 1, 2], ["old", "new"], [])

    monkeypatch.setattr(recording.Recording, "_connected", None)
    site.record(Browse(id="needs no MySQL", user="ann", ts=T + 9000))


def test_an_impression_that_is_sent_again_after_it_was_forgotten_counts_once(site):
    site.record(shown("1"), shown("2"), click("1"))
    for restarted, late in enumerate(("3", "4")):
        site.recorders[-1]._recent.caught_up(math.inf)
        if restarted:
            site.record(shown("other"))
            site.restart()
        site.record(shown("1"), click("1"), shown("2"), shown("3"), shown(late))
    assert site.catalogue.activity.dwell() == [Dwell(campaign="c", uninterested=4, unknown=1)]


def test_a_recorder_that_was_replaced_changes_nothing_and_its_late_alias_is_undone(site):
    site.record(rating("ann", "1"))
    site.restart()
    site.record(rating("bob", "2"))
    alias = site.alias("bob")
    with pytest.raises(recording.ReplacedError):
        site.record(by=0)
    assert (site.alias("bob"), site.rows()) == (alias, [2, 0, 2])
    topic = AliasTopic(site.settings)
    site.publish(topic.name, topic.records({site.pseudonym("bob"): new_alias()}))
    site.record()
    assert (site.alias("bob"), site.ratings("bob")) == (alias, ["2"])


def test_refusers_and_the_erased_stay_out_through_a_replay_and_the_loss_of_redis(site):
    users = ("kept", "erased", "refuser", "stated")
    events = [e for user in users for e in (rating(user, "1"), shown(user, user), click(user, None))]
    gpc = Privacy(gpc=True)
    private = [rating("private", "1", privacy=gpc), shown("p", privacy=gpc), click("p"), rating("null", "1")]
    site.record(*events, *private)
    assert site.rows() == [4, 4, 4]
    old = site.alias("erased")

    consent = ConsentTopic(site.settings)
    site.publish(consent.name, consent.records({site.pseudonym("stated"): Standing(False, T + 1, T + 1)}))
    site.record(
        Erase(id="e", user="erased", ts=T + 5000),
        Consent(id="no", user="refuser", ts=T + 5000, personalised=False),
        Erase(id="before it all", user="kept", ts=T - 1),
    )
    assert site.rows() == [1, 1, 1]
    assert [site.alias(user) is None for user in users] == [False, True, True, True]

    site.live.wipe_redis()
    site.record(*events, rating("refuser", "2", 9000), rating("erased", "afresh", 9000))
    assert [site.ratings(user) for user in users] == [["1"], ["afresh"], [], []]
    site.restart()
    site.record(*events, Erase(id="e", user="erased", ts=T + 5000))
    assert (site.rows(), site.ratings("erased")) == ([2, 1, 2], ["afresh"])
    assert site.alias("erased") not in (old, None)

    site.restart({"privacy.opt_in": "true"})
    site.record(rating("undecided", "1"))
    assert site.rows() == [0, 0, 0]


def test_rows_expire_by_when_they_were_recorded_and_the_alias_with_the_last(site, monkeypatch):
    site.record(rating("ann", "1"), rating("bob", "1"), shown("1"), click("1"))
    for days, events, left in ((90, [rating("bob", "2")], [2, 1, 3]), (91, [], [1, 0, 1])):
        for module in (recording, recorder_module):
            monkeypatch.setattr(module, "now_ms", lambda days=days: now_ms() + days * DAY_MS)
        site.restart()
        site.record(*events)
        assert site.rows() == left
    assert (site.alias("ann"), site.ratings("bob"), site.catalogue.activity.dwell()) == (None, ["2"], [])
    assert site.sql("SELECT COUNT(*) FROM catalogue_prints") == ((0,),)


def test_a_closed_recorder_gives_its_disk_back_though_something_still_refers_to_it(site, monkeypatch):
    files, real = weakref.WeakSet(), mmap.mmap
    monkeypatch.setattr(mmap, "mmap", lambda *given: files.add(mapped := real(*given)) or mapped)
    site.restart({"catalogue.max_remembered": 1000})
    site.record(*(shown(str(n)) for n in range(100)))
    site.record(shown("next"))
    assert files
    closed = site.recorders.pop()
    site._run(closed.aclose())
    assert not files
