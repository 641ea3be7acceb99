"""The registry's models, and the choice of those that serve."""

from functools import lru_cache
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import HTTPException, Path, Query, Response
from msgspec import Meta, Struct

from clickwake.api.calls import Call, Calls
from core.errors import ClickwakeError
from core.folder import CorruptError
from core.notes import REPORT, STUDY, Study
from core.registry import MAX_CANARY_SHARE, Canary, Registry
from core.tasks import Task

calls = Calls("Models", "admin")

PAGE = 10
_MAX_VERSION = 10**9
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"

_Version = Annotated[int, Path(ge=1, le=_MAX_VERSION)]


class Training(Struct, kw_only=True, frozen=True):
    through_ms: int
    examples: int
    figures: dict[str, float]
    """On the model's own validation data, by title."""
    recipe: dict[str, Any]
    refusal: str
    """Why the gate refused it, if it did."""


class ModelVersion(Struct, kw_only=True):
    version: str
    training: Training | None = None
    fault: str = ""
    """Why it cannot be loaded, if `training` is null."""
    has_report: bool = False


class Models(Struct, kw_only=True):
    current: str | None
    previous: str | None
    """The one that was current before."""
    canary: Canary | None
    versions: list[ModelVersion]
    """Ten, newest first, and on the first page also the current one and the canary."""
    next: int | None
    """The `before` that gives the next page, unless this is the last."""


class Share(Struct, forbid_unknown_fields=True):
    share: Annotated[float, Meta(gt=0, le=MAX_CANARY_SHARE)] = 0.05
    """The fraction of users."""


class Tuning(Struct):
    study: Study | None


@calls.get("/models/{task}")
def list_models(
    call: Call, task: Task, before: Annotated[int | None, Query(ge=1, le=_MAX_VERSION)] = None
) -> Models:
    """A task's models, and which of them serve."""
    location = call.services.settings.registry
    registry = Registry(location, task)
    pointer = registry.pointer()
    numbers = [number for number in registry.folder.numbers() if before is None or number < before]
    serving = () if before else (pointer.current, pointer.canary and pointer.canary.version)
    shown = sorted({*numbers[-PAGE:], *(int(version) for version in serving if version)}, reverse=True)
    return Models(
        current=pointer.current,
        previous=pointer.promoted[-2] if len(pointer.promoted) > 1 else None,
        canary=pointer.canary,
        versions=[_described(registry, location, str(number)) for number in shown],
        next=numbers[-PAGE] if len(numbers) > PAGE else None,
    )


@calls.get("/models/{task}/study")
def get_study(call: Call, task: Task) -> Tuning:
    """How far the task's latest search for a recipe has come."""
    return Tuning(Registry(call.services.settings.registry, task).folder.read(STUDY, Study))


@calls.get("/models/{task}/{version}/report")
def get_report(call: Call, task: Task, version: _Version) -> Response:
    """A model's report, as one HTML file."""
    if (page := Registry(call.services.settings.registry, task).folder.get(f"{version}/{REPORT}")) is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"The {task} model {version} has no report.")
    return Response(page, media_type="text/html", headers={"Content-Security-Policy": _REPORT_POLICY})


@calls.post("/models/{task}/{version}/promote")
def promote(call: Call, task: Task, version: _Version) -> None:
    """Make a model current, and end any canary. Whatever serves it switches by itself."""
    Registry(call.services.settings.registry, task).promote(str(version))


@calls.post("/models/{task}/{version}/canary")
def start_canary(call: Call, task: Task, version: _Version, body: Share) -> None:
    """Try a click model on a stable share of users, or change its share.

    The trainer settles the trial by its results. It has none for the other tasks, whose models are refused.
    """
    Registry(call.services.settings.registry, task).start_canary(str(version), body.share)


@calls.post("/models/{task}/{version}/rollback")
def roll_back(call: Call, task: Task, version: _Version) -> None:
    """Withdraw this canary, or go back from this current model to the one before it.

    The version is named so that a repeated call cannot go back twice.
    """
    registry = Registry(call.services.settings.registry, task)
    pointer = registry.pointer()
    if pointer.canary and pointer.canary.version == str(version):
        registry.withdraw_canary()
    elif pointer.current == str(version):
        registry.roll_back()
    else:
        raise ClickwakeError(f"The {task} model {version} is neither current nor a canary. List them again.")


def _described(registry: Registry[Any], location: str, version: str) -> ModelVersion:
    try:
        training = _training(location, registry.task, version)
    except CorruptError as error:
        return ModelVersion(version=version, fault=str(error))
    has_report = registry.folder.age_s(f"{version}/{REPORT}") is not None
    return ModelVersion(version=version, training=training, has_report=has_report)


@lru_cache(maxsize=1024)
def _training(location: str, task: Task, version: str) -> Training:
    """A bundle never changes, and is megabytes to read."""
    registry = Registry(location, task)
    bundle = registry.load(version).bundle
    return Training(
        through_ms=bundle.summary.through_ms,
        examples=bundle.summary.examples,
        figures=bundle.summary.figures(),
        recipe=bundle.recipe,
        refusal=registry.refusal(version),
    )
