"""What an API process reaches, each opened once."""

import ssl
from contextlib import AsyncExitStack, closing
from contextvars import ContextVar
from functools import cached_property

import httpx

from clickwake.api.lookout import Lookout
from clickwake.api.taxonomies import Taxonomies
from clickwake.api.tokens import Tokens
from core.catalogue import Catalogue
from core.health import Health
from core.settings import Settings
from core.times import now_ms
from stream.outlet import Outlet
from stream.ranking import Ranker

# An export or an audit reads whole stores, and takes as long as that does.
_LEDGER_TIMEOUT = httpx.Timeout(None, connect=5)

AS_OF_MS = ContextVar[int | None]("as_of_ms", default=None)
"""A call that sets this has the ranker answer as it would have at that time."""


class Services(AsyncExitStack):
    """A context manager. Nothing connects until a call needs it."""

    def __init__(self, settings: Settings, health: Health) -> None:
        super().__init__()
        self.settings = settings
        self.health = health
        self.tokens = Tokens(settings.api)
        self.taxonomies = Taxonomies(settings.api.taxonomies)

    @cached_property
    def ranker(self) -> Ranker:
        """The role enters it, unless it serves the ledger's calls alone."""
        return Ranker(self.settings, self.health, lambda: AS_OF_MS.get() or now_ms())

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.enter_context(closing(Catalogue(self.settings)))

    @cached_property
    def lookout(self) -> Lookout:
        lookout = Lookout(self.settings, lambda: self.catalogue)
        self.push_async_callback(lookout.aclose)
        return lookout

    @cached_property
    def outlet(self) -> Outlet:
        outlet = Outlet(self.settings.kafka)
        self.push_async_callback(outlet.aclose)
        return outlet

    @cached_property
    def ledger_api(self) -> httpx.AsyncClient:
        client = httpx.AsyncClient(
            base_url=str(self.settings.api.ledger_url),
            verify=ssl.create_default_context(cafile=self.settings.api.tls.ca),
            timeout=_LEDGER_TIMEOUT,
            # A proxy that the environment names must not see tokens and users' data.
            trust_env=False,
        )
        self.push_async_callback(client.aclose)
        return client
