import json
import random
import signal
import subprocess
import sys
from os import environ

import pytest

from clickwake.local.service import free_port
from clickwake.topics import Sender
from core.errors import OutageError
from core.files import write_events
from core.settings import variables
from stream.outlet import Records
from tests.cli import json_lines, refusal, run


@pytest.fixture
def log(shared_traffic, tmp_path):
    write_events(tmp_path / "log.csv", shared_traffic[:20])
    return tmp_path / "log.csv"


def test_shuffled_files_are_scored_as_score_would(live, shared_traffic, tmp_path):
    live.start_worker()
    events = random.Random(0).sample(shared_traffic[:2000], 2000)
    write_events(tmp_path / "a.csv", events[:900])
    write_events(tmp_path / "b.jsonl", events[900:])
    result = run("send", tmp_path / "a.csv", tmp_path / "b.jsonl", settings=live.overrides)
    assert "Sent 2,000 events" in result.stdout
    sent = live.read(live.topics.events[0])
    for user in {key for key, _ in sent} - {None}:
        times = [event["ts"] for key, event in sent if key == user]
        assert times == sorted(times)
    live.settle()
    live.assert_equals_score(events)
    assert (
        len(json_lines(run("tail", "clicks", "--from-start", "-n", 7, settings=live.overrides).stdout)) == 7
    )


def test_a_bad_row_sends_nothing(live, log, tmp_path):
    (bad := tmp_path / "bad.jsonl").write_text("{oops\n")
    message = refusal("send", log, bad, settings=live.overrides)
    assert f"{bad}, line 1" in message
    assert "Nothing was sent" in message
    assert live.read(live.topics.events[0]) == []


def test_an_outage_midway_says_how_many_went(live, log, monkeypatch):
    publish = Sender.publish

    def once(sender, topic, records):
        if sender.confirmed:
            raise OutageError("kafka", "gone")
        publish(sender, topic, records)

    monkeypatch.setattr("clickwake.spool.CHUNK", 8)
    monkeypatch.setattr(Sender, "publish", once)
    assert "confirmed 8 of 20" in refusal("send", log, settings=live.overrides)
    assert len(live.read(live.topics.events[0])) == 8


def test_send_creates_a_missing_topic(live, log):
    settings = live.overrides | {"topics.events": f"{live.topics.events[0]}.new"}
    run("send", log, settings=settings)
    assert len(json_lines(run("tail", "events", "--to-end", settings=settings).stdout)) == 20


def test_tail_gives_one_safe_json_line_for_any_record(live):
    values = ['{\n "a": "é\x9b[2J"\n}'.encode(), None, b"\x1b[2J\xff", b"[" * 100_000, b'"\xff"']
    with Sender(live.settings) as sender:
        sender.publish(live.topics.interests, Records([b"u\x1b"] * len(values), values))
    lines = run("tail", live.topics.interests, "--to-end", settings=live.overrides).stdout.split("\n")[:-1]
    assert all(line.isprintable() for line in lines)
    assert list(map(json.loads, lines)) == [
        {"a": "é\x9b[2J"},
        {"key": "u\x1b", "tombstone": True},
        {"key": "u\x1b", "not_json": "\x1b[2J\\xff"},
        {"key": "u\x1b", "not_json": "[" * 100_000},
        {"key": "u\x1b", "not_json": '"\\xff"'},
    ]


def test_tail_follows_new_records_until_interrupted(live):
    live.send_raw([b'"old"'])
    argv, env = [sys.executable, "-m", "clickwake", "tail", "events"], environ | variables(live.overrides)
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        try:
            assert tail.stderr.readline().startswith(b"Following")
            live.send_raw([b'"new"'])
            assert tail.stdout.readline() == b'"new"\n'
            tail.send_signal(signal.SIGINT)
            assert tail.communicate(timeout=20) == (b"", b"")
            assert tail.returncode == 0
        finally:
            tail.kill()


def test_an_unknown_topic_is_named(live):
    assert "no topic clics" in refusal("tail", "clics", settings=live.overrides)


@pytest.mark.parametrize("command", [["tail", "clicks"], ["resend"]])
def test_a_dead_broker_is_one_message(command):
    message = refusal(*command, settings={"kafka.brokers": f"127.0.0.1:{free_port()}"})
    assert message.startswith("Error: Kafka is unavailable")
    assert message.count("\n") == 1


def test_a_bad_tls_file_is_one_message(log):
    settings = {"kafka.brokers": f"127.0.0.1:{free_port()}", "kafka.tls.ca": str(log)}
    assert "PEM" in refusal("send", log, settings=settings)
