"""Record while this archiver holds the catalogue's seat. Nothing that fails here stops the archive."""

import asyncio
import logging
from contextlib import aclosing

from core.catalogue.recording import ReplacedError
from core.errors import ClickwakeError, OutageError
from core.health import Health
from core.settings import Settings
from stream.catalogue import metrics
from stream.catalogue.recorder import Recorder
from stream.spans import Seat

log = logging.getLogger(__name__)

_ROUND_EVERY_S = 1.0
# Long enough for a heartbeat to tell this archiver that it has lost the seat.
_YIELD_S = 2.0


async def record(settings: Settings, health: Health) -> None:
    """Until cancelled."""
    recorder = Recorder(settings, health)
    seated = False

    async def start_over() -> None:
        nonlocal recorder
        await recorder.aclose()
        recorder = Recorder(settings, health)
        await asyncio.sleep(_YIELD_S)

    async def turn() -> None:
        nonlocal seated
        try:
            was_seated, seated = seated, await seat.held()
            metrics.ACTIVE.set(seated)
            if seated:
                await recorder.run()
            elif was_seated:
                await start_over()
        except OutageError:
            raise
        except ReplacedError as error:
            log.warning("%s Starting again from what it holds.", error)
            await start_over()
        except ClickwakeError as error:
            await start_over()
            raise OutageError("catalogue", error) from error

    try:
        async with aclosing(Seat(settings, settings.catalogue.group)) as seat:
            while True:
                await health.patiently(turn)
                await asyncio.sleep(_ROUND_EVERY_S)
    finally:
        await recorder.aclose()
