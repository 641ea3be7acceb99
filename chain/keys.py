"""The key store: one file of 64-byte slots, a header and then each user's name and wrapped key.

A key is written once and never moves, so overwriting its slot leaves no copy in any page, journal or log.
A slot never straddles a disk sector, so it is written whole or not at all.
"""

import fcntl
import mmap
import os
import shutil
import struct
import tempfile
from collections.abc import Iterable
from enum import Enum
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from chain.rows import NONCE_BYTES, Secrets, randomness
from core.errors import ClickwakeError, OutageError
from core.settings import Ledger

SLOT_BYTES, KEY_BYTES, STAMP_BYTES = 64, 32, 16
FIRST_STAMP = bytes(STAMP_BYTES)
_NAME_BYTES = 16
_MAGIC = b"cw-keys2"
_HEADER = struct.Struct(">8s8sq16s16s8x")
_DESTROYED, _LOST = bytes(SLOT_BYTES), b"\xff" * SLOT_BYTES


class Absent(Enum):
    DESTROYED = "destroyed"
    LOST = "lost"
    """Made after the backup that this store came from."""
    DAMAGED = "damaged"


class Header(NamedTuple):
    magic: bytes
    master_fingerprint: bytes
    size: int
    """The log has had at least this many entries."""
    old_stamp: bytes
    new_stamp: bytes
    """MySQL has this stamp if the last write was committed, and the old one if it was not."""


def location(settings: Ledger) -> Path:
    if settings.keys is None:
        raise ClickwakeError(
            "ledger.keys is not set. Start `clickwake up` in this folder, or set it to a file on a volume "
            "that outlives the ledger's writer."
        )
    return settings.keys


class Keys:
    """Reads a key store, even while the writer changes it."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self._secrets = secrets
        # A name is the nonce, and comes again when a lost key is replaced. This mode allows that.
        self._wrapper = AESGCMSIV(secrets.wrapping_key)
        try:
            self._file = self._open()
        except OSError as error:
            raise ClickwakeError(
                f"Cannot open the key store {path} (ledger.keys): {error.strerror}. It is on the volume of "
                "`clickwake ledger run`."
            ) from None
        try:
            self.header()
        except ClickwakeError:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def header(self) -> Header:
        header = Header(*_HEADER.unpack(self._slot(0).ljust(SLOT_BYTES, b"\0")))
        if header.magic != _MAGIC:
            raise ClickwakeError(f"{self.path} is not a key store that this Clickwake can read.")
        if header.master_fingerprint != self._secrets.fingerprint:
            raise ClickwakeError(f"ledger.master_secret is not the one that {self.path} has. Set it back.")
        return header

    def find(self, name: bytes) -> int | None:
        """The slot of the key with this name, by a scan of the file."""
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            at = content.rfind(name)
        return None if at < 0 else at // SLOT_BYTES

    def key(self, slot: int) -> bytes | Absent:
        content = self._slot(slot)
        if content == _DESTROYED:
            return Absent.DESTROYED
        if content == _LOST or len(content) < SLOT_BYTES:
            return Absent.LOST
        name = content[:_NAME_BYTES]
        try:
            return self._wrapper.decrypt(name[:NONCE_BYTES], content[_NAME_BYTES:], name)
        except InvalidTag:
            return Absent.DAMAGED

    def copy_to(self, target: Path) -> None:
        """The copy appears whole or not at all, and only its owner can read it."""
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f"{target.name}.") as copy:
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)
            copy.flush()
            os.fsync(copy.fileno())
            try:
                os.link(copy.name, target)
            except FileExistsError:
                raise ClickwakeError(
                    f"{target} exists, and may hold keys that nothing else has. Move it away first."
                ) from None
        _sync_folder(target.parent)

    def _open(self) -> BinaryIO:
        return self.path.open("rb")

    def _slot(self, slot: int) -> bytes:
        return os.pread(self._file.fileno(), SLOT_BYTES, slot * SLOT_BYTES)


class KeyStore(Keys):
    """The writer's hold on a key store, which it creates if there is none. Names are indexed in memory."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        super().__init__(path, secrets)
        self._slots: dict[bytes, int] = {}
        self.next_slot = self._file.seek(0, os.SEEK_END) // SLOT_BYTES
        self.lost = 0
        self._fresh = randomness(KEY_BYTES)
        self._file.seek(SLOT_BYTES)
        for slot in range(1, self.next_slot):
            content = self._file.read(SLOT_BYTES)
            if content == _LOST:
                self.lost += 1
            elif content != _DESTROYED:
                self._slots[content[:_NAME_BYTES]] = slot

    def find(self, name: bytes) -> int | None:
        return self._slots.get(name)

    def obtain(self, names: Iterable[bytes]) -> dict[bytes, tuple[int, bytes]]:
        """The slot and key of each name. Those that had to be made are safe once `stamp` has returned."""
        wanted = dict.fromkeys(names)
        held = ((name, slot := self._slots[name], self.key(slot)) for name in self._slots.keys() & wanted)
        keys = {name: (slot, key) for name, slot, key in held if isinstance(key, bytes)}
        new = [name for name in wanted if name not in keys]
        slots, fresh = range(self.next_slot, self.next_slot + len(new)), list(islice(self._fresh, len(new)))
        wrapped = map(self._wrapper.encrypt, [name[:NONCE_BYTES] for name in new], fresh, new)
        self._extend(b"".join(chain.from_iterable(zip(new, wrapped, strict=True))))
        self._slots.update(zip(new, slots, strict=True))
        keys.update(zip(new, zip(slots, fresh, strict=True), strict=True))
        return keys

    def destroy(self, names: Iterable[bytes]) -> None:
        slots = [self._slots.pop(name) for name in names if name in self._slots]
        for slot in slots:
            self._write(slot, _DESTROYED)
        if slots:
            os.fsync(self._file.fileno())

    def give_up_on(self, last_slot: int) -> None:
        """Mark the slots up to this one that the file lacks as lost, so that no new key takes one."""
        lacking = max(0, last_slot + 1 - self.next_slot)
        self._extend(_LOST * lacking)
        self.lost += lacking

    def stamp(self, old: bytes) -> bytes:
        """Make everything durable, and return the stamp that MySQL is to have in place of `old`."""
        if not os.fstat(self._file.fileno()).st_nlink:
            raise ClickwakeError(
                f"The key store {self.path} was deleted. Run `clickwake ledger restore FILE`."
            )
        new = os.urandom(STAMP_BYTES)
        self._write(0, _HEADER.pack(*self.header()._replace(old_stamp=old, new_stamp=new)))
        os.fsync(self._file.fileno())
        return new

    def witness(self, size: int) -> None:
        self._write(0, _HEADER.pack(*self.header()._replace(size=size)))

    def _open(self) -> BinaryIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        file = os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise OutageError("the key store", f"another writer holds {self.path}") from None
        if not file.seek(0, os.SEEK_END):
            file.write(_HEADER.pack(_MAGIC, self._secrets.fingerprint, 0, FIRST_STAMP, FIRST_STAMP))
            file.flush()
            _sync_folder(self.path.parent)
        return file

    def _extend(self, content: bytes) -> None:
        self._write(self.next_slot, content)
        self.next_slot += len(content) // SLOT_BYTES

    def _write(self, slot: int, content: bytes) -> None:
        self._file.seek(slot * SLOT_BYTES)
        self._file.write(content)
        self._file.flush()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
