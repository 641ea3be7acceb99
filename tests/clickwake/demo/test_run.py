import os
import subprocess
import sys

import psutil
import pytest
import redis

from clickwake.demo.player import Player
from clickwake.demo.scoreboard import Scoreboard
from clickwake.demo.script import Cue
from clickwake.topics import Reader, Sender
from core.errors import ClickwakeError
from core.events import Impression
from core.files import write_events
from core.kafka import admin
from core.settings import variables


def test_the_demo_predicts_every_impression_across_a_swap_and_leaves_nothing(
    shared_stack, shared_traffic, tmp_path
):
    """Kafka and Redis stand for the user's own. The demo starts Triton."""
    own = {name: shared_stack.overrides[name] for name in ("kafka.brokers", "redis.url")}
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    write_events(tmp_path / "log.csv", shared_traffic[::-1])
    demo = subprocess.run(
        [sys.executable, "-m", "clickwake", "demo", "--events", "log.csv", "--seconds", "2"],
        cwd=tmp_path,
        env=os.environ | variables(own | {"training.epochs": "2"}) | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert demo.returncode == 0, demo.stderr
    summary = dict(line.strip().split(": ") for line in demo.stdout.splitlines() if ": " in line)
    assert "receipt verifies" in demo.stdout
    assert "/console/#token=" in summary["Console"]
    predicted, _, sent, _ = summary["Predicted"].split()
    assert predicted == sent != "0"
    assert summary["Model"].startswith("1, then 2 (swapped live;")
    assert float(summary["AUC"].split()[0]) > 0.55

    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    assert not any(environment.get("TMPDIR") == str(scratch) for environment in environments)
    assert not list(scratch.iterdir())
    with admin(shared_stack.settings.kafka) as kafka, redis.from_url(own["redis.url"]) as store:
        assert not [topic for topic in kafka.list_topics() if "demo" in topic]
        assert not store.keys("*demo*")


def test_an_impression_without_a_prediction_is_an_error(live):
    """No worker is running."""
    cue = Cue(Impression(id="i1", ts=1_767_225_600_000, ad="a", campaign="c"), None)
    with Sender(live.settings) as sender, Reader(live.settings, live.topics.clicks) as reader:
        player = Player(sender, reader, live.topics, Scoreboard(1000), lambda: None, patience_s=1)
        player.play(iter([cue]), 1000, lambda: False)
        with pytest.raises(ClickwakeError, match=r"1 of 1 impressions had no prediction .* 'i1'"):
            player.finish()
