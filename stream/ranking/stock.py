"""The catalogue in memory, so that what is on offer outlives an outage of MySQL."""

import asyncio
import logging
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from core.ads import Product
from core.catalogue import Catalogue
from core.errors import ClickwakeError, OutageError
from core.health import Health
from core.pool import Pool

log = logging.getLogger(__name__)

UNREAD = Pool()
"""The pool until the catalogue has been read, which is not the same as an empty one."""


class Offer(NamedTuple):
    """The products that are not paused."""

    products: dict[str, Product]
    digest: int
    """Of their ids."""


class Stock:
    def __init__(self, catalogue: Catalogue | None, outages: Health) -> None:
        self.pool, self.offer = UNREAD, Offer({}, 0)
        self._catalogue, self._outages = catalogue, outages
        self._cursor: int | None = None
        self._fault = (
            "it has not been read yet." if catalogue else "mysql.url is not set, so it holds nothing."
        )

    def absence(self) -> OutageError:
        """Why the pool is `UNREAD`."""
        return OutageError("the catalogue", self._fault)

    async def catch_up(self) -> None:
        """Waits out an outage."""
        if self._catalogue is not None:
            await self._outages.patiently(partial(asyncio.to_thread, self._read, self._catalogue))

    def _read(self, catalogue: Catalogue) -> None:
        try:
            changes = catalogue.changes(self._cursor)
        except ClickwakeError as error:
            self._fault = str(error)
            raise error if isinstance(error, OutageError) else OutageError("mysql", error) from None
        if changes.whole or changes.products or changes.deleted_products:
            products = {} if changes.whole else self.offer.products.copy()
            for gone in (*changes.deleted_products, *(product.id for product in changes.products)):
                products.pop(gone, None)
            products.update((product.id, product) for product in changes.products if not product.paused)
            self.offer = Offer(products, sum(xxh3_64_intdigest(own.encode()) for own in products) % 2**63)
        if changes.whole:
            self.pool = Pool(changes.ads)
            log.info("The catalogue has %d ads and %d products.", len(changes.ads), len(changes.products))
        elif changes.ads or changes.deleted_ads:
            self.pool = self.pool.changed(changes.ads, changes.deleted_ads)
        self._cursor = changes.cursor
