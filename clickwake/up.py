"""`clickwake up`: the local services and roles, with their state kept in the working folder."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr
from rich.console import Console
from rich.text import Text

from clickwake.cli.terminal import printable
from clickwake.console import link
from clickwake.local import Child
from clickwake.local.stack import Stack
from clickwake.local.terminal import Stop, plain_console
from core.errors import ClickwakeError
from core.registry import Registry
from core.settings import LOCAL_ADDRESSES

_POLL_S = 0.3
# Every start meets these, until there is a model and the loader has given it to Triton.
_EXPECTED = ("has no model", "unknown model", "is not yet loaded")


def run(workers: int) -> None:
    """Blocks until Ctrl-C or SIGTERM. Raises if a process ends."""
    console = plain_console()
    console.soft_wrap = True
    with Stop() as stop, _claimed(LOCAL_ADDRESSES.parent) as folder:
        stack = Stack(folder, ledger="settings", archiver=True, api=True)
        registry = Registry(stack.settings.registry)
        with stop.at_once():
            stack.provision()
        console.print("Starting the services.", style="dim")
        with ExitStack() as running:
            logs = [_Log(child, _size(child.log_path)) for child in stack.roles]
            running.enter_context(stack)
            running.callback(console.print, "Stopping.", style="dim")
            for _ in range(workers):
                child = stack.add_worker(wait=False).child
                logs.append(_Log(child, _size(child.log_path)))
            running.enter_context(_announced(stack))
            _welcome(console, stack, has_model=registry.current() is not None)
            _watch(console, stack, registry, logs, stop)


@contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    """The state's folder, locked against a second `up`. Even a kill frees the lock."""
    try:
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")
        lock = (folder / "up.lock").open("w")
    except OSError as error:
        raise ClickwakeError(f"Cannot keep state here: {error}. Run this in a folder of your own.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClickwakeError(
                "`clickwake up` is already running in this folder. Use that one, or stop it first."
            ) from None
        LOCAL_ADDRESSES.unlink(missing_ok=True)
        yield folder.absolute()


@contextmanager
def _announced(stack: Stack) -> Iterator[None]:
    """Other commands in this folder find the local services for as long as this lasts."""
    draft = LOCAL_ADDRESSES.with_suffix(".draft")
    draft.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in stack.made.items()))
    draft.replace(LOCAL_ADDRESSES)
    try:
        yield
    finally:
        LOCAL_ADDRESSES.unlink(missing_ok=True)


def _welcome(console: Console, stack: Stack, *, has_model: bool) -> None:
    settings, topics = stack.settings, stack.settings.topics
    assert stack.api is not None
    commands = {
        "clickwake simulate --out events.jsonl": "make some events, if you have none",
        "clickwake train events.jsonl": "make a model",
        "clickwake send events.jsonl": "stream events",
        "clickwake tail clicks --from-start": "watch the predictions",
        "clickwake trainer --once": "retrain on what was streamed",
        "clickwake privacy erase u1": "erase a user, on the record",
    }
    sections = {
        "Clickwake is up. Ctrl-C stops it.": {
            "Console": link(stack.api.url, stack.api.token),
            "Kafka": ", ".join(settings.kafka.brokers),
            "Redis": _public(settings.redis.url),
            "Triton": settings.triton.url or "cannot run on this machine, so scoring is in-process",
            "MySQL": _public(settings.mysql.url),
            "Chain": f"{_public(settings.chain.url)}, contract {settings.chain.contract}",
            "API": f"{stack.api.url}/docs, with the token in {stack.folder / 'secrets/api'}",
            "Metrics": ", ".join(f"http://127.0.0.1:{worker.port}/metrics" for worker in stack.workers),
            "State and logs": str(stack.folder),
        },
        "Topics": {
            "Events": ", ".join(topics.events),
            "Clicks": topics.clicks,
            "Interests": topics.interests,
            "Dead letters": topics.dead_letters,
        },
        "Next, in another terminal in this folder": commands,
    }
    for title, rows in sections.items():
        console.print(f"\n{title}", style="bold")
        width = max(map(len, rows))
        for name, value in rows.items():
            console.print(Text.assemble((f"  {name:{width}}  ", "cyan"), printable(value)))
    console.print()
    if not has_model:
        console.print(
            f"The registry `{printable(Registry(settings.registry).location)}` has no model, so histories "
            "are kept and impressions wait.\nMake one with `clickwake train`, and scoring starts by itself.",
            style="yellow",
        )


def _public(url: SecretStr | None) -> str:
    """Without the password or the API key that it may hold."""
    parts = urlsplit(url.get_secret_value() if url else "")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _watch(console: Console, stack: Stack, registry: Registry, logs: list["_Log"], stop: Stop) -> None:
    told = None
    while True:
        stack.check()
        for log in logs:
            for warning in log.warnings():
                console.print(f"{log.child.name}: {printable(warning)}", style="yellow")
        # The workers wait out a registry that cannot be read, and warn of it.
        with suppress(OSError, ClickwakeError):
            version = registry.current()
            if version and version != told and all(worker.ready() for worker in stack.workers):
                console.print(f"Ready, with model {printable(version)}.", style="green")
                told = version
        stop.pause(_POLL_S)


class _Log:
    """A role's JSON log, followed from `offset` on."""

    def __init__(self, child: Child, offset: int) -> None:
        self.child = child
        self._offset = offset

    def warnings(self) -> Iterator[str]:
        with self.child.log_path.open("rb") as log:
            log.seek(self._offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for line in lines:
            with suppress(ValueError, TypeError, KeyError):  # Native libraries write lines of their own.
                entry = json.loads(line)
                expected = any(words in entry["message"] for words in _EXPECTED)
                if entry["level"] not in ("DEBUG", "INFO") and not expected:
                    yield entry["message"]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
