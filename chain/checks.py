"""Whether the ledger's three stores suit the settings. Each changes nothing, and raises what is wrong."""

from contextlib import closing

from chain.contract import Contract
from chain.keys import Keys, location
from chain.log import Log
from chain.migrations import SCHEMA
from chain.reader import Reader
from chain.rows import Secrets
from chain.signer import Signer
from core.errors import ClickwakeError
from core.mysql import Database
from core.settings import Settings


def mysql(settings: Settings) -> str:
    with closing(Database(settings.mysql)) as database:
        SCHEMA.require_current(database)
        head = Log(database).head()
    if head is not None and settings.ledger.master_secret is not None:
        Secrets(settings).check(head)
    return f"reached, and the log's size is {head.size if head else 0:,}"


def key_store(settings: Settings) -> str:
    with closing(Keys(location(settings.ledger), Secrets(settings))) as keys:
        return f"{keys.path} opens with ledger.master_secret"


def chain(settings: Settings) -> str:
    contract = Contract(settings.chain)
    if settings.mysql.url is None or settings.ledger.master_secret is None:
        head = contract.head()
    else:
        with Reader(settings) as reader:
            head = reader.anchored()
    if settings.chain.private_key is not None:
        address, writer = Signer(settings.chain, contract.node).address, contract.writer()
        if address != writer:
            raise ClickwakeError(f"chain.private_key is the key of {address}, but the writer is {writer}.")
    return f"{contract.address} has anchored the log up to size {head.size:,}"
