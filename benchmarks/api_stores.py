"""Simulated contents for every store that the API reads."""

from functools import cache
from itertools import cycle
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.deployment import grow_ledger, settle
from benchmarks.waiting import wait_for
from clickwake.local.stack import Stack
from clickwake.simulator import Simulation, Traffic, simulate
from clickwake.topics import Sender
from core.ads import Ad, Product
from core.catalogue import Catalogue
from core.notes import REPORT, STUDY, Study, Trial
from core.privacy import ConsentRecord, Pseudonyms
from core.registry import Registry
from core.settings import Settings
from core.times import DAY_MS, now_ms
from stream.outlet import Records
from training.tasks import TASKS
from training.trainer.watch import watch

PROVERS, RECORDS_A_PROVER, TRIALS = 100, 5, 20
_EVENTS_A_USER = 50
_REPORT_BYTES = 300_000


class Sizes(NamedTuple):
    ads: int
    products: int
    events: int
    records: int
    """In the ledger."""
    letters: int
    models: int


@cache
def lessons() -> Simulation:
    return _traffic(8_000, seed=0)


def ads(count: int) -> list[Ad]:
    return [replace(ad, id=f"a{number}") for number, ad in zip(range(count), cycle(lessons().ads))]


def products(count: int) -> list[Product]:
    return [Product(id=f"p{number}", title=f"Product {number}") for number in range(count)]


def provers(scale: int) -> list[str]:
    """Users with `RECORDS_A_PROVER` times `scale` records in the ledger."""
    return [f"prover-{scale}-{number}" for number in range(PROVERS)]


def publish_models(location: str) -> None:
    """One of each task, by its default recipe but for one epoch."""
    settings = Settings.model_construct()
    for name, task in TASKS.items():
        examples = task.examples(lessons(), lessons().ads, settings)
        recipe = task.recipe(settings).model_copy(update={"epochs": 1})
        Registry(location, name).publish(task.fit(examples, recipe, on_progress=None))


def fill(stack: Stack, sizes: Sizes, scale: int) -> None:
    """Returns once every role has caught up. Events and dead letters come on top of any earlier ones."""
    settings, api = stack.settings, stack.await_api()
    with Sender(settings) as sender:
        sender.send(_traffic(sizes.events, seed=scale))
        broken = Records([b"u0"] * sizes.letters, [b'{"user": "u0"}'] * sizes.letters)
        sender.publish(settings.topics.events[0], broken)
    with Catalogue(settings) as catalogue:
        catalogue.ads.put(ads(sizes.ads))
        catalogue.products.put(products(sizes.products))
        held = catalogue.ads.count()
    subjects = [Pseudonyms(settings.privacy).of(user).hex() for user in provers(scale)]
    own = [
        ConsentRecord(id=str(ts), subject=subject, ts=ts, personalised=True)
        for ts in range(1, 1 + scale * RECORDS_A_PROVER)
        for subject in subjects
    ]
    grow_ledger(stack, sizes.records, own)
    _fill_registry(Registry(settings.registry), sizes.models, scale * TRIALS)
    settle(stack)
    watch(settings)
    wait_for(lambda: api.metric("pool_ads") == held, child=api.child)


def _traffic(events: int, seed: int) -> Simulation:
    users, start_ms = events // _EVENTS_A_USER, now_ms() - 2 * DAY_MS
    shape = {"click_rate": 0.2, "keyword_share": 0.5, "ratings": events // 8, "products": 100}
    return simulate(Traffic(users, events, days=1, start_ms=start_ms, seed=seed, **shape))


def _fill_registry(registry: Registry, models: int, trials: int) -> None:
    """The API only passes a report and a study on, so these have the usual size but no meaning."""
    bundle = registry.load().bundle
    for _ in range(models - len(registry.versions())):
        registry.add(bundle)
    registry.folder.put(f"1/{REPORT}", b" " * _REPORT_BYTES)
    tried = [Trial(dict.fromkeys("abcdefgh", 0.5), 0.5, "complete")] * trials
    study = Study(updated_ms=now_ms(), optimizer="upo", loss_name="loss", wanted=trials, trials=tried)
    registry.folder.write(STUDY, study)
