"""How the whole deployment is doing. Answers are a few seconds old at most, and shared by all who ask."""

from clickwake.api.calls import Call, Calls
from clickwake.api.lookout.dead_letters import DeadLetters
from clickwake.api.lookout.probes import ServiceHealth
from clickwake.api.lookout.traffic import Traffic
from core.notes import Results

calls = Calls("Overview", "admin")


@calls.get("/traffic")
async def traffic(call: Call) -> Traffic:
    """Rates and latency over the last five minutes, and the lag now, for all workers together."""
    return await call.services.lookout.traffic.get()


@calls.get("/health")
async def health(call: Call) -> list[ServiceHealth]:
    """Whether each service and role is at work."""
    return await call.services.lookout.probes.read()


@calls.get("/dead-letters")
async def dead_letters(call: Call) -> DeadLetters:
    """Why the latest refused messages were refused."""
    return await call.services.lookout.dead_letters.get()


@calls.get("/results")
async def results(call: Call) -> Results:
    """Predicted against observed clicks, and dwell classes, by model version and by campaign.

    The trainer measures them every `trainer.watch_minutes`.
    """
    return await call.services.lookout.results.get()
