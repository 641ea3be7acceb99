"""The encoder kernel against length-bucketed ONNX Runtime: one thread, the same weights, real histories.

Each figure is the least CPU time of several rounds, in which the contenders take turns. Each baseline first
tries a grid of bucketings on the workload and keeps its quickest.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Column, Table
from threadpoolctl import threadpool_limits

from benchmarks.onnx_encoder import Bucketing, PerMemberEncoder, SharedStepsEncoder
from benchmarks.timing import least_seconds
from benchmarks.workloads import logs
from core.errors import ClickwakeError
from core.events import Event
from core.features import Features
from core.history import Histories
from core.journal import Journal
from core.kernel import Encoder, EncoderSpec, Sequences
from core.rates import ClickRates
from core.recipe import Recipe
from core.steps import IMPRESSION
from core.vocabulary import Vocabulary, mentioned
from training.encoder import Encoder as TorchEncoder
from training.train import design_of

Encode = Callable[[Sequences], NDArray[np.float32]]

SPEC = design_of(Recipe()).encoder or EncoderSpec()
BATCH_SIZES = (1, 64, 512)
TOLERANCE = 1e-5
_BUCKETINGS = [Bucketing(*pair) for pair in itertools.product((1, 2, 4, 8, 16, 64), (32, 128, 2048))]
_QUICK_ONE_USER_IN = 10


class Figures(NamedTuple):
    """One workload at one batch size. Times are for one history."""

    workload: str
    batch: int
    median_steps: float
    ours_us: float
    per_member_us: float
    shared_us: float
    gemm_share: float


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the worst lead, at any batch size, over the graph that shares the kernel's steps.

    `ratio_per_member` is the same over one LSTM for each member.
    """
    n_rows, rounds = (1024, 3) if quick else (8192, 7)
    workloads = {name: _histories(log) for name, log in logs(_QUICK_ONE_USER_IN if quick else 1).items()}
    with threadpool_limits(1):
        gemm_flops = _gemm_flops()
        results = [
            figures
            for name, histories in workloads.items()
            for figures in measure(name, histories, n_rows, rounds, gemm_flops)
        ]
    Console().print(_table(results, gemm_flops))
    return {
        "ratio": round(min(r.shared_us / r.ours_us for r in results), 2),
        "ratio_per_member": round(min(r.per_member_us / r.ours_us for r in results), 2),
        "gemm_gflops": round(gemm_flops / 1e9, 1),
        "workloads": [figures._asdict() for figures in results],
    }


def _histories(log: Sequence[Event]) -> Histories:
    """The history before each impression or, in a log without any, each user's. Empty ones are left out."""
    timeline = Journal(log).timeline()
    rows = timeline.rows(IMPRESSION)
    histories = timeline.impressions(rows).histories if len(rows) else timeline.current()
    return histories.take(histories.lengths > 0)


def measure(name: str, histories: Histories, n_rows: int, rounds: int, gemm_flops: float) -> list[Figures]:
    """Time all three encoders on a seeded sample of the histories, at each batch size."""
    vocabulary = Vocabulary(np.unique(mentioned(histories.words, histories.steps)))
    no_rates = ClickRates(np.zeros(0, np.int64), np.zeros((1, 2), np.int64))
    features = Features(vocabulary, no_rates, max(SPEC.windows), Recipe().max_age_ms)
    torch.manual_seed(0)
    weights = {
        key: value.numpy() for key, value in TorchEncoder(SPEC, features.step_tokens).state_dict().items()
    }
    sample = histories.take(np.random.default_rng(0).integers(len(histories.start), size=n_rows))

    results = []
    for size in BATCH_SIZES:
        # Single rows are slow enough that a quarter of the sample times them as well.
        starts = range(0, n_rows if size > 1 else n_rows // 4, size)
        batches = [features.of_histories(sample.take(slice(start, start + size))) for start in starts]
        ours: Encode = Encoder(SPEC, weights)
        baselines = [_tuned(kind, weights, batches) for kind in (PerMemberEncoder, SharedStepsEncoder)]
        for baseline, batch in itertools.product(baselines, batches):
            if not np.allclose(baseline(batch), ours(batch), rtol=0, atol=TOLERANCE):
                raise ClickwakeError(f"On {name}, {type(baseline).__name__} and the kernel disagree.")
        seconds = least_seconds([partial(_drain, each, batches) for each in (ours, *baselines)], rounds)
        lengths = np.concatenate([np.diff(batch.bounds) for batch in batches])
        ours_us, per_member_us, shared_us = (round(each / len(lengths) * 1e6, 2) for each in seconds)
        share = round(_recurrent_flops(lengths) / seconds[0] / gemm_flops, 3)
        results.append(
            Figures(name, size, float(np.median(lengths)), ours_us, per_member_us, shared_us, share)
        )
    return results


def _tuned(kind: Callable[..., Encode], weights: Mapping[str, Any], batches: list[Sequences]) -> Encode:
    candidates = [kind(SPEC, weights, bucketing) for bucketing in _BUCKETINGS]
    trial = batches[: max(len(batches) // 4, 1)]
    return candidates[np.argmin(least_seconds([partial(_drain, each, trial) for each in candidates], 3))]


def _drain(encode: Encode, batches: list[Sequences]) -> None:
    for batch in batches:
        encode(batch)


def _gemm_flops() -> float:
    """The rate of numpy's BLAS on a large square product: the most that this core can be seen to do."""
    size = 1024
    left, right, out = np.ones((3, size, size), np.float32)
    return 2 * size**3 / least_seconds([partial(np.matmul, left, right, out=out)], 10)[0]


def _recurrent_flops(lengths: NDArray[np.int32]) -> int:
    """The matrix products that the kernel makes: none for an input, and none for a pass's first step."""
    products = 0
    for length in lengths[lengths > 0].tolist():
        windows = {min(length, window) for window in SPEC.windows}
        products += sum(windows) - len(windows) + max(windows) - 1
    return products * 2 * 4 * SPEC.units**2


def _table(results: list[Figures], gemm_flops: float) -> Table:
    figures = ("Median steps", "Batch", "Ours", "ORT per member", "Ratio", "ORT shared", "Ratio", "Of GEMM")
    table = Table(
        "Histories",
        *(Column(header, justify="right") for header in figures),
        title="Encoder: µs for one history, on one thread",
        caption=f"Of GEMM: our recurrent products against this core's {gemm_flops / 1e9:.0f} GFLOP/s",
    )
    table.columns[0].no_wrap = True
    for r in results:
        table.add_row(
            r.workload,
            f"{r.median_steps:.0f}",
            str(r.batch),
            f"{r.ours_us:.1f}",
            *(
                cell
                for us in (r.per_member_us, r.shared_us)
                for cell in (f"{us:.1f}", f"{us / r.ours_us:.2f}")
            ),
            f"{r.gemm_share:.0%}",
        )
    return table
