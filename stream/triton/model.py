"""The Python-backend model. This module runs inside Triton."""

import json
from pathlib import Path
from typing import Any

import triton_python_backend_utils as backend

from core.registry import Model
from stream.scoring import CALLS, warmed
from stream.triton.wire import INPUTS, pack, seal, unpack


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = Path(args["model_repository"], args["model_version"], "bundle")
        task = json.loads(args["model_config"])["parameters"]["task"]["string_value"]
        model: Model[Any] = Model(
            args["model_name"], {p.name: p.read_bytes() for p in folder.iterdir()}, task
        )
        self._calls = {call.name.encode(): call for call in CALLS[task]}
        # Compile now, so that the model is not called ready until it is quick.
        self._predictor, _ = warmed(model)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        name, question, nonce = (backend.get_input_tensor_by_name(request, own).as_numpy() for own in INPUTS)
        call = self._calls[name.tobytes()]
        answer = pack(call.run(self._predictor, unpack(question, call.question)))
        outputs = backend.Tensor("answer", answer), backend.Tensor("seal", seal(nonce, answer))
        return backend.InferenceResponse(list(outputs))
