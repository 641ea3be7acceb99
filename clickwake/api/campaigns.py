"""Adding one ad, as a person does: a mistyped id must not replace another."""

from clickwake.api.calls import Call, Calls
from core.ads import Ad
from core.errors import ClickwakeError
from core.values import show

calls = Calls("Catalogue", "admin")


@calls.post("/ads")
def add_ad(call: Call, body: Ad) -> None:
    """Add an ad, unless one has its id."""
    ads = call.services.catalogue.ads
    if ads.get(body.id) is not None:
        raise ClickwakeError(f"There is an ad {show(body.id)} already. Edit that one, or choose another id.")
    ads.put([body])
