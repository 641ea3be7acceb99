"""Ranking simulated ads: against torch on one thread, then over HTTP, then while Triton fails."""

import asyncio
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from rich.console import Console
from rich.table import Column, Table

from benchmarks.rank_load import Answer, load
from benchmarks.rank_torch import TorchRanker
from benchmarks.timing import least_seconds
from benchmarks.verdict import TOLERANCE
from benchmarks.waiting import wait_for
from clickwake.local import MySql
from clickwake.local.stack import Stack, isolated
from clickwake.simulator import Traffic, simulate
from core.ads import Ad
from core.bundle import Bundle
from core.catalogue import Catalogue
from core.errors import ClickwakeError
from core.events import Browse, Click, Event, Impression
from core.history import Impressions
from core.packing import pack
from core.pool import Pool
from core.privacy import Pseudonyms
from core.ranking import RankingPredictor
from core.recipe import Recipe
from core.registry import Registry
from core.settings import Settings
from core.times import DAY_MS, now_ms
from stream.calls import Visit, impressions_of
from stream.ranking.messages import RankRequest
from stream.state.store import Rewrite, Store
from training.train import train

POOLS, CLIENTS = (100, 10_000, 100_000), (1, 100)
COMPARED_ADS, FAULT_CLIENTS, TOP = 10_000, 16, 10
_PATIENT_MS = 2000
_USERS, _COMPARED_USERS, _STORED_STEPS = 500, 20, 100


class Duel(NamedTuple):
    """Times are for one user."""

    workload: str
    ours_us: float
    torch_us: float
    ours_ads_alone_us: float
    torch_ads_alone_us: float


class Served(NamedTuple):
    ads: int
    clients: int
    deadline_ms: int
    triton: str
    per_s: int
    p50_ms: float
    p99_ms: float
    max_ms: float
    degraded: float
    late: int


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the worse lead over torch. `late_without_triton` must be 0."""
    size, rounds, seconds = (30_000, 3, 1) if quick else (200_000, 9, 6)
    traffic = Traffic(_USERS, size, campaigns=1000, ads_per_campaign=100, start_ms=now_ms() - 8 * DAY_MS)
    simulation = simulate(traffic)
    events = list(simulation)
    shown = Counter(event.ad for event in events if type(event) is Impression)
    ads = sorted(simulation.ads, key=lambda ad: -shown[ad.id])
    pages = {event.user: event for event in events if type(event) is Impression and event.user}
    histories = _histories(events, list(pages))

    bundles = {
        "Default": train(events, Recipe(epochs=1)),
        "Every ad shown is embedded": train(events, Recipe(epochs=1, min_ad_count=1, min_campaign_count=1)),
    }
    visits = [_visit(page, histories[user]) for user, page in list(pages.items())[:_COMPARED_USERS]]
    duels = [duel(name, bundle, ads[:COMPARED_ADS], visits, rounds) for name, bundle in bundles.items()]
    Console(width=120).print(_duels_table(duels))

    requests = [
        RankRequest(user=user, categories=page.categories, context=page.context, top=TOP)
        for user, page in pages.items()
    ]
    served = list(_serve(bundles["Default"], ads, histories, requests, seconds))
    Console(width=120).print(_served_table(served))
    return {
        "ratio": round(min(own.torch_us / own.ours_us for own in duels), 2),
        "ratio_ads_alone": round(min(own.torch_ads_alone_us / own.ours_ads_alone_us for own in duels), 2),
        "late_without_triton": sum(own.late for own in served if own.triton != "up"),
        "workloads": [own._asdict() for own in duels],
        "http": [own._asdict() for own in served],
    }


def _histories(events: Sequence[Event], users: Sequence[str]) -> dict[str, bytes]:
    packed = defaultdict(list)
    for event in events:
        if isinstance(event, Browse | Impression | Click):
            packed[event.user].append(pack([event]))
    return {user: b"".join(packed[user][-_STORED_STEPS:]) for user in users}


def _visit(page: Impression, history: bytes) -> Impressions:
    slot = Impression(
        id="", ts=now_ms(), ad="", campaign="", categories=page.categories, context=page.context
    )
    return impressions_of([Visit(slot.ts, pack([slot]), history)])


def duel(name: str, bundle: Bundle, ads: Sequence[Ad], visits: Sequence[Impressions], rounds: int) -> Duel:
    """Every ad's score must agree before anything is timed."""
    torch.set_num_threads(1)
    ours, pool, theirs = RankingPredictor(bundle), Pool(ads), TorchRanker(bundle, ads)
    side, ts = ours.ads(pool.keys), now_ms()
    our_users, their_users = list(map(ours.users, visits)), list(map(theirs.user, visits))
    for our_user, their_user in zip(our_users, their_users, strict=True):
        rows, p = ours.best(our_user, 0, side, pool.eligible(ts), len(ads))
        their_rows, their_p = (own.numpy() for own in theirs.best(their_user, len(ads)))
        if not np.allclose(p[rows.argsort()], their_p[their_rows.argsort()], rtol=0, atol=TOLERANCE):
            raise ClickwakeError(f"On the workload {name!r}, torch and the kernel disagree.")

    jobs: list[Callable[[], object]] = [
        lambda: [ours.best(ours.users(visit), 0, side, pool.eligible(ts), TOP) for visit in visits],
        lambda: [theirs.best(theirs.user(visit), TOP) for visit in visits],
        lambda: [ours.best(user, 0, side, pool.eligible(ts), TOP) for user in our_users],
        lambda: [theirs.best(user, TOP) for user in their_users],
    ]
    return Duel(name, *(round(1e6 * own / len(visits)) for own in least_seconds(jobs, rounds)))


def _serve(
    bundle: Bundle, ads: list[Ad], histories: dict[str, bytes], requests: list[RankRequest], seconds: float
) -> Iterator[Served]:
    with tempfile.TemporaryDirectory(prefix="clickwake-bench-") as name, MySql(folder := Path(name)) as mysql:
        (registry := Registry(f"{name}/registry")).publish(bundle)
        overrides = {"registry": registry.location, "mysql.url": mysql.address, **isolated("bench")}
        with Stack(folder, overrides, api=True) as stack, Catalogue(stack.settings) as catalogue:
            asyncio.run(_store(stack.settings, histories))
            api, usual_ms = stack.await_api(), stack.settings.api.deadline_ms

            def settle(size: int) -> None:
                """Until the API has that many ads, and answers in full."""
                last = RankRequest(user=requests[0].user, deadline_ms=10_000)
                wait_for(lambda: api.metric("pool_ads") == size, child=api.child)
                wait_for(lambda: not any(own.degraded for own in load(api, [last], 1, 0.1)), child=api.child)

            def measure(
                size: int,
                clients: int,
                deadline_ms: int,
                state: str = "up",
                mishap: Callable[[], object] = lambda: None,
            ) -> Served:
                settle(size)
                span_s = seconds if state == "up" else max(seconds, 2)
                timed = [replace(request, deadline_ms=deadline_ms) for request in requests]
                answers = load(api, timed, clients, span_s, mishap)
                return Served(size, clients, deadline_ms, state, *_summed(answers, span_s, deadline_ms))

            for held, size in zip((0, *POOLS), POOLS, strict=False):
                catalogue.ads.put(ads[held:size])
                yield from (measure(size, clients, usual_ms) for clients in CLIENTS)
                # So many clients overload one process. This shows what it does when it may take its time.
                yield measure(size, CLIENTS[-1], _PATIENT_MS)
                if size == COMPARED_ADS and (triton := stack.services.get("triton.url")):
                    yield measure(size, FAULT_CLIENTS, usual_ms, "frozen", triton.child.freeze)
                    triton.child.thaw()
                    yield measure(size, FAULT_CLIENTS, usual_ms, "killed", triton.child.kill)
                    triton.start()
        mysql.child.kill()  # A clean stop takes seconds.


async def _store(settings: Settings, histories: dict[str, bytes]) -> None:
    async with aclosing(Store(settings.redis)) as store:
        read = await store.read(list(map(Pseudonyms(settings.privacy).of, histories)))
        await store.rewrite(
            read, {user: Rewrite(own, 0, None) for user, own in enumerate(histories.values())}
        )


def _summed(
    answers: list[Answer], seconds: float, deadline_ms: int
) -> tuple[int, float, float, float, float, int]:
    times_ms, degraded = np.array(answers).T
    p50, p99, worst = np.percentile(times_ms, [50, 99, 100]).round(2).tolist()
    per_s, late = round(len(answers) / seconds), int((times_ms > deadline_ms).sum())
    return per_s, p50, p99, worst, round(float(degraded.mean()), 3), late


def _duels_table(duels: list[Duel]) -> Table:
    figures = ("Ours", "Torch", "Ratio", "Ours, ads alone", "Torch, ads alone", "Ratio")
    title = f"µs to encode a user and rank {COMPARED_ADS:,} ads, on one thread"
    table = Table("Model", *(Column(header, justify="right") for header in figures), title=title)
    for name, *times_us in duels:
        pairs = zip(times_us[::2], times_us[1::2], strict=True)
        table.add_row(name, *(cell for a, b in pairs for cell in (f"{a:,}", f"{b:,}", f"{b / a:.1f}")))
    return table


def _served_table(served: list[Served]) -> Table:
    headers = (
        "Ads",
        "Clients",
        "Deadline",
        "Triton",
        "Per s",
        "Full",
        "p50 ms",
        "p99",
        "Max",
        "Degraded",
        "Late",
    )
    title = "POST /v1/rank on one API process"
    table = Table(*(Column(header, justify="right") for header in headers), title=title)
    for ads, clients, deadline_ms, triton, per_s, *times_ms, degraded, late in served:
        times = (f"{own:.1f}" for own in times_ms)
        workload = f"{ads:,}", str(clients), f"{deadline_ms:,} ms", triton
        table.add_row(
            *workload, f"{per_s:,}", f"{per_s * (1 - degraded):,.0f}", *times, f"{degraded:.1%}", f"{late:,}"
        )
    return table
