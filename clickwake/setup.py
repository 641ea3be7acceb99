"""`clickwake setup`: the topics, tables and contract that the roles need. Each step is harmless to repeat."""

from contextlib import closing

from web3.types import Nonce
from web3.utils import get_create_address

from chain import admin, migrations
from chain.contract import Contract, checked_address
from chain.node import Node
from chain.signer import Signer
from core.catalogue import schema
from core.errors import ClickwakeError
from core.mysql import Database
from core.settings import Chain, MySql


def migrate(mysql: MySql) -> None:
    with closing(Database(mysql)) as database:
        for tables in (migrations.SCHEMA, schema.SCHEMA):
            tables.migrate(database)


def ensure_contract(chain: Chain, owner: str | None) -> str:
    """The address of `chain.contract` or else of the key's first contract, which is deployed if need be.

    That address follows from the key, so a job that is run again finds it, and pays for no second one.
    """
    node = Node(chain)
    writer = Signer(chain, node).address
    first = get_create_address(writer, Nonce(0))  # type: ignore[arg-type]
    address = checked_address(chain.contract or first)
    if address == first and not node.number("eth_getTransactionCount", writer, "latest"):
        admin.deploy(chain, owner)
    if (allowed := Contract(chain.model_copy(update={"contract": address})).writer()) != writer:
        raise ClickwakeError(
            f"The contract {address} takes checkpoints from {allowed}, but chain.private_key is the key of "
            f"{writer}. Give the writer's key, or have the owner run `clickwake ledger set-writer`."
        )
    return address
