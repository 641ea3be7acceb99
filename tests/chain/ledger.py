"""A ledger driven from this process, and records to put in it."""

from contextlib import closing

from benchmarks.ledger_rig import Rig
from chain.anchor import Anchor
from chain.audit import Audit
from chain.keys import SLOT_BYTES, Keys
from chain.log import Log
from chain.reader import Reader
from chain.rows import Secrets
from chain.writer import Writer
from core.mysql import Database
from core.privacy import ConsentRecord, ErasureRecord, ProtectRecord, Pseudonyms

T0 = 1_767_225_600_000


class Ledger(Rig):
    def __init__(self, services):
        super().__init__(services, {"chain.checkpoint_interval_s": "0"})
        self.database = self.enter_context(closing(Database(self.settings.mysql)))
        self.sql, self.log = self.database.query, Log(self.database)
        self.secrets = Secrets(self.settings)
        self.keys = self.settings.ledger.keys
        self._pseudonyms = Pseudonyms(self.settings.privacy)

    def subject(self, user):
        return self._pseudonyms.of(user).hex()

    def consent(self, user, at=1):
        return ConsentRecord(**self._common(user, "consent", at), personalised=True)

    def protect(self, user, at=1, **fields):
        return ProtectRecord(**self._common(user, "protect", at), fields=fields)

    def erasure(self, user, at):
        return ErasureRecord(**self._common(user, "erase", at))

    def crowd(self, count, name="user"):
        return [self.consent(f"{name}{number}") for number in range(count)]

    def write(self, *records, settings=None):
        """As a writer that starts, writes once and stops. Returns the log's size."""
        with Writer(self.settings.replace(settings or {})) as writer:
            writer.write(records)
            return writer.size

    def anchor(self):
        anchor = Anchor(self.settings.chain, self.log)
        while anchor.step().size < self.log.size():
            pass

    def records(self, user):
        with Reader(self.settings) as reader:
            return reader.records(self.subject(user))

    def rows(self):
        return list(self.log.between(0, 2**62))

    def findings(self):
        with Audit(self.settings) as audit:
            return list(map(str, audit.findings()))

    def stored_keys(self):
        with closing(Keys(self.keys, self.secrets)) as keys:
            found = map(keys.key, range(1, self.keys.stat().st_size // SLOT_BYTES))
            return [key for key in found if isinstance(key, bytes)]

    def _common(self, user, kind, at):
        record_id = self._pseudonyms.record_id(user, kind, str(at))
        return {"id": record_id, "subject": self.subject(user), "ts": T0 + at}
