"""The fused kernel against cuDNN in 16-bit floats, and a training step against eager torch.

Both sides have the same weights and KuaiRand's histories. cuDNN runs padded and packed, and the quicker
counts. Times are by the clock, as the median of several calls, each of which waits for the device.
"""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.cudnn_encoder import CudnnEncoder
from benchmarks.quality_setup import ATTRIBUTION_MS, kuairand_events, show
from core.errors import ClickwakeError
from core.kernel import Sequences
from core.labels import label
from core.recipe import Recipe
from training.dataset import Batch, Dataset
from training.encoder import Encoder
from training.learner import Learner
from training.losses import learner_of, whole_loss
from training.network import Network
from training.train import design_of

_RECIPE = Recipe()
_ENCODED_BATCHES, _LEARNED_BATCHES = (64, 1024, 16_384), (256, 1024)
_RATIO_BATCH = 1024
# Of encodings. cuDNN keeps its states in 16 bits too.
_TOLERANCE = 1e-2


class Figures(NamedTuple):
    work: str
    batch: int
    ours_ms: float
    padded_ms: float
    packed_ms: float
    ratio: float


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the encoder's lead at a batch of 1,024 that is already on the card."""
    if not torch.cuda.is_available():
        print(f"Not run: this benchmark needs an NVIDIA GPU, and torch {torch.__version__} finds none.")
        return {"ratio": None, "not_run": "needs a GPU"}
    data, random = Dataset(label(kuairand_events(quick), ATTRIBUTION_MS), _RECIPE), np.random.default_rng(0)
    torch.manual_seed(0)
    network, rounds = Network(design_of(_RECIPE), _RECIPE, data.features), 20 if quick else 200
    rows, results = partial(random.integers, 0, len(data.examples)), []
    for size in _ENCODED_BATCHES:
        results += encodings("cuda", network.encoder, data.inputs(rows(size)).sequences, rounds)
    for size in _LEARNED_BATCHES:
        results.append(steps("cuda", network, data.batch(rows(size), random), rounds))
    return {
        "ratio": next(r.ratio for r in results if r.batch == _RATIO_BATCH),
        "device": torch.cuda.get_device_name(),
        "workloads": show(f"{torch.cuda.get_device_name()}: ms for one batch", results),
    }


def encodings(device: str, module: Encoder, sequences: Sequences, rounds: int) -> Iterator[Figures]:
    # Imported late, as Triton exists only for Linux.
    from core.gpu.encoder import GpuEncoder

    weights = {name: weight.numpy() for name, weight in module.state_dict().items()}
    ours, n_rows = GpuEncoder(device, module.spec, weights), len(sequences.bounds) - 1
    halved = copy.deepcopy(module).to(device, torch.float16).requires_grad_(False).eval()
    encoders = ours, CudnnEncoder(halved, packed=False), CudnnEncoder(halved, packed=True)

    def from_host(encoder: Any) -> np.ndarray:
        return encoder.encode(encoder.send(sequences)).float().numpy(force=True)

    expected, *others = map(from_host, encoders)
    if not np.allclose(others, expected, rtol=0, atol=_TOLERANCE):
        raise ClickwakeError(f"At a batch of {n_rows:,}, cuDNN and the fused kernel disagree.")
    on_card = [partial(encoder.encode, encoder.send(sequences)) for encoder in encoders]
    yield _timed("Encoding, on the card", n_rows, on_card, device, rounds)
    yield _timed(
        "Encoding, with transfers", n_rows, [partial(from_host, e) for e in encoders], device, rounds
    )


def steps(device: str, network: Network, batch: Batch, rounds: int) -> Figures:
    """The baselines have the same heads and optimizer. Every step starts from a batch on the host."""
    networks = [copy.deepcopy(network).to(device) for _ in range(3)]
    for own, packed in zip(networks[1:], (False, True), strict=True):
        own.encoder = CudnnEncoder(own.encoder, packed=packed)

    def step(learner: Learner[Network]) -> None:
        learner.descend(whole_loss(learner.network, batch, _RECIPE))

    with torch.device(device):
        jobs = [partial(step, learner_of(own, _RECIPE)) for own in networks]
        return _timed("A training step", len(batch.clicked), jobs, device, rounds)


def _timed(work: str, batch: int, jobs: list[Callable[[], object]], device: str, rounds: int) -> Figures:
    def milliseconds(job: Callable[[], object]) -> float:
        started_s = time.perf_counter()
        job()
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - started_s) * 1000

    ours, padded, packed = (median(milliseconds(job) for _ in range(rounds)) for job in jobs)
    return Figures(work, batch, ours, padded, packed, round(min(padded, packed) / ours, 2))
