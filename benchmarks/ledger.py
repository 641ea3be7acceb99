"""The ledger, from Kafka to anchored, against one transaction per record on the same node.

Ours is the real role, which does all its work: a new key for nine records in ten, encryption, MySQL and the
chain. The baseline does the least that it could: no Kafka, database or contract, only a locally signed
transaction that carries a commitment. It never waits for one to be mined. `ratio` is against its best
JSON-RPC batching, and `ratio_unbatched` against a request for each transaction.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import requests
from eth_account import Account
from rich.console import Console
from rich.table import Column, Table

from benchmarks.ledger_rig import Rig, consents, started
from benchmarks.waiting import wait_for
from chain.contract import Contract
from clickwake.local import Anvil
from core.errors import ClickwakeError

PIPELINE_DEPTHS = (1, 20, 200)
# Asking the node more often takes CPU from the writer, and less often adds to the wait for the last records.
CHECKPOINT_INTERVAL_S = 0.5
_HUNG_AFTER_S = 20


def run(quick: bool = False) -> dict[str, Any]:
    records, transactions = (300_000, 1000) if quick else (1_000_000, 3000)
    with started() as services:
        with Rig(services, {"chain.checkpoint_interval_s": str(CHECKPOINT_INTERVAL_S)}) as rig:
            rate, gas, cpu_us = _ours(rig, records)
        baselines = {depth: _one_each(services.anvil, transactions, depth) for depth in PIPELINE_DEPTHS}
    spent = "CPU µs a record: " + ", ".join(f"{name} {each_us}" for name, each_us in cpu_us.items())
    figures = (Column(header, justify="right") for header in ("Records", "Records/s", "Gas each", "Ratio"))
    table = Table("", *figures, title="From Kafka to anchored", caption=spent)
    table.add_row("The ledger", f"{records:,}", f"{rate:,.0f}", f"{gas:,.1f}")
    for depth, (their_rate, their_gas) in baselines.items():
        cells = f"{transactions:,}", f"{their_rate:,.0f}", f"{their_gas:,.0f}", f"{rate / their_rate:.1f}"
        table.add_row(f"Transactions, {depth} a request", *cells)
    Console().print(table)
    best_rate, best_gas = max(baselines.values())
    return {
        "ratio": rate / best_rate,
        "ratio_unbatched": rate / baselines[1][0],
        "gas_per_record": gas,
        "records_per_s": rate,
        "cpu_us_per_record": cpu_us,
        "baseline_records_per_s": best_rate,
        "baseline_gas_per_record": best_gas,
    }


def _ours(rig: Rig, count: int) -> tuple[float, float, dict[str, float]]:
    """The records wait in Kafka, and the clock starts when the writer is let go."""
    contract, anvil = Contract(rig.settings.chain), rig.services.anvil
    rig.send(consents(1, seed=0))
    writer = rig.start_writer()
    wait_for(lambda: contract.head().size == 1, child=writer)
    first_block = _height(anvil)
    writer.freeze()
    rig.send(consents(count, seed=1))
    children = {"writer": writer, "MySQL": rig.services.mysql.child}
    before_s = {name: child.cpu_seconds() for name, child in children.items()}
    started_s = time.perf_counter()
    writer.thaw()
    wait_for(lambda: contract.head().size == 1 + count, every_s=0.1, child=writer)
    rate = count / (time.perf_counter() - started_s)
    cpu_us = {
        name: round(1e6 * (own.cpu_seconds() - before_s[name]) / count, 1) for name, own in children.items()
    }
    return rate, _gas_since(anvil, first_block) / count, cpu_us


def _one_each(anvil: Anvil, count: int, depth: int) -> tuple[float, float]:
    """Requests of `depth` transactions travel on a thread while the next ones are signed."""
    account, first_block = Account.from_key(anvil.funded_key()), _height(anvil)
    fixed = {"chainId": int(anvil.rpc("eth_chainId"), 16), "to": account.address, "gas": 30_000}
    fixed |= {"gasPrice": 10**11}

    def call(nonce: int) -> dict[str, Any]:
        raw = account.sign_transaction(fixed | {"nonce": nonce, "data": os.urandom(32)}).raw_transaction
        return {
            "jsonrpc": "2.0",
            "id": nonce,
            "method": "eth_sendRawTransaction",
            "params": [raw.to_0x_hex()],
        }

    with requests.Session() as session, ThreadPoolExecutor(1) as sender:
        session.trust_env = False
        post, started_s = partial(session.post, anvil.address, timeout=_HUNG_AFTER_S), time.perf_counter()
        sent = [
            sender.submit(post, json=list(map(call, range(count)[at : at + depth])))
            for at in range(0, count, depth)
        ]
        try:
            answers = [answer for request in sent for answer in request.result().json()]
        except requests.RequestException as error:
            sender.shutdown(cancel_futures=True)
            raise ClickwakeError(f"Anvil stopped answering the baseline: {error}. Run it again.") from None
        for answer in answers:
            if "error" in answer:
                raise ClickwakeError(f"Anvil refused the baseline's transaction: {answer['error']}")
        while int(anvil.rpc("eth_getTransactionCount", account.address, "latest"), 16) < count:
            time.sleep(0.005)
        seconds = time.perf_counter() - started_s
    # Anvil counts a block's transactions a moment before it shows the block.
    anvil.rpc("anvil_mine")
    return count / seconds, _gas_since(anvil, first_block) / count


def _height(anvil: Anvil) -> int:
    return int(anvil.rpc("eth_blockNumber"), 16)


def _gas_since(anvil: Anvil, block: int) -> int:
    later = (anvil.rpc("eth_getBlockByNumber", hex(n + 1), False) for n in range(block, _height(anvil)))
    return sum(int(block["gasUsed"], 16) for block in later)
