"""Scoring on Triton, and loading models into it, over gRPC."""

import asyncio
import json
import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from numpy.typing import NDArray
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from core import settings
from core.errors import ClickwakeError, OutageError
from core.registry import Model
from stream.calls import Answer, Asked, Call
from stream.scoring import CALLS, warmed
from stream.shelf import title
from stream.triton.wire import INPUTS, OUTPUTS, pack, seal, unpack

_PREFIX = "clickwake-"
_MODEL = b"from stream.triton.model import TritonPythonModel\n"
_TIMEOUT_S = 20
_LONGEST_TIMEOUT_S = 300
_TOLERANCE, _GPU_TOLERANCE = 1e-5, 2e-3
_CHANNEL = [
    # Passing any argument drops tritonclient's own size limits, so they are given again.
    ("grpc.max_send_message_length", 2**31 - 1),
    ("grpc.max_receive_message_length", 2**31 - 1),
    # By default a channel waits up to two minutes to reconnect, and sticks to one replica.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.lb_policy_name", "round_robin"),
    # And it looks a name up at most every 30 s, in which all the replicas that it knows may have gone.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
]


def name_of(model: Model[Any]) -> str:
    return f"{_PREFIX}{model.task}-{model.version}-{model.digest}"


class TritonScorer:
    def __init__(self, triton: settings.Triton) -> None:
        tls = triton.tls
        self._url = triton.url
        self._permit = triton.token and {"triton-grpc-protocol-loader": triton.token.get_secret_value()}
        self._patience_s: float = _TIMEOUT_S
        self._gpu_tasks = {"click"} if triton.gpu else set()
        self._known: WeakKeyDictionary[Model[Any], list[Any]] = WeakKeyDictionary()
        self._client = InferenceServerClient(
            triton.url,
            ssl=bool(tls),
            root_certificates=tls.ca,
            certificate_chain=tls.cert,
            private_key=tls.key,
            channel_args=_CHANNEL,
        )

    async def prepare(self, model: Model[Any]) -> None:
        """Ask questions whose answers are known: a mismatched numpy in Triton corrupts inputs silently."""
        given = [await self.ask(model, call, call.probe(model.bundle)) for call in CALLS[model.task]]
        if model not in self._known:
            _, self._known[model] = await asyncio.to_thread(warmed, model)
        ours, theirs = msgspec.to_builtins((given, self._known[model]), enc_hook=np.ndarray.tolist)
        if not _agree(ours, theirs, model.task in self._gpu_tasks):
            raise ClickwakeError(
                f"Triton at {self._url} gives wrong answers for {title(model.task, model.version)}. "
                "Its Python needs this version of Clickwake, and the numpy that its backend was built for. "
                "If it uses a GPU, every role needs triton.gpu."
            )

    async def ask(self, model: Model[Any], call: Call[Asked, Answer], question: Asked) -> Answer:
        nonce = np.array([secrets.randbits(64)], np.uint64)
        tensors: list[NDArray[Any]] = [np.frombuffer(call.name.encode(), np.uint8), pack(question), nonce]
        inputs = [
            InferInput(name, list(tensor.shape), kind).set_data_from_numpy(tensor)
            for (name, (kind, _)), tensor in zip(INPUTS.items(), tensors, strict=True)
        ]
        asked_s, timeout_s = time.monotonic(), self._patience_s
        try:
            with self._reachable():
                result = await self._client.infer(name_of(model), inputs, client_timeout=timeout_s)
        finally:
            # Or a large model would never get through a backlog's batch.
            self._patience_s = min(max(2 * (time.monotonic() - asked_s), _TIMEOUT_S), _LONGEST_TIMEOUT_S)
        # A missing output reads as None, and a garbled one cannot take its shape.
        with suppress(AttributeError, ValueError):
            answer, sealed = map(result.as_numpy, OUTPUTS)
            if np.array_equal(sealed, seal(nonce, answer)):
                return unpack(answer, call.answer)
        raise OutageError("triton", f"{self._url}: its answer is incomplete, or is not for this request")

    async def loaded(self) -> dict[str, int]:
        """Clickwake's models that are ready, by name, with how many requests each has answered."""
        with self._reachable():
            # The repository's index leaves out models that were sent with the load request.
            statistics = await self._client.get_inference_statistics(client_timeout=_TIMEOUT_S)
        return {
            own.name: own.execution_count for own in statistics.model_stats if own.name.startswith(_PREFIX)
        }

    async def owner(self, name: str) -> str:
        """The deployment that loaded a model."""
        with self._reachable():
            given = await self._client.get_model_config(name, client_timeout=_TIMEOUT_S)
        return str(given.config.parameters["owner"].string_value)

    async def load(self, model: Model[Any], owner: str) -> None:
        """Send the bundle with the request, so that Triton needs no access to the registry."""
        config = {
            "backend": "python",
            "parameters": {"owner": {"string_value": owner}, "task": {"string_value": model.task}},
            "instance_group": [
                {"kind": "KIND_GPU" if model.task in self._gpu_tasks else "KIND_CPU", "count": 1}
            ],
            **{
                side: [
                    {"name": name, "data_type": f"TYPE_{kind}", "dims": dims}
                    for name, (kind, dims) in tensors.items()
                ]
                for side, tensors in (("input", INPUTS), ("output", OUTPUTS))
            },
        }
        files = {f"file:1/bundle/{name}": content for name, content in model.files.items()}
        files["file:1/model.py"] = _MODEL
        with self._reachable():
            await self._client.load_model(
                name_of(model), self._permit, json.dumps(config), files, client_timeout=_LONGEST_TIMEOUT_S
            )

    async def unload(self, name: str) -> None:
        with self._reachable():
            await self._client.unload_model(name, self._permit, client_timeout=_TIMEOUT_S)

    async def aclose(self) -> None:
        await self._client.close()

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        # A model that is not loaded yet and a crashed backend both pass, so every failure is waited out.
        try:
            yield
        except InferenceServerException as error:
            raise OutageError("triton", f"{self._url}: {error.message()}") from error


def _agree(ours: Any, theirs: Any, gpu: bool) -> bool:
    if isinstance(ours, dict):
        return _agree(list(ours.items()), list(theirs.items()), gpu)
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(_agree(*pair, gpu) for pair in zip(ours, theirs, strict=True))
    if isinstance(ours, float):
        tolerance = _GPU_TOLERANCE if gpu else _TOLERANCE
        return math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=tolerance)
    # A GPU's rounding can tip a vote, or swap two campaigns that nearly tie.
    return bool(ours == theirs) or (gpu and isinstance(ours, int))
