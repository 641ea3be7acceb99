"""The trial's roles, as the chart starts them, taken through the steps of docs/deploy.md."""

import asyncio
import json
import re
from contextlib import aclosing

import pytest
from eth_account import Account
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from clickwake.local import Anvil, Kafka, Redis, free_port
from clickwake.local.service import HOST
from core.errors import OutageError
from core.registry import Registry
from core.settings import Triton
from stream.triton.client import TritonScorer
from tests.k8s.chart import CHART, TRIAL, Release
from tests.k8s.node import Node
from tests.live import eventually
from tests.secure_services import STORE_PASSWORD, Certificates

SERVERS = {"triton", "loader", "worker", "archiver", "ledger", "ledger-api", "api"}


def as_strimzi_would(node, port):
    """A broker with the chart's users, rights and topics, and the Secrets that the operator writes."""
    certificates, users = Certificates(node.folder), node.release.of("KafkaUser")
    node.secrets |= {name: {"password": f"{name}-s3cret"} for name in users}
    node.secrets["trial-cluster-ca-cert"] = {"ca.crt": certificates.ca.read_text()}
    logins = " ".join(f'user_{name}="{name}-s3cret"' for name in users)
    config = {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": str(certificates.java_stores("broker")[0]),
        "ssl.keystore.password": STORE_PASSWORD,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {logins};"
        ),
        "authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    kafka = Kafka(node.folder / "kafka", config=config, listeners={"SASL_SSL": port})
    node.enter_context(kafka)
    node.callback(kafka.child.kill)

    def allow(user, operation, type, name, patternType):  # noqa: N803
        pattern = ACLResourcePatternType["PREFIXED" if patternType == "prefix" else "LITERAL"]
        resource = ResourcePattern(ResourceType[type.upper()], name, pattern)
        right = ACLOperation[re.sub(r"\B(?=[A-Z])", "_", operation).upper()]
        return ACL(f"User:{user}", "*", right, ACLPermissionType.ALLOW, resource)

    rights = [
        allow(name, operation, **rule["resource"])
        for name, user in users.items()
        for rule in user["spec"]["authorization"]["acls"]
        for operation in rule["operations"]
    ]
    # From Kafka 2.8 on, the right to write includes this one.
    rights += [allow(name, "IdempotentWrite", "cluster", "kafka-cluster", "literal") for name in users]
    topics = {
        name: {"num_partitions": spec["partitions"], "replication_factor": 1, "configs": spec["config"]}
        for name, topic in node.release.of("KafkaTopic").items()
        for spec in [topic["spec"]]
    }
    with KafkaAdminClient(bootstrap_servers=kafka.address) as client:
        assert not client.create_acls(rights)["failed"]
        client.create_topics(topics)


@pytest.fixture(scope="module")
def node(shared_mysql, tmp_path_factory):
    """Every role is running, and the registry is empty."""
    folder, port = tmp_path_factory.mktemp("node"), free_port()
    settings = {
        # This broker would need a tool run for each SCRAM user.
        "kafka": {"brokers": [f"{HOST}:{port}"], "sasl": {"mechanism": "PLAIN"}},
        "archive": {"flush_every_s": 0.5},
        "chain": {"checkpoint_interval_s": 2},
        "training": {"epochs": 1, "windows": [8, 16]},
        "trainer": {"min_clicks": 20, "tune_trials": 1, "max_miscalibration": 1},
    }
    with Node(Release(TRIAL, {"settings": settings, "tuner": {"pods": 2}}), folder) as node:
        as_strimzi_would(node, port)
        secret, anvil = node.secrets["trial"], node.enter_context(Anvil(folder))
        anvil.fund(Account.from_key(secret["CLICKWAKE_CHAIN__PRIVATE_KEY"]).address)
        redis = node.enter_context(Redis(folder, args=["--requirepass", secret["CLICKWAKE_REDIS__PASSWORD"]]))
        del secret["CLICKWAKE_MYSQL__PASSWORD"]
        secret["CLICKWAKE_MYSQL__URL"] = secret["CLICKWAKE_TUNING__STORAGE"] = shared_mysql.add_database()
        secret |= {"CLICKWAKE_REDIS__URL": redis.address, "CLICKWAKE_CHAIN__URL": anvil.address}
        assert f'contract: "{node.run("setup").stdout.strip()}"' in TRIAL.read_text()
        for name in sorted(SERVERS):
            node.start(name)
        yield node


@pytest.fixture(scope="module")
def serving(node):
    """The events that the first model learned from."""
    eventually(lambda: node.passing("startupProbe") == SERVERS)
    eventually(lambda: node.passing("readinessProbe") == SERVERS - {"worker"})

    file = node.folder / "events.jsonl"
    node.run("api", "simulate", "--out", file, "--events", 8000, "--users", 150, "--click-rate", 0.1)
    node.run("api", "send", file)
    events = [json.loads(line) for line in file.read_text().splitlines()]
    archived = f'clickwake_archive_rows_total{{table="events"}} {len(events)}'
    eventually(lambda: archived in scrape(node, "archiver"))
    node.run("tuner")
    # As a second pod would find things, had it started before the first ended.
    (node.folder / "data/registry/trainer/state.json").unlink()
    assert "Resuming a study that has 1 of 1 trials" in node.run("tuner").stderr
    assert "is now current" in node.run("trainer").stdout
    eventually(lambda: node.passing("readinessProbe") == SERVERS, 300)  # Triton may have to compile.
    return events


def scrape(node, name, port=9100):
    token = {"Authorization": f"Bearer {node.secrets['trial']['CLICKWAKE_MONITOR__TOKEN']}"}
    return node.http.get(f"http://{node.address(name, port)}/metrics", headers=token).raise_for_status().text


def call(node, right, path, body, method="POST"):
    token = {"Authorization": f"Bearer {node.secrets['trial'][f'CLICKWAKE_API__{right}_TOKENS']}"}
    return node.http.request(
        method, f"http://{node.address('api', 8080)}/v1/{path}", json=body, headers=token
    )


def test_from_an_empty_registry_every_impression_becomes_a_prediction(node, serving):
    def predicted():
        lines = node.run("api", "tail", "clicks", "--to-end").stdout.splitlines()
        return {json.loads(line)["impression"] for line in lines}

    eventually(lambda: predicted() == {event["id"] for event in serving if event["type"] == "impression"})
    assert node.passing("livenessProbe") == SERVERS
    assert "FAIL" not in node.run("api", "doctor").stdout


def test_the_trainer_takes_the_tuners_recipe_and_a_later_tuner_has_nothing_to_do(node, serving):
    notes = node.folder / "data/registry/trainer/state.json"
    state = json.loads(notes.read_text())
    assert state["tuned_through_ms"] > state["tried_through_ms"]  # The trainer's own search ends earlier.
    assert state["tuned"]["input_steps"] == 16
    node.run("tuner")
    assert json.loads(notes.read_text()) == state


def test_the_api_ranks_and_hands_privacy_calls_to_the_ledgers_pod(node, serving):
    shown = next(event for event in serving if event["type"] == "impression" and event.get("user"))
    user, ad = {"user": shown["user"]}, {"id": shown["ad"], "campaign": shown["campaign"]}
    call(node, "ADMIN", "ads", [ad], "PUT").raise_for_status()
    ranking = eventually(lambda: call(node, "RANKING", "rank", user | {"deadline_ms": 9000}).json()["ads"])
    assert [each["id"] for each in ranking] == [ad["id"]]
    protected = call(node, "PRIVACY", "privacy/protect", user | {"fields": {"age": "30"}, "wait_s": 60})
    assert protected.json()["done"], protected.text
    receipt = eventually(lambda: call(node, "PRIVACY", "privacy/receipt", user).json().get("receipt"))
    assert call(node, "PRIVACY", "ledger/verify", receipt).json()["records"]
    health = {each["service"]: each for each in call(node, "ADMIN", "health", None, "GET").json()}
    assert health["Chain"]["state"] != "off"


def test_only_the_loader_may_load_or_unload_a_model(node, serving):
    async def attempt():
        async with aclosing(TritonScorer(Triton(url=node.address("triton", 8001)))) as triton:
            (name,) = await triton.loaded()
            with pytest.raises(OutageError, match="restricted"):
                await triton.load(Registry(str(node.folder / "data/registry")).load(), "another")
            with pytest.raises(OutageError, match="restricted"):
                await triton.unload(name)

    asyncio.run(attempt())
    assert node.secrets["trial"]["CLICKWAKE_TRITON__TOKEN"] not in node.running["triton"].log_path.read_text()


def test_the_metrics_that_others_define_exist_and_no_role_poses_as_another(node, serving):
    pages = {name: scrape(node, name) for name in SERVERS - {"triton", "ledger-api"}}
    pages |= {"triton": scrape(node, "triton", 8002), "ledger-api": scrape(node, "ledger-api", 9101)}
    queries = (CHART / "dashboard.json").read_text() + (CHART / "templates/autoscaling.yaml").read_text()
    for metric in set(re.findall(r"\b(?:nv|process)_\w+", queries)):
        assert re.search(rf"(?m)^{metric}\b", "\n".join(pages.values())), metric
    # Alerts go by the absence of the first two, and by the labels of the last.
    for series, role in (
        ("ledger_size ", "ledger"),
        ("lag_messages{", "worker"),
        ('api_model_info{task="click",version="1"} 1', "api"),
    ):
        assert {name for name, page in pages.items() if f"\nclickwake_{series}" in page} == {role}


def test_every_role_ends_cleanly_on_sigterm_and_a_backup_of_the_keys_restores(node, serving):
    copy, keys = node.folder / "copy", node.folder / "keys/ledger-keys"
    node.run("ledger", "ledger", "backup", copy)
    for name in sorted(SERVERS, key=lambda name: name == "triton"):
        node.running[name].stop(timeout_s=35)
    assert {name: child.exit_code for name, child in node.running.items()} == dict.fromkeys(SERVERS, 0)
    keys.unlink()
    node.run("ledger", "ledger", "restore", copy)
    assert "unreadable" not in node.run("ledger", "ledger", "audit").stderr
