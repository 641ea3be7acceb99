"""Clickwake's own roles as local processes."""

import sys
from collections.abc import Mapping
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from clickwake.local.child import Child
from clickwake.local.service import HOST, free_port
from core.settings import Settings, variables

Overrides = Mapping[str, str]
"""Settings by their dotted names, such as `topics.events`."""


def role(command: str, overrides: Overrides, log_path: Path) -> Child:
    # -P: the working folder is the user's, and may hold a `core` or `stream` of its own.
    argv = [sys.executable, "-P", "-m", "clickwake", *command.split()]
    name = command.split()[0].replace("api", "API")
    return Child(f"The {name}", argv, log_path, variables(overrides))


class Monitored:
    """A role's process, and its monitoring port."""

    def __init__(self, command: str, overrides: Overrides, log_path: Path) -> None:
        self.port = free_port()
        self.child = role(
            command, {**overrides, "monitor.host": HOST, "monitor.port": str(self.port)}, log_path
        )
        self.settings = Settings.load(local_addresses=False).replace(overrides)
        token = self.settings.monitor.token
        self._headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}

    def get(self, path: str) -> tuple[int, str]:
        """The status and body at `path`, or status 0 if the role is not listening."""
        connection = HTTPConnection(HOST, self.port, timeout=5)
        try:
            connection.request("GET", path, headers=self._headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError:
            return 0, ""
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of `clickwake_NAME` that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (
            sample for family in families for sample in family.samples if sample.name == f"clickwake_{name}"
        )
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def ready(self) -> bool:
        return self.get("/ready")[0] == 200


class Worker(Monitored):
    def __init__(self, overrides: Overrides, log_path: Path) -> None:
        super().__init__("worker", overrides, log_path)


class Api(Monitored):
    """It listens on a free port unless one is set, and takes `token` for every right that has none."""

    def __init__(self, overrides: Overrides, log_path: Path, token: str, command: str = "api") -> None:
        given = Settings.load(local_addresses=False).replace(overrides).api
        local = {"port": str(free_port())} | dict.fromkeys(
            ("ranking_tokens", "privacy_tokens", "admin_tokens"), token
        )
        self.made = {f"api.{name}": local[name] for name in local.keys() - given.model_fields_set}
        super().__init__(command, {**overrides, **self.made}, log_path)
        self.token = token
        self.url = f"{'https' if given.tls.cert else 'http'}://{HOST}:{self.settings.api.port}"
