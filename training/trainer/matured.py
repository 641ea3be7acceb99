"""The archive's latest examples whose labels are final."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from core.ads import Ad
from core.archive import Archive
from core.catalogue import Catalogue
from core.errors import NoExamplesError
from core.settings import Settings
from training.task import BaseTask, Data


def matured(
    task: BaseTask[Data, Any, Any], archive: Archive, settings: Settings, span_ms: float
) -> Data | None:
    """Past the watermark a click may still be on its way, so nothing from there is read."""
    if (watermark_ms := archive.watermark_ms()) is not None:
        from_ms = watermark_ms - settings.training.attribution_ms - int(span_ms)
        with suppress(NoExamplesError):
            events = archive.events(from_ms, watermark_ms + 1, task.event_types)
            return task.examples(events, _ads(settings), settings)
    return None


def _ads(settings: Settings) -> Iterator[Ad]:
    """The catalogue is opened only if a task reads them."""
    if settings.mysql.url:
        with Catalogue(settings) as catalogue:
            ads = catalogue.changes().ads
        yield from ads
