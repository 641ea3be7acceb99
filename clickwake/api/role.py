"""The API role: one process that listens until it is told to stop."""

import asyncio
import gc
import logging
import socket
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from clickwake.api.app import application
from clickwake.api.services import Services
from core.errors import ClickwakeError
from core.health import STOPPING, Health
from core.monitor import monitoring
from core.settings import Settings
from core.settings.api import Api

log = logging.getLogger(__name__)

_HEARTBEAT_S = 1
_DRAIN_S = 20
# Longer than load balancers keep an idle connection, or they would send on one that is being closed.
_KEEP_ALIVE_S = 620
_BACKLOG = 2048


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """They are `core.role`'s."""
        return nullcontext()


async def run(settings: Settings, stop: asyncio.Event, *, ledger_only: bool = False) -> None:
    if ledger_only:
        settings = settings.model_copy(update={"api": settings.api.model_copy(update={"ledger_url": None})})
    health = Health()
    with _listening(settings.api) as listener, monitoring(settings.monitor, health):
        async with Services(settings, health) as services:
            if ledger_only:
                health.not_serving = None
            else:
                await services.enter_async_context(services.ranker)
            server = _server(services, ledger_only=ledger_only)
            # A full collection of all that was imported would take longer than a bid's deadline.
            gc.freeze()
            serving = asyncio.create_task(server.serve([listener]))
            log.info("The API is on port %d.", listener.getsockname()[1])
            stopped = asyncio.create_task(stop.wait())
            while not (serving.done() or stopped.done()):
                health.progressed()
                await asyncio.wait([serving, stopped], timeout=_HEARTBEAT_S, return_when="FIRST_COMPLETED")
            health.not_serving, server.should_exit = STOPPING, True
            await serving


def _listening(api: Api) -> socket.socket:
    family = socket.AF_INET6 if ":" in api.host else socket.AF_INET
    try:
        return socket.create_server((api.host, api.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise ClickwakeError(f"Cannot listen on {api.host}:{api.port} (api.port): {error}") from None


def _server(services: Services, *, ledger_only: bool) -> _Server:
    tls = services.settings.api.tls
    config = uvicorn.Config(
        application(services, ledger_only=ledger_only),
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        # A path can hold a user's id.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_DRAIN_S,
        ssl_certfile=tls.cert,
        ssl_keyfile=tls.key,
        # Without a password, OpenSSL would ask the terminal for an encrypted key's.
        ssl_keyfile_password="none",
    )
    try:
        config.load()
    except OSError as error:
        raise ClickwakeError(
            f"Cannot use the files in api.tls: {error}. They must be PEM, and the key must be the "
            "certificate's own, unencrypted."
        ) from None
    return _Server(config)
