"""What a kubelet would do with a rendered chart, done with processes on this machine.

Each container gets its own command, environment and files. Only what a cluster would supply is changed: a
mount becomes a folder, a port a free one on loopback, and a Service's name its pod's address.
"""

import base64
import logging
import re
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
from unittest.mock import patch

import grpc
import httpx
from typer.testing import CliRunner

from clickwake.cli import app
from clickwake.local import Child, Triton, free_port
from clickwake.local.service import HOST

SERVING = b"\x08\x01"  # grpc.health.v1.HealthCheckResponse


class Node(ExitStack):
    def __init__(self, release, folder):
        super().__init__()
        self.release, self.folder, self.running = release, folder, {}
        self.secrets = {
            name: {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            for name, secret in release.of("Secret").items()
        }
        self.ports = defaultdict(free_port)
        self.pod_of = {
            c["name"]: name for name, pod in release.pods.items() for c in pod["spec"]["containers"]
        }
        self.http = self.enter_context(httpx.Client(timeout=90, trust_env=False))

    def start(self, name):
        args, env = self._command(name)
        if name == "triton":
            assert args[0] == "tritonserver"
            child = Triton(self.folder / name, port=self.ports[name, 8001], args=args[1:]).start().child
        else:
            argv = [sys.executable, "-P", "-m", "clickwake", *args]
            child = Child(name, argv, self.folder / f"{name}.log", env).start()
        self.callback(child.kill)
        self.running[name] = child

    def run(self, name, *args):
        """A job's command to its end, or `kubectl exec`. In this process, which has paid for the imports."""
        own, env = self._command(name)
        with patch.object(logging.root, "handlers", []):  # A job sets up logs of its own.
            result = CliRunner().invoke(app, list(map(str, args or own)), env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def address(self, name, port):
        return f"{HOST}:{self.ports[self.pod_of[name], port]}"

    def passing(self, kind):
        """The containers whose probe of this kind passes. None may have ended."""
        for child in self.running.values():
            assert child.running, child.log_tail()
        return {name for name in self.running if self._probe(name, self.release.containers[name][kind])}

    def _probe(self, name, probe):
        with suppress(httpx.TransportError, grpc.RpcError):
            if get := probe.get("httpGet"):
                return self.http.get(f"http://{self.address(name, get['port'])}{get['path']}").is_success
            with grpc.insecure_channel(self.address(name, probe["grpc"]["port"])) as channel:
                return channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=10) == SERVING
        return False

    def _command(self, name):
        container, env = self.release.containers[name], {}
        for variable in container["env"]:
            if "value" in variable:
                env[variable["name"]] = self._addressed(name, self._mounted(name, variable["value"]))
            elif source := variable["valueFrom"].get("secretKeyRef"):
                secret = self.secrets[source["name"]]
                if source["key"] in secret or not source.get("optional"):
                    env[variable["name"]] = secret[source["key"]]
            else:
                assert variable["valueFrom"] == {"resourceFieldRef": {"resource": "requests.cpu"}}
                env[variable["name"]] = "1"
        args = [self._addressed(name, self._mounted(name, arg)) for arg in container["args"]]
        self._mount(name)
        return [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], arg) for arg in args], env

    def _mounts(self, name):
        """The folder and the volume at each mount path. A claim's folder is the same in every pod."""
        volumes = {each["name"]: each for each in self.release.pods[self.pod_of[name]]["spec"]["volumes"]}
        for mount in self.release.containers[name]["volumeMounts"]:
            volume = volumes.get(mount["name"], {"persistentVolumeClaim": "from the StatefulSet"})
            home = self.folder if "persistentVolumeClaim" in volume else self.folder / name
            yield mount["mountPath"], home / mount["name"], volume

    def _mount(self, name):
        for _, folder, volume in self._mounts(name):
            folder.mkdir(parents=True, exist_ok=True)
            if "configMap" in volume:
                for key, text in self.release.of("ConfigMap")[volume["configMap"]["name"]]["data"].items():
                    (folder / key).write_text(self._mounted(name, text))
            elif "secret" in volume:
                for key, text in self.secrets[volume["secret"]["secretName"]].items():
                    (folder / key).write_text(text)

    def _mounted(self, name, text):
        """A path that no mount covers can be neither read nor written."""

        def moved(found):
            path = found[0]
            own = (f"{to}{path.removeprefix(at)}" for at, to, _ in self._mounts(name) if path.startswith(at))
            return next(own, f"/dev/null{path}")

        return re.sub(r'(?:^|(?<=["=]))/[\w./-]+', moved, text)

    def _addressed(self, name, text):
        def moved(found):
            service, port, pod = found[1], int(found[2]), self.pod_of[name]
            if service:
                spec = self.release.of("Service")[service]["spec"]
                assert port in [each["port"] for each in spec["ports"]]
                pod = spec["selector"]["app.kubernetes.io/component"]
            containers = self.release.pods[pod]["spec"]["containers"]
            assert port in [each["containerPort"] for own in containers for each in own["ports"]]
            return f"{HOST + ':' if service else ''}{self.ports[pod, port]}"

        return re.sub(r"(?:(cw-\w+):)?(?:^|(?<=[=:]))([89]\d{3})$", moved, text.replace("0.0.0.0", HOST))
