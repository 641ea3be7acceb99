"""Every call in the OpenAPI document, over HTTP: at its usual size, and with stores and request tenfold.

`ratio` is the worst call's CPU time an item at the usual size, over the same at ten times. A call whose work
need not grow is one item at both sizes, so its ratio should be near 1.
"""

import time
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection
from statistics import median
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
from rich.console import Console
from rich.table import Column, Table

from benchmarks.api_cases import Ask, Case, cases
from benchmarks.api_stores import Sizes, fill, publish_models
from benchmarks.deployment import cpu_seconds, deployment
from benchmarks.growth import FACTOR, Cost, Growth, figures
from benchmarks.waiting import wait_for
from clickwake.local.stack import Stack
from core.errors import ClickwakeError
from core.registry import Registry

_USUAL = Sizes(ads=10_000, products=1_000, events=20_000, records=10_000, letters=100, models=3)
_QUICK = Sizes(ads=1_000, products=100, events=1_000, records=1_000, letters=100, models=2)
_COUNTED = "api", "mysql", "redis", "triton"


class Client:
    """One connection, and calls by their operation ids."""

    def __init__(self, url: str, token: str) -> None:
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=120)
        self._headers = {"Authorization": f"Bearer {token}"}
        paths = msgspec.json.decode(self._send("GET", "/openapi.json", None)[1])["paths"]
        self.routes: dict[str, tuple[str, str]] = {
            own["operationId"]: (method.upper(), path)
            for path in paths
            for method, own in paths[path].items()
        }

    def close(self) -> None:
        self._connection.close()

    def timed(self, call: str, ask: Ask) -> tuple[float, bytes]:
        method, path = self.routes[call]
        target = path.format(**ask.path) + (f"?{urlencode(ask.query)}" if ask.query else "")
        return self._send(method, target, None if ask.body is None else msgspec.json.encode(ask.body))

    def answer(self, call: str, ask: Ask) -> Any:
        return msgspec.json.decode(self.timed(call, ask)[1])

    def _send(self, method: str, target: str, body: bytes | None) -> tuple[float, bytes]:
        started_s = time.perf_counter()
        self._connection.request(method, target, body, self._headers)
        content = (response := self._connection.getresponse()).read()
        seconds = time.perf_counter() - started_s
        if response.status >= 300:
            raise ClickwakeError(f"{method} {target} answered {response.status}: {content.decode()}")
        return seconds, content


def run(quick: bool) -> dict[str, Any]:
    usual, span_s = (_QUICK, 0.1) if quick else (_USUAL, 1.0)
    costs: dict[str, list[Cost]] = {}
    with deployment(publish_models, api=True) as stack:
        api = stack.await_api()
        with closing(Client(api.url, api.token)) as client:
            for scale in (1, FACTOR):
                sizes = Sizes(*(scale * size for size in usual))
                made = cases(Registry(stack.settings.registry), sizes, scale, client.answer)
                require_all(client.routes, made)
                fill(stack, sizes, scale)
                for call, case in made.items():
                    costs.setdefault(call, []).append(_cost(stack, client, call, case, span_s))
    growths = [
        Growth(" ".join(route), made[call].item, *costs[call]) for call, route in client.routes.items()
    ]
    Console(width=130).print(_table(growths))
    return figures(growths)


def require_all(documented: Iterable[str], timed: Iterable[str]) -> None:
    if missing := sorted(set(documented) - set(timed)):
        raise ClickwakeError(f"These calls are not timed: {', '.join(missing)}. Add them to api_cases.py.")


def _cost(stack: Stack, client: Client, call: str, case: Case, span_s: float) -> Cost:
    """The median wall time and the mean CPU time, once a call has had a full answer."""
    answers = (client.timed(call, ask) for ask in case.asks)
    wait_for(lambda: _full(next(answers)[1]))
    walls_s, before_s, until_s = [], cpu_seconds(stack, *_COUNTED), time.perf_counter() + span_s
    for seconds, content in answers:
        if not _full(content):
            raise ClickwakeError(f"The answer to {call} is not a full one: {content.decode()}")
        walls_s.append(seconds)
        if time.perf_counter() >= until_s:
            break
    return Cost(case.items, median(walls_s), (cpu_seconds(stack, *_COUNTED) - before_s) / len(walls_s))


def _full(content: bytes) -> bool:
    return not any(sign in content for sign in (b'"missed":["', b'"done":false', b'"absent":{"'))


def _table(growths: list[Growth]) -> Table:
    def times(cost: Cost) -> str:
        return f"{1000 * cost.wall_s:,.2f} / {1000 * cost.cpu_s:,.2f}"

    columns = (Column(header, justify="right") for header in ("Grows with", "Usual", "Ten times", "Ratio"))
    title = "Wall / CPU ms a call. CPU is the API's, MySQL's, Redis's and Triton's"
    caption = "Ratio: CPU time an item at the usual size, over the same at ten times"
    table = Table("Call", *columns, title=title, caption=caption)
    for growth in growths:
        call, item, usual, tenfold = growth
        grows = f"{usual.items:,} {item}" if item else ""
        table.add_row(call, grows, times(usual), times(tenfold), f"{growth.ratio:.2f}")
    return table
