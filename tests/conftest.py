import gc
import os
import secrets
import socket
from collections import Counter

import pytest
from hypothesis import Phase, settings

from clickwake.local import MySql
from clickwake.local.stack import Stack, isolated
from clickwake.simulator import Traffic, simulate
from core.catalogue import Catalogue
from core.recipe import Recipe
from core.registry import Registry
from core.settings import Settings
from tests.containers import containers
from tests.live import Live

# Shrinking can take minutes. To see a failure at its smallest, run with --hypothesis-profile=default.
phases = (Phase.explicit, Phase.generate)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, phases=phases)
settings.load_profile("seeded")

# A developer's own settings must not point the tests at real services.
for name in [name for name in os.environ if name.startswith("CLICKWAKE_")]:
    if name not in ("CLICKWAKE_CACHE_DIR", "CLICKWAKE_DATA"):
        del os.environ[name]


gc.set_threshold(50_000)  # As the command does.

# Each has few tests and takes about a minute.
LONG_FILES = (
    "benchmarks/test_faults.py",
    "clickwake/demo/test_run.py",
    "clickwake/test_up.py",
    "docker/test_images.py",
    "k8s/test_roles.py",
    "stream/test_rollout.py",
    "training/trainer/test_loop.py",
)


def pytest_collection_modifyitems(items):
    """Files with more tests go first and warm numba's cache. The long ones must not be left to run alone."""
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: -(8.5 if str(item.path).endswith(LONG_FILES) else counts[item.path]))


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_checkout(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def shared_traffic():
    """Simulated events in time order. The shared model was trained on them."""
    return list(simulate(Traffic(users=300, events=20_000, click_rate=0.08)))


@pytest.fixture(scope="session")
def shared_registry(shared_traffic, tmp_path_factory):
    """A registry whose current model is a briefly trained default one. Do not change it."""
    from training.train import train

    registry = Registry(str(tmp_path_factory.mktemp("registry")))
    registry.publish(train(shared_traffic, Recipe(epochs=1)))
    return registry


@pytest.fixture(scope="session")
def shared_stack(shared_registry, tmp_path_factory):
    """Kafka, Redis, Triton and the loader. A test that breaks one of them starts its own stack."""
    folder, registry = tmp_path_factory.mktemp("stack"), {"registry": shared_registry.location}
    with containers() as servers, Stack(folder, registry | servers) as stack:
        yield stack


@pytest.fixture(scope="session")
def shared_mysql(tmp_path_factory):
    """`add_database()` gives the URL of a new database. A test that breaks the server starts it again."""
    with MySql(tmp_path_factory.mktemp("mysql")) as server:
        yield server
        server.child.kill()  # A clean stop takes seconds.


@pytest.fixture
def database(shared_mysql):
    """The override that names an empty database of this test's own."""
    return {"mysql.url": shared_mysql.add_database()}


@pytest.fixture
def dead_database():
    """The override that names a MySQL that is down: a port that is held, but not listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"mysql.url": f"mysql://nobody@127.0.0.1:{held.getsockname()[1]}/nothing"}


@pytest.fixture
def catalogue(database):
    with Catalogue(Settings.model_construct().replace(database)) as catalogue:
        yield catalogue


@pytest.fixture
def live(shared_stack, tmp_path):
    """The shared services, with topics, a group and Redis keys of this test's own."""
    with Live(tmp_path, shared_stack.overrides | isolated(f"test.{secrets.token_hex(4)}")) as live:
        yield live
