"""The demo's last scene: one user asks to be erased, and gets a receipt that the chain vouches for."""

import time
from collections.abc import Callable

from chain import receipts
from chain.contract import Contract
from chain.reader import Reader
from clickwake.privacy.requests import Requests
from core.privacy import Pseudonyms
from core.settings import Settings

_PATIENCE_S = 120


def erase_and_prove(
    settings: Settings, user: str, report: Callable[[str], None], pause: Callable[[], None]
) -> None:
    Requests(settings, user, _PATIENCE_S, report).erase()
    deadline = time.monotonic() + _PATIENCE_S
    with Reader(settings) as ledger:
        logged = ledger.log.size()
        while ledger.anchored().size < logged and time.monotonic() < deadline:
            pause()
        receipt, _ = receipts.issue(ledger, Pseudonyms(settings.privacy).of(user).hex())
    receipts.verify(receipt, Contract(settings.chain))
    report(f"Its receipt verifies against the root {receipt.root[:12]}... on the local chain.")
