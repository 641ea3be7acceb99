"""A ranker on real services gives the stream's scores, and answers without those that fail it."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace

import pytest
from msgspec import structs

from clickwake.local.redis import Redis
from clickwake.local.triton import Triton
from core.ads import Ad
from core.bundle import Calibration
from core.consent import Standing
from core.errors import ClickwakeError, OutageError
from core.events import Click, Impression, Privacy
from core.health import Health
from core.journal import Journal
from core.predictor import Predictor
from core.registry import Registry
from stream.models import Lineup
from stream.ranking import Ranker, ranker
from stream.ranking.messages import RankRequest
from stream.triton.client import TritonScorer
from tests.stream.ranking.driving import PAGE, rank, ready, scores, store, until, whole
from training.score import score


@pytest.fixture(scope="module")
def past(shared_traffic):
    """The latest events of a user who clicks."""
    user = next(event.user for event in reversed(shared_traffic) if isinstance(event, Click) and event.user)
    return [e for e in shared_traffic if e.user == user and e.__struct_config__.tag != "rating"][-80:]


@pytest.fixture
def ads(past, catalogue):
    shown = {e.ad: Ad(id=e.ad, campaign=e.campaign) for e in past if isinstance(e, Impression)}
    new = Ad(id="new", campaign="new", text="Free delivery, today only", categories=("gambling",))
    catalogue.ads.put(ads := [*shown.values(), new])
    return ads


def streamed(bundle, events, ads, now_ms, page=PAGE):
    """What the stream would publish for an impression of each ad, after these events."""
    user = events[0].user if events else None
    shown = [
        Impression(id=f"?{a.id}", user=user, ts=now_ms, ad=a.id, campaign=a.campaign, **page) for a in ads
    ]
    made = {p.ad: p.p_click for p in score([*events, *shown], bundle, "") if p.impression.startswith("?")}
    return pytest.approx(made, abs=1e-5)


def test_scores_are_the_streams_for_the_history_that_consent_allows(
    live, database, shared_registry, past, ads
):
    settings, bundle = live.settings.replace(database), shared_registry.load().bundle
    now_ms, cut_ms = past[-1].ts, past[-9].ts
    allowed = {
        "plain": (None, past),
        "erased": (Standing(erased_through=cut_ms), [event for event in past if event.ts > cut_ms]),
        "refused": (Standing(False, 5), None),
        "unknown": (None, None),
    }

    async def scenario():
        for user, (standing, _) in allowed.items():
            await store(settings, user, past[::-1] + past[:3], standing)
        async with ready(settings, now_ms) as own:
            await whole(own, user="plain")
            rankings = await asyncio.gather(*(rank(own, user=user) for user in allowed))
            for ranking, (_, events) in zip(rankings, allowed.values(), strict=True):
                assert scores(ranking) == streamed(bundle, events or [], ads, now_ms)
                assert (ranking.personalised, ranking.missed, ranking.model) == (bool(events), [], "1")
            assert scores(rankings[0]) != streamed(bundle, [], ads, now_ms)
            for signal in (Privacy(lmt=True), Privacy(gdpr=True)):
                assert await rank(own, user="plain", privacy=signal) == rankings[-1]
            assert await rank(own, user="newcomer") == structs.replace(rankings[-1], personalised=True)

            best, p = Predictor(bundle).interests(Journal(past).timeline().current(), 3)
            interests = await own.interests("plain", 3)
            assert [own.campaign for own in interests.campaigns] == [bundle.campaigns[n] for n in best[0]]
            assert ([own.p for own in interests.campaigns], interests.ts) == (pytest.approx(p[0]), now_ms)
            assert (await own.interests("refused", 3)).campaigns == []
        async with ready(settings.replace({"privacy.opt_in": "true"}), now_ms) as own:
            assert await rank(own, user="plain") == rankings[-1]

    asyncio.run(scenario())


def test_an_explanation_names_the_past_and_says_what_each_event_is_worth(
    live, database, shared_registry, past, ads
):
    settings, bundle, past = live.settings.replace(database), shared_registry.load().bundle, past[-40:]
    now_ms, ad = past[-1].ts + 1, ads[0]
    categories = {name for event in past for name in getattr(event, "categories", ())}

    async def scenario():
        await store(settings, "u", past)
        async with ready(settings, now_ms) as own:
            with pytest.raises(ClickwakeError, match="no ad 'missing'"):
                await own.explain("u", "missing")
            return await own.explain("u", ad.id, categories), await own.explain("u", ad.id)

    named, hashed = asyncio.run(scenario())
    assert {ad.id: named.p_click} == streamed(bundle, past, [ad], now_ms, {})
    assert {ad.id: named.p_click_without_history} == streamed(bundle, [], [ad], now_ms, {})
    assert min(m.p_click for m in named.members) < named.p_click < max(m.p_click for m in named.members)
    assert [own.ts for own in named.timeline] == [event.ts for event in past]
    assert {own.ad for own in named.timeline} - {None} == {e.ad for e in past if isinstance(e, Impression)}
    assert {name for own in named.timeline for name in own.categories} == categories
    assert all(name.startswith("#") for own in hashed.timeline for name in own.categories)
    most = max(named.timeline, key=lambda own: abs(own.effect))
    others = [event for event in past if (event.ts, event.__struct_config__.tag) != (most.ts, most.type)]
    assert {ad.id: named.p_click - most.effect} == streamed(bundle, others, [ad], now_ms, {})


def test_it_follows_the_catalogue_and_the_registry_in_process(
    live, database, catalogue, shared_registry, past, ads, tmp_path
):
    registry, bundle = Registry(str(tmp_path / "registry")), shared_registry.load().bundle
    settings = live.settings.replace(database | {"registry": registry.location})
    settings, now_ms = settings.model_copy(update={"triton": type(settings.triton)()}), past[-1].ts
    users = [f"u{n}" for n in range(20)]

    async def scenario():
        async with Ranker(settings, Health()) as own:
            with pytest.raises(OutageError, match="clickwake train"):
                await rank(own)
        registry.publish(bundle)
        async with ready(settings.model_copy(update={"mysql": type(settings.mysql)()}), now_ms) as own:
            with pytest.raises(OutageError, match=r"mysql\.url is not set"):
                await rank(own)

        async with ready(settings, now_ms) as own:
            ranking = await rank(own, ads=("new", "missing", "new"))
            assert ([ad.id for ad in ranking.ads], ranking.unknown) == (["new"], ["missing"])
            assert [own.keyword for own in ranking.ads[0].keywords] == ["Free delivery", "today only"]
            assert scores(await rank(own, blocked=frozenset({"gambling"}))).keys() == {a.id for a in ads[:-1]}

            added = Ad(id="added", campaign=ads[0].campaign, starts=now_ms)
            ended, paused = structs.replace(ads[1], ends=now_ms), structs.replace(ads[2], paused=True)
            catalogue.ads.delete([ads[0].id])
            catalogue.ads.put([added, ended, paused])
            registry.start_canary(registry.add(replace(bundle, calibration=Calibration(intercept=1))), 0.5)

            async def changed():
                rankings = await asyncio.gather(*(rank(own, user=user) for user in users))
                met = {ranking.model for ranking in rankings if "added" in scores(ranking)}
                return rankings if met == {"1", "2"} else None

            _, (_, tried) = Lineup(registry.load("1"), registry.load("2"), 0.5).arms(users)
            expected = {v: streamed(registry.load(v).bundle, [], [added, *ads[3:]], now_ms) for v in "12"}
            for ranking, on_trial in zip(await until(changed), tried[:-1], strict=True):
                assert ranking.model == ("2" if on_trial else "1")
                assert scores(ranking) == expected[ranking.model]

    asyncio.run(scenario())


def test_it_answers_without_a_frozen_or_dead_service_and_then_recovers(
    live, database, shared_registry, past, ads, tmp_path
):
    redis, triton = live.enter_context(Redis(tmp_path / "redis")), Triton(tmp_path / "triton")
    live.callback(triton.child.kill)
    settings = live.settings.replace(database | {"redis.url": redis.address, "triton.url": triton.address})
    model, now_ms = shared_registry.load(), past[-1].ts
    personal, plain = (streamed(model.bundle, events, ads, now_ms) for events in (past, []))

    async def without(own, service):
        async def attempt():
            ranking = await rank(own, user="u", deadline_ms=300)
            assert (scores(ranking), ranking.personalised) == (plain, False)
            return ranking.missed == [service]

        await until(attempt)

    async def scenario():
        await store(settings, "u", past)
        async with ready(settings, now_ms) as own, aclosing(TritonScorer(settings.triton)) as loader:
            await without(own, "triton")
            await asyncio.to_thread(triton.start)
            await Health().patiently(lambda: loader.load(model, "test"))
            assert scores(await whole(own, user="u")) == personal

            for name, service in (("triton", triton), ("redis", redis)):
                service.child.freeze()
                await without(own, name)
                service.child.thaw()
                assert scores(await whole(own, user="u")) == personal

            overdue = await own.rank(RankRequest(user="u", top=100, **PAGE), time.monotonic() - 60)
            assert (scores(overdue), overdue.missed) == (plain, ["redis"])
            for name, service in (("triton", triton), ("redis", redis)):
                service.child.kill()
                await without(own, name)
            assert (await own.interests("u", 3)).missed == ["redis"]
            assert own.outages.down() == {"redis", "triton"}

    asyncio.run(scenario())


def test_the_last_to_come_are_shed_and_the_pool_outlives_mysql(
    live, database, shared_mysql, past, ads, monkeypatch
):
    monkeypatch.setattr(ranker, "_ANSWER_S", 1)
    settings = live.settings.replace(database)
    live.callback(shared_mysql.start)

    async def scenario():
        await store(settings, "u", past)
        async with ready(settings, past[-1].ts) as own:
            full = await whole(own, user="u")
            first, *_, last = await asyncio.gather(*(rank(own, user="u") for _ in range(12)))
            assert (first, last) == (full, structs.replace(await rank(own), missed=["redis"]))

            async def noticed():
                return own.outages.down() == {"mysql"}

            shared_mysql.child.kill()
            await until(noticed)
            assert await rank(own, user="u") == full

    asyncio.run(scenario())
