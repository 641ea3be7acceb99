from contextlib import closing
from http.client import HTTPConnection

from benchmarks.ledger_faults import QUICK, campaign
from benchmarks.waiting import wait_for
from chain.contract import Contract
from chain.migrations import SCHEMA
from clickwake.local import free_port


def test_faults_leave_every_record_logged_once_and_anchored(services):
    plan = dict.fromkeys(QUICK, 1) | {"writer_kill": 2, "reorg": 3, "dropped_transaction": 3}
    outcome = campaign(services, plan, seed=2)
    assert outcome.pop("records") > 6000
    assert outcome.pop("faults") == 10
    assert outcome == {"lost": 0, "doubled": 0, "unanchored": 0, "revived": 0, "audit_findings": 0}


def test_the_role_waits_out_each_service_and_reports_it(rig):
    kafka, _, anvil = rig.services
    port, contract = free_port(), Contract(rig.settings.chain)
    SCHEMA.migrate(rig.database)
    writer = rig.start_writer({"monitor.port": str(port)})

    def get(path):
        try:
            with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
                connection.request("GET", path)
                return connection.getresponse().read().decode()
        except OSError:
            return ""

    def shows(path, *texts):
        wait_for(lambda: all(text in get(path) for text in texts), child=writer)

    rig.send_raw([b"k"] * 2, [b'{"kind":"private words"}', None])
    rig.send([rig.consent("ann")])
    shows("/metrics", "ledger_size 3.0", "ledger_anchored_size 3.0", "ledger_refused_messages_total 2.0")
    assert "at offset" in writer.log_tail()
    assert "private" not in writer.log_tail()
    shows("/ready", "OK")

    anvil.stop()
    try:
        rig.send([rig.consent("bob")])
        shows("/metrics", "ledger_size 4.0", "ledger_anchored_size 3.0")
        shows("/ready", "The chain is unavailable")
    finally:
        anvil.start()

    wait_for(lambda: not rig.uncommitted(), child=writer)
    with rig.database.transaction():
        rig.log.head(lock=True)
        rig.send([rig.consent("cy")])
        wait_for(lambda: any("FOR UPDATE" in str(row) for row in rig.sql("SHOW PROCESSLIST")), child=writer)
        assert rig.uncommitted() == 1

    kafka.child.kill()
    kafka.start()
    rig.send([rig.consent("dee")])
    wait_for(lambda: contract.head().size == 6 and not rig.uncommitted(), child=writer)
    assert get("/live") == "OK"
    writer.stop()
    assert writer.exit_code == 0
    assert rig.findings() == []


def test_without_a_chain_it_logs_and_says_so(rig):
    del rig.overrides["chain.url"]
    rig.send([rig.consent("ann")])
    writer = rig.start_writer()
    wait_for(lambda: not rig.uncommitted(), child=writer)
    assert "logged but not anchored" in writer.log_tail()
    assert rig.records("ann") == [rig.consent("ann")]


def test_a_key_that_may_not_anchor_does_not_hold_up_erasures(rig):
    rig.send([rig.consent("ann"), erasure := rig.erasure("ann", 2)])
    writer = rig.start_writer({"chain.private_key": rig.services.anvil.funded_key()})
    wait_for(lambda: "Anchoring is unavailable" in writer.log_tail() and not rig.uncommitted(), child=writer)
    assert rig.records("ann") == [erasure]
