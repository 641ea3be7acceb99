import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import fsspec
import pytest

from core.bundle import ARRAYS, Summary
from core.errors import ClickwakeError
from core.folder import FORMAT
from core.registry import Registry


@pytest.fixture(scope="module")
def bundle(shared_registry):
    return shared_registry.load().bundle


@pytest.fixture(params=["folder", "memory"])
def location(request, tmp_path):
    return (
        str(tmp_path / "registry") if request.param == "folder" else f"memory://{secrets.token_hex(4)}/models"
    )


@pytest.mark.parametrize("task", ["content", "rating"])
def test_a_canary_that_nothing_could_judge_is_refused(location, task):
    with pytest.raises(ClickwakeError, match=f"A {task} model cannot be a canary"):
        Registry(location, task).start_canary("2", 0.05)


def test_the_first_bundle_is_current_until_the_pointer_moves(location, bundle):
    registry = Registry(location)
    assert (registry.versions(), registry.current()) == ([], None)
    assert [registry.publish(bundle) for _ in range(3)] == ["1", "2", "3"]
    assert registry.load().version == "1"
    assert registry.load().files == bundle.files()
    for version in "32":
        registry.promote(version)
    assert Registry(location).current() == "2"
    assert [registry.roll_back(), registry.roll_back()] == ["3", "1"]
    with pytest.raises(ClickwakeError, match="No earlier model"):
        registry.roll_back()


def test_concurrent_publishers_each_get_a_version_of_their_own(tmp_path, bundle):
    together = Barrier(8)

    def publish(examples):
        own = replace(bundle, summary=Summary(examples=examples))
        together.wait()
        return Registry(str(tmp_path)).publish(own)

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(publish, range(8)))
    registry = Registry(str(tmp_path))
    assert sorted(versions) == registry.versions() == list("12345678")
    assert [registry.load(version).bundle.summary.examples for version in versions] == list(range(8))
    assert registry.current() in versions


def test_a_half_written_bundle_is_never_listed_promoted_or_written_over(location, bundle, monkeypatch):
    registry, store = Registry(location), fsspec.url_to_fs(location)[0]
    write = store.pipe_file

    def fill_the_disk(path, content):
        write(path, content[: len(content) // 2] if ARRAYS in path else content)
        if ARRAYS in path:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(store, "pipe_file", fill_the_disk)
        with pytest.raises(ClickwakeError, match=r"Cannot write the registry .* No space"):
            registry.publish(bundle)
    assert (registry.versions(), registry.current()) == ([], None)
    with pytest.raises(ClickwakeError, match="no complete model 1"):
        registry.promote("1")
    assert registry.publish(bundle) == registry.current() == "2"


def test_a_corrupt_bundle_is_not_promoted(tmp_path, bundle):
    registry = Registry(str(tmp_path))
    for _ in range(2):
        registry.publish(bundle)
    (tmp_path / "2" / ARRAYS).write_bytes(b"torn")
    with pytest.raises(ClickwakeError, match=r"Model 2 .* corrupt"):
        registry.promote("2")
    assert registry.current() == "1"


@pytest.mark.parametrize("name", ["current.json", "1/index.json"])
@pytest.mark.parametrize(
    ("content", "reason"), [(json.dumps({"format": FORMAT + 1}), "A newer Clickwake"), ("{", "is corrupt")]
)
def test_a_newer_or_broken_document_is_refused(tmp_path, bundle, name, content, reason):
    registry = Registry(str(tmp_path))
    registry.publish(bundle)
    (tmp_path / name).write_text(content)
    with pytest.raises(ClickwakeError, match=reason):
        registry.load()


@pytest.mark.parametrize(
    "url", ["memory://me:s3cret@host/a", "memory://host/a?sig=s3cret", "nowhere://me:s3/cret@s3cret@host"]
)
def test_a_urls_credentials_are_in_no_message(url, monkeypatch):
    with pytest.raises(ClickwakeError, match=r"\*\*\*") as empty:
        Registry(url).load()

    def deny(path):
        raise RuntimeError(f"access to {path} denied")

    monkeypatch.setattr(fsspec.filesystem("memory"), "cat_file", deny)
    with pytest.raises(ClickwakeError, match=r"denied|not known") as denied:
        Registry(url).load()
    assert "cret" not in f"{empty.value} {denied.value}"


def test_a_rollback_passes_over_a_corrupt_model_and_counts_as_a_withdrawal(location, bundle):
    registry = Registry(location)
    for _ in range(3):
        registry.promote(registry.add(bundle))
    assert registry.pointer().withdrawals == 0
    registry.folder.put(f"2/{ARRAYS}", b"torn")
    assert registry.roll_back() == "1"
    for version in "31":
        registry.promote(version)
    assert registry.pointer().withdrawals == 2
