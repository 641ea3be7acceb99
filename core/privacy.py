"""How privacy state names a user, and the records that travel to the ledger."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec
from msgspec import Struct

from core.errors import ClickwakeError
from core.settings import Privacy

FORMAT = 1
PSEUDONYM_BYTES = 16


class Pseudonyms:
    """Keyed hashes: without `privacy.secret`, nobody can test a guess at whom one stands for."""

    def __init__(self, privacy: Privacy) -> None:
        if privacy.secret is None:
            raise ClickwakeError(
                "privacy.secret is not set. Start `clickwake up` in this folder, or set it to 32 or more "
                "random characters, the same for every role and for good."
            )
        key = blake2b(privacy.secret.get_secret_value().encode(), digest_size=32).digest()
        self._users = blake2b(key=key, digest_size=PSEUDONYM_BYTES, person=b"user")
        self._records = blake2b(key=key, digest_size=PSEUDONYM_BYTES, person=b"record")
        self._events = blake2b(key=key, digest_size=8, person=b"event")
        self.fingerprint = blake2b(key=key, digest_size=4, person=b"fingerprint").hexdigest()
        """Tells secrets apart, so that a changed one is noticed."""

    def of(self, user: str) -> bytes:
        return self.of_keys([user.encode()])[0]

    def of_keys(self, users: Iterable[bytes]) -> list[bytes]:
        pseudonyms, begin = [], self._users.copy
        for user in users:
            keyed = begin()
            keyed.update(user)
            pseudonyms.append(keyed.digest())
        return pseudonyms

    def of_event(self, event_id: str) -> bytes:
        """An event's id may give its user away."""
        keyed = self._events.copy()
        keyed.update(event_id.encode())
        return keyed.digest()

    def record_id(self, user: str, kind: str, request_id: str) -> str:
        """The same however often the request is repeated or replayed."""
        keyed = self._records.copy()
        keyed.update(msgspec.msgpack.encode((user, kind, request_id)))
        return keyed.hexdigest()


class _Record(Struct, tag_field="kind", kw_only=True, frozen=True):
    """One JSON message on the privacy topic, keyed by `subject`."""

    format: int = FORMAT
    id: str
    subject: str
    """The user's pseudonym, in hex."""
    ts: int


class ConsentRecord(_Record, tag="consent", kw_only=True, frozen=True):
    """A `consent` event, and what it was read to mean."""

    personalised: bool
    tcf: str | None = None


class ErasureRecord(_Record, tag="erase", kw_only=True, frozen=True):
    """A worker's word that Redis and the interest topic hold nothing of the user's up to `ts`."""


class AccessRecord(_Record, tag="access", kw_only=True, frozen=True):
    """The user's data was exported."""


class ProtectRecord(_Record, tag="protect", kw_only=True, frozen=True):
    """Profile fields that the user asked to have kept encrypted."""

    fields: dict[str, str]


Record = ConsentRecord | ErasureRecord | AccessRecord | ProtectRecord
