"""Managing ads and products."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import HTTPException, Query
from msgspec import Meta, Struct

from clickwake.api.calls import Call, Calls
from clickwake.api.ranking import Id
from core.ads import Ad, Product
from core.catalogue import MAX_PAGE, Page
from core.errors import ClickwakeError
from core.events import MAX_TEXT
from core.values import show

calls = Calls("Catalogue", "admin")

MAX_AT_ONCE = 10_000
_MAX_SEARCH = 200

_Text = Annotated[str | None, Query(min_length=1, max_length=MAX_TEXT)]
_Search = Annotated[str | None, Query(max_length=_MAX_SEARCH, description="Words that must all occur.")]
_Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]


class Counts(Struct):
    ads: int
    products: int


@calls.get("/catalogue")
def count_catalogue(call: Call) -> Counts:
    """How many ads and products there are."""
    return Counts(call.services.catalogue.ads.count(), call.services.catalogue.products.count())


@calls.get("/ads")
def list_ads(
    call: Call, after: _Text = None, limit: _Limit = 100, campaign: _Text = None, search: _Search = None
) -> Page[Ad]:
    """A page of ads, in order of id."""
    return call.services.catalogue.ads.page(after, limit, campaign=campaign, search=search)


@calls.post("/ads")
def add_ad(call: Call, body: Ad) -> None:
    """Add an ad, unless one has its id: a mistyped id must not replace another ad."""
    ads = call.services.catalogue.ads
    if ads.get(body.id) is not None:
        raise ClickwakeError(f"There is an ad {show(body.id)} already. Edit that one, or choose another id.")
    ads.put([body])


@calls.get("/products")
def list_products(
    call: Call, after: _Text = None, limit: _Limit = 100, search: _Search = None
) -> Page[Product]:
    """A page of products, in order of id."""
    return call.services.catalogue.products.page(after, limit, search=search)


def _manage(kind: Any, activity: str) -> None:
    """The calls that ads and products have alike."""
    noun = kind.__name__.lower()

    def items(call: Call) -> Any:
        return getattr(call.services.catalogue, f"{noun}s")

    def missing(id: str) -> HTTPException:
        return HTTPException(HTTPStatus.NOT_FOUND, f"The catalogue has no {noun} {show(id)}.")

    @calls.put(f"/{noun}s", f"put_{noun}s", f"Add {noun}s, or replace those with the same ids: all or none.")
    def put(call: Call, body: Annotated[list[kind], Meta(max_length=MAX_AT_ONCE)]) -> None:
        items(call).put(body)

    @calls.get(f"/{noun}s/{{id:path}}", f"get_{noun}", f"One {noun}.")
    def get(call: Call, id: Id) -> kind:
        if (item := items(call).get(id)) is None:
            raise missing(id)
        return item

    @calls.delete(f"/{noun}s/{{id:path}}", f"delete_{noun}", f"Delete one {noun}. Its {activity} stay.")
    def delete(call: Call, id: Id) -> None:
        if not items(call).delete([id]):
            raise missing(id)


_manage(Ad, "clicks")
_manage(Product, "ratings")
