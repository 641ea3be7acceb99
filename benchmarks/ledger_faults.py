"""The ledger under a seeded run of faults: is every record logged once, and anchored?

Records flow throughout, with repeats and erasures among them. The seed fixes the records, the order of the
faults and the pause before each. Where in its work a kill finds the writer is left to chance.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from benchmarks.ledger_rig import Rig, Services, started
from benchmarks.waiting import wait_for
from chain.audit import Audit
from chain.contract import Contract
from chain.reader import Reader
from core.privacy import ConsentRecord, ErasureRecord, Record

FULL = {"writer_kill": 30, "reorg": 30, "dropped_transaction": 30, "node_kill": 5, "mysql_kill": 5}
QUICK = {"writer_kill": 6, "reorg": 22, "dropped_transaction": 22, "node_kill": 1, "mysql_kill": 1}
USERS = 400
DEEPEST_REORG = 3


def run(quick: bool = False) -> dict[str, Any]:
    plan = QUICK if quick else FULL
    with started() as services:
        outcome = campaign(services, plan, seed=1)
    table = Table("", Column("Count", justify="right"), title="The ledger under faults")
    for name, count in (plan | outcome).items():
        table.add_row(name.replace("_", " ").capitalize(), f"{count:,}")
    Console().print(table)
    spoilt = sum(outcome[name] for name in ("lost", "doubled", "unanchored", "revived", "audit_findings"))
    return {"ratio": 1 - spoilt / outcome["records"], **outcome}


def campaign(services: Services, plan: Mapping[str, int], seed: int) -> dict[str, int]:
    """`plan` says how often to call each of `_Trial`'s faults."""
    rng = random.Random(seed)
    faults = list(Counter(plan).elements())
    rng.shuffle(faults)
    with Rig(services, {"chain.checkpoint_interval_s": "0", "chain.stuck_after_s": "0.1"}) as rig:
        trial = _Trial(rig, rng)
        for fault in faults:
            getattr(trial, fault)()
        return {"faults": len(faults), **trial.outcome()}


class _Trial:
    def __init__(self, rig: Rig, rng: random.Random) -> None:
        self._rig, self._rng = rig, rng
        self._anvil, self._mysql = rig.services.anvil, rig.services.mysql
        self._contract = Contract(rig.settings.chain)
        self._subjects = [rng.randbytes(16).hex() for _ in range(USERS)]
        self._sent: list[Record] = []
        # Saves the contract, which a killed node would otherwise forget.
        self._anvil.stop()
        self._start_node()
        self._writer = rig.start_writer()
        self._send(1)
        wait_for(lambda: self._contract.head().size, child=self._writer)

    def writer_kill(self) -> None:
        self._get_busy()
        self._writer.kill()
        self._writer = self._rig.start_writer()

    def reorg(self) -> None:
        """Takes at least the newest checkpoint off the chain."""
        self._send(20)
        self._settle()
        self._anvil.rpc("anvil_reorg", self._rng.randint(1, DEEPEST_REORG), [])

    def dropped_transaction(self) -> None:
        self._anvil.rpc("evm_setAutomine", False)
        self._send(20)
        wait_for(lambda: int(self._anvil.rpc("txpool_status")["pending"], 16), child=self._writer)
        self._anvil.rpc("anvil_dropAllTransactions")
        self._anvil.rpc("evm_setAutomine", True)

    def node_kill(self) -> None:
        """It comes back without its last blocks."""
        self._get_busy()
        self._anvil.child.kill()
        self._send(20)
        self._start_node()

    def mysql_kill(self) -> None:
        self._get_busy()
        self._mysql.child.kill()
        self._send(20)
        self._mysql.start()

    def outcome(self) -> dict[str, int]:
        wait_for(lambda: not self._rig.uncommitted(), child=self._writer)
        with Reader(self._rig.settings) as reader:
            size = reader.log.size()
        deadline_s = time.monotonic() + 30
        wait_for(
            lambda: self._contract.head().size == size or time.monotonic() > deadline_s, child=self._writer
        )
        due: dict[str, list[Record]] = defaultdict(list)
        for record in self._sent:
            if isinstance(record, ErasureRecord):
                due[record.subject] = [
                    kept for kept in due[record.subject] if isinstance(kept, ErasureRecord)
                ]
            due[record.subject].append(record)
        with Reader(self._rig.settings) as reader, Audit(self._rig.settings) as audit:
            found = Counter(record for subject in due for record in reader.records(subject))
            wanted = {record for records in due.values() for record in records}
            findings = sum(1 for _ in audit.findings())
            # Erased entries cannot be read, only counted.
            surplus = audit.counts["erased"] - (len(self._sent) - len(wanted))
            return {
                "records": len(self._sent),
                "lost": len(wanted - found.keys()) + max(0, -surplus),
                "doubled": size - audit.counts["erased"] - len(found) + max(0, surplus),
                "unanchored": size - reader.anchored().size,
                "revived": len(found.keys() - wanted),
                "audit_findings": findings,
            }

    def _get_busy(self) -> None:
        self._settle()
        self._send(1500)
        time.sleep(self._rng.uniform(0, 0.1))

    def _settle(self) -> None:
        wait_for(lambda: self._contract.head().size >= len(self._sent), child=self._writer)

    def _send(self, count: int) -> None:
        """New records, one in fifty an erasure, and then a tenth as many repeats."""
        rng, first = self._rng, len(self._sent)
        for number in range(first, first + count):
            record_id, subject, ts = rng.randbytes(16).hex(), rng.choice(self._subjects), 10**12 + number
            self._sent.append(
                ErasureRecord(id=record_id, subject=subject, ts=ts)
                if number % 50 == 49
                else ConsentRecord(id=record_id, subject=subject, ts=ts, personalised=True)
            )
        self._rig.send(self._sent[first:] + rng.choices(self._sent, k=count // 10))

    def _start_node(self) -> None:
        self._anvil.start()
        # A restarted node has no state from before to return to.
        self._anvil.rpc("anvil_mine", DEEPEST_REORG + 1)
