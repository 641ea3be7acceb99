"""The content and rating models, from the registry through the loader and Triton to an answer."""

import asyncio
from contextlib import aclosing

import pytest
from msgspec import structs

from clickwake.simulator import Traffic, simulate
from core.ads import Product
from core.consent import Standing
from core.content import ContentPredictor
from core.errors import ClickwakeError
from core.events import Browse, Rating
from core.health import Health
from core.journal import Journal
from core.rating import Rated, RatingPredictor
from core.registry import Registry
from core.settings.rating import RatingRecipe
from stream.catalogue.recorder import Recorder
from stream.triton import loader
from stream.triton.client import TritonScorer, name_of
from tests.stream.ranking.driving import rank, ready, store, until
from tests.training.content.logs import simulation, small_bundle
from training.rating.examples import label
from training.rating.train import fit


def test_wording_and_recommendations_are_the_models_own(
    live, database, catalogue, shared_registry, tmp_path, monkeypatch
):
    monkeypatch.setattr(loader, "POLL_S", 0.1)
    ratings = [
        e for e in simulate(Traffic(users=60, events=10, ratings=1500, products=60)) if type(e) is Rating
    ]
    user, ads = ratings[0].user, simulation().ads[:4]
    rated = [event for event in ratings if event.user == user][:10]
    pages = [structs.replace(event, user=user) for event in simulation() if type(event) is Browse][:9]
    products = [Product(id=item, title=item.upper()) for item in sorted({event.item for event in ratings})]
    catalogue.ads.put(ads)
    catalogue.products.put(products)
    live.send(rated)

    location, now_ms = str(tmp_path / "registry"), max(event.ts for event in (*rated, *pages)) + 1
    settings = live.settings.replace(database | {"registry": location})
    Registry(location).publish(shared_registry.load().bundle)
    rating = fit(label(ratings), RatingRecipe(epochs=1, audience_factors=8, steps=6, units=8, min_ratings=1))
    wordings = ContentPredictor(small_bundle()).wordings
    history, predictor = Journal(pages).timeline().current(), RatingPredictor(rating)

    def best(events, offered):
        predictor.offer(offered)
        made = predictor.recommend([Rated(event.item, event.rating, event.ts) for event in events], 3)
        return [(own, own.upper(), pytest.approx(p, abs=1e-3)) for own, p in made]

    def listed(recommendations):
        return list(map(structs.astuple, recommendations.products))

    async def scenario():
        async with aclosing(Recorder(settings, Health())) as recorder:
            await recorder.run()
        await store(settings, user, pages)
        async with ready(settings, now_ms) as own, aclosing(TritonScorer(settings.triton)) as triton:
            (clicks := Health()).not_serving = None
            loaders = [loader.Loader(settings, triton, Health(), task) for task in ("content", "rating")]
            loading = asyncio.gather(*(each.run(clicks) for each in loaders))
            with pytest.raises(ClickwakeError, match="clickwake train --task rating"):
                await own.recommend(user, 3)
            assert sorted(path.name for path in (tmp_path / "registry").iterdir()) == ["1", "current.json"]
            Registry(location, "content").publish(small_bundle())
            Registry(location, "rating").publish(rating)

            async def worded():
                ranking = await rank(own, user=user, query="cheap flights")
                return ranking if ranking.content_model == "1" and not ranking.missed else None

            for ad in (await until(worded)).ads:
                (expected,) = wordings([a for a in ads if a.id == ad.id], "cheap flights", history, now_ms)
                assert {k.keyword: k.p for k in ad.keywords} == pytest.approx(
                    {k.keyword: k.p for k in expected.keywords}, abs=1e-5
                )
                assert [w.weight for w in ad.words] == pytest.approx(
                    [w.weight for w in expected.words], abs=1e-5
                )

            async def recommended(but=None):
                found = own._products.models.arm(user) and await own.recommend(user, 3)
                return (
                    found
                    if found and not found.missed and found.products[0].id != but and len(found.products) == 3
                    else None
                )

            first = await until(recommended)
            assert (listed(first), first.personalised) == (best(rated, products), True)
            catalogue.products.put([Product(id=(gone := first.products[0].id), paused=True)])
            products[:] = [product for product in products if product.id != gone]
            assert listed(await until(lambda: recommended(gone))) == best(rated, products)

            await store(settings, user, [], Standing(False, 5))
            for nobody in (user, "unknown", "stranger"):
                plain = await own.recommend(nobody, 3)
                assert (listed(plain), plain.personalised) == (best([], products), False)

            loading.cancel()
            await asyncio.wait([loading])
            for task in ("content", "rating"):
                await triton.unload(name_of(Registry(location, task).load()))

            async def alone():
                ranking, found = await rank(own), await own.recommend(user, 3)
                assert listed(found) == listed(plain)
                return ranking if ranking.missed == found.missed == ["triton"] else None

            assert {keyword.p for ad in (await until(alone)).ads for keyword in ad.keywords} == {None}

    asyncio.run(scenario())
