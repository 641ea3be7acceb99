"""The API as its clients meet it: real processes, with the ledger's calls forwarded as in a cluster."""

import json
import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import msgspec
import pytest

from clickwake.api.bodies import MAX_BODY_BYTES
from clickwake.local.roles import Api
from clickwake.local.stack import Stack, isolated
from core.events import Impression
from core.registry import Registry
from core.times import now_ms
from tests.live import Live, eventually

TOKENS = {right: f"{right}-{'x' * 24}" for right in ("ranking", "privacy", "admin")}
EVERY_RIGHT = "e" * 24
ADS = [
    {"id": "boots/1", "campaign": "c1", "text": "Light hiking boots", "categories": ["IAB17-2"]},
    {"id": "茶", "campaign": "c2", "text": "新茶上市", "categories": ["IAB8-7"]},
    {"id": "flights", "campaign": "c3", "keywords": ["cheap"], "categories": ["IAB20"]},
]


@pytest.fixture(scope="module")
def live(shared_stack, shared_registry, shared_mysql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    own = isolated(f"test.{secrets.token_hex(4)}") | {"mysql.url": shared_mysql.add_database()}
    own |= {f"api.{right}_tokens": f"{token},{EVERY_RIGHT}" for right, token in TOKENS.items()}
    own |= {"api.deadline_ms": "10000", "registry": str(folder / "registry")}
    Registry(own["registry"]).publish(shared_registry.load().bundle)
    with ExitStack() as running:
        stack = running.enter_context(Stack(folder, shared_stack.overrides | own, ledger="settings"))
        live = running.enter_context(Live(folder, stack.overrides))
        beside = Api(stack.overrides, folder / "ledger-api.log", "", "api --ledger")
        keyless = {name: value for name, value in stack.overrides.items() if not name.startswith("ledger.")}
        live.api = Api(keyless | {"api.ledger_url": beside.url}, folder / "api.log", "")
        for api in (beside, live.api):
            running.callback(api.child.start().kill)
        eventually(live.start_worker().ready)
        eventually(lambda: beside.ready() and live.api.ready())
        yield live


@pytest.fixture(scope="module")
def call(live):
    with httpx.Client(base_url=live.api.url, timeout=60, trust_env=False) as client:

        def call(right, method, path, body=None, **options):
            headers = {"Authorization": f"Bearer {TOKENS.get(right, right)}"} if right else {}
            return client.request(method, path, json=body, headers=headers, **options)

        assert call("admin", "PUT", "/v1/ads", ADS).status_code == 204
        eventually(lambda: len(ranked(call)["ads"]) == len(ADS))
        yield call


def ranked(call, **request):
    answer = call("ranking", "POST", "/v1/rank", request)
    assert answer.status_code == 200, answer.text
    return answer.json()


def ids(ranking):
    return {ad["id"] for ad in ranking["ads"]}


def browsed(live, call, user):
    pages = [
        {
            "type": "browse",
            "id": f"{user}-{n}",
            "user": user,
            "ts": now_ms() - 9000 + n,
            "categories": ["IAB17"],
        }
        for n in range(5)
    ]
    assert call("ranking", "POST", "/v1/events", pages).json() == {"events": 5}
    live.settle()


def test_a_ranking_score_is_the_one_that_the_stream_gives_the_impression(live, call):
    browsed(live, call, "a/b")
    page = {"user": "a/b", "categories": ["IAB17"], "context": {"slot": "top"}}
    ranking = ranked(call, ads=["boots/1", "nothing"], **page)
    assert (ranking["personalised"], ranking["missed"], ranking["unknown"]) == (True, [], ["nothing"])

    live.send([Impression(id="shown", ts=now_ms(), ad="boots/1", campaign="c1", **page)])
    live.settle()
    [streamed] = [click["p_click"] for click in live.clicks() if click["impression"] == "shown"]
    assert ranking["ads"][0]["p_click"] == pytest.approx(streamed, abs=1e-5)

    interests = call("ranking", "GET", "/v1/users/a%2Fb/interests").json()["campaigns"]
    published = live.interests()["a/b"]["campaigns"]
    assert {own["campaign"]: own["p"] for own in interests} == pytest.approx(
        {own["campaign"]: own["p"] for own in published}, abs=1e-5
    )


def test_a_change_to_the_catalogue_reaches_ranking(call):
    new = {"id": "new", "campaign": "c1"}
    for fault in ({"active": False}, {"starts": now_ms() + 1, "ends": now_ms() - 1000}):
        assert call("admin", "PUT", "/v1/ads", [new | fault]).status_code == 422
    call("admin", "PUT", "/v1/ads", [new])
    eventually(lambda: "new" in ids(ranked(call)))
    call("admin", "PUT", "/v1/ads", [new | {"paused": True}])
    eventually(lambda: "new" not in ids(ranked(call)))
    assert call("admin", "GET", "/v1/ads/new").json()["paused"]
    assert [call("admin", "DELETE", "/v1/ads/new").status_code for _ in range(2)] == [204, 404]
    found = call("admin", "GET", "/v1/ads", params={"search": "HIKING"}).json()
    assert ([ad["id"] for ad in found["items"]], found["next"]) == (["boots/1"], None)


def test_a_bid_request_is_ranked_without_what_it_blocks_or_whom_it_protects(live, call):
    browsed(live, call, "bidder")
    bid = {
        "id": "b",
        "imp": [{"id": "1"}, {"id": "2"}],
        "user": {"id": "bidder"},
        "bcat": ["IAB17", "IAB20-1"],
    }
    answer = call("ranking", "POST", "/v1/openrtb", bid).json()
    assert [(imp["impid"], ids(imp["ranking"])) for imp in answer["imp"]] == [
        (impid, {"茶", "flights"}) for impid in "12"
    ]
    assert answer["imp"][0]["ranking"]["personalised"]
    only = call("ranking", "POST", "/v1/openrtb", bid | {"acat": ["IAB8", "IAB17"]}).json()
    assert ids(only["imp"][0]["ranking"]) == {"茶"}
    refused = call("ranking", "POST", "/v1/openrtb", bid | {"regs": {"gpp": "DBAA"}}).json()
    assert not refused["imp"][0]["ranking"]["personalised"]


def test_one_bad_event_refuses_them_all_and_a_choice_needs_the_privacy_right(live, call):
    good = {"type": "browse", "id": "kept-out", "user": "u", "ts": now_ms()}
    bad = call("ranking", "POST", "/v1/events", [good, {"type": "impression", "id": "i", "ts": now_ms()}])
    assert bad.status_code == 422
    assert "At `$[1]`, `ad`" in bad.json()["error"]
    assert call("ranking", "POST", "/v1/events", [good, good | {"type": "erase"}]).status_code == 403
    assert "kept-out" not in [event["id"] for _, event in live.read(live.topics.events[0])]


def test_a_user_is_protected_exported_given_a_receipt_and_erased(live, call):
    def privacy(request, **fields):
        return call("privacy", "POST", f"/v1/privacy/{request}", {"user": "planted"} | fields)

    def looks():
        return sum(record["kind"] == "access" for _, record in live.read(live.topics.privacy))

    browsed(live, call, "planted")
    assert privacy("protect", fields={"email": "p@example.org"}, wait_s=60).json()["done"]
    held = privacy("access", logs=False).json()
    assert len(held["history"]) == 5
    assert held["ledger"][0]["fields"] == {"email": "p@example.org"}

    looked = looks()
    receipt = eventually(lambda: privacy("receipt").json().get("receipt"))
    assert looks() == looked + 1
    assert "p@example.org" in call("privacy", "POST", "/v1/ledger/verify", receipt).json()["records"][0]
    receipt["entries"][0]["record"] += " "
    assert "is false" in call("privacy", "POST", "/v1/ledger/verify", receipt).json()["error"]

    assert privacy("consent", personalised=False, wait_s=60).json()["done"]
    assert not ranked(call, user="planted")["personalised"]
    privacy("erase", wait_s=0)
    eventually(lambda: "p@example.org" not in privacy("access", logs=False).text)
    assert call("privacy", "POST", "/v1/ledger/audit").json()["faults"] == 0


def test_a_request_that_no_worker_has_acted_on_is_not_called_done(live, call):
    live.workers[0].child.freeze()
    answer = call("privacy", "POST", "/v1/privacy/erase", {"user": "patient", "wait_s": 0}).json()
    live.workers[0].child.thaw()
    assert not answer["done"]
    assert "The request is in Kafka" in answer["steps"][-1]


def test_no_call_works_without_its_right(call):
    paths = call(None, "GET", "/openapi.json").json()["paths"]
    calls = [(method, path, own["x-right"]) for path in paths for method, own in paths[path].items()]
    assert {right for _, path, right in calls if "/privacy/" in path or "/ledger/" in path} <= {
        "privacy",
        "admin",
    }
    assert {right for method, _, right in calls if method in ("put", "delete")} == {"admin"}
    for method, path, right in calls:
        others = [other for other in TOKENS if right not in (other, "any")]
        statuses = [call(token, method, path, {}).status_code for token in (None, "x" * 24, *others)]
        assert statuses == [401, 401] + [403] * len(others), (method, path)


def test_a_body_past_a_limit_is_refused_with_the_reason(call):
    def refusal(content):
        answer = call("ranking", "POST", "/v1/openrtb", content=content)
        return answer.status_code, answer.json()["error"]

    assert refusal(iter([b" " * MAX_BODY_BYTES, b" "])) == (
        413,
        "The body is larger than 8 MiB. Send it in parts.",
    )
    assert refusal(b'{"ext":' + b"[" * 100_000) == (422, "The body is nested too deeply.")
    assert "length <= 50" in refusal(msgspec.json.encode({"id": "b", "imp": [{"id": "1"}] * 51}))[1]


def test_the_docs_page_needs_no_other_host(call):
    page = call(None, "GET", "/docs")
    assert "swagger-ui-bundle.js" in page.text
    assert "http" not in page.text


def test_schemathesis_finds_no_server_error_and_no_answer_off_the_schema(live, call, tmp_path):
    """Last, as it leaves the catalogue full of its own ads."""
    schema = call(None, "GET", "/openapi.json").json()
    # Each privacy request would otherwise wait for the stores.
    for own in schema["components"]["schemas"].values():
        if "wait_s" in own.get("properties", ()):
            own["properties"]["wait_s"]["maximum"] = 0
            own["required"].append("wait_s")
    (tmp_path / "openapi.json").write_text(json.dumps(schema))
    options = {
        "url": live.api.url,
        "header": f"Authorization: Bearer {EVERY_RIGHT}",
        "checks": "not_a_server_error,status_code_conformance,response_schema_conformance",
        "phases": "fuzzing",
        "max-examples": 5,
        "seed": 1,
    }
    argv = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"]
    argv += [f"--{name}={value}" for name, value in options.items()]
    run = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert live.api.metric("api_requests_total", status="500") == 0
