"""A light HTTP load: clients that each send a request as soon as their last is answered."""

import asyncio
import gc
import re
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import uvloop

from clickwake.local.roles import Api
from core.errors import ClickwakeError
from stream.ranking.messages import RankRequest

_LENGTH = re.compile(rb"(?i)content-length: (\d+)")


class Answer(NamedTuple):
    milliseconds: float
    """From the client's write to the end of its read."""
    degraded: bool


def load(
    api: Api,
    requests: Sequence[RankRequest],
    clients: int,
    seconds: float,
    mishap: Callable[[], object] = lambda: None,
) -> list[Answer]:
    """The `mishap` comes a third of the way in."""
    address, answers = urlsplit(api.url), []
    head = (
        f"POST /v1/rank HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {api.token}\r\n"
        "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    ).encode()
    messages = cycle([head % len(body) + body for body in map(msgspec.json.encode, requests)])

    async def client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, until_s: float) -> None:
        while (sent_s := time.perf_counter()) < until_s:
            writer.write(next(messages))
            headers = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.findall(headers)[0]))
            if not headers.startswith(b"HTTP/1.1 200"):
                raise ClickwakeError(f"The API answered {headers.splitlines()[0].decode()}: {body.decode()}")
            answers.append(Answer(1000 * (time.perf_counter() - sent_s), b'"missed":[]' not in body))
        writer.close()

    async def meanwhile() -> None:
        await asyncio.sleep(seconds / 3)
        await asyncio.to_thread(mishap)

    async def run() -> None:
        connections = [await asyncio.open_connection(address.hostname, address.port) for _ in range(clients)]
        until_s = time.perf_counter() + seconds
        await asyncio.gather(meanwhile(), *(client(*own, until_s) for own in connections))

    # A collection here would stop every client at once, and count against the API.
    gc.disable()
    try:
        uvloop.run(run())
    finally:
        gc.enable()
    return answers
