"""Requests' and answers' JSON."""

from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response
from msgspec import Struct

Body = TypeVar("Body")

MAX_BODY_BYTES = 8 * 2**20


class Failure(Struct):
    error: str
    """What is wrong, and what to do about it."""


async def read_body(request: Request) -> bytes:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send the body without compression.")
    _limit(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    async for chunk in request.stream():
        _limit(size := size + len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)


def decoded(decoder: msgspec.json.Decoder[Body], content: bytes) -> Body:
    try:
        return decoder.decode(content)
    except ValueError as error:
        raise invalid(f"The body cannot be used: {error}") from None
    except RecursionError:
        raise invalid("The body is nested too deeply.") from None


def answer(content: Any, status: int = HTTPStatus.OK) -> Response:
    """A handler that has more to say than its JSON returns a whole response."""
    if isinstance(content, Response):
        return content
    if content is None:
        return Response(status_code=HTTPStatus.NO_CONTENT)
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def invalid(reason: str) -> HTTPException:
    return HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, reason)


def _limit(size: int) -> None:
    if size > MAX_BODY_BYTES:
        reason = f"The body is larger than {MAX_BODY_BYTES >> 20} MiB. Send it in parts."
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
