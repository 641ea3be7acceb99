"""Appends records to the log, each once, and carries out erasures.

Every write takes three steps, and a crash after any of them is mended by the next write: new keys reach
the disk, MySQL commits, and the keys of erased users are destroyed.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Self

from chain.keys import FIRST_STAMP, KeyStore, location
from chain.log import LOWEST_STORED_LEVEL, Log, pages
from chain.merkle import Frontier, leaf_hash
from chain.migrations import SCHEMA
from chain.records import SALT_BYTES, Refusal, opened, salted, trusted
from chain.rows import ERASURES, NONCE_BYTES, REFUSALS, Columns, Head, Secrets, randomness, seal
from core.errors import ClickwakeError, OutageError
from core.mysql import Database
from core.privacy import ErasureRecord, Record
from core.settings import Settings

MAX_IDLE_S = 60
_LOCK = "SELECT GET_LOCK(LEFT(CONCAT('ledger.', DATABASE()), 64), 1)"


_Placed = tuple[Record | Refusal, int, bytes, bytes]
"""A record with its slot, key and tag."""


class Writer:
    """A context manager. After an `OutageError`, make the same call again."""

    def __init__(self, settings: Settings) -> None:
        self._secrets = Secrets(settings)
        self._database = Database(settings.mysql)
        self._log = Log(self._database)
        self._keys = KeyStore(location(settings.ledger), self._secrets)
        self._salts, self._nonces = randomness(SALT_BYTES), randomness(NONCE_BYTES)
        self._tree = Frontier()
        self._erased_through: dict[str, int] = {}
        self._doomed: set[bytes] = set()
        self._in_step = False
        """Whether the three above are known to agree with MySQL."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        self._keys.close()

    @property
    def size(self) -> int:
        return self._tree.size

    def write(self, records: Sequence[Record | Refusal] = ()) -> None:
        """Return once MySQL has committed these. With none, it checks that this is still the writer."""
        with self._turn():
            for batch in _rounds(records):
                self._append(self._unlogged(batch))
                self._forget(record for record in batch if isinstance(record, ErasureRecord))

    def adopt(self) -> int:
        """Make this key store the ledger's, whatever it lacks. Returns how many keys that is."""
        with self._turn(adopting=True):
            return self._keys.lost

    @contextmanager
    def _turn(self, *, adopting: bool = False) -> Iterator[None]:
        in_step, self._in_step = self._in_step, False
        if not in_step:
            SCHEMA.migrate(self._database)
            # Frees the locks of a writer whose machine vanished, which MySQL would keep for eight hours.
            self._database.query("SET SESSION wait_timeout = %s", MAX_IDLE_S)
            self._log.start(self._secrets.head(0, FIRST_STAMP))
        with self._database.transaction():
            head = self._locked_head(adopting)
            if not in_step:
                self._catch_up(head, adopting)
            yield
            self._log.advance(self._secrets.head(self.size, self._keys.stamp(head.stamp)))
        self._keys.destroy(self._doomed)
        self._doomed.clear()
        self._keys.witness(self.size)
        self._in_step = True

    def _locked_head(self, adopting: bool) -> Head:
        if (head := self._log.head(lock=True)) is None:
            raise ClickwakeError("The row in ledger_head was deleted. Run `clickwake ledger audit`.")
        self._secrets.check(head)
        ours = self._keys.header()
        if not adopting and head.stamp not in (ours.old_stamp, ours.new_stamp):
            raise ClickwakeError(
                f"The ledger in MySQL was not last written with the key store {self._keys.path}. If another "
                "writer has the right one, leave this one stopped. If the key store or MySQL comes from a "
                "backup, run `clickwake ledger restore`."
            )
        return head

    def _catch_up(self, head: Head, adopting: bool) -> None:
        if self._database.query(_LOCK) != ((1,),):
            raise OutageError("the ledger", "another writer holds it")
        if adopting:
            self._keys.give_up_on(self._log.last_slot())
        self._tree = Frontier.at(head.size, self._log.nodes)
        self._erased_through.clear()
        self._doomed.clear()
        self._forget(trusted(self._secrets.own_key, row).record for row in self._log.erasures())

    def _forget(self, erasures: Iterable[Record]) -> None:
        """Doom the keys that these erasures end, and leave no row that needs one."""
        keys = {}
        for erasure in erasures:
            earlier, later = sorted((erasure.ts, self._erased_through.get(erasure.subject, 0)))
            self._erased_through[erasure.subject] = later
            name = self._secrets.key_name(erasure.subject, earlier)
            if earlier < later and (slot := self._keys.find(name)) is not None:
                self._doomed.add(name)
                keys[slot] = self._keys.key(slot)
        for row in self._log.in_slots(keys):
            key = keys[row.slot]
            entry = opened(key, row) if isinstance(key, bytes) and self._secrets.wrote(row) else None
            # A record that is dated after the erasure, but overtook it, moves to the user's next key.
            if entry is not None and (kept := next(self._unlogged([entry.record]), None)):
                ((_, slot, key, tag),) = kept
                self._log.reseal(
                    self._secrets.row(
                        row.position, row.leaf, slot, tag, seal(key, next(self._nonces), entry.data)
                    )
                )
            else:
                self._log.reseal(self._secrets.erased(row))

    def _unlogged(self, records: Iterable[Record | Refusal]) -> Iterator[list[_Placed]]:
        """Pages of the records that are neither repeats nor erased. MySQL is asked before the first."""
        secrets, own_key, erased_through = self._secrets, self._secrets.own_key, self._erased_through.get
        key_name, find = secrets.key_name, self._keys.find
        placed: list[_Placed] = []
        known: list[tuple[Record, bytes]] = []
        new: list[tuple[Record, bytes]] = []
        for record in records:
            if isinstance(record, Refusal):
                placed.append((record, REFUSALS, own_key, secrets.tag(own_key, record.id, record.kafka_ts)))
            elif isinstance(record, ErasureRecord):
                tag = secrets.erasure_tag(record.subject, record.id, record.ts)
                placed.append((record, ERASURES, own_key, tag))
            elif record.ts > (through := erased_through(record.subject, 0)):
                name = key_name(record.subject, through)
                (new if find(name) is None else known).append((record, name))
        placed += self._under_keys(known)
        seen = self._log.holding((slot, tag) for _, slot, _, tag in placed)
        # A user without a key has no rows to ask about, so their keys are made while MySQL stores others'.
        for page in chain(pages(placed), map(self._under_keys, pages(new))):
            unseen = []
            for place in page:
                if (tag := place[-1]) not in seen:
                    seen.add(tag)
                    unseen.append(place)
            if unseen:
                yield unseen

    def _under_keys(self, named: list[tuple[Record, bytes]]) -> list[_Placed]:
        keys, tag = self._keys.obtain([name for _, name in named]), self._secrets.tag
        placed: list[_Placed] = []
        for record, name in named:
            slot, key = keys[name]
            placed.append((record, slot, key, tag(key, record.id, record.ts)))
        return placed

    def _append(self, placed: Iterable[list[_Placed]]) -> None:
        leaves: list[bytes] = []

        def rows(page: list[_Placed]) -> Iterator[Columns]:
            """A column at a time, since one small loop after another is quicker than one long one."""
            records, slots, keys, tags = zip(*page, strict=True)
            data = list(map(salted, islice(self._salts, len(page)), records))
            positions = range(self.size + len(leaves), self.size + len(leaves) + len(page))
            leaves.extend(own := list(map(leaf_hash, data)))
            columns = positions, own, slots, tags, list(map(seal, keys, self._nonces, data))
            return zip(*columns, map(self._secrets.mac, *columns), strict=True)

        self._log.add_rows(map(rows, placed))
        self._log.add_nodes(
            (((index + 1) << level) - 1, level, digest)
            for level, (first, digests) in enumerate(self._tree.extend(leaves))
            if level >= LOWEST_STORED_LEVEL
            for index, digest in enumerate(digests, first)
        )


def _rounds(records: Sequence[Record | Refusal]) -> Sequence[Sequence[Record | Refusal]]:
    """As few lists as keep each user's order, with erasures in the odd ones and the rest in the even."""
    if ErasureRecord not in set(map(type, records)):
        return [records]
    rounds: list[list[Record | Refusal]] = [[]]
    reached: dict[str, int] = {}
    for record in records:
        number = 0
        if not isinstance(record, Refusal):
            number = reached.get(record.subject, 0)
            if number % 2 != isinstance(record, ErasureRecord):
                reached[record.subject] = number = number + 1
        if number == len(rounds):
            rounds.append([])
        rounds[number].append(record)
    return rounds
