"""Routes that need a right, and that take and give the msgspec types which the rest of Clickwake uses.

A handler's first parameter is the `Call`. One named `body` is decoded from JSON, and FastAPI reads any
others from the path and the query. A handler that is not `async` may block: it gets a thread.
"""

import inspect
import time
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypeVar

import anyio
import httpx
import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from clickwake.api.bodies import answer, decoded, read_body
from clickwake.api.services import Services
from clickwake.api.tokens import Holder, Right, too_many
from core.errors import OutageError

Handler = TypeVar("Handler", bound=Callable[..., Any])
Shortcut = Callable[[Request], Awaitable[Response]]

MAX_BLOCKING_CALLS = 16
_BEARER = HTTPBearer(scheme_name="token", auto_error=False)


class Call(NamedTuple):
    services: Services
    holder: Holder
    request: Request
    arrived_s: float


class Signature(NamedTuple):
    """What FastAPI cannot describe by itself."""

    method: str
    path: str
    body: Any
    answer: Any


class Calls:
    def __init__(self, topic: str, right: Right | None, *, by_ledger: bool = False) -> None:
        """With no `right`, any token will do. Calls `by_ledger` are made where the ledger's key store is."""
        self.router = APIRouter(tags=[topic])
        self.signatures: list[Signature] = []
        self.shortcuts: dict[tuple[str, str], Shortcut] = {}
        """By method and path, for the calls that need nothing from the path or the query."""
        self.right, self.by_ledger = right, by_ledger
        self._blocking = 0
        self.get, self.post, self.put, self.delete = (
            partial(self._route, method) for method in ("GET", "POST", "PUT", "DELETE")
        )

    def _route(self, method: str, path: str, name: str = "", doc: str = "") -> Callable[[Handler], Handler]:
        """The call's `name` and `doc` are the handler's own, unless they are given."""

        def add(handler: Handler) -> Handler:
            own = inspect.signature(handler)
            call, *parameters = (
                parameter for parameter in own.parameters.values() if parameter.name != "body"
            )
            body = own.parameters["body"].annotation if "body" in own.parameters else None
            endpoint = self._endpoint(handler, body)
            endpoint.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
                [call.replace(annotation=Annotated[Call, Depends(self._admit)]), *parameters]
            )
            summary, _, more = (doc or inspect.getdoc(handler) or "").partition("\n\n")
            needs = f"Needs a token from `api.{self.right}_tokens`." if self.right else "Any token will do."
            self.router.add_api_route(
                f"/v1{path}",
                endpoint,
                methods=[method],
                name=name or handler.__name__,
                operation_id=name or handler.__name__,
                summary=summary,
                description=f"{more}\n\n{needs}".strip(),
                openapi_extra={"x-right": self.right or "any"},
            )
            if all(parameter.default is not parameter.empty for parameter in parameters):
                self.shortcuts[method, f"/v1{path}"] = partial(
                    self._directly, self.router.routes[-1], endpoint
                )
            self.signatures.append(
                Signature(method, f"/v1{path}".replace(":path}", "}"), body, own.return_annotation)
            )
            return handler

        return add

    async def _admit(
        self, request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
    ) -> Call:
        services: Services = request.app.state.services
        holder = services.tokens.holder(bearer.credentials if bearer else None)
        holder.spend()
        if self.right:
            holder.require(self.right)
        return Call(services, holder, request, time.monotonic())

    async def _directly(
        self, route: object, endpoint: Callable[[Call], Awaitable[Response]], request: Request
    ) -> Response:
        request.scope["route"] = route
        return await endpoint(await self._admit(request, await _BEARER(request)))

    def _endpoint(self, handler: Callable[..., Any], body: Any) -> Callable[..., Awaitable[Response]]:
        decoder = body and msgspec.json.Decoder(body)
        run = handler if inspect.iscoroutinefunction(handler) else partial(self._on_thread, handler)

        async def endpoint(call: Call, **given: Any) -> Response:
            if self.by_ledger and call.services.settings.api.ledger_url:
                return await _forwarded(call)
            if decoder:
                given["body"] = decoded(decoder, await read_body(call.request))
            return answer(await run(call, **given))

        return endpoint

    async def _on_thread(self, handler: Callable[..., Any], call: Call, **given: Any) -> Any:
        if self._blocking >= MAX_BLOCKING_CALLS:
            raise too_many(f"{MAX_BLOCKING_CALLS} calls of this kind are under way already.")
        self._blocking += 1
        try:
            # A limiter of its own, so that slow calls of one kind cannot hold up another's.
            work = partial(handler, call, **given)
            return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
        finally:
            self._blocking -= 1


async def _forwarded(call: Call) -> Response:
    request = call.request
    if "via" in request.headers and "clickwake" in request.headers["via"]:
        raise HTTPException(HTTPStatus.CONFLICT, "api.ledger_url must lead to `clickwake api --ledger`.")
    try:
        given = await call.services.ledger_api.request(
            request.method,
            request.url.path,
            params=request.url.query,
            content=await read_body(request),
            headers={"Authorization": request.headers["authorization"], "Via": "1.1 clickwake"},
        )
    except httpx.HTTPError as error:
        raise OutageError("the ledger's API", f"{error!r} (api.ledger_url)") from None
    return Response(given.content, given.status_code, media_type=given.headers.get("content-type"))
