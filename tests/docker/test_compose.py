"""The Compose file, as Compose itself reads it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from clickwake.local.software import Software, provision
from core.settings import Settings
from tests import cli
from tests.containers import containers
from tests.k8s.chart import TRIAL, Release

DOCKER = Path(__file__).parents[2] / "docker"
COMPOSE = Software("Compose", ("docker-compose 5.*",), download_mb=10)


def config(env):
    provision(COMPOSE)
    argv = [COMPOSE.prefix / "bin/docker-compose", "--file", DOCKER / "compose.yaml", "--profile", "tools"]
    argv += ["--env-file", "/dev/null", "config", "--format", "json"]
    no_engine = {"HOME": str(Path.cwd()), "DOCKER_HOST": f"unix://{Path.cwd()}/no-engine"}
    return subprocess.run(argv, env=no_engine | env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = config({"SECRET": "s" * 64, "API_TOKEN": "t" * 64})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_each_service_has_a_real_target_a_real_command_and_valid_settings(services, monkeypatch):
    targets = re.findall(r"(?m)^FROM \S+ AS (\S+)$", (DOCKER / "Dockerfile").read_text())
    built = {name: service for name, service in services.items() if "build" in service}
    assert {service["build"]["target"] for service in built.values()} <= set(targets)
    for name in built.keys() - {"triton"}:
        with monkeypatch.context() as patch:
            for variable, value in built[name]["environment"].items():
                patch.setenv(variable, value)
            assert Settings.load().kafka.brokers == ("kafka:9092",)
        cli.run(*(built[name]["entrypoint"] or [])[1:], *built[name]["command"] or [], "--help")


def test_it_has_no_default_secret_and_publishes_only_the_api_on_loopback(services):
    assert "is missing a value" in config({}).stderr
    ports = [(name, port["host_ip"]) for name, own in services.items() for port in own.get("ports", ())]
    assert ports == [("api", "127.0.0.1")]


def test_it_runs_the_same_servers_as_the_trial(services):
    containers = Release(TRIAL).containers
    assert all(services[name]["image"] == containers[name]["image"] for name in ("redis", "mysql", "chain"))


def test_with_no_engine_the_tests_keep_to_the_local_services(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    with containers() as overrides:
        assert overrides == {}
