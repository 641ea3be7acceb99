import pytest

from benchmarks.ledger_rig import started
from tests.chain.ledger import Ledger


@pytest.fixture(scope="session")
def services(shared_mysql):
    """Kafka, MySQL and Anvil. A test that breaks one starts it again."""
    with started(shared_mysql) as services:
        yield services


@pytest.fixture
def rig(services):
    with Ledger(services) as rig:
        yield rig
