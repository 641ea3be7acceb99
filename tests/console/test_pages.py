"""Each page, as a person uses it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from chain.reader import Reader
from chain.receipts import Receipt
from core.catalogue import Catalogue
from core.events import Browse
from core.notes import REPORT, RESULTS, Results
from core.privacy import AccessRecord, Pseudonyms
from core.registry import Registry
from core.times import now_ms
from tests.console.conftest import ADMIN_TOKEN, TOKEN
from tests.live import eventually
from tests.live import visit as steps_of
from training.tasks import TASKS
from training.tuning import tune

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture
def catalogue(live):
    with Catalogue(live.settings) as catalogue:
        yield catalogue


def aside(call, *args):
    """For calls that run an event loop, which Playwright's thread has already."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call, *args).result()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(page, name):
    return page.get_by_role("group", name=name, exact=True).locator("strong")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, verb):
    press(page.get_by_role("dialog"), verb)
    expect(page.get_by_role("dialog")).to_have_count(0)


def looks_at(live, user):
    with Reader(live.settings) as ledger:
        records = ledger.records(Pseudonyms(live.settings.privacy).of(user).hex())
    return sum(isinstance(record, AccessRecord) for record in records)


def look_up(page, user):
    page.get_by_label("User id").fill(user)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=user, exact=True)).to_be_visible()


def test_the_overview_shows_all_workers_traffic_quality_and_health(page, visit, live):
    def moments():
        answer = httpx.get(f"{live.url}/v1/traffic", headers={"Authorization": f"Bearer {TOKEN}"})
        return answer.json()["moments"]

    def total(name):
        return round(5 * sum(moment[name] for moment in moments()))

    predictions = len(aside(live.clicks))
    eventually(
        lambda: (total("events_per_s"), total("predictions_per_s")) == (len(live.simulation), predictions)
    )
    timed = eventually(lambda: [moment for moment in moments() if moment["median_ms"]])
    assert all(0 < moment["median_ms"] <= moment["p99_ms"] for moment in timed)

    visit("Overview")
    expect(figure(page, "Lag")).to_have_text("0")
    [result] = Registry(live.settings.registry).folder.read(RESULTS, Results).versions
    expect(figure(page, "AUC")).to_have_text(f"{result.auc:.3f}")
    expect(figure(page, "Calibration")).to_have_text(f"{result.tally.predicted / result.tally.clicks:.2f}")
    expect(page.locator("canvas")).to_have_count(3)
    services = card(page, "Services")
    expect(services.get_by_role("img", name="Healthy")).to_have_count(
        services.get_by_role("listitem").count()
    )
    expect(services).to_contain_text("1 scoring")

    live.workers[0].child.freeze()
    aside(live.send, steps_of("waiting", 0, 3))
    expect(figure(page, "Lag")).to_have_text("3")
    live.workers[0].child.thaw()
    expect(figure(page, "Lag")).to_have_text("0")


def test_a_dead_letter_shows_as_text_and_opening_it_is_recorded(page, visit, live):
    message = json.dumps({"type": "browse", "id": "b", "user": "writer", "ts": MARKUP})
    aside(live.send_raw, [message.encode(), b"\xff"])
    aside(live.settle)
    visit("Overview")
    letters = card(page, "Dead letters")
    expect(letters).to_contain_text("whole message")
    assert "writer" not in letters.inner_text()
    letters.get_by_role("row").filter(has_text="<img").get_by_role("button").click()
    expect(page.get_by_role("dialog").locator("pre")).to_have_text(message)
    expect(page.locator("main img, main b, dialog img, dialog b")).to_have_count(0)
    eventually(lambda: looks_at(live, "writer") == 1)


def test_a_user_is_explained_and_each_look_is_recorded(page, visit, live):
    visit("User")
    look_up(page, "u1")
    ranked, why = card(page, "Ranked ads").get_by_role("listitem"), card(page, "Why this score")
    expect(ranked).to_have_count(6)
    assert {ad.text for ad in live.simulation.ads} >= set(ranked.locator("p").all_text_contents())
    expect(ranked.first.locator("mark").first).to_be_visible()
    expect(why.get_by_text(re.compile(r"Last \d+ steps"))).to_have_count(4)
    expect(why.get_by_text(re.compile(r"[+-]\d+\.\d\d pt")).first).to_be_visible()
    expect(card(page, "Campaign interests").get_by_role("listitem")).to_have_count(6)
    expect(card(page, "Recommended products").get_by_role("listitem")).to_have_count(6)
    expect(card(page, "Timeline")).to_contain_text("Browsed")

    ranked.last.get_by_role("button").click()
    expect(ranked.last.get_by_role("button")).to_have_attribute("aria-pressed", "true")
    expect(ranked.last.get_by_role("button")).to_be_focused()
    expect(figure(page, "Chance of a click")).to_have_text(ranked.last.locator("strong").inner_text())
    eventually(lambda: looks_at(live, "u1") == 2)
    assert "u1" not in page.url

    aside(live.send, [Browse(id="marked", user=MARKUP, ts=now_ms(), categories=(MARKUP,))])
    aside(live.settle)
    look_up(page, MARKUP)
    expect(card(page, "Timeline").get_by_role("row")).to_have_count(2)
    expect(page.locator("main img, main b")).to_have_count(0)
    look_up(page, "stranger")
    expect(card(page, "Timeline")).to_contain_text("No history")


def test_results_are_compared_by_campaign_and_by_model(page, visit, live):
    results = Registry(live.settings.registry).folder.read(RESULTS, Results)
    visit("Campaigns")
    shown = card(page, "Predicted and observed clicks")

    def assert_first_row(name, tally):
        numbers = [f"{number:,.0f}" for number in (tally.impressions, tally.predicted, tally.clicks)]
        first = shown.get_by_role("row").nth(1)
        expect(first.get_by_role("cell")).to_contain_text([name, *numbers])
        expect(first.get_by_role("img", name=f"Browsed and left: {tally.dwell['browsed']}")).to_be_visible()

    assert_first_row(results.campaigns[0].campaign, results.campaigns[0].tally)
    press(shown, "Show all 20")
    expect(shown.get_by_role("row")).to_have_count(21)
    shown.get_by_text("By model").click()
    assert_first_row("Model 1", results.versions[0].tally)


def test_an_ad_is_added_edited_paused_and_deleted(page, visit, catalogue):
    id, ads, dialog = f"new/?#{MARKUP}", card(page, "Ads"), page.get_by_role("dialog")
    visit("Campaigns")
    press(ads, "Next")
    expect(ads).to_contain_text("Page 2 · 100 ads")
    press(ads, "Add an ad")
    for label, text in {"Id": "a1", "Campaign": MARKUP, "Text": MARKUP, "Keywords": "light\n防水"}.items():
        dialog.get_by_label(label).fill(text)
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("already")
    assert "409" in page.errors.pop()
    dialog.get_by_label("Id").fill(id)
    confirm(page, "Save")
    assert catalogue.ads.get(id).keywords == ("light", "防水")

    ads.get_by_label("Words").fill("防水")
    page.keyboard.press("Enter")
    expect(ads.get_by_role("row")).to_have_count(2)
    expect(ads.locator("td p")).to_have_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    catalogue.ads.put([dated := replace(catalogue.ads.get(id), starts=1_767_225_600_123)])
    press(ads, f"Edit {id}")
    dialog.get_by_label("Text").fill("Dry boots")
    confirm(page, "Save")
    expect(ads.locator("td p")).to_have_text("Dry boots")
    press(ads, f"Pause {id}")
    expect(ads.get_by_role("button", name=f"Resume {id}")).to_be_focused()
    assert catalogue.ads.get(id) == replace(dated, text="Dry boots", paused=True)

    press(ads, f"Delete {id}")
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    expect(dialog).to_have_count(0)
    assert catalogue.ads.get(id)
    press(ads, f"Delete {id}")
    confirm(page, "Delete")
    expect(ads).to_contain_text("No ad matches")


@pytest.mark.parametrize("task", ["click", "content"])
def test_a_model_is_compared_tried_promoted_and_rolled_back(page, visit, live, task):
    registry, versions = Registry(live.settings.registry, task), card(page, "Versions")
    visit("Models")
    page.get_by_role("radiogroup").get_by_text(task).click()
    for version in "12":
        versions.get_by_label(f"Compare model {version}").check()
    expect(card(page, "Comparison").get_by_role("row").last).to_have_text(re.compile("learning_rate.*0.125"))

    if task == "click":
        press(versions, "Canary model 2")
        page.get_by_label("Percent of users").fill("20")
        confirm(page, "Start the trial")
        expect(versions).to_contain_text("Canary, 20%")
        assert (registry.pointer().canary.version, registry.pointer().canary.share) == ("2", 0.2)
    else:
        expect(versions.get_by_role("button", name="Canary")).to_have_count(0)
    for verb, current in (("Promote", "2"), ("Roll back", "1")):
        press(versions, f"{verb} model 2")
        confirm(page, verb)
        expect(versions.get_by_role("row").filter(has_text="Current")).to_contain_text(f"Model {current}")
        assert (registry.current(), registry.pointer().canary) == (current, None)

    again = httpx.post(
        f"{live.url}/v1/models/{task}/2/rollback", headers={"Authorization": f"Bearer {TOKEN}"}
    )
    assert again.status_code == 409


def test_a_report_opens_with_its_styles_and_can_run_nothing(page, visit, live):
    script = b"<p>planted</p><script>document.body.textContent = 'ran'</script>"
    Registry(live.settings.registry, "rating").folder.put(f"2/{REPORT}", script)
    report = page.frame_locator("dialog iframe").frame_locator("iframe")
    visit("Models")
    page.get_by_role("radiogroup").get_by_text("Rating").click()
    press(page, "Report model 1")
    expect(report.get_by_role("heading", level=1)).to_contain_text("Rating model 1")
    expect(report.locator(".card b").first).to_have_css("display", "block")
    confirm(page, "Close")

    press(page, "Report model 2")
    expect(report.locator("p")).to_have_text("planted")
    assert "sandboxed" in page.errors.pop()


def test_a_study_is_watched_as_it_runs(page, visit, live):
    visit("Models")
    expect(card(page, "Tuning")).to_contain_text("No study has run")
    seen = []

    def loss(*_):
        expect(figure(page, "Trials")).to_have_text(f"{len(seen)} of 2")
        seen.append(card(page, "Tuning").get_by_text("Under way").count())
        return 0.5 / len(seen)

    settings = live.settings
    search = copy(TASKS["click"].search)
    search.loss = loss
    tune([], settings.training, settings, 2, search=search, registry=settings.registry)
    expect(card(page, "Tuning")).to_contain_text("Finished")
    expect(figure(page, "Best")).to_have_text("0.2500")
    assert seen == [1, 1]


def test_a_users_requests_are_carried_out_and_proven(page, visit, live, tmp_path):
    def request(title):
        return page.get_by_role("form", name=title)

    def downloaded(title, verb):
        with page.expect_download() as download:
            press(request(title), verb)
        return download.value.path().read_bytes()

    def verify(receipt):
        (tmp_path / "receipt.json").write_bytes(receipt)
        page.get_by_label("Receipt file").set_input_files(tmp_path / "receipt.json")
        press(page, "Verify")
        return card(page, "Verify a receipt")

    visit("Privacy")
    page.get_by_label("User id").fill("u2")
    press(request("Protect"), "Protect fields")
    page.get_by_role("dialog").get_by_label("Field").fill("email")
    page.get_by_role("dialog").get_by_label("Value").fill("u2@example.org")
    confirm(page, "Protect")
    expect(request("Protect")).to_contain_text("encrypted")
    held = json.loads(downloaded("Export", "Export"))
    assert held["history"]
    assert held["ledger"][0]["fields"] == {"email": "u2@example.org"}

    press(request("Consent"), "Refuse")
    confirm(page, "Refuse")
    expect(request("Consent")).to_contain_text("is not profiled")
    press(request("Consent"), "Agree")
    expect(request("Consent")).to_contain_text("may be profiled")

    with Reader(live.settings) as ledger:
        eventually(lambda: ledger.anchored().size == ledger.log.size())
    receipt = downloaded("Receipt", "Download receipt")
    assert len(Receipt.decode(receipt).entries) == 4
    expect(verify(receipt)).to_contain_text("genuine")
    expect(verify(receipt.replace(b"u2@", b"u3@"))).to_contain_text("is false")
    assert "409" in page.errors.pop()
    expect(card(page, "Contract")).to_contain_text(live.settings.chain.contract)
    expect(card(page, "Contract")).to_contain_text(Receipt.decode(receipt).root)

    press(request("Erase"), "Erase")
    confirm(page, "Erase")
    expect(request("Erase")).to_contain_text("destroyed the user's key")
    assert b"example.org" not in json.dumps(json.loads(downloaded("Export", "Export"))["ledger"]).encode()
    press(page, "Run an audit")
    expect(card(page, "Audit")).to_contain_text("The ledger is intact")


def test_signing_in_works_from_the_keyboard_and_a_page_says_which_right_it_lacks(page, live):
    page.goto(live.url)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    assert "401" in page.errors.pop()
    page.keyboard.type(f"{ADMIN_TOKEN}\n")
    expect(card(page, "Dead letters")).to_contain_text("needs the privacy right")
    for _ in range(3):  # Back past Sign out and the API's reference.
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_contain_text("This page needs the privacy right")

    press(page, "Sign out")
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_page_says_that_it_is_loading_or_has_failed_and_recovers(page, visit):
    held = []
    page.route("**/v1/ads?*", lambda route: held.append(route), times=1)
    visit("Campaigns")
    expect(card(page, "Ads")).to_contain_text("Loading")
    expect(card(page, "Predicted and observed clicks").get_by_role("table")).to_be_visible()
    held[0].abort()
    expect(card(page, "Ads").get_by_role("alert")).to_contain_text("cannot be reached")
    assert "ERR_FAILED" in page.errors.pop()
    press(card(page, "Ads"), "Try again")
    expect(card(page, "Ads").get_by_role("row")).to_have_count(11)


def test_another_site_cannot_act_for_a_signed_in_user(page, visit, live):
    promote = f"{live.url}/v1/models/content/2/promote"

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            frame = f'<iframe src="{live.url}/console/#models"></iframe>'
            self.wfile.write(f'{frame}<form method="post" action="{promote}"><button>Win</button>'.encode())

    visit("Models")
    assert TOKEN not in page.url
    assert not page.context.cookies()
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        site.shutdown()
    expect(page.frame_locator("iframe").get_by_role("navigation")).to_have_count(0)
    assert any("frame-ancestors" in error for error in page.errors)
    with page.expect_response(promote) as posted:
        press(page, "Win")
    assert posted.value.status == 401
    assert Registry(live.settings.registry, "content").current() == "1"
    # Chromium can lose a request to close a page that is between two sites, and Playwright waits for ever.
    page.wait_for_url(promote)
    page.close()
    page.errors.clear()
