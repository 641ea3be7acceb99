"""Everything that is held on one user, store by store."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from functools import reduce
from typing import Any

from aiokafka import ConsumerRecord
from msgspec import Raw, Struct

from chain.reader import Reader as Ledger
from clickwake.privacy.letters import letter_in, shown_to
from clickwake.topics import Reader
from core import steps
from core.archive import Archive
from core.catalogue import Catalogue, Clicked
from core.consent import Standing
from core.errors import BadEventError
from core.history import arrange, unpack
from core.privacy import Pseudonyms
from core.settings import Settings
from core.steps import Words
from stream.catalogue.aliases import AliasTopic, name_of
from stream.consent_topic import ConsentTopic
from stream.dead_letters import DeadLetter
from stream.state.store import Snapshot, Store

FORMAT = 1


class Step(Struct, omit_defaults=True):
    """Redis holds 32-bit hashes of ads, campaigns, categories and context, never their names."""

    type: str
    ts: int
    hashes: tuple[str, ...] = ()
    dwell_ms: int | None = None
    converted: bool = False


def export(settings: Settings, user: str, *, logs: bool = True) -> dict[str, Any]:
    """With `logs`, this reads all that Kafka retains of events, click predictions and dead letters."""
    subject, topics = Pseudonyms(settings.privacy).of(user).hex(), settings.topics
    standings = map(ConsentTopic(settings).standing, _keyed(settings, topics.consent, subject))
    held: dict[str, Any] = {
        "format": FORMAT,
        "user": user,
        "consent": reduce(Standing.merged, standings, Standing()),
        "history": cached(settings, user)[1],
        "interest_predictions": [Raw(record.value) for record in _keyed(settings, topics.interests, user)],
        "not_searched": [],
    }
    if logs:
        held["events"] = list(_events(settings, user))
        held["click_predictions"] = [Raw(record.value) for record in _keyed(settings, topics.clicks, user)]
        held["dead_letters"] = list(_dead_letters(settings, user))
        held["on_the_way_to_the_ledger"] = [Raw(r.value) for r in _keyed(settings, topics.privacy, subject)]
    else:
        held["not_searched"] += ["events", "click_predictions", "dead_letters", "on_the_way_to_the_ledger"]
    if (archive := Archive(settings)).exists():
        held["archived_events"], held["archived_predictions"] = archive.export(user)
    else:
        held["not_searched"] += ["archive"]
    if settings.mysql.url is None:
        held["not_searched"] += ["catalogue"]
    else:
        held["clicks"], held["ratings"] = _recorded(settings, subject)
    if settings.mysql.url is None or settings.ledger.keys is None:
        held["not_searched"] += ["ledger"]
    else:
        with Ledger(settings) as ledger:
            held["ledger"] = ledger.records(subject)
    return held


def cached(settings: Settings, user: str) -> tuple[Standing, list[Step]]:
    """What Redis holds."""

    async def read() -> Snapshot:
        async with aclosing(Store(settings.redis)) as store:
            return await store.read([Pseudonyms(settings.privacy).of(user)])

    snapshot = asyncio.run(read())
    stored, _ = arrange(*unpack(snapshot.steps()), 1)
    return snapshot.standings().get(0, Standing()), [_step(stored.words, at) for at in stored.steps.tolist()]


def _recorded(settings: Settings, subject: str) -> tuple[list[Clicked], list[dict[str, object]]]:
    """The alias comes from its topic, since Redis may have lost it."""
    stated = list(_keyed(settings, settings.topics.aliases, subject, tombstones=True))
    if not stated or (alias := AliasTopic(settings).read(stated[-1])[1]) is None:
        return [], []
    with Catalogue(settings) as catalogue:
        clicks, ratings = (
            catalogue.activity.clicks(name_of(alias)),
            catalogue.activity.ratings(name_of(alias)),
        )
    return clicks, [{"item": item, "rating": rating, "ts": ts} for item, rating, ts in ratings]


def _step(words: Words, at: int) -> Step:
    kind, ts = steps.kind(words, at), steps.ts(words, at)
    if kind == steps.CLICK:
        dwell_ms, converted = steps.outcome(words, at)
        return Step("click", ts, dwell_ms=dwell_ms, converted=converted)
    shown = [steps.ad(words, at), steps.campaign(words, at)] if kind == steps.IMPRESSION else []
    tags = [*shown, *words[steps.categories(words, at)[0] : steps.end(words, at)].tolist()]
    return Step("impression" if shown else "browse", ts, tuple(f"{tag:08x}" for tag in tags))


def _keyed(settings: Settings, topic: str, key: str, *, tombstones: bool = False) -> Iterator[ConsumerRecord]:
    wanted = key.encode()
    with Reader(settings, topic) as reader:
        yield from (
            record for record in reader.drain() if record.key == wanted and (record.value or tombstones)
        )


def _events(settings: Settings, user: str) -> Iterator[str]:
    """The messages as their producers wrote them, with any fields that Clickwake ignores."""
    codec = settings.codec()
    with Reader(settings, *settings.topics.events) as reader:
        for record in reader.drain():
            try:
                if codec.decode(record.value)[0].user == user:
                    yield record.value.decode(errors="backslashreplace")
            except BadEventError:
                continue


def _dead_letters(settings: Settings, user: str) -> Iterator[DeadLetter]:
    with Reader(settings, settings.topics.dead_letters) as reader:
        for record in reader.drain():
            if (letter := letter_in(record.value)) and (own := shown_to(user, letter, settings)):
                yield own
