import random
import shutil
from contextlib import closing

import pytest
from msgspec.structs import replace

from chain.keys import SLOT_BYTES, KeyStore
from chain.merkle import Frontier, verify_consistency, verify_inclusion
from chain.reader import Reader
from chain.rows import ERASED, unseal
from chain.writer import Writer
from core.errors import ClickwakeError, OutageError
from core.mysql import Database
from core.privacy import ErasureRecord
from tests.chain.ledger import T0


class CrashError(Exception):
    pass


def crash(*_):
    raise CrashError


def test_repeats_are_logged_once_within_a_batch_and_across_restarts(rig):
    first, second = rig.consent("ann"), rig.protect("ann", 2, email="ann@example.org")
    assert rig.write(first, first, rig.consent("bob")) == 2
    assert rig.write(second, first, rig.consent("bob"), second) == 3
    assert rig.records("ann") == [first, second]
    assert rig.records("nobody") == []


def test_roots_and_proofs_from_mysql_are_those_of_the_leaves(rig):
    for name, count in [("a", 63), ("b", 1), ("c", 2300)]:
        size = rig.write(*rig.crowd(count, name))
    rows, tree, roots = rig.rows(), Frontier(), {}
    assert [row.position for row in rows] == list(range(2364))
    for row in rows:
        tree.append(row.leaf)
        roots[tree.size] = tree.root
    for old in (1, 63, 64, 65, 1024, 2047, size):
        assert rig.log.root_at(old) == roots[old]
        assert verify_consistency(old, size, rig.log.consistency_proof(old, size), roots[old], tree.root)
        path = rig.log.inclusion_proof(old - 1, size)
        assert verify_inclusion(rows[old - 1].leaf, old - 1, size, path, tree.root)


def test_neither_mysql_s_files_nor_the_chain_ever_hold_the_user_or_their_data(rig):
    user, secret = "planted-user-id", "planted-address"
    records = [
        rig.protect(user, 1, address=secret),
        rig.erasure(user, 2),
        rig.protect(user, 3, address=secret),
    ]
    rig.write(*records)
    rig.anchor()
    names = [rig.subject(user), *(record.id for record in records)]
    needles = [user.encode(), secret.encode(), *map(str.encode, names), *map(bytes.fromhex, names)]
    needles += rig.stored_keys()
    rig.sql("FLUSH TABLES ledger_entries FOR EXPORT")
    rig.sql("UNLOCK TABLES")
    leaf, files_with_leaf = rig.rows()[0].leaf, 0
    for path in [*rig.services.mysql.data.rglob("*"), rig.keys]:
        if path.is_file() and not path.name.endswith("_tmp"):  # Redo files that are still blank.
            content = path.read_bytes()
            files_with_leaf += leaf in content
            assert not [needle for needle in needles if needle in content], path
    assert files_with_leaf
    rpc = rig.services.anvil.rpc
    blocks = str(
        [rpc("eth_getBlockByNumber", hex(n), True) for n in range(int(rpc("eth_blockNumber"), 16) + 1)]
    )
    assert rig.log.root_at(3).hex() in blocks
    assert not [needle for needle in [*needles, leaf] if needle.hex() in blocks]


def test_erasure_takes_the_key_off_the_disk_so_an_earlier_copy_of_the_rows_is_unreadable(rig):
    rig.write(rig.protect("ann", 1, city="Oslo"), rig.consent("ann", 2), rig.consent("bob"))
    copy = rig.rows()[:2]
    slot = rig.keys.read_bytes()[copy[0].slot * SLOT_BYTES :][:SLOT_BYTES]
    assert b"Oslo" in unseal(rig.stored_keys()[0], copy[0])

    rig.write(erasure := rig.erasure("ann", 3))

    on_disk = b"".join(path.read_bytes() for path in rig.folder.rglob("*"))
    assert not any(slot[at : at + 8] in on_disk for at in range(SLOT_BYTES - 7))
    assert not any(unseal(key, row) for key in [*rig.stored_keys(), rig.secrets.own_key] for row in copy)
    assert [(row.leaf, row.slot, row.sealed) for row in rig.rows()[:2]] == [
        (r.leaf, ERASED, b"") for r in copy
    ]
    assert rig.records("ann") == [erasure]
    assert rig.records("bob") == [rig.consent("bob")]
    assert rig.findings() == []


def test_a_replay_brings_nothing_back_and_spares_the_new_key(rig):
    history = [rig.consent("ann", 1), rig.erasure("ann", 5), rig.consent("ann", 6)]
    assert rig.write(*history) == 3
    keys = rig.stored_keys()
    assert rig.write(rig.consent("ann", 2), rig.consent("ann", 5), *history) == 3
    assert rig.records("ann") == history[1:]
    assert rig.stored_keys() == keys
    assert len(keys) == 1


def test_a_record_that_overtakes_an_earlier_erasure_is_kept_under_a_new_key(rig):
    rig.write(rig.consent("ann", 1), later := rig.consent("ann", 9))
    (old_key,) = rig.stored_keys()
    assert rig.write(erasure := rig.erasure("ann", 5), later) == 3
    assert rig.records("ann") == [later, erasure]
    assert old_key not in rig.stored_keys()
    assert rig.findings() == []


@pytest.mark.parametrize("seed", range(3))
def test_any_order_and_batching_keeps_just_the_erasures_and_what_follows_the_last(rig, seed):
    rng, users = random.Random(seed), "abcdef"
    records = [
        (rig.erasure if rng.random() < 0.25 else rig.consent)(user, at)
        for user in users
        for at in range(1, 11)
    ]
    arriving = rng.sample(records * 2, 2 * len(records))
    with Writer(rig.settings) as writer:
        for at in range(0, len(arriving), 17):
            writer.write(arriving[at : at + 17])
    for user in users:
        own = [record for record in records if record.subject == rig.subject(user)]
        through = max((record.ts for record in own if isinstance(record, ErasureRecord)), default=0)
        kept = [record for record in own if record.ts > through or isinstance(record, ErasureRecord)]
        assert sorted(rig.records(user), key=lambda record: record.ts) == kept
    assert len(rig.stored_keys()) <= len(users)
    assert rig.findings() == []


@pytest.mark.parametrize("step", ["obtain", "stamp", "destroy", "witness"])
def test_a_crash_at_any_step_of_an_erasure_is_completed(rig, monkeypatch, step):
    rig.write(rig.consent("ann", 1), later := rig.consent("ann", 9))
    (old_key,) = rig.stored_keys()
    erasure = rig.erasure("ann", 5)
    with monkeypatch.context() as patch:
        patch.setattr(KeyStore, step, crash)
        with pytest.raises(CrashError):
            rig.write(erasure)
    with Reader(rig.settings) as reader:
        done = reader.holds(erasure.subject, erasure.id)
    assert done == (old_key not in rig.stored_keys()) == (step == "witness")
    assert rig.write(erasure) == 3
    assert old_key not in rig.stored_keys()
    assert rig.records("ann") == [later, erasure]
    assert rig.findings() == []


@pytest.mark.parametrize("committed", [False, True])
def test_a_commit_whose_answer_was_lost_is_safe_to_repeat(rig, monkeypatch, committed):
    records, query = [*rig.crowd(70), rig.erasure("user3", 2)], Database.query

    def losing(database, sql, *values):
        if sql != "COMMIT":
            return query(database, sql, *values)
        if committed:
            query(database, sql)
        database.close()
        raise OutageError("mysql", "gone")

    with Writer(rig.settings) as writer:
        with monkeypatch.context() as patch:
            patch.setattr(Database, "query", losing)
            with pytest.raises(OutageError):
                writer.write(records)
        writer.write(records)
    assert rig.log.size() == 71
    assert len(rig.stored_keys()) == 69
    assert rig.findings() == []


def test_a_second_writer_changes_nothing_whatever_key_store_it_has(rig):
    empty, copy = str(rig.folder / "empty"), str(rig.folder / "copy")
    with Writer(rig.settings) as first:
        first.write([rig.consent("ann")])
        shutil.copy(rig.keys, copy)
        with pytest.raises(OutageError, match="another writer holds"):
            rig.write(rig.consent("bob"))
        with pytest.raises(OutageError, match="another writer holds"):
            rig.write(rig.consent("bob"), settings={"ledger.keys": copy})
        first.write()
    for keys in (empty, copy):
        with pytest.raises(ClickwakeError, match="not last written with the key store"):
            rig.write(rig.consent("ann"), rig.erasure("ann", 2), settings={"ledger.keys": keys})
    assert rig.write(rig.consent("bob")) == 2
    assert rig.records("ann") == [rig.consent("ann")]


@pytest.mark.parametrize("name", ["privacy.secret", "ledger.master_secret"])
@pytest.mark.parametrize("keys", ["keys", "new-keys"])
def test_a_changed_secret_is_named(rig, name, keys):
    rig.write(rig.consent("ann"))
    changed = {name: "x" * 32, "ledger.keys": str(rig.folder / keys)}
    with pytest.raises(ClickwakeError, match=f"{name} is not the one"):
        rig.write(rig.consent("bob"), settings=changed)
    with Reader(rig.settings.replace(changed)) as reader, pytest.raises(ClickwakeError, match=name):
        reader.records(rig.subject("ann"))


def test_a_file_that_is_no_key_store_is_left_alone(rig):
    rig.keys.write_text("someone's notes")
    with pytest.raises(ClickwakeError, match="is not a key store"):
        rig.write()
    assert rig.keys.read_text() == "someone's notes"


def test_a_writer_whose_key_store_is_deleted_stops_before_it_loses_more_keys(rig):
    with Writer(rig.settings) as writer:
        rig.keys.unlink()
        with pytest.raises(ClickwakeError, match="was deleted"):
            writer.write([rig.consent("ann")])
    assert rig.log.size() == 0


def test_half_a_slot_left_by_a_crash_is_overwritten(rig):
    rig.write(rig.consent("ann"))
    with rig.keys.open("ab") as file:
        file.write(b"torn")
    rig.write(rig.consent("bob"))
    assert len(rig.stored_keys()) == 2
    assert rig.keys.stat().st_mode & 0o077 == 0


def test_a_record_is_seen_from_its_logging_to_its_erasure_even_with_the_node_down(rig):
    record = rig.consent("ann")
    rig.write()
    with closing(Reader(rig.settings.replace({"chain.url": rig.services.anvil.address + "/gone"}))) as reader:
        seen = [reader.holds(record.subject, record.id)]
        for written in (record, rig.erasure("ann", 4)):
            rig.write(written)
            seen.append(reader.holds(record.subject, record.id))
        assert seen == [False, True, False]
        assert reader.erased_through(record.subject) == T0 + 4


def test_a_choice_that_reuses_an_id_at_another_time_is_logged_too(rig):
    first, consent = rig.erasure("ann", 1), rig.consent("ann", 6)
    records = [first, replace(first, ts=T0 + 5), consent, replace(consent, ts=T0 + 7, personalised=False)]
    assert rig.write(*records) == rig.write(*records) == 4
    assert rig.records("ann") == records
