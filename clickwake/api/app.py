"""The routes as one application, and how each kind of failure is answered."""

import time
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clickwake import console
from clickwake.api import (
    catalogue,
    events,
    ledger,
    models,
    openrtb,
    overview,
    privacy,
    ranking,
    users,
    whoami,
)
from clickwake.api.bodies import Failure, answer
from clickwake.api.calls import Calls, Shortcut
from clickwake.api.openapi import describe
from clickwake.api.services import Services
from core import metrics
from core.errors import ClickwakeError, OutageError

_ROUTES = ranking, openrtb, events, catalogue, privacy, users, ledger, overview, models, whoami
CALLS: tuple[Calls, ...] = tuple(module.calls for module in _ROUTES)

REQUESTS = metrics.counter("api_requests", "Requests answered.", "call", "status")
SECONDS = metrics.histogram("api_seconds", "From a request's arrival to the start of its answer.", "call")

_EXPLAINED = HTTPException, RequestValidationError, ClientDisconnect, ClickwakeError
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


def application(services: Services, *, ledger_only: bool = False) -> FastAPI:
    app = FastAPIOffline(
        title="Clickwake",
        summary="Rank ads at bid time, manage the catalogue, and act on privacy requests.",
        version=version("clickwake"),
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys(_EXPLAINED, _explain),
    )
    app.state.services = services
    served = [calls for calls in CALLS if calls.by_ledger or not ledger_only]
    for calls in served:
        app.include_router(calls.router)
    signatures = [signature for calls in served for signature in calls.signatures]
    app.openapi = cache(lambda: describe(app, signatures))  # type: ignore[method-assign]
    if not ledger_only:
        console.mount(app)
    app.add_middleware(_Direct, {place: own for calls in served for place, own in calls.shortcuts.items()})
    app.add_middleware(_Observed)
    return app


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = answer(Failure(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"`{fault['loc'][-1]}`: {fault['msg']}" for fault in error.errors())
        return answer(Failure(faults), HTTPStatus.UNPROCESSABLE_ENTITY)
    if isinstance(error, ClientDisconnect):
        return answer(Failure("The body is incomplete."), HTTPStatus.BAD_REQUEST)
    status = HTTPStatus.SERVICE_UNAVAILABLE if isinstance(error, OutageError) else HTTPStatus.CONFLICT
    return answer(Failure(str(error)), status)


class _Direct:
    """Takes a request with no parameters past FastAPI's routing, which costs more than ranking 10,000 ads."""

    def __init__(self, app: ASGIApp, shortcuts: Mapping[tuple[str, str], Shortcut]) -> None:
        self._app, self._shortcuts = app, shortcuts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["query_string"]
            or (shortcut := self._shortcuts.get((scope["method"], scope["path"]))) is None
        ):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            response = await shortcut(request)
        except _EXPLAINED as error:
            response = await _explain(request, error)
        await response(scope, receive, send)


class _Observed:
    """Counts and times every answer, and keeps it out of caches."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        arrived_s = time.monotonic()

        def note(status: int) -> None:
            call = getattr(scope.get("route"), "operation_id", None) or "other"
            REQUESTS.labels(call, int(status)).inc()
            SECONDS.labels(call).observe(time.monotonic() - arrived_s)

        async def observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                note(message["status"])
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, observed)
        except Exception:
            note(HTTPStatus.INTERNAL_SERVER_ERROR)
            raise
