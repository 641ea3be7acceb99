"""What MySQL holds beside the ledger: ads, products, and users' clicks and ratings."""

from core.catalogue.activity import Clicked, Dwell
from core.catalogue.catalogue import Catalogue, Changes
from core.catalogue.files import read_ads, read_products
from core.catalogue.items import MAX_PAGE, Items, Page

__all__ = [
    "MAX_PAGE",
    "Catalogue",
    "Changes",
    "Clicked",
    "Dwell",
    "Items",
    "Page",
    "read_ads",
    "read_products",
]
