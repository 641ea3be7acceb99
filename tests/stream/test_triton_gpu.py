"""What `triton.gpu` changes in the client. No server is asked, as the tests' Triton has no GPU."""

import asyncio
import json
from unittest.mock import AsyncMock, patch

import pytest

from core.errors import ClickwakeError
from core.settings import Triton
from stream.scoring import warmed
from stream.triton.client import TritonScorer


def with_scorer(work, *, gpu):
    with patch("stream.triton.client.InferenceServerClient", return_value=(server := AsyncMock())):
        scorer = TritonScorer(Triton(gpu=gpu))
    scorer.ask = AsyncMock()
    asyncio.run(work(scorer))
    return server.load_model


@pytest.mark.parametrize(("gpu", "kind"), [(False, "KIND_CPU"), (True, "KIND_GPU")])
def test_the_loader_asks_for_the_device_that_is_set(gpu, kind, shared_registry):
    loading = with_scorer(lambda scorer: scorer.load(shared_registry.load(), "owner"), gpu=gpu)
    assert json.loads(loading.call_args.args[2])["instance_group"][0]["kind"] == kind


def test_the_check_allows_a_gpus_rounding_and_no_more(shared_registry):
    _, (scores, users) = warmed(model := shared_registry.load())

    def check(error, *, gpu):
        async def prepare(scorer):
            scorer.ask.side_effect = [scores._replace(p_click=scores.p_click + error), users]
            await scorer.prepare(model)

        with_scorer(prepare, gpu=gpu)

    check(0.0015, gpu=True)
    for error, gpu in ((0.0015, False), (0.003, True)):
        with pytest.raises(ClickwakeError, match="wrong answers"):
            check(error, gpu=gpu)
