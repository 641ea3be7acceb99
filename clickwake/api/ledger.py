"""The ledger's contract, and what it has anchored."""

from msgspec import Struct

from chain.reader import Reader
from clickwake.api.calls import Call, Calls

calls = Calls("Privacy", "privacy", by_ledger=True)

CHECKPOINTS = 10


class Checkpoint(Struct):
    size: int
    root: str


class LedgerStatus(Struct, kw_only=True):
    chain_id: int
    contract: str
    owner: str
    writer: str
    entries: int
    anchored: int
    checkpoints: int
    latest: list[Checkpoint]
    """The last ten checkpoints, newest first."""


@calls.get("/ledger")
def ledger_status(call: Call) -> LedgerStatus:
    """The contract and its latest checkpoints, once the newest is seen to be this log's."""
    with Reader(call.services.settings) as reader:
        anchored, contract = reader.anchored(), reader.contract
        state = contract.state(contract.confirmed_block())
        return LedgerStatus(
            chain_id=contract.chain_id,
            contract=contract.address,
            owner=contract.owner(),
            writer=state.writer,
            entries=reader.log.size(),
            anchored=anchored.size,
            checkpoints=state.checkpoints,
            latest=[Checkpoint(size, root.hex()) for size, root in contract.checkpoints(CHECKPOINTS)[::-1]],
        )
