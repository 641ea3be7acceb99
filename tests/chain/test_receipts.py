import json
from unittest.mock import ANY

import pytest
from eth_account import Account
from msgspec.structs import replace

from chain.admin import deploy
from chain.records import read
from clickwake.topics import Reader
from core.kafka import ensure_topics
from core.privacy import AccessRecord
from core.times import now_ms
from tests.chain.ledger import Ledger
from tests.cli import json_lines, refusal, run

NOTE = 'Å "quoted" \x1b[31m \u202e \u2028 \U000e0001'


@pytest.fixture(scope="module")
def issued(services):
    with Ledger(services) as rig:
        ensure_topics(rig.settings)
        rig.write(
            *rig.crowd(70), rig.consent("ann"), rig.protect("ann", 2, note=NOTE), *rig.crowd(70, "more")
        )
        rig.anchor()
        yield rig, run("ledger", "receipt", "ann", settings=rig.overrides).stdout


@pytest.fixture
def rig(rig):
    ensure_topics(rig.settings)
    return rig


def verify(rig, text, *options, code=0):
    """With the chain's address and nothing else."""
    path = rig.folder / "receipt.json"
    path.write_text(text)
    options = options or ("--contract", rig.overrides["chain.contract"])
    return run(
        "ledger", "verify", path, *options, settings={"chain.url": rig.overrides["chain.url"]}, code=code
    )


def test_a_receipt_verifies_with_only_the_chain(issued):
    result = verify(*issued)
    consent, protect = json_lines(result.stdout)
    assert (consent["kind"], protect["fields"]) == ("consent", {"note": NOTE})
    assert "\x1b" not in result.stdout + issued[1]


def _entry(**changes):
    return lambda receipt: receipt["entries"][0].update(
        {name: change(receipt["entries"][0][name]) for name, change in changes.items()}
    )


FORGERIES = {
    "record": (_entry(record=lambda text: text.replace("true", "false")), "is false"),
    "salt": (_entry(salt=lambda salt: salt[::-1]), "is false"),
    "position": (_entry(position=lambda position: position + 1), "is false"),
    "path": (_entry(path=lambda path: path[:-1]), "is false"),
    "short salt": (_entry(salt=lambda salt: salt[:-2]), "not a receipt"),
    "size": (lambda receipt: receipt.update(size=receipt["size"] + 1), "not proven"),
    "chain": (lambda receipt: receipt.update(chain_id=1), "not from the contract that you trust"),
    "no entries": (lambda receipt: receipt.update(entries=[]), "not a receipt"),
    "format": (lambda receipt: receipt.update(format=2), "not a receipt"),
}


@pytest.mark.parametrize(("forge", "reason"), FORGERIES.values(), ids=FORGERIES)
def test_a_changed_receipt_is_refused(issued, forge, reason):
    rig, text = issued
    forge(receipt := json.loads(text))
    result = verify(rig, json.dumps(receipt), code=1)
    assert reason in result.stderr
    assert not result.stdout


def test_the_receipt_does_not_choose_the_contract(issued):
    rig, text = issued
    (path := rig.folder / "receipt.json").write_text(text)
    settings = {"chain.url": rig.overrides["chain.url"]}
    assert "which contract you trust" in refusal("ledger", "verify", path, settings=settings)
    other = deploy(rig.settings.chain)
    assert "not from the contract" in verify(rig, text, "--contract", other, code=1).stderr
    renamed = text.replace(rig.overrides["chain.contract"], other)
    assert "not proven" in verify(rig, renamed, "--contract", other, code=1).stderr


def test_an_erased_user_can_prove_the_erasure_and_others_keep_their_proofs(rig):
    def receipt(user):
        return run("ledger", "receipt", user, settings=rig.overrides)

    rig.write(rig.consent("ann"), rig.consent("bob"))
    assert "anchored yet" in refusal("ledger", "receipt", "bob", settings=rig.overrides)
    assert "no record" in refusal("ledger", "receipt", "eve", settings=rig.overrides)
    rig.anchor()
    earlier = receipt("bob").stdout
    rig.write(rig.erasure("ann", 2))
    rig.anchor()
    rig.write(rig.consent("bob", 3))
    assert [record["kind"] for record in json_lines(verify(rig, receipt("ann").stdout).stdout)] == ["erase"]
    assert "leaves out 1 record" in receipt("bob").stderr
    assert verify(rig, earlier).stdout == verify(rig, receipt("bob").stdout).stdout


def test_a_receipt_is_recorded_as_an_access_even_after_an_erasure_dated_ahead(rig):
    rig.write(erasure := replace(rig.erasure("ann", 1), ts=now_ms() + 600_000))
    rig.anchor()
    run("ledger", "receipt", "ann", settings=rig.overrides)
    with Reader(rig.settings, rig.settings.topics.privacy) as topic:
        rig.write(*(read(message.value) for message in topic.drain()))
    assert rig.records("ann") == [erasure, AccessRecord(id=ANY, subject=erasure.subject, ts=erasure.ts + 1)]


def test_deploy_migrates_once_deploys_once_and_the_owner_rotates_the_writer(rig):
    owner_key, next_key = rig.services.anvil.funded_key(), rig.services.anvil.funded_key()
    owner, next_writer = (Account.from_key(key).address for key in (owner_key, next_key))
    del rig.overrides["chain.contract"]
    address = run("ledger", "deploy", "--owner", owner, settings=rig.overrides).stdout.strip()
    rig.overrides["chain.contract"] = address
    assert rig.log.size() == 0
    assert run("ledger", "deploy", settings=rig.overrides).stdout.strip() == address
    assert "The owner of" in refusal("ledger", "set-writer", next_writer, settings=rig.overrides)
    as_owner = rig.overrides | {"chain.private_key": owner_key}
    run("ledger", "set-writer", next_writer, settings=as_owner)
    run("ledger", "offer-ownership", next_writer, settings=as_owner)
    rig.overrides["chain.private_key"] = next_key
    run("ledger", "accept-ownership", settings=rig.overrides)
    assert next_writer in run("ledger", "deploy", settings=rig.overrides).stderr
    rig.write(rig.consent("ann"))
    rig.anchor()
    verify(rig, run("ledger", "receipt", "ann", settings=rig.overrides).stdout)
