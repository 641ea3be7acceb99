import asyncio
from contextlib import aclosing

import pytest
from tritonclient.grpc import InferResult, service_pb2

from core.errors import OutageError
from core.health import Health
from stream.scoring import SCORE, probe
from stream.triton.client import TritonScorer


def test_an_empty_answer_or_another_requests_is_an_outage(shared_stack, shared_registry):
    model, answers = shared_registry.load(), [InferResult(service_pb2.ModelInferResponse())]

    async def ask():
        async with aclosing(TritonScorer(shared_stack.settings.triton)) as scorer:
            await asyncio.wait_for(Health().patiently(lambda: scorer.prepare(model)), 180)
            infer = scorer._client.infer

            async def one_behind(*args, **options):
                answers.append(await infer(*args, **options))
                return answers.pop(0)

            scorer._client.infer = one_behind
            for _ in range(2):
                with pytest.raises(OutageError, match="not for this request"):
                    await scorer.ask(model, SCORE, probe([]))

    asyncio.run(ask())
