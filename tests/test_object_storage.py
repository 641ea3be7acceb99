"""The archive, the registry and the trainer's lock in a bucket."""

# ruff: noqa: F811 - the fixtures are imported

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import fsspec
import polars as pl
import pytest

from core.archive import Archive, upkeep, write_archive
from core.archive.store import SupersededError
from core.archive.writer import Writer
from core.errors import ClickwakeError
from core.events import Erase
from core.folder import Folder
from core.registry import Registry
from core.settings import Settings
from tests.bucket import bucket, s3_server  # noqa: F401
from tests.live import T, visit
from tests.training.logs import small_bundle
from training.trainer.lock import BusyError, locked


def archive_in(bucket):
    return Settings().replace({"archive.location": f"{bucket}/archive", "privacy.secret": "s" * 32})


def test_the_archive_gives_back_its_events_and_purges_the_erased(bucket):
    settings, kept = archive_in(bucket), visit("kept", 0, 10)
    assert not Archive(settings).exists()
    write_archive(settings, [*kept, *visit("erased", 0, 10)])
    write_archive(settings, [Erase(id="e", user="erased", ts=T + 10**6)])
    assert upkeep.purge(Writer(settings)) == len(kept)
    assert list(Archive(settings).events()) == kept
    assert Archive(settings).erased("erased", T + 10**6)
    files = fsspec.filesystem("s3").cat(f"{bucket}/archive/events/*/*.parquet")
    assert sum(len(pl.read_parquet(content)) for content in files.values()) == len(kept)


def test_an_archiver_that_was_replaced_commits_nothing(bucket):
    settings = archive_in(bucket)
    replaced = Writer(settings)
    Writer(settings)
    replaced.add_events(visit("u", 0, 10))
    with pytest.raises(SupersededError):
        replaced.flush({})
    assert not list(Archive(settings).events())


def test_of_all_who_claim_a_file_one_succeeds(bucket):
    folder = Folder(bucket, "the folder")
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(folder.claim, ["a/claim"] * 8)) == 1


def test_models_get_numbers_of_their_own_and_a_reader_follows_the_pointer(bucket):
    writer, reader, bundle = Registry(f"{bucket}/models"), Registry(f"{bucket}/models"), small_bundle()
    assert (reader.current(), reader.versions()) == (None, [])
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(writer.add, [bundle] * 3)) == reader.versions() == ["1", "2", "3"]
    for version in "13":
        writer.promote(version)
        assert reader.current() == version
    assert writer.roll_back() == reader.current() == "1"
    assert reader.load().bundle.files() == bundle.files()


def test_the_trainers_lock_has_one_holder_until_it_is_released_or_stale(bucket):
    folder = Folder(bucket, "the registry")
    with locked(folder, 60) as check:
        check()
        with pytest.raises(BusyError), ExitStack() as rival:
            rival.enter_context(locked(folder, 60))
    with locked(folder, 60) as check:
        assert 0 <= folder.age_s("trainer/lock/2") < 60
        # To this rival, the holder's file is already stale.
        with locked(folder, folder.age_s("trainer/lock/2")), pytest.raises(BusyError):
            check()


def test_a_wrong_secret_is_an_error_and_not_an_empty_store(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    for read in (Registry(bucket).current, Archive(archive_in(bucket)).exists):
        with pytest.raises(ClickwakeError, match=bucket):
            read()


def test_a_missing_bucket_is_not_created(bucket):
    with pytest.raises(ClickwakeError, match="Cannot write the registry"):
        Registry(f"{bucket}-typo/models").add(small_bundle())
    assert not fsspec.filesystem("s3").exists(f"{bucket}-typo")
