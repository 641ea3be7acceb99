"""The OpenAPI document: FastAPI's, with the bodies and answers that msgspec describes."""

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi

from clickwake.api.bodies import Failure
from clickwake.api.calls import Signature


def describe(app: FastAPI, signatures: Sequence[Signature]) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    used = [kind for own in signatures for kind in (own.body, own.answer) if kind not in (None, Response)]
    kinds = [Failure, *used]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    document["components"]["schemas"] = components

    def content(kind: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[kinds.index(kind)]}}}

    for method, path, body, answer in signatures:
        operation = document["paths"][path][method.lower()]
        if body is not None:
            operation["requestBody"] = {"required": True} | content(body)
        described = {} if answer in (None, Response) else content(answer)
        operation["responses"] = {
            "204" if answer is None else "200": {"description": "Done."} | described,
            "4XX": {"description": "Refused. Nothing was changed."} | content(Failure),
            "503": {"description": "A service is down. The call is safe to repeat."} | content(Failure),
        }
    return document
