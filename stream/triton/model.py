"""The Python-backend model. This module runs inside Triton."""

import json
from functools import partial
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
        options = {}
        if args["model_instance_kind"] == "GPU":
            # Imported late, as only the image for GPUs has its packages.
            from core.gpu.encoder import encoder_on

            options["make_encoder"] = partial(encoder_on, f"cuda:{args['model_instance_device_id']}")
        # Compile now, so that the model is not called ready until it is quick.
        self._predictor, _ = warmed(model, **options)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        name, question, nonce = (backend.get_input_tensor_by_name(request, own).as_numpy() for own in INPUTS)
        call = self._calls[name.tobytes()]
        answer = pack(call.run(self._predictor, unpack(question, call.question)))
        outputs = backend.Tensor("answer", answer), backend.Tensor("seal", seal(nonce, answer))
        return backend.InferenceResponse(list(outputs))
