"""The web console: static files that call the API like any other client."""

from urllib.parse import quote

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# A frame that is given its content inherits its parent's policy, and a report has styles of its own.
_REPORT_FRAME = "report.html"
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'self'"
)


def mount(app: FastAPI) -> None:
    for path in ("/", "/console"):
        app.add_route(path, lambda _: RedirectResponse("console/"), include_in_schema=False)
    app.mount("/console", _Files(packages=[(__name__, "static")], html=True))


def link(api_url: str, token: str) -> str:
    """Opens the console signed in. A browser sends a fragment to no server."""
    return f"{api_url}/console/#token={quote(token, safe='')}"


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(
            {
                "Content-Security-Policy": _REPORT_POLICY if path == _REPORT_FRAME else _PAGE_POLICY,
                "Cross-Origin-Opener-Policy": "same-origin",
                "Referrer-Policy": "no-referrer",
            }
        )
        return response
