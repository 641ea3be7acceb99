"""What a job costs at its usual size and at ten times that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

FACTOR = 10


class Cost(NamedTuple):
    items: int
    """What the job's work must grow with. It is 1 at both sizes for a job whose work need not grow."""
    wall_s: float
    cpu_s: float


class Growth(NamedTuple):
    job: str
    item: str
    usual: Cost
    tenfold: Cost

    @property
    def ratio(self) -> float:
        """CPU time an item at the usual size, over the same at ten times. Below 1, the larger costs more."""
        return self._ratio(self.usual.cpu_s, self.tenfold.cpu_s)

    @property
    def wall_ratio(self) -> float:
        return self._ratio(self.usual.wall_s, self.tenfold.wall_s)

    def _ratio(self, usual_s: float, tenfold_s: float) -> float:
        return (usual_s / self.usual.items) / (tenfold_s / self.tenfold.items)


def figures(growths: Sequence[Growth]) -> dict[str, Any]:
    """`ratio` is the worst job's."""
    worst = min(growths, key=lambda growth: growth.ratio)
    return {
        "ratio": round(worst.ratio, 2),
        "worst": worst.job,
        "ratio_wall": round(min(growth.wall_ratio for growth in growths), 2),
        "jobs": {
            job: {"item": item, "usual": _rounded(usual), "tenfold": _rounded(tenfold)}
            for job, item, usual, tenfold in growths
        },
    }


def _rounded(cost: Cost) -> dict[str, float]:
    return {name: round(value, 5) for name, value in cost._asdict().items()}
