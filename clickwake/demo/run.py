"""The demo from start to end."""

import gc
import math
import os
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import msgspec
from rich.console import Console

from clickwake.api.tokens import Right
from clickwake.cli.terminal import printable
from clickwake.console import link
from clickwake.demo.display import Display, step
from clickwake.demo.erasure import erase_and_prove
from clickwake.demo.player import Player
from clickwake.demo.scoreboard import Scoreboard
from clickwake.demo.script import Script
from clickwake.demo.swap import SECOND, Swap
from clickwake.demo.tidy import tidy
from clickwake.local import Child, Triton
from clickwake.local.service import HOST, free_port
from clickwake.local.stack import Stack, isolated
from clickwake.local.terminal import Stop, plain_console
from clickwake.topics import Reader, Sender
from core.catalogue import Catalogue
from core.errors import ClickwakeError
from core.registry import Registry
from core.settings import variables
from stream.outlet import Records

_POLL_S = 0.1
_STEP_TIMEOUT_S = 300
_FIRST_MODEL_S = 5
# A stream that would end before the swap shows sends its last events slowly, until it has.
_LAST_EVENTS, _SLOW_RATE = 1000, 20
# On the simulated traffic, more epochs would put off the second model for very little.
_BRIEF_TRAINING = {"training.epochs": "3"}
_BRIEF_EXTRAS = {
    "content.epochs": "4",
    "content.hidden": "64",
    "rating.epochs": "3",
    "rating.ablation": "false",
}
# A day of the simulated traffic passes in ten seconds.
_WATCH = {"trainer.watch_minutes": "0.2", "trainer.watch_hours": "48"}


def run(path: Path | None, seconds: int | None, rate: int) -> None:
    """Raises if an impression gets no prediction or a process ends. Nothing is left behind either way."""
    console = plain_console()
    name = f"clickwake.demo.{secrets.token_hex(4)}"
    with Stop() as stop, ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="clickwake-demo-")))
        stack = Stack(folder, isolated(name) | _own(folder) | _WATCH, ledger="own", archiver=True, api=True)
        demo = _Demo(stack, console, stop, running)
        try:
            script = demo.prepare(path)
            demo.give_histories(script, seconds and seconds * rate + _LAST_EVENTS)
            if seconds:
                demo.await_second_model()
        except KeyboardInterrupt:
            console.print("Stopped before the stream began: no impression was sent.")
            raise
        demo.invite(script.first_live_user)
        board = demo.stream(script, "simulated traffic" if path is None else path.name, seconds, rate)
        if board.interest_samples and not stop.asked:
            demo.erase(board.interest_samples[-1].user)


def _own(folder: Path) -> dict[str, str]:
    """Whatever the settings say, the demo keeps off the user's models, archive, port and tokens."""
    tokens = dict.fromkeys((f"api.{right}_tokens" for right in get_args(Right)), secrets.token_hex(16))
    places = {"registry": str(folder / "registry"), "archive.location": str(folder / "archive")}
    return tokens | places | {"api.host": HOST, "api.port": str(free_port())}


class _Demo:
    trainer: Child

    def __init__(self, stack: Stack, console: Console, stop: Stop, running: ExitStack) -> None:
        self.stack, self.settings = stack, stack.settings
        self.console, self.stop, self.running = console, stop, running
        self.registry = Registry(self.settings.registry)

    def prepare(self, path: Path | None) -> Script:
        """Training is the longest job, so it starts first and everything else happens meanwhile."""
        stack, console = self.stack, self.console
        lessons, ads = stack.folder / "earlier.jsonl", stack.folder / "ads.jsonl"
        rehearsal = str(stack.folder / "rehearsal")
        argv = [sys.executable, "-P", "-m", "clickwake.demo.trainer", str(lessons), str(ads), rehearsal]
        brief = path is None and "epochs" not in self.settings.training.model_fields_set
        env = variables(stack.overrides | _BRIEF_EXTRAS | (_BRIEF_TRAINING if brief else {}))
        env["TORCHINDUCTOR_CACHE_DIR"] = str(stack.folder / "torch")  # Or torch leaves a folder in /tmp.
        self.trainer = Child("The trainer", argv, stack.folder / "trainer.log", env)
        self.running.enter_context(self.trainer)

        title = "Simulating traffic" if path is None else f"Reading {printable(path.name)}"
        with step(console, title), self.stop.at_once():
            script = Script.of(path, self.settings.codec())
            ads.write_bytes(msgspec.json.Encoder().encode_lines(script.ads))
            script.write_lessons(lessons)
        with self.stop.at_once():
            stack.provision()
        names = ", ".join(service.software.name for service in stack.services.values())
        with step(console, f"Starting {names}" if names else "Connecting to your services"):
            self.running.callback(tidy, stack, console)
            self.running.enter_context(stack)
            worker = stack.add_worker(wait=False)
            with Catalogue(self.settings) as catalogue:
                catalogue.ads.put(script.ads)
                catalogue.products.put(script.products)
        if not self.settings.triton.url:
            console.print("Triton cannot run on this machine, so scoring is in-process.", style="yellow")

        with step(console, f"Training on the first {len(script.earlier):,} events") as note:
            self._await_training(rehearsal, note)
        with step(console, "Loading the model") as note:
            note("the first run also compiles it")
            self._wait(worker.ready, "was not ready")
        return script

    def give_histories(self, script: Script, live_events: int | None) -> None:
        events = script.histories(live_events, max(self.settings.training.windows))
        with step(self.console, "Giving the users their histories"), Sender(self.settings) as sender:
            while sender.send(islice(events, 8192)):
                self.stop.pause()
            if mistakes := script.mistakes:
                sender.publish(self.settings.topics.events[0], Records([None] * len(mistakes), mistakes))
            self._wait(self._caught_up, "had not read the histories")

    def await_second_model(self) -> None:
        with step(self.console, "Training a second model, to swap in live") as note:
            while SECOND not in self.registry.versions():
                self._check_trainer()
                note(self.trainer.log_tail(1))
                self._pause()
        if self.registry.refusal(SECOND):
            self.console.print("It is no better than the first, so there will be no swap.", style="yellow")

    def invite(self, user: str | None) -> None:
        assert self.stack.api is not None
        address = link(self.stack.api.url, self.settings.api.admin_tokens[0].get_secret_value())
        self.console.print(f"Console: {address}", style="bold", soft_wrap=True)
        if user:
            self.console.print(f"  On its User page, try {printable(user)}", style="dim")

    def stream(self, script: Script, source: str, seconds: int | None, rate: int) -> Scoreboard:
        settings, topics = self.settings, self.settings.topics
        board = Scoreboard(settings.training.attribution_ms)
        swap = Swap(self.registry, board, min(_FIRST_MODEL_S, (seconds or math.inf) / 4))
        # A full collection would stall the listener, and pass for latency.
        gc.freeze()

        def on_tick() -> None:
            self.stack.check()
            self._check_trainer()
            swap.advance()
            display.refresh()

        with (
            Sender(settings) as sender,
            Reader(
                settings, topics.clicks, topics.interests, topics.dead_letters, from_start=False
            ) as reader,
            Display(self.console, board, source) as display,
        ):
            player = Player(sender, reader, topics, board, on_tick)
            end_at = time.monotonic() + (seconds or math.inf)

            def over() -> bool:
                return self.stop.asked or time.monotonic() > end_at

            cues, total = script.live(), script.live_events
            player.play(islice(cues, total and max(total - _LAST_EVENTS, 0)), rate, over)
            player.play(cues, min(rate, _SLOW_RATE), lambda: self.stop.asked or not swap.pending())
            player.play(cues, rate, over)
            player.finish()
        self.stack.check()
        return board

    def erase(self, user: str) -> None:
        self.console.print(f"User {printable(user)} asks to be erased", style="bold")
        erase_and_prove(self.settings, user, lambda done: self.console.print(f"  {done}"), self._pause)

    def _await_training(self, rehearsal: str, note: Callable[[str], None]) -> None:
        trainer, triton = self.trainer, self.stack.services.get("triton.url")
        with ExitStack() as rehearsing:
            while trainer.running and not self.registry.current():
                if isinstance(triton, Triton) and Registry(rehearsal).current():
                    rehearsing.enter_context(triton.rehearsal(rehearsal))
                    triton = None
                note(trainer.log_tail(1))
                self._pause()
        if trainer.exit_code == os.EX_DATAERR:
            raise ClickwakeError(f"Cannot train on the earlier events. {trainer.log_tail(1)}")
        self._check_trainer()

    def _check_trainer(self) -> None:
        if not self.trainer.running:
            raise self.trainer.failure(f"ended with code {self.trainer.exit_code}")

    def _caught_up(self) -> bool:
        with Reader(self.settings, *self.settings.topics.events, group=self.settings.kafka.group) as reader:
            return reader.backlog() == 0

    def _wait(self, done: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + _STEP_TIMEOUT_S
        while not done():
            if time.monotonic() > deadline:
                raise self.stack.workers[0].child.failure(f"{failure} after {_STEP_TIMEOUT_S} s")
            self._pause()

    def _pause(self) -> None:
        self.stop.pause(_POLL_S)
        self.stack.check()
