"""Render the chart with a real Helm."""

import json
import subprocess
from pathlib import Path

import yaml

from clickwake.local.software import Software, provision

ROOT = Path(__file__).parents[2]
CHART = ROOT / "k8s/clickwake"
TRIAL = CHART / "values-trial.yaml"
HELM = Software("Helm", ("kubernetes-helm 4.*",), download_mb=15)

# Every option that neither values file turns on.
EVERYTHING = {
    "tlsSecret": "certificates",
    "settings": {
        "kafka": {"sasl": {"username": "clickwake"}, "tls": {"ca": "/etc/clickwake/tls/ca.crt"}},
        "topics": {"events": ["pages", "ads"]},
        "chain": {"contract": "0x" + "ab" * 20},
        "trainer": {"tune_trials": 20},
    },
    "defaults": {"extraEnv": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "replaced"}]},
    "worker": {"autoscaling": {"enabled": True}},
    "triton": {"gpu": True, "autoscaling": {"enabled": True, "prometheus": "http://prometheus:9090"}},
    "ledger": {"owner": "0x" + "cd" * 20, "keys": {"storageClass": "encrypted"}},
    "trainer": {"schedule": ""},
    "tuner": {"pods": 4},
    "networkPolicy": {"apiFrom": [{"namespaceSelector": {}}]},
    "monitoring": {"enabled": True, "docsUrl": "https://example.com/docs"},
}


class HelmError(Exception):
    pass


def helm(*args, file=None, values=None):
    """It knows of no cluster unless `args` name one."""
    provision(HELM)
    files = ["--values", file] if file else []
    argv = [HELM.prefix / "bin/helm", *args, *files, "--values", "-"]
    env = {"HOME": str(Path.cwd()), "KUBECONFIG": str(Path.cwd() / "no-cluster")}
    done = subprocess.run(argv, input=json.dumps(values or {}), env=env, capture_output=True, text=True)
    if done.returncode or done.stderr:
        raise HelmError(done.stderr + done.stdout)
    return done.stdout


class Release(list):
    """The objects of a release named `cw`."""

    def __init__(self, file=None, values=None):
        text = helm("template", "cw", CHART, "--namespace", "ads", file=file, values=values)
        super().__init__(filter(None, yaml.load_all(text, yaml.CSafeLoader)))

    def of(self, kind):
        return {each["metadata"]["name"]: each for each in self if each["kind"] == kind}

    @property
    def pods(self):
        """Each workload's template, by its component."""
        specs = [each.get("spec", {}) for each in self if each["apiVersion"] in ("apps/v1", "batch/v1")]
        templates = [spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for spec in specs]
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in templates}

    @property
    def containers(self):
        return {each["name"]: each for pod in self.pods.values() for each in pod["spec"]["containers"]}
