import pytest
from eth_account import Account

from chain.contract import Contract
from clickwake.local import Anvil
from clickwake.setup import ensure_contract
from core.errors import ClickwakeError
from core.settings import Chain


@pytest.fixture(scope="module")
def anvil(tmp_path_factory):
    with Anvil(tmp_path_factory.mktemp("chain")) as anvil:
        yield anvil


def test_a_repeated_setup_finds_its_contract_and_sends_nothing(anvil):
    key, owner = anvil.funded_key(), Account.create().address
    address = ensure_contract(Chain(url=anvil.address, private_key=key), owner)
    told = Chain(url=anvil.address, private_key=key, contract=address)
    assert ensure_contract(Chain(url=anvil.address, private_key=key), None) == address
    assert ensure_contract(told, None) == address
    assert anvil.rpc("eth_getTransactionCount", Account.from_key(key).address, "latest") == "0x1"
    assert Contract(told).owner() == owner


def test_a_contract_that_is_missing_or_anothers_is_refused(anvil):
    anothers = ensure_contract(Chain(url=anvil.address, private_key=anvil.funded_key()), None)
    for contract, reason in ((anothers, "takes checkpoints from"), ("0x" + "11" * 20, "is no contract")):
        with pytest.raises(ClickwakeError, match=reason):
            ensure_contract(Chain(url=anvil.address, private_key=anvil.funded_key(), contract=contract), None)
