"""What the ledger holds on one user. It runs where the key store is, beside a running writer."""

from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from chain.keys import Keys, location
from chain.log import Log
from chain.migrations import SCHEMA
from chain.records import Entry, trusted
from chain.rows import Secrets
from core.errors import ClickwakeError
from core.mysql import Database
from core.privacy import ErasureRecord, Record
from core.settings import Settings

if TYPE_CHECKING:
    from chain.contract import Checkpoint, Contract


class Reader(ExitStack):
    """A context manager. A `subject` is a user's pseudonym, in hex."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._secrets = Secrets(settings)
        self._database = self.enter_context(closing(Database(settings.mysql)))
        self.log = Log(self._database)

    @cached_property
    def contract(self) -> "Contract":
        from chain.contract import Contract  # web3 takes a second to import.

        return Contract(self._settings.chain)

    def entries(self, subject: str) -> list[Entry]:
        """All of the user's that can still be read, oldest first. After an erasure, that is the erasure."""
        SCHEMA.require_current(self._database)
        with self._database.transaction():
            if (head := self.log.head()) is not None:
                self._secrets.check(head)
            rows = self.log.erasures_of(self._secrets.erasure_prefix(subject))
            erasures = [trusted(self._secrets.own_key, row) for row in rows]
            name = self._secrets.key_name(subject, _erasure_times(erasures)[-1])
            return sorted([*erasures, *self._under_key(name)])

    def records(self, subject: str) -> list[Record]:
        return [entry.record for entry in self.entries(subject)]

    def holds(self, subject: str, record_id: str) -> bool:
        """Whether a record is logged. It never asks the chain.

        One dated no later than `erased_through` never will be, unless it is an erasure itself.
        """
        entries = self.entries(subject)
        # An erasure counts once the writer has also destroyed the key, a moment after MySQL commits.
        ended = (self._secrets.key_name(subject, through) for through in _erasure_times(entries)[:-1])
        return any(entry.record.id == record_id for entry in entries) and not any(map(self._keys.find, ended))

    def erased_through(self, subject: str) -> int:
        """The time of the user's latest erasure, or 0."""
        return _erasure_times(self.entries(subject))[-1]

    def anchored(self) -> "Checkpoint":
        """The newest confirmed checkpoint, once it is seen to be this log's."""
        SCHEMA.require_current(self._database)
        head = self.contract.head()
        if head.size > self.log.size() or head.root != self.log.root_at(head.size):
            raise ClickwakeError(
                f"The log is not the one that {self.contract.address} has anchored. Check chain.contract, "
                "then run `clickwake ledger audit`."
            )
        return head

    @cached_property
    def _keys(self) -> Keys:
        return self.enter_context(closing(Keys(location(self._settings.ledger), self._secrets)))

    def _under_key(self, name: bytes) -> list[Entry]:
        slot = self._keys.find(name)
        if slot is None or not isinstance(key := self._keys.key(slot), bytes):
            return []
        return [trusted(key, row) for row in self.log.in_slots([slot])]


def _erasure_times(entries: list[Entry]) -> list[int]:
    return sorted({0, *(entry.record.ts for entry in entries if isinstance(entry.record, ErasureRecord))})
