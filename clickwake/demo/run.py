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

from rich.console import Console

from clickwake.cli.terminal import printable
from clickwake.demo.display import Display, step
from clickwake.demo.erasure import erase_and_prove
from clickwake.demo.player import Player
from clickwake.demo.scoreboard import Scoreboard
from clickwake.demo.script import Script
from clickwake.demo.swap import Swap
from clickwake.demo.tidy import tidy
from clickwake.local import Child, Triton
from clickwake.local.stack import Stack, isolated
from clickwake.local.terminal import Stop, plain_console
from clickwake.topics import Reader, Sender
from core.errors import ClickwakeError
from core.registry import Registry
from core.settings import variables

_POLL_S = 0.1
_STEP_TIMEOUT_S = 300
_FIRST_MODEL_S = 5
# A stream that would end before the swap shows sends its last events slowly, until it has.
_LAST_EVENTS, _SLOW_RATE = 1000, 20
# On the simulated traffic, more epochs would put off the second model for very little.
_BRIEF_TRAINING = {"training.epochs": "3"}


def run(path: Path | None, seconds: int | None, rate: int) -> None:
    """Raises if an impression gets no prediction or a process ends. Nothing is left behind either way."""
    console = plain_console()
    name = f"clickwake.demo.{secrets.token_hex(4)}"
    with Stop() as stop, ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="clickwake-demo-")))
        stack = Stack(folder, isolated(name) | {"registry": str(folder / "registry")}, ledger="own")
        demo = _Demo(stack, console, stop, running)
        try:
            script = demo.prepare(path)
            demo.give_histories(script, seconds and seconds * rate + _LAST_EVENTS)
            if seconds:
                demo.await_second_model()
        except KeyboardInterrupt:
            console.print("Stopped before the stream began: no impression was sent.")
            raise
        board = demo.stream(script, "simulated traffic" if path is None else path.name, seconds, rate)
        if board.interest_samples and not stop.asked:
            demo.erase(board.interest_samples[-1].user)


class _Demo:
    trainer: Child

    def __init__(self, stack: Stack, console: Console, stop: Stop, running: ExitStack) -> None:
        self.stack, self.settings = stack, stack.settings
        self.console, self.stop, self.running = console, stop, running
        self.registry = Registry(self.settings.registry)

    def prepare(self, path: Path | None) -> Script:
        """Training is the longest job, so it starts first and everything else happens meanwhile."""
        stack, console = self.stack, self.console
        lessons, rehearsal = stack.folder / "earlier.jsonl", str(stack.folder / "rehearsal")
        argv = [sys.executable, "-P", "-m", "clickwake.demo.trainer", str(lessons), rehearsal]
        brief = path is None and "epochs" not in self.settings.training.model_fields_set
        env = variables(stack.overrides | (_BRIEF_TRAINING if brief else {}))
        env["TORCHINDUCTOR_CACHE_DIR"] = str(stack.folder / "torch")  # Or torch leaves a folder in /tmp.
        self.trainer = Child("The trainer", argv, stack.folder / "trainer.log", env)
        self.running.enter_context(self.trainer)

        title = "Simulating traffic" if path is None else f"Reading {printable(path.name)}"
        with step(console, title), self.stop.at_once():
            script = Script.of(path, self.settings.codec())
            script.write_lessons(lessons)
        with self.stop.at_once():
            stack.provision()
        names = ", ".join(service.software.name for service in stack.services.values())
        with step(console, f"Starting {names}" if names else "Connecting to your services"):
            self.running.callback(tidy, stack, console)
            self.running.enter_context(stack)
            worker = stack.add_worker(wait=False)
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
            self._wait(self._caught_up, "had not read the histories")

    def await_second_model(self) -> None:
        with step(self.console, "Training a second model, to swap in live") as note:
            while self.trainer.running:
                note(self.trainer.log_tail(1))
                self._pause()
        if self.trainer.exit_code:
            raise self.trainer.failure(f"ended with code {self.trainer.exit_code}")
        if len(self.registry.versions()) == 1:
            self.console.print("It is no better than the first, so there will be no swap.", style="yellow")

    def stream(self, script: Script, source: str, seconds: int | None, rate: int) -> Scoreboard:
        settings, topics = self.settings, self.settings.topics
        board = Scoreboard(settings.training.attribution_ms)
        swap = Swap(self.registry, board, min(_FIRST_MODEL_S, (seconds or math.inf) / 4))
        # A full collection would stall the listener, and pass for latency.
        gc.freeze()

        def on_tick() -> None:
            self.stack.check()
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
        if trainer.exit_code:
            raise trainer.failure(f"ended with code {trainer.exit_code}")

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
