"""The report's charts, as SVG. No text of a user's goes into one."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from core.labels import Flags
from training.metrics import Reals, roc

Scores = Mapping[str, Reals]
"""Click probabilities by the model's name, the report's own model first."""

COLOURS = ("#1f5fbf", "#d1791f")
_GUIDE = "#9aa3af"
_CURVE_POINTS = 300
_BINS = 10


def roc_chart(scores: Scores, clicked: Flags) -> str:
    axes = new_axes("Share of unclicked impressions above a score", "Share of clicked ones above it")
    for name, p_click, colour in _coloured(scores):
        false_rates, true_rates, _ = roc(p_click, clicked)
        kept = np.linspace(0, len(true_rates) - 1, _CURVE_POINTS).astype(np.int64)
        axes.plot(np.append(1, false_rates[kept]), np.append(1, true_rates[kept]), color=colour, label=name)
    return _square(axes, 1)


def calibration_chart(scores: Scores, clicked: Flags) -> str:
    axes = new_axes("Predicted click rate", "Observed click rate")
    for name, p_click, colour in _coloured(scores):
        bins = np.array_split(np.argsort(p_click), min(_BINS, len(p_click)))
        predicted, observed = (np.array([of[rows].mean() for rows in bins]) for of in (p_click, clicked))
        noise = 2 * np.sqrt(observed * (1 - observed) / len(bins[0]))
        axes.errorbar(predicted, observed, noise, color=colour, label=name, marker="o", ms=4, elinewidth=0.8)
    return _square(axes, max(axes.get_xlim()[1], axes.get_ylim()[1]))


def tuning_chart(trial_losses: Sequence[float | None]) -> str:
    """A trial that did not finish has no loss."""
    axes = new_axes("Trial", "Validation loss", width=9.6, height=3)
    losses, trials = np.array(trial_losses, np.float64), np.arange(len(trial_losses)) + 1
    axes.plot(trials, losses, "o", color=_GUIDE, ms=4, label="Finished trial")
    axes.step(trials, np.fmin.accumulate(losses), where="post", color=COLOURS[0], label="Best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return data_url(axes)


def _coloured(scores: Scores) -> Iterator[tuple[str, Reals, str]]:
    return zip(scores, scores.values(), COLOURS, strict=False)


def new_axes(across: str, up: str, width: float = 4.7, height: float = 4.3) -> Axes:
    axes = Figure((width, height), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GUIDE)
    axes.tick_params(color=_GUIDE, labelsize=9)
    axes.grid(color="#eceff3")
    return axes


def _square(axes: Axes, limit: float) -> str:
    axes.axline((0, 0), slope=1, color=_GUIDE, linestyle="--", linewidth=1)
    axes.set(xlim=(0, limit), ylim=(0, limit))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return data_url(axes)


def data_url(axes: Axes) -> str:
    drawn, figure = BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(drawn, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(drawn.getvalue()).decode()}"
