"""The settings of the HTTP API."""

from typing import Annotated, Literal

from pydantic import Field, FilePath, HttpUrl, SecretStr
from pydantic_settings import NoDecode

from core.settings.sections import Section, Tls, commas

MAX_DEADLINE_MS = 10_000

# Several at once, so that a token can be replaced while its holders still use the old one.
_Tokens = Annotated[tuple[Annotated[SecretStr, Field(min_length=24)], ...], NoDecode, commas]


class Api(Section, frozen=True):
    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65_535)
    tls: Tls = Tls()
    ranking_tokens: _Tokens = ()
    privacy_tokens: _Tokens = ()
    admin_tokens: _Tokens = ()
    deadline_ms: int = Field(default=100, ge=1, le=MAX_DEADLINE_MS)
    """For a request that names none."""
    requests_per_s: int = Field(default=10_000, ge=1)
    """For each token, in each process."""
    openrtb_user: Literal["id", "buyeruid"] = "id"
    """The field of a bid request's `user` that holds the id which events carry."""
    taxonomies: dict[int, FilePath] = Field(default_factory=dict)
    """By `cattax`."""
    ledger_url: HttpUrl | None = None
    """The API that runs beside the ledger's key store, if this one does not."""
