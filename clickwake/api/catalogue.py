"""Managing ads and products."""

from http import HTTPStatus
from typing import Annotated

from fastapi import HTTPException, Query
from msgspec import Meta, Struct

from clickwake.api.calls import Call, Calls
from clickwake.api.ranking import Id
from core.ads import Ad, Product
from core.catalogue import MAX_PAGE, Page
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


@calls.put("/ads")
def put_ads(call: Call, body: Annotated[list[Ad], Meta(max_length=MAX_AT_ONCE)]) -> None:
    """Add ads, or replace those with the same ids: all of them or none."""
    call.services.catalogue.ads.put(body)


@calls.get("/ads/{id:path}")
def get_ad(call: Call, id: Id) -> Ad:
    """One ad."""
    if (ad := call.services.catalogue.ads.get(id)) is None:
        raise _missing("ad", id)
    return ad


@calls.delete("/ads/{id:path}")
def delete_ad(call: Call, id: Id) -> None:
    """Delete an ad. Its clicks stay."""
    if not call.services.catalogue.ads.delete([id]):
        raise _missing("ad", id)


@calls.get("/products")
def list_products(
    call: Call, after: _Text = None, limit: _Limit = 100, search: _Search = None
) -> Page[Product]:
    """A page of products, in order of id."""
    return call.services.catalogue.products.page(after, limit, search=search)


@calls.put("/products")
def put_products(call: Call, body: Annotated[list[Product], Meta(max_length=MAX_AT_ONCE)]) -> None:
    """Add products, or replace those with the same ids: all of them or none."""
    call.services.catalogue.products.put(body)


@calls.get("/products/{id:path}")
def get_product(call: Call, id: Id) -> Product:
    """One product."""
    if (product := call.services.catalogue.products.get(id)) is None:
        raise _missing("product", id)
    return product


@calls.delete("/products/{id:path}")
def delete_product(call: Call, id: Id) -> None:
    """Delete a product. Its ratings stay."""
    if not call.services.catalogue.products.delete([id]):
        raise _missing("product", id)


def _missing(kind: str, id: str) -> HTTPException:
    return HTTPException(HTTPStatus.NOT_FOUND, f"The catalogue has no {kind} {show(id)}.")
