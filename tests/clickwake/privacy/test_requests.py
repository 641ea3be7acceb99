"""A planted user, followed through every store by the commands that a privacy officer has."""

import json
import secrets
import stat
import time
from contextlib import closing
from itertools import count, takewhile

import pytest
from msgspec.structs import replace

from chain.keys import Absent, Keys
from chain.reader import Reader as Ledger
from chain.rows import Secrets, unseal
from clickwake.local.roles import role
from clickwake.local.stack import Stack, isolated
from clickwake.topics import Reader
from core.archive import Archive
from core.catalogue import Catalogue
from core.events import Browse, Click, Consent, Rating
from core.privacy import Pseudonyms
from tests.cli import refusal, run
from tests.live import Live, T, eventually, visit
from tests.tcf_strings import VENDOR, tcf

PLANTED, BYSTANDER, EMAIL = "planted-7f3a9c", "bystander", "planted@example.org"


@pytest.fixture(scope="module")
def stack(shared_stack, tmp_path_factory):
    own = isolated(f"test.{secrets.token_hex(4)}") | {"privacy.tcf_vendor_id": str(VENDOR)}
    own |= {"archive.flush_every_s": "0.5", "archive.purge_every_s": "0"}
    own["archive.location"] = str(tmp_path_factory.mktemp("archive"))
    with Stack(tmp_path_factory.mktemp("privacy"), shared_stack.overrides | own, ledger="own") as stack:
        yield stack


@pytest.fixture(scope="module")
def live(stack):
    with Live(stack.folder, stack.overrides) as live:
        archiver = role("archiver", live.overrides, live.folder / "archiver.log").start()
        live.callback(archiver.kill)
        eventually(live.start_worker().ready)
        eventually(Archive(live.settings).exists)
        yield live


def privacy(live, *args):
    return run("privacy", *args, settings=live.overrides).stdout


def held(live, user, *args):
    return json.loads(privacy(live, "access", user, *args))


def verified(live, user, path):
    """The kinds of record that the user's receipt proves, once all of the log is anchored."""
    with Ledger(live.settings) as ledger:
        eventually(lambda: ledger.anchored().size == ledger.log.size())
    path.write_text(run("ledger", "receipt", user, settings=live.overrides).stdout)
    chain = {name: live.overrides[name] for name in ("chain.url", "chain.contract")}
    return [
        json.loads(line)["kind"] for line in run("ledger", "verify", path, settings=chain).stdout.splitlines()
    ]


def readable(live, rows):
    """What some copied rows give to someone who has the master secret and today's key store."""
    with closing(Keys(live.settings.ledger.keys, Secrets(live.settings))) as store:
        keys = takewhile(lambda key: key is not Absent.LOST, map(store.key, count(1)))
        return b"".join(unseal(key, row) or b"" for key in keys if isinstance(key, bytes) for row in rows)


def ledger_is_idle(live):
    with Reader(live.settings, live.topics.privacy, group=live.settings.ledger.group) as reader:
        return reader.backlog() == 0


def test_requests_are_not_overruled_by_what_a_fast_clock_dated(live):
    now_ms = time.time_ns() // 1_000_000
    grant = Consent(id="yes", user="hasty", ts=now_ms + 55_000, personalised=True)
    live.send([grant, Browse(id="b", user="hasty", ts=now_ms + 3_600_000)])
    live.settle()
    assert "dated ahead" in privacy(live, "erase", "hasty")
    privacy(live, "protect", "hasty", "email=hasty@example.org")
    assert "is not profiled" in privacy(live, "consent", "hasty", "--refuse")
    after = held(live, "hasty", "--no-logs")
    assert (after["history"], after["consent"]["personalised"]) == ([], False)
    assert [record["kind"] for record in after["ledger"]] == ["erase", "protect", "consent"]
    assert "Ask again then" in refusal("privacy", "consent", "hasty", "--allow", settings=live.overrides)
    privacy(live, "erase", "hasty")
    assert [record["kind"] for record in held(live, "hasty", "--no-logs")["ledger"]] == ["erase", "erase"]


def test_doctor_checks_the_secrets_and_the_ledgers_stores(live):
    def verdicts(wrong, code):
        report = run("doctor", settings=live.overrides | wrong, code=code).stdout
        return [f"ok    {name}:" in report for name in ("privacy.secret", "MySQL", "Key store", "Chain")]

    privacy(live, "consent", "patient", "--refuse")
    assert verdicts({}, 0) == [True] * 4
    assert verdicts({"privacy.secret": "x" * 32}, 1) == [False, False, True, True]
    other_keys = {"ledger.master_secret": "x" * 32, "chain.private_key": "1" * 64}
    assert verdicts(other_keys, 1) == [True, False, False, False]


def test_an_erased_user_is_gone_from_every_store_and_no_replay_brings_them_back(stack, live, tmp_path):
    click = Click(
        id="c", user=PLANTED, ts=T + 9_000, impression=f"{PLANTED}-1", dwell_ms=1234, converted=True
    )
    ratings = [
        Rating(id=f"{user}-r", user=user, ts=T, item="Emma", rating=4) for user in (PLANTED, BYSTANDER)
    ]
    events = [*visit(PLANTED, 0, 4), click, *visit(BYSTANDER, 0, 2), *ratings]
    live.send(events)
    live.send_raw(
        [b'{"type": "browse", "user": "%b"}' % user.encode() for user in (PLANTED, f"{PLANTED}-twin")]
    )
    for user, email in ((PLANTED, EMAIL), (BYSTANDER, "other@example.org")):
        assert "may be profiled" in privacy(live, "consent", user, "--tcf", tcf())
        privacy(live, "protect", user, f"email={email}")
    live.settle()
    eventually(lambda: len(Archive(live.settings).export(PLANTED).predictions) == 2)
    with Catalogue(live.settings) as catalogue:
        eventually(lambda: any(campaign.converted for campaign in catalogue.activity.dwell()))

    privacy(live, "access", PLANTED, "--out", tmp_path / "export.json")
    assert stat.S_IMODE((tmp_path / "export.json").stat().st_mode) == 0o600
    before = json.loads((tmp_path / "export.json").read_text())
    assert [step["type"] for step in before["history"]] == ["browse", "impression"] * 2 + ["click"]
    assert before["history"][-1] == {"type": "click", "ts": click.ts, "dwell_ms": 1234, "converted": True}
    assert [len(before[store]) for store in ("events", "click_predictions", "dead_letters")] == [7, 2, 1]
    assert [len(before[store]) for store in ("archived_events", "archived_predictions")] == [6, 2]
    assert [(click["ad"], click["dwell_class"]) for click in before["clicks"]] == [("a1", "converted")]
    assert before["ratings"] == [{"item": "Emma", "rating": 4, "ts": T}]
    assert before["consent"]["personalised"]
    assert before["interest_predictions"][-1] == live.interests()[PLANTED]
    assert before["ledger"][1]["fields"] == {"email": EMAIL}
    assert BYSTANDER not in str(before)
    with Ledger(live.settings) as ledger:
        copied = list(ledger.log.between(0, ledger.log.size()))
    assert EMAIL.encode() in readable(live, copied)

    def assert_gone():
        after = held(live, PLANTED, "--no-logs")
        assert (after["history"], live.interests()[PLANTED]) == ([], None)
        assert (after["archived_events"], after["archived_predictions"]) == ([], [])
        assert Archive(live.settings).export(BYSTANDER).events
        assert {record["kind"] for record in after["ledger"]} <= {"erase", "access"}
        assert (after["clicks"], after["ratings"]) == ([], [])
        other = held(live, BYSTANDER, "--no-logs")
        assert (len(other["history"]), len(other["ratings"])) == (2, 1)
        assert EMAIL.encode() not in readable(live, copied)
        assert b"other@example.org" in readable(live, copied)

    said = privacy(live, "erase", PLANTED)
    assert "destroyed the user's key" in said
    assert "The archive holds nothing" in said
    assert "The catalogue holds no click" in said
    assert_gone()

    live.workers[0].child.stop()
    live.wipe_redis()
    live.send([replace(event, id=f"again-{event.id}") for event in events if event.user == PLANTED])
    replaying = live.beside({"kafka.group": f"{live.settings.kafka.group}.replay"})
    replaying.start_worker()
    replaying.settle()
    live.send([Rating(id="marker", user="marker", ts=T, item="Emma", rating=1)])
    eventually(lambda: Archive(live.settings).export("marker").events)
    eventually(lambda: held(live, "marker", "--no-logs")["ratings"])
    eventually(lambda: ledger_is_idle(live))
    assert_gone()

    assert verified(live, BYSTANDER, tmp_path / "receipt.json")[:2] == ["consent", "protect"]
    assert verified(live, PLANTED, tmp_path / "receipt.json")[0] == "erase"
    run("ledger", "audit", settings=live.overrides)

    mysql, anvil = stack.services["mysql.url"], stack.services["chain.url"]
    anvil.stop()
    files = [path for folder in (mysql.folder, anvil.folder) for path in folder.rglob("*") if path.is_file()]
    contents = b"".join(path.read_bytes() for path in [*files, live.settings.ledger.keys])
    assert copied[0].leaf in contents
    assert live.settings.chain.contract[2:].lower().encode() in contents
    assert b"Emma" in contents
    for text in (PLANTED.encode(), EMAIL.encode(), Pseudonyms(live.settings.privacy).of(PLANTED)):
        assert text not in contents
        assert text.hex().encode() not in contents


def test_a_request_that_no_worker_answers_says_that_it_is_still_to_come(shared_stack):
    with Live(shared_stack.folder, shared_stack.overrides | isolated(f"test.{secrets.token_hex(4)}")) as idle:
        assert "is in Kafka" in refusal(
            "privacy", "consent", "u", "--refuse", "--wait", 0, settings=idle.overrides
        )
        assert idle.lag() == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["consent", "u"], "--allow, --refuse or --tcf"),
        (["protect", "u"], "NAME=VALUE"),
        (["protect", "u", "secret-value"], "Field 1"),
        (["protect", "u", f"a={'x' * 70_000}"], "Protect fewer"),
        (["erase", "null"], "placeholder"),
        (["erase", ""], "No worker would accept"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_sent(args, words):
    assert words in refusal("privacy", *args, settings={"privacy.secret": "s" * 32})
