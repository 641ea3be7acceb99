"""Recommendations: a user's ratings from MySQL, through the rating model."""

import asyncio
from functools import partial
from typing import Any

from core.catalogue import Catalogue
from core.health import Health
from core.rating import Rated, Recommended
from core.registry import Registry
from core.settings import Settings
from stream.calls import RECOMMEND, Shopper, Shopping
from stream.catalogue.ratings import Ratings
from stream.ranking.messages import Recommendations, RecommendedProduct, Service
from stream.ranking.models import Ask, Models
from stream.ranking.relay import Relay
from stream.ranking.stock import Stock
from stream.scoring import Scorer


class Products:
    def __init__(
        self, settings: Settings, catalogue: Catalogue, stock: Stock, triton: Scorer | None, outages: Health
    ) -> None:
        self.models = Models(Registry(settings.registry, "rating"), triton, outages, self._recommend)
        self._stock = stock
        self._ratings = Ratings(settings, catalogue)
        probe = partial(asyncio.to_thread, catalogue.activity.ratings, b"probe")
        self._relay = Relay("mysql", self._read, probe, outages)

    async def aclose(self) -> None:
        await asyncio.gather(self.models.aclose(), self._relay.aclose())
        await self._ratings.aclose()

    async def recommend(
        self, user: str | None, personal: bool, top: int, until_s: float, missed: list[Service]
    ) -> Recommendations:
        """Ratings are read only if it may be `personal`. Without Triton, this process runs the model."""
        if (served := self.models.arm(user)) is None:
            raise self.models.absence()
        ratings = await self._relay.ask(user, until_s) if user and personal else []
        if ratings is None:
            missed.append("mysql")
        shopper = Shopper(ratings or [], top)
        if (best := await served.relay.ask(shopper, until_s)) is None:
            missed.append("triton")

            async def here(call: Any, question: Any) -> Any:
                return await asyncio.to_thread(call.run, served.predictor, question)

            (best,) = await self._recommend(here, [shopper])
        offered = self._stock.offer.products
        products = [
            RecommendedProduct(own, offered[own].title, round(p, 4)) for own, p in best if own in offered
        ]
        return Recommendations(
            products=products, model=served.model.version, personalised=bool(ratings), missed=missed
        )

    async def _read(self, users: list[str]) -> list[list[Rated]]:
        # In turn, so that a frozen MySQL holds one thread and not all of them.
        return [await self._ratings.of(user) for user in users]

    async def _recommend(self, ask: Ask, shoppers: list[Shopper]) -> list[list[Recommended]]:
        products, digest = self._stock.offer
        known = await ask(RECOMMEND, Shopping(shoppers, digest))
        return known or await ask(RECOMMEND, Shopping(shoppers, digest, list(products)))
