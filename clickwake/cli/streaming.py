"""Commands that talk to the running services."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickwake.cli.events import PANEL
from clickwake.cli.files import Files, events_in
from clickwake.cli.terminal import counted, note, printable, say

if TYPE_CHECKING:
    from aiokafka import ConsumerRecord

commands = typer.Typer()
_OPERATIONS = "Operations"
_MAX_LISTED = 20


@commands.command(rich_help_panel=PANEL)
def send(
    files: Files,
    keep_order: Annotated[bool, typer.Option("--keep-order", help="Send in the files' order.")] = False,
) -> None:
    """Check every event in some files, then send them to Kafka in time order."""
    from clickwake.spool import Spool
    from clickwake.topics import Sender, ensure_input
    from core.errors import ClickwakeError
    from core.settings import Settings

    settings = Settings.load()
    events = events_in(files, settings.codec())
    ensure_input(settings)
    topic = settings.topics.events[0]
    with Spool(by_time=not keep_order) as spool, Sender(settings) as sender:
        try:
            total = spool.fill(events)
        except ClickwakeError as error:
            raise ClickwakeError(f"{error}\nNothing was sent.") from None
        try:
            for records in spool:
                sender.publish(topic, records)
        finally:
            if sender.confirmed < total:
                note(
                    f"Kafka confirmed {sender.confirmed:,} of {total:,} events. It is safe to send all again."
                )
    say(f"Sent {counted(total, 'event')} to {topic}.")


@commands.command(rich_help_panel=PANEL)
def tail(
    topic: Annotated[str, typer.Argument(help="clicks, interests, dead-letters, events, or a full name.")],
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin at the oldest record.")] = False,
    to_end: Annotated[
        bool, typer.Option("--to-end", help="Print what the topic holds now, from its start, and stop.")
    ] = False,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, max=sys.maxsize, metavar="N", help="Stop after N.")
    ] = None,
) -> None:
    """Print a topic's records as JSON Lines, as they arrive."""
    from clickwake.topics import Reader, named
    from core.settings import Settings

    settings = Settings.load()
    names = named(settings.topics, topic)
    with Reader(settings, *names, from_start=from_start or to_end) as reader, _interruption() as interrupted:
        if not to_end:
            note(f"Following {', '.join(names)}. Ctrl-C stops.")
        records = reader.drain() if to_end else reader.follow(interrupted)
        for record in islice(takewhile(lambda _: not interrupted(), records), count):
            sys.stdout.buffer.write(printable(_as_json(record)).encode() + b"\n")
            sys.stdout.buffer.flush()


@commands.command(rich_help_panel=_OPERATIONS)
def resend(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Letters saved by `tail`. By default, the topic's."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be sent.")] = False,
) -> None:
    """Send again the dead letters that can now be read."""
    from clickwake.resend import resend
    from core.settings import Settings

    outcome = resend(Settings.load(), files or [], dry_run=dry_run, max_listed=_MAX_LISTED)
    verb = "Would send" if dry_run else "Sent"
    say(f"{verb} {outcome.mended:,} of {counted(outcome.mended + outcome.left, 'dead letter')}.")
    for place, reason in outcome.listed:
        say(f"Left {place}: {reason}")
    if unlisted := outcome.left - len(outcome.listed):
        say(f"Left {unlisted:,} more.")


@commands.command(rich_help_panel=_OPERATIONS)
def setup(
    owner: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Who owns a new contract. By default, the writer's account."),
    ] = None,
) -> None:
    """Create what is missing of the topics, the tables and the contract, and print the contract's address."""
    from clickwake.setup import ensure_contract, migrate
    from core.kafka import ensure_topics
    from core.settings import Settings

    settings = Settings.load()
    ensure_topics(settings)
    note("Kafka has the topics.")
    migrate(settings.mysql)
    note("MySQL's tables are up to date.")
    if settings.chain.url is None:
        note("No chain.url is set, so there is no contract.")
        return
    say(ensure_contract(settings.chain, owner))
    if settings.chain.contract is None:
        note("Set chain.contract to this address, and publish it: receipts are checked against it.")


@commands.command(rich_help_panel=_OPERATIONS)
def doctor(
    topics: Annotated[
        bool, typer.Option("--topics", help="Only print the topics and ACLs needed, without connecting.")
    ] = False,
) -> None:
    """Check the settings and each service, and say how to mend what is wrong."""
    from clickwake.doctor import examine, provisioning
    from core.settings import Settings

    if topics:
        for line in provisioning(Settings.load()):
            say(line)
        return
    failures = 0
    for finding in examine():
        failures += finding.verdict == "FAIL"
        say(f"{finding.verdict:<5} {finding.subject}: {finding.detail}")
        if finding.remedy:
            say(f"      {finding.remedy}")
    if failures:
        note(f"{counted(failures, 'check')} failed.")
        raise typer.Exit(1)


@contextmanager
def _interruption() -> Iterator[Callable[[], bool]]:
    """Ctrl-C as a flag: raised at any point, it could leave the reader's event loop unable to close."""
    received: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield lambda: bool(received)
    finally:
        signal.signal(signal.SIGINT, usual)


def _as_json(record: "ConsumerRecord") -> str:
    """The value on one line or, if it is not JSON, an object that tells of it."""
    import msgspec

    if record.value is None:
        about: dict[str, object] = {"tombstone": True}
    else:
        with suppress(ValueError, RecursionError):
            return str(msgspec.json.format(record.value, indent=-1).decode())
        about = {"not_json": record.value.decode(errors="backslashreplace")}
    key = None if record.key is None else record.key.decode(errors="backslashreplace")
    return json.dumps({"key": key, **about}, separators=(",", ":"))
