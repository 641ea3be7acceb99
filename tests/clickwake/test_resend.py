import json

import msgspec
from aiokafka import TopicPartition

from clickwake.topics import Reader, Sender
from core.errors import BadEventError
from stream.dead_letters import MAX_VALUE_BYTES, DeadLetter
from stream.outlet import Records
from tests.cli import json_lines, refusal, run

FOREIGN = {
    "type": "impression",
    "id": "i1",
    "uid": "ada",
    "ts": 1767225600000,
    "banner": "a",
    "campaign": "c",
}
MAPPING = {"mapping.fields": '{"ad": "banner", "user": "uid"}'}
BROWSE = {"type": "browse", "id": "b1", "user": "bo", "ts": 1767225600000}


def refuse(live, *messages):
    """Send messages, and publish the letters that a worker refusing them all would."""
    live.send_raw([json.dumps(message).encode() for message in messages])
    with Reader(live.settings, *live.topics.events) as reader, Sender(live.settings) as sender:
        letters = [
            msgspec.json.encode(DeadLetter.of(TopicPartition(r.topic, r.partition), r, BadEventError("no")))
            for r in reader.drain()
        ]
        sender.publish(live.topics.dead_letters, Records([None] * len(letters), letters))


def resent(live):
    return [(key, value) for key, value in live.read(live.topics.events[0]) if key != "key"]


def test_a_new_mapping_mends_letters_and_twice_does_no_harm(live, monkeypatch):
    worker = live.start_worker()
    live.send_raw([json.dumps(FOREIGN).encode(), b"[]"])
    live.settle()
    worker.child.stop()
    assert "Sent 0 of 2" in run("resend", settings=live.overrides).stdout
    monkeypatch.setenv("CLICKWAKE_MAPPING__FIELDS", MAPPING["mapping.fields"])
    live.start_worker()
    assert "Would send 1 of 2" in run("resend", "--dry-run", settings=live.overrides | MAPPING).stdout
    assert resent(live) == []

    for _ in range(2):
        report = run("resend", settings=live.overrides | MAPPING).stdout
        assert "Sent 1 of 2" in report
        assert "offset 1: the message must be one JSON object" in report
    live.settle()
    assert resent(live) == [("ada", FOREIGN)] * 2
    assert len({(click["impression"], click["p_click"]) for click in live.clicks()}) == 1
    assert len(live.dead_letters()) == 2


def test_edited_letters_are_sent_and_the_rest_explained(live, tmp_path):
    refuse(live, {"type": "browse"})
    (letter,) = json_lines(run("tail", "dead-letters", "--to-end", settings=live.overrides).stdout)
    edits = [
        {"value": json.dumps(BROWSE)},
        {"value": BROWSE},
        {},
        {"value": BROWSE, "topic": live.topics.clicks},
        {"value": BROWSE | {"type": "erase", "ts": 9 * 10**12}},
        {"offset": None},
    ]
    path = tmp_path / "letters.jsonl"
    path.write_text("\n".join(json.dumps(letter | edit) for edit in edits) + "\n\n", "utf-8-sig")
    assert "No such file" in refusal("resend", path, "absent.jsonl", settings=live.overrides)
    sent, *left = run("resend", path, settings=live.overrides).stdout.splitlines()
    assert sent == "Sent 2 of 6 dead letters."
    reasons = "id", "not one of topics.events", "in the future", "not a dead letter"
    for number, (line, reason) in enumerate(zip(left, reasons, strict=True), 3):
        assert reason in line.split(f"{path}, line {number}: ")[1]
    assert resent(live) == [("bo", BROWSE)] * 2


def test_a_truncated_letter_is_sent_whole_while_kafka_has_it(live, tmp_path):
    long = FOREIGN | {"padding": "x" * MAX_VALUE_BYTES}
    refuse(live, {}, long, {})
    assert "Sent 1 of 3" in run("resend", settings=live.overrides | MAPPING).stdout
    assert resent(live) == [("ada", long)]

    path = tmp_path / "letters.jsonl"
    path.write_text(json.dumps(live.dead_letters()[1] | {"offset": 99}))
    assert "no longer has the original" in run("resend", path, settings=live.overrides | MAPPING).stdout
