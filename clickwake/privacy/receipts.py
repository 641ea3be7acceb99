"""A receipt shows a user's records in the clear, so the ledger records it as an access."""

from uuid import uuid4

from chain import receipts
from chain.reader import Reader
from chain.receipts import Receipt
from clickwake.topics import Sender
from core.privacy import AccessRecord, Pseudonyms
from core.settings import Settings
from core.times import now_ms


def issue(settings: Settings, user: str) -> tuple[Receipt, int]:
    """With how many records are not anchored yet. Returns once Kafka has the record of the access."""
    subject = Pseudonyms(settings.privacy).of(user).hex()
    with Reader(settings) as ledger:
        issued = receipts.issue(ledger, subject)
        # The ledger drops a record that is dated within an erasure, which can reach ahead of our clock.
        ts = max(now_ms(), ledger.erased_through(subject) + 1)
    with Sender(settings) as sender:
        sender.record([AccessRecord(id=uuid4().hex, subject=subject, ts=ts)])
    return issued
