"""What the chart renders, and whether a real API server takes it."""

import base64
import json
import ssl
import tomllib
from contextlib import suppress

import httpx
import pytest

from clickwake.local import Child, free_port
from clickwake.local.service import HOST, start_and_wait
from clickwake.local.software import Software, provision
from core.kafka import topic_configs
from core.settings import Topics
from tests.k8s.chart import CHART, EVERYTHING, ROOT, TRIAL, HelmError, Release, helm
from tests.live import eventually
from tests.secure_services import Certificates

KUBERNETES = Software("Kubernetes", ("kubernetes-server 1.34.*", "etcd"), download_mb=90)
# The operators' own definitions are not at hand, so the server knows only these kinds' names.
CUSTOM = {
    "kafka.strimzi.io/v1": ("Kafka", "KafkaNodePool", "KafkaTopic", "KafkaUser"),
    "keda.sh/v1alpha1": ("ScaledObject", "TriggerAuthentication"),
    "monitoring.coreos.com/v1": ("PrometheusRule", "ServiceMonitor"),
}


def plural(kind):
    return f"{kind.lower()}s".replace("ys", "ies")


def definition(api, kind):
    group, version = api.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "metadata": {"name": f"{plural(kind)}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def complaints(cluster, manifest):
    """What the server says against creating it. Unknown fields and warnings count."""
    api = manifest["apiVersion"]
    path = f"/{'api' if api == 'v1' else 'apis'}/{api}/namespaces/ads/{plural(manifest['kind'])}"
    answer = cluster.post(path, json=manifest, params={"dryRun": "All", "fieldValidation": "Strict"})
    return answer.headers.get_list("Warning") + ([] if answer.is_success else [answer.text])


def pod_from(template):
    """As a controller would make it. Pod Security refuses only pods, and merely warns of their makers."""
    own = {"keys", "state"} & {m["name"] for c in template["spec"]["containers"] for m in c["volumeMounts"]}
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in own]
    spec = template["spec"] | {"volumes": template["spec"].get("volumes", []) + claims}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"] | {"name": "p"}, "spec": spec}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client of an API server whose namespace `ads` enforces the restricted profile."""
    provision(KUBERNETES)
    folder, programs = tmp_path_factory.mktemp("cluster"), KUBERNETES.prefix / "bin"
    store, peer, port = f"http://{HOST}:{free_port()}", f"http://{HOST}:{free_port()}", free_port()
    certificates = Certificates(folder)
    certificate, key = certificates.issue("server")
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = [
        *(programs / "etcd", f"--data-dir={folder / 'etcd'}", f"--listen-peer-urls={peer}"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
    ]
    server = [
        *(programs / "kube-apiserver", f"--etcd-servers={store}", f"--token-auth-file={folder / 'tokens'}"),
        *(f"--bind-address={HOST}", f"--advertise-address={HOST}", f"--secure-port={port}"),
        *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"),
    ]
    client = httpx.Client(
        base_url=f"https://{HOST}:{port}",
        headers={"Authorization": "Bearer token"},
        verify=ssl.create_default_context(cafile=certificates.ca),
        timeout=60,
        trust_env=False,
    )
    client.helm_options = (
        *(f"--kube-apiserver={client.base_url}", "--kube-token=token", f"--kube-ca-file={certificates.ca}"),
        "--namespace=ads",
    )

    def ready():
        with suppress(httpx.TransportError):
            return api.wait(0.3) is None and client.get("/readyz").is_success

    with client, Child("etcd", etcd, folder / "etcd.log"):
        api = Child("kube-apiserver", server, folder / "api.log")
        try:
            start_and_wait(api, ready)
            labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
            namespace = {"metadata": {"name": "ads", "labels": labels}}
            client.post("/api/v1/namespaces", json=namespace).raise_for_status()
            kinds = [(group, kind) for group, own in CUSTOM.items() for kind in own]
            for each in kinds:
                path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
                client.post(path, json=definition(*each)).raise_for_status()
            eventually(lambda: all(client.get(f"/apis/{at}/{plural(kind)}").is_success for at, kind in kinds))
            yield client
        finally:
            api.kill()


@pytest.mark.parametrize(
    ("file", "values"),
    [(None, None), (TRIAL, None), (None, EVERYTHING), (None, {"ledger": {"maintenance": True}})],
    ids=["default", "trial", "everything", "maintenance"],
)
def test_a_restricted_namespace_takes_every_object_and_every_pod(cluster, file, values):
    release = Release(file, values)
    assert {"worker", "archiver", "api", "triton", "ledger", "trainer", "setup"} <= release.pods.keys()
    manifests = [*release, *map(pod_from, release.pods.values())]
    assert [complaint for manifest in manifests for complaint in complaints(cluster, manifest)] == []


def test_that_namespace_refuses_a_pod_that_may_gain_privileges(cluster):
    pod = pod_from(Release().pods["worker"])
    del pod["spec"]["containers"][0]["securityContext"]
    assert "violates PodSecurity" in str(complaints(cluster, pod))


def test_an_upgrade_keeps_the_trials_secrets_and_runs_the_setup_again(cluster):
    def install(tag):
        options = "upgrade", "--install", "cw", CHART, *cluster.helm_options
        helm(*options, file=TRIAL, values={"image": {"tag": tag}})
        (job,) = cluster.get("/apis/batch/v1/namespaces/ads/jobs").json()["items"]
        return cluster.get("/api/v1/namespaces/ads/secrets/trial").json()["data"], job["metadata"]["name"]

    (secrets, job), (later_secrets, later_job) = install("1"), install("2")
    assert len(base64.b64decode(secrets["CLICKWAKE_PRIVACY__SECRET"])) >= 32
    assert later_secrets == secrets
    assert later_job != job


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"worker": {"replica": 2}}, "replica"),
        ({"settings": {"privacy": {"secret": "x" * 32}}}, "privacy/secret"),
        ({"settings": {"kafka": {"sasl": {"password": "x"}}}}, "password"),
        ({"settings": {"registry": "models"}}, "registry"),
        ({"settings": {"registry": "/data/models"}}, "sharedClaim"),
        ({"tuner": {"pods": 2}}, "tune_trials"),
        ({"triton": {"autoscaling": {"enabled": True}}}, "prometheus"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(HelmError, match=named):
        Release(values=values)


def holders(release, key):
    return {name for name, container in release.containers.items() if key in json.dumps(container)}


def test_each_secret_reaches_only_the_containers_that_need_it():
    release = Release(values=EVERYTHING)
    assert holders(release, "MASTER_SECRET") == {"ledger", "ledger-api"}
    assert holders(release, "PRIVATE_KEY") == {"ledger", "setup"}
    assert holders(release, "CHAIN__URL") == {"api", "ledger", "ledger-api", "setup"}
    assert holders(release, "TRITON__TOKEN") == {"loader", "triton"}
    assert [variable["name"] for variable in release.containers["triton"]["env"]] == ["TOKEN"]


def test_a_gpu_is_asked_for_and_known_to_all_who_check_tritons_answers():
    release = Release(values=EVERYTHING)
    assert holders(release, "nvidia.com/gpu") == holders(release, "clickwake-triton-gpu") == {"triton"}
    assert holders(release, "TRITON__GPU") >= {"loader", "worker", "api"}


def test_the_console_expects_a_cronjobs_figures_only_daily():
    assert holders(Release(), "WATCH_MINUTES") == {"api"}
    assert holders(Release(values=EVERYTHING), "WATCH_MINUTES") == set()


def test_no_chain_is_needed_without_anchoring_and_the_ledger_does_not_wait_for_a_contract():
    assert holders(Release(values=EVERYTHING | {"ledger": {"anchoring": False}}), "CHAIN__") == set()
    assert holders(Release(), "CHAIN__") == {"setup"}


def test_the_network_lets_through_only_the_calls_that_the_roles_make():
    release = Release(TRIAL)
    policies = [policy["spec"] for policy in release.of("NetworkPolicy").values()]

    def selects(selector, name):
        return selector["matchLabels"].items() <= release.pods[name]["metadata"]["labels"].items()

    def allows(kind, side, own, other, port):
        mine = [p for p in policies if kind in p["policyTypes"] and selects(p["podSelector"], own)]
        rules = [rule for policy in mine for rule in policy.get(kind.lower()) or ()]
        return not mine or any(
            port in [each["port"] for each in rule["ports"]]
            and (
                side not in rule
                or any("podSelector" in peer and selects(peer["podSelector"], other) for peer in rule[side])
            )
            for rule in rules
        )

    def callers(name, port):
        return {
            caller
            for caller in release.pods
            if allows("Egress", "to", caller, name, port) and allows("Ingress", "from", name, caller, port)
        }

    assert callers("triton", 8001) == {"worker", "api"}
    assert callers("ledger", 8080) == {"api"}
    assert callers("redis", 6379) == {"worker", "archiver", "api", "ledger"}
    assert callers("mysql", 3306) == {"archiver", "api", "ledger", "trainer", "setup"}
    assert callers("chain", 8545) == {"api", "ledger", "setup"}
    assert callers("api", 8080) == callers("worker", 9100) == set()


def test_the_trials_topics_are_those_that_the_roles_would_create():
    topics = {name: topic["spec"]["config"] for name, topic in Release(TRIAL).of("KafkaTopic").items()}
    assert topics == topic_configs(Topics())


def test_the_chart_names_this_versions_images():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert {each["image"].rpartition(":")[2] for each in Release().containers.values()} == {version}
