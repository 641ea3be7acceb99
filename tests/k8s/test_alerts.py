"""The alert rules and the dashboard, under promtool and against the metrics and the runbook."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml

import chain.metrics
import clickwake.api.app
import core.metrics
import stream.archiver.metrics
import stream.catalogue.metrics
import stream.metrics
import stream.ranking.models
import training.trainer.metrics
from clickwake.local.software import cache_dir
from tests.k8s.chart import CHART, EVERYTHING, ROOT, Release

RULES = yaml.safe_load((CHART / "alerts.yaml").read_text())["groups"][0]["rules"]
CASES = yaml.safe_load(Path(__file__).with_name("alert_cases.yaml").read_text())
OPERATIONS = (ROOT / "docs/operations.md").read_text()
OWN = "namespace='ads',job='cw-metrics'"


def names(*catalogues):
    """Each metric's series, as a query names them."""
    endings = {"counter": ["_total"], "histogram": ["_bucket", "_sum", "_count"], "gauge": [""]}
    metrics = [each for module in catalogues for each in vars(module).values() if hasattr(each, "describe")]
    families = [family for metric in metrics if not isinstance(metric, type) for family in metric.describe()]
    return {family.name + ending for family in families for ending in endings[family.type]}


@pytest.fixture(scope="module")
def release():
    return Release(values=EVERYTHING)


@pytest.fixture(scope="module")
def queries(release):
    """Those of the alerts, of the dashboard and of KEDA, as the chart renders them."""
    (dashboard,) = release.of("ConfigMap")["cw-dashboard"]["data"].values()
    return [
        *(rule["expr"] for rule in release.of("PrometheusRule")["cw"]["spec"]["groups"][0]["rules"]),
        *(target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]),
        release.of("ScaledObject")["cw-triton"]["spec"]["triggers"][0]["metadata"]["query"],
    ]


@pytest.fixture(scope="module")
def promtool():
    """The one on PATH, or else Debian's, unpacked into the cache. conda-forge's Prometheus has none."""
    program = Path(shutil.which("promtool") or cache_dir() / "promtool")
    if not program.exists():
        assert shutil.which("apt-get"), "These tests need promtool, which comes with Prometheus."
        cache_dir().mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache_dir()) as folder:
            script = """
                mkdir -p lists/partial
                apt() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
                apt update
                apt download promtool || apt download prometheus
                dpkg --extract ./*.deb .
            """
            subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
            Path(folder, "usr/bin/promtool").rename(program)

    def run(*args):
        done = subprocess.run([program, *args], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_each_fault_raises_its_alert_and_no_other(promtool, release, tmp_path):
    def scenario(case):
        minutes, series = 60 * case.get("hours", 3), CASES[0]["series"] | case.get("series", {})
        inputs = [
            {
                "series": re.sub(r"{|$", f"{{{OWN},", name, count=1).rstrip("}") + "}",
                "values": f"{values}{minutes}",
            }
            for name, values in series.items()
        ]
        # Another release's troubles, and its health, are its own.
        inputs += [
            {"series": f"clickwake_{name}{{namespace='other',job='cw-metrics'}}", "values": f"1+0x{minutes}"}
            for name in ("outage", "model_info", "ledger_size")
        ]
        firing = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minutes}m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in case["fires"]],
        }
        return {"name": str(case), "interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}

    assert {name for case in CASES for name in case["fires"]} == {rule["alert"] for rule in RULES}
    (tmp_path / "rules.yaml").write_text(json.dumps(release.of("PrometheusRule")["cw"]["spec"]))
    suite = {"rule_files": ["rules.yaml"], "evaluation_interval": "30m", "tests": list(map(scenario, CASES))}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "suite.yaml")


def test_every_query_parses_and_keeps_to_its_release(promtool, queries, tmp_path):
    rules = [{"record": "query", "expr": query.replace("$__rate_interval", "1m")} for query in queries]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", "--lint=none", tmp_path / "queries.yaml", CHART / "alerts.yaml")
    assert all(OWN in query for query in queries)


def test_every_query_names_real_metrics(queries):
    """Triton's and the processes' own are looked for in running ones, by test_roles.py."""
    roles = stream.metrics, stream.archiver.metrics, stream.catalogue.metrics, training.trainer.metrics
    exported = names(core.metrics, chain.metrics, clickwake.api.app, stream.ranking.models, *roles)
    assert set(re.findall(r"clickwake_\w+", " ".join(queries))) - exported == set()


def test_every_alert_links_to_its_runbook_entry(release):
    rules = release.of("PrometheusRule")["cw"]["spec"]["groups"][0]["rules"]
    assert sorted(re.findall(r"### (Clickwake\w+)\n", OPERATIONS)) == sorted(rule["alert"] for rule in rules)
    for rule in rules:
        link = f"https://example.com/docs/operations.md#{rule['alert'].lower()}"
        assert rule["annotations"]["runbook_url"] == link


def test_every_metric_of_the_worker_is_documented():
    for name in names(core.metrics, stream.metrics):
        assert f"| `{re.sub(r'^clickwake_|_(bucket|sum|count)$', '', name)}` |" in OPERATIONS
