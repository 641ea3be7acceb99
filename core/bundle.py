"""A trained model and all that is needed to serve it, as two files: JSON and safetensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from inspect import get_annotations
from typing import Any, ClassVar, Literal, Self

import msgspec
import numpy as np
import safetensors.numpy
from msgspec import Struct
from numpy.typing import NDArray

from core.errors import ClickwakeError
from core.features import Features
from core.kernel import EncoderSpec
from core.rates import ClickRates
from core.tasks import Task
from core.vocabulary import Vocabulary

FORMAT = 1
MANIFEST, ARRAYS = "bundle.json", "arrays.safetensors"

Arrays = dict[str, NDArray[Any]]


class BaseSummary(Struct, frozen=True, kw_only=True):
    """What a model learned from, and its figures on the validation data before it learned from that too."""

    examples: int = 0
    through_ms: int = 0
    epochs: float = 0.0
    validation_examples: int = 0

    def figures(self) -> dict[str, float]:
        """The few to show in a list, by title."""
        raise NotImplementedError


class Envelope:
    """What the bundles of all tasks share. Each is a dataclass, whose fields but `arrays` go into JSON."""

    task: ClassVar[Task]
    arrays: Arrays
    recipe: dict[str, Any]
    """For the record: serving does not read it."""
    summary: BaseSummary

    @property
    def learned_through_ms(self) -> int:
        """The latest example that it can have learned from."""
        return self.summary.through_ms

    def files(self) -> dict[str, bytes]:
        arrays = safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in self.arrays.items()})
        model = msgspec.json.encode({name: getattr(self, name) for name in self._described()})
        manifest = _Manifest(FORMAT, self.task, _digest(model, arrays), msgspec.Raw(model))
        return {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)), ARRAYS: arrays}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        if missing := {MANIFEST, ARRAYS} - files.keys():
            raise _corrupt(f"it has no {min(missing)}")
        try:
            manifest = msgspec.json.decode(files[MANIFEST], type=_Manifest)
            if manifest.format != FORMAT:
                raise ClickwakeError(
                    f"The bundle has format {manifest.format}, and this Clickwake reads format {FORMAT}. "
                    "Upgrade Clickwake, or train again with this version."
                )
            if manifest.task != cls.task:
                raise _corrupt(f"its task is {manifest.task!r}, where {cls.task!r} is needed")
            kind = msgspec.defstruct("Model", cls._described().items())
            model = msgspec.json.decode(manifest.model, type=kind)
            if manifest.sha256 != _digest(msgspec.json.format(manifest.model, indent=-1), files[ARRAYS]):
                raise _corrupt("its files do not match their checksum")
        except ValueError as error:
            raise _corrupt(f"{MANIFEST} cannot be read ({error})") from None
        return cls(**msgspec.structs.asdict(model) | {"arrays": safetensors.numpy.load(files[ARRAYS])})

    @classmethod
    def _described(cls) -> dict[str, Any]:
        return {name: kind for name, kind in get_annotations(cls).items() if name != "arrays"}


class Design(Struct, frozen=True):
    """The part of a recipe that serving needs."""

    windows: tuple[int, ...]
    encoder: EncoderSpec | None
    activation: Literal["relu", "tanh", "sigmoid"]
    categories_only: bool
    max_age_ms: int
    attribution_ms: int


class Calibration(Struct, frozen=True):
    """A member's calibrated log-odds are `slope * raw + intercept`, and it votes yes above `threshold`."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.0


class Summary(BaseSummary, frozen=True, kw_only=True):
    clicks: int = 0
    auc: float = 0.0
    log_loss: float = 0.0
    interest_log_loss: float = 0.0

    def figures(self) -> dict[str, float]:
        return {"AUC": self.auc, "Log loss": self.log_loss}


@dataclass(frozen=True, eq=False)
class Bundle(Envelope):
    """The click model."""

    task = "click"

    design: Design
    campaigns: list[str]
    """Those that interest is predicted for, in the vocabulary's order."""
    arrays: Arrays
    """The weights, the vocabulary and the click rates."""
    recipe: dict[str, Any]
    calibration: Calibration
    summary: Summary

    @property
    def window(self) -> int:
        """The most steps of a history that the model reads."""
        return max(self.design.windows)

    @property
    def learned_through_ms(self) -> int:
        return self.summary.through_ms - self.design.attribution_ms

    def features(self) -> Features:
        rates = ClickRates(self.arrays["rates.keys"], self.arrays["rates.tallies"])
        vocabulary = Vocabulary(self.arrays["vocabulary"])
        return Features(vocabulary, rates, self.window, self.design.max_age_ms, self.design.categories_only)


class _Manifest(Struct):
    format: int
    task: str = ""
    sha256: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def _digest(model: bytes, arrays: bytes) -> str:
    return sha256(model + arrays).hexdigest()


def _corrupt(reason: str) -> ClickwakeError:
    return ClickwakeError(f"The bundle is corrupt: {reason}. Restore it from a copy, or train again.")
