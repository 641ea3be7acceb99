"""A catalogue made from the ads and products that a log names."""

from core.ads import Ad, Product
from core.events import Event, Impression, Rating

# More would put off the stream, and the first of a log are enough to show.
_MAX_ITEMS, _MAX_KEYWORDS = 20_000, 20


class Wares:
    def __init__(self) -> None:
        self._ads: dict[str, tuple[str, dict[str, None]]] = {}
        self._products: dict[str, None] = {}

    def note(self, event: Event) -> None:
        if type(event) is Impression and (event.ad in self._ads or len(self._ads) < _MAX_ITEMS):
            _, keywords = self._ads.setdefault(event.ad, (event.campaign, {}))
            if len(keywords) < _MAX_KEYWORDS:
                keywords |= dict.fromkeys(event.keywords)
        elif type(event) is Rating and len(self._products) < _MAX_ITEMS:
            self._products[event.item] = None

    def ads(self) -> list[Ad]:
        """Each with the keywords that it was shown with."""
        return [
            Ad(id=id, campaign=campaign, keywords=tuple(shown)) for id, (campaign, shown) in self._ads.items()
        ]

    def products(self) -> list[Product]:
        return [Product(id=id) for id in self._products]
