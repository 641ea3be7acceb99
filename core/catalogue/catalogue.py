"""The catalogue, as the API, the ranker and the commands use it."""

from typing import Self

from msgspec import Struct

from core.ads import Ad, Product
from core.catalogue import versions
from core.catalogue.activity import Activity
from core.catalogue.items import Items
from core.catalogue.pool import Pool
from core.settings import Settings


class Changes(Struct, frozen=True):
    """No id is both put and deleted."""

    cursor: int
    """The `since` of the next call."""
    whole: bool = False
    """These are all that there are: forget any others."""
    ads: list[Ad] = []  # msgspec copies the default
    products: list[Product] = []
    deleted_ads: list[str] = []
    deleted_products: list[str] = []


class Catalogue:
    """Blocks, may be shared by threads, and raises OutageError while MySQL is down.

    It connects at the first call, and then brings the tables up to date.
    """

    def __init__(self, settings: Settings) -> None:
        self._pool = Pool(settings.mysql)
        self.ads = Items(self._pool, Ad)
        self.products = Items(self._pool, Product)
        self.activity = Activity(self._pool, settings.catalogue)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def changes(self, since: int | None = None) -> Changes:
        """What was put or deleted after an earlier call's cursor. One small query when that is nothing.

        Without a cursor, or with one that is over a day behind or from a lost database, it gives the whole.
        """
        with self._pool.connection() as database:
            if versions.latest(database) == since:
                return Changes(since)
            with database.transaction():
                known = since if since and versions.latest(database, through=since) == since else 0
                ads, products = self.ads.put_since(database, known), self.products.put_since(database, known)
                cursor = versions.latest(database)
                if not known:
                    return Changes(cursor, True, ads, products)
                deleted = versions.deleted_since(database, known)
        deleted_ads = deleted[self.ads.table] - {ad.id for ad in ads}
        deleted_products = deleted[self.products.table] - {product.id for product in products}
        return Changes(cursor, False, ads, products, sorted(deleted_ads), sorted(deleted_products))
