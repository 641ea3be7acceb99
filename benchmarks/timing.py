"""Timing work in this process."""

import itertools
import time
from collections.abc import Callable, Sequence


def least_seconds(jobs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each job's least CPU time over several rounds, in which they take turns."""
    least = [float("inf")] * len(jobs)
    for _, (index, job) in itertools.product(range(rounds), enumerate(jobs)):
        started = time.process_time()
        job()
        least[index] = min(least[index], time.process_time() - started)
    return least
