import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
from tritonclient.grpc import InferResult, service_pb2
from tritonclient.utils import InferenceServerException

from core.bundle import Calibration
from core.errors import OutageError
from core.health import Health
from core.registry import Registry
from stream.scoring import SCORE, probe
from stream.triton import client, loader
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


def test_a_question_that_takes_too_long_gets_more_time_when_asked_again(shared_stack, shared_registry):
    model, timeouts_s = shared_registry.load(), []

    async def ask():
        async with aclosing(TritonScorer(shared_stack.settings.triton)) as scorer:
            await asyncio.wait_for(Health().patiently(lambda: scorer.prepare(model)), 180)
            infer, now_s = scorer._client.infer, [0.0]

            async def needs_a_minute(*args, client_timeout):
                timeouts_s.append(client_timeout)
                now_s[0] += min(client_timeout, 60)
                if client_timeout < 60:
                    raise InferenceServerException("Deadline Exceeded")
                return await infer(*args)

            scorer._client.infer = needs_a_minute
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(client, "time", SimpleNamespace(monotonic=lambda: now_s[0]))
                for _ in range(4):
                    with suppress(OutageError):
                        await scorer.ask(model, SCORE, probe([]))

    asyncio.run(ask())
    assert timeouts_s == [20, 40, 80, 120]


def test_the_loader_replaces_a_model_that_has_come_to_answer_with_a_bad_seal(
    live, shared_registry, tmp_path, monkeypatch
):
    monkeypatch.setattr(loader, "_RECHECK_S", 0)
    monkeypatch.setattr(loader, "POLL_S", 0.1)
    registry, fault = Registry(str(tmp_path / "registry")), tmp_path / "fault"
    registry.publish(replace(shared_registry.load().bundle, calibration=Calibration(intercept=0.25)))
    model, settings = registry.load(), live.settings.replace({"registry": registry.location})
    # The fault stays with the process that meets it, so only a new process mends it.
    monkeypatch.setattr(
        client,
        "_MODEL",
        client._MODEL
        + f"""
import os, stream.triton.model as own
def seal(nonce, answer, sound=own.seal):
    if os.path.exists({str(fault)!r}):
        os.remove({str(fault)!r})
        own.seal = lambda nonce, answer: nonce
    return sound(nonce, answer)
own.seal = seal
""".encode(),
    )

    async def watch():
        async with aclosing(TritonScorer(settings.triton)) as triton, asyncio.timeout(120):
            following = asyncio.create_task(loader.Loader(settings, triton, health := Health()).follow())
            while health.unready():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            fault.touch()
            with suppress(OutageError):
                await triton.ask(model, SCORE, probe([]))
            with pytest.raises(OutageError, match="not for this request"):
                await triton.ask(model, SCORE, probe([]))
            await Health().patiently(lambda: triton.prepare(model))
            following.cancel()
            await triton.unload(client.name_of(model))

    asyncio.run(watch())
