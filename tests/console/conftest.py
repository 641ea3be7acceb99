"""One real stack with traffic behind it, and Chromium."""

import secrets
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from clickwake import console
from clickwake.local.stack import Stack, isolated
from clickwake.simulator import Traffic, simulate
from core.bundle import Calibration
from core.catalogue import Catalogue
from core.notes import REPORT
from core.registry import Registry
from core.settings import Settings
from tests.live import Live, eventually
from training.tasks import TASKS
from training.trainer.report import report
from training.trainer.watch import watch

TOKEN, ADMIN_TOKEN = "every-right-" + "x" * 24, "admin-only-" + "x" * 24
_TRAFFIC = Traffic(users=100, events=8000, days=1, click_rate=0.1, keyword_share=0.5, ratings=2000)
_TINY = {"content.epochs": "1", "content.hidden": "16", "rating.epochs": "1", "rating.ablation": "false"}
_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=60_000)


def _fill_registry(location, click_bundle, simulation):
    """Two versions of each model, of which the first is current. Rating model 1 has a report."""
    settings = Settings.load().replace(_TINY)
    # Triton names a model by its digest, and other tests' model must not be unloaded with these.
    bundles = {"click": replace(click_bundle, calibration=Calibration(0.999, 0.001))}
    for name in ("content", "rating"):
        examples = TASKS[name].examples(simulation, simulation.ads, settings)
        bundles[name] = TASKS[name].fit(examples, TASKS[name].recipe(settings), on_progress=None)
    for name, bundle in bundles.items():
        registry = Registry(location, name)
        registry.publish(bundle)
        registry.add(replace(bundle, recipe=bundle.recipe | {"learning_rate": 0.125}))
    registry.folder.put(f"1/{REPORT}", report(registry.load("1"), examples))


@pytest.fixture(scope="module")
def live(shared_stack, shared_mysql, shared_registry, tmp_path_factory):
    folder, simulation = tmp_path_factory.mktemp("console"), simulate(_TRAFFIC)
    own = isolated(f"test.{secrets.token_hex(4)}") | {
        "registry": str(folder / "registry"),
        "mysql.url": shared_mysql.add_database(),
        "archive.flush_every_s": "1",
        "api.admin_tokens": f"{TOKEN},{ADMIN_TOKEN}",
        "api.privacy_tokens": TOKEN,
    }
    _fill_registry(own["registry"], shared_registry.load().bundle, simulation)
    with ExitStack() as running:
        stack = Stack(folder, shared_stack.overrides | own, ledger="settings", archiver=True, api=True)
        running.enter_context(stack)
        live = running.enter_context(Live(folder, stack.overrides))
        with Catalogue(live.settings) as catalogue:
            catalogue.ads.put(simulation.ads)
            catalogue.products.put(simulation.products)
        eventually(live.start_worker().ready, timeout_s=300)
        live.send(simulation)
        live.settle()
        eventually(lambda: watch(live.settings))
        live.url, live.simulation = stack.await_api().url, simulation
        yield live


@pytest.fixture(scope="module")
def browser(live):
    """It keeps an event loop running in this thread, so it starts after the stack, and stops before it."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_FLAGS)


@pytest.fixture
def page(browser):
    """Any error in its console fails the test, unless the test takes it out of `page.errors`."""
    with browser.new_context(reduced_motion="reduce") as context:
        context.set_default_timeout(60_000)
        page, errors = context.new_page(), []
        page.errors = errors
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert errors == []


@pytest.fixture
def visit(page, live):
    """Signs in by the link, and goes to a page."""

    def visit(title, token=TOKEN):
        page.goto(console.link(live.url, token))
        page.get_by_role("link", name=title, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(title)

    return visit
