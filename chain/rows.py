"""What the ledger keeps in MySQL, and the cryptography that hides and authenticates it."""

import os
import struct
from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import chain, repeat
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from chain.merkle import leaf_hash
from core.errors import ClickwakeError
from core.privacy import Pseudonyms
from core.settings import Settings

# A row's slot is where the key store has its user's key. These stand for no user's.
ERASED, ERASURES, REFUSALS = 0, -1, -2

NONCE_BYTES = 12
_pack_row = struct.Struct(">qqB").pack


class Row(NamedTuple):
    position: int
    leaf: bytes
    slot: int
    tag: bytes
    """Tells a record from the others of its slot, so that a repeat is recognised."""
    sealed: bytes
    """A nonce, then the salt and the record, encrypted. Empty once erased."""
    mac: bytes


Columns = tuple[int, bytes, int, bytes, bytes, bytes]
"""A row's, without the cost of making a `Row`."""


class Head(NamedTuple):
    size: int
    stamp: bytes
    """Random, and changed by every write. Only the key store that made the write knows it."""
    master_fingerprint: bytes
    privacy_fingerprint: bytes
    mac: bytes


class Secrets:
    """All that is derived from `ledger.master_secret`."""

    def __init__(self, settings: Settings) -> None:
        if settings.ledger.master_secret is None:
            raise ClickwakeError(
                "ledger.master_secret is not set. Start `clickwake up` in this folder, or set it to 32 or "
                "more random characters, and keep it for good."
            )
        master = blake2b(settings.ledger.master_secret.get_secret_value().encode()).digest()
        self.fingerprint = _keyed(master, b"fingerprint", 8)(b"")
        self.wrapping_key = _keyed(master, b"wrapping key", 32)(b"")
        self.own_key = _keyed(master, b"own key", 32)(b"")
        """Seals what belongs to no user's key: erasures, which must outlive it, and refusals."""
        self._privacy_fingerprint = bytes.fromhex(Pseudonyms(settings.privacy).fingerprint)
        self._name, self._tag = _keyed(master, b"key name"), _keyed(master, b"tag")
        self._subject = _keyed(master, b"erased subject")
        self._row_mac, self._head_mac = _keyed(master, b"row"), _keyed(master, b"head")

    def key_name(self, subject: str, erased_through: int) -> bytes:
        """Each erasure gives a user's key a new name, so no replay can take the new key for the old."""
        return self._name(f"{subject} {erased_through}".encode())

    def tag(self, key: bytes, record_id: str, ts: int) -> bytes:
        """Without the key, not even someone who knows the record can find its row.

        Workers act on a choice that reuses an id at another time, so that is no repeat.
        """
        return self._tag(b"%b%d %b" % (key, ts, record_id.encode()))

    def erasure_prefix(self, subject: str) -> bytes:
        return self._subject(subject.encode())

    def erasure_tag(self, subject: str, record_id: str, ts: int) -> bytes:
        return self.erasure_prefix(subject) + self.tag(self.own_key, record_id, ts)

    def mac(self, position: int, leaf: bytes, slot: int, tag: bytes, sealed: bytes) -> bytes:
        return self._row_mac(b"".join((_pack_row(position, slot, len(tag)), leaf, tag, sealed)))

    def row(self, position: int, leaf: bytes, slot: int, tag: bytes, sealed: bytes) -> Row:
        return Row(position, leaf, slot, tag, sealed, self.mac(position, leaf, slot, tag, sealed))

    def erased(self, row: Row) -> Row:
        """Only the leaf stays. A row that had been tampered with keeps a wrong MAC, for the audit to find."""
        blank = self.row(row.position, row.leaf, ERASED, row.position.to_bytes(8, signed=True), b"")
        return blank if self.wrote(row) else blank._replace(mac=row.mac)

    def wrote(self, row: Row) -> bool:
        return self.mac(*row[:-1]) == row.mac

    def head(self, size: int, stamp: bytes) -> Head:
        mac = self._head_mac(size.to_bytes(8, signed=True) + stamp)
        return Head(size, stamp, self.fingerprint, self._privacy_fingerprint, mac)

    def check(self, head: Head) -> None:
        """Raise unless this is a head that a writer with these secrets wrote."""
        ours = self.head(head.size, head.stamp)
        if head.master_fingerprint != ours.master_fingerprint:
            raise ClickwakeError("ledger.master_secret is not the one that this ledger has. Set it back.")
        if head.privacy_fingerprint != ours.privacy_fingerprint:
            raise ClickwakeError(
                "privacy.secret is not the one that this ledger has, so no user's records would be found. "
                "Set it back."
            )
        if head != ours:
            raise ClickwakeError("The row in ledger_head was altered. Run `clickwake ledger audit`.")


def randomness(size: int) -> Iterator[bytes]:
    """Endless values of `size` bytes. Asking the system for each would cost as much as encrypting."""
    split = struct.Struct(f"{size}s" * 256).unpack
    return chain.from_iterable(map(split, map(os.urandom, repeat(256 * size))))


def seal(key: bytes, nonce: bytes, data: bytes) -> bytes:
    """Nearly every key is used once, and AES takes longer to set one up than this takes in all."""
    return nonce + ChaCha20Poly1305(key).encrypt(nonce, data, None)


def unseal(key: bytes, row: Row) -> bytes | None:
    """The data of the row's leaf. None if the key does not open it, or what it opens is not that."""
    try:
        data = ChaCha20Poly1305(key).decrypt(row.sealed[:NONCE_BYTES], row.sealed[NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        return None
    return data if leaf_hash(data) == row.leaf else None


def _keyed(master: bytes, purpose: bytes, size: int = 16) -> Callable[[bytes], bytes]:
    start = blake2b(key=master, person=purpose, digest_size=size)

    def digest(data: bytes) -> bytes:
        state = start.copy()
        state.update(data)
        return state.digest()

    return digest
