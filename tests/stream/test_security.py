"""Workers on servers that encrypt, ask who is there, and allow only what `doctor --topics` lists."""

import asyncio
import json
import re
import secrets
from contextlib import ExitStack, aclosing

import pytest

from chain.intake import Intake
from clickwake.local.roles import role
from clickwake.topics import Sender
from core.archive import Archive
from core.events import Browse, Consent
from core.kafka import admin, topic_configs
from core.settings import Settings
from stream.outlet import Records
from tests.cli import refusal, run
from tests.live import Live, T, eventually, visit
from tests.secure_services import Certificates, secure_kafka, secure_redis, secure_triton

# Every secret in these tests holds this.
SECRET = "s3cret"
WORKERS = ("For workers", "For whatever writes")


class Guarded(ExitStack):
    """Kafka, Redis and Triton. `settings` are those of a user whom Kafka allows nothing at first."""

    def __init__(self, folder, registry):
        super().__init__()
        self.folder, self.registry = folder, registry

    def start(self):
        self.kafka = self.enter_context(secure_kafka(self.folder / "kafka"))
        self.redis = self.enter_context(secure_redis(self.folder / "redis"))
        self.triton = self.enter_context(secure_triton(self.folder / "triton"))
        self.stranger = Certificates(self.folder / "stranger")
        self.settings = {
            "log_level": "DEBUG",
            "registry": self.registry.location,
            "privacy.secret": SECRET * 6,
            "monitor.token": f"token-{SECRET}",
            "redis.url": self.redis.url,
            "redis.password": self.redis.password,
            "redis.tls.ca": str(self.redis.ca),
            "triton.url": self.triton.address,
            "triton.tls.ca": str(self.triton.ca),
        }
        self.enter_context(role("loader", self.settings, self.folder / "loader.log"))

    def login(self, mechanism="SCRAM-SHA-512"):
        kafka, user = self.kafka, self.kafka.restricted
        if mechanism == "TLS":
            own = {"brokers": kafka.tls_address, "tls.cert": user.certificate, "tls.key": user.key}
        else:
            own = {
                "brokers": kafka.sasl_address,
                "sasl.mechanism": mechanism,
                "sasl.username": user.name,
                "sasl.password": user.password,
            }
        return {f"kafka.{name}": str(value) for name, value in (own | {"tls.ca": kafka.ca}).items()}

    def allow_only(self, *headings):
        self.kafka.revoke_all()
        for section in re.split(r"(?m)^# ", run("doctor", "--topics").stdout):
            if section.startswith(headings):
                for operation, resources in re.findall(r"--operation (\w+) (.*)", section):
                    for kind, name in re.findall(r"--(\w+) ?(\S*)", resources):
                        self.kafka.grant(
                            kind, name or "kafka-cluster", re.sub(r"\B(?=[A-Z])", "_", operation)
                        )

    def create_topics(self):
        script = run("doctor", "--topics").stdout
        topics = {
            name: {
                "num_partitions": int(partitions),
                "replication_factor": 1,
                "configs": dict(re.findall(r"--config (\S+)=(\S+)", options)),
            }
            for name, partitions, options in re.findall(r"--topic (\S+) --partitions (\d+) (.*)", script)
        }
        with admin(Settings().replace({"kafka.brokers": self.kafka.address}).kafka) as client:
            client.create_topics(topics)
            client.wait_for_topics(list(topics))


@pytest.fixture(scope="module")
def guarded(shared_registry, tmp_path_factory):
    with Guarded(tmp_path_factory.mktemp("guarded"), shared_registry) as guarded:
        guarded.start()
        guarded.create_topics()
        yield guarded


@pytest.fixture(scope="module")
def sent():
    return []


@pytest.fixture
def live(guarded, tmp_path):
    """The test itself uses Kafka's open listener. Whatever a role logs is JSON, and holds no secret."""
    guarded.allow_only(*WORKERS)
    with Live(tmp_path, guarded.settings | {"kafka.brokers": guarded.kafka.address}) as live:
        yield live
    for path in [guarded.folder / "loader.log", *tmp_path.glob("*.log")]:
        assert SECRET not in path.read_text()
        assert all(json.loads(line)["level"] for line in path.read_text().splitlines())


def score_more(live, sent):
    events = visit(secrets.token_hex(4), 0, 20)
    sent += events
    live.send(events)
    live.settle()
    live.assert_equals_score(sent)


def last_words(worker):
    assert worker.child.wait(60) == 1
    return worker.child.log_tail()


def trouble(worker, word):
    reason = eventually(lambda: word in (answer := worker.get("/ready")[1]) and answer)
    assert SECRET not in reason
    return reason


def test_workers_log_in_by_each_mechanism_and_need_only_the_rights_listed(guarded, live, sent):
    workers = [live.start_worker(guarded.login(way)) for way in ("TLS", "PLAIN", "SCRAM-SHA-256")]
    eventually(lambda: all("Reading 2 partitions" in worker.child.log_tail(100) for worker in workers))
    # Enough users for every partition. With refusals and a bad message, every output topic is written.
    users = [f"u{n}" for n in range(40)]
    sent += [Consent(id=f"no-{user}", user=user, ts=T, personalised=False) for user in users]
    sent += [event for user in users for event in visit(user, 0, 2) + visit(f"other-{user}", 0, 2)]
    live.send(sent)
    live.send_raw([b"{"])
    score_more(live, sent)
    for worker in workers:
        assert worker.metric("predictions_total", kind="click")
        worker.child.stop()
        assert worker.child.exit_code == 0


def test_a_worker_logs_in_again_after_each_outage_and_tells_no_secret(guarded, live, sent):
    url = guarded.redis.url.replace("//", f"//default:{guarded.redis.password}@")
    worker = live.start_worker(guarded.login("SCRAM-SHA-512") | {"redis.url": url, "redis.password": ""})
    score_more(live, sent)
    guarded.triton.service.child.kill()
    sent += visit("waiting", 0, 4)
    live.send(sent[-4:])
    trouble(worker, "Triton")
    guarded.redis.service.child.kill()
    trouble(worker, "Redis")
    guarded.kafka.service.child.kill()
    for server in (guarded.triton, guarded.redis, guarded.kafka):
        server.service.start()
    score_more(live, sent)
    worker.child.stop()


def test_a_refused_worker_stops_and_says_why(guarded, live):
    wrong = f"wrong-{SECRET}"
    causes = {
        "Kafka refuses the login": {"kafka.sasl.password": wrong},
        "would not create topic elsewhere": {"topics.clicks": "elsewhere"},
        "Redis refused access": {"redis.password": wrong, "registry": f"memory://me:{SECRET}@models"},
    }
    workers = {cause: live.start_worker(guarded.login() | fault) for cause, fault in causes.items()}
    for cause, worker in workers.items():
        assert cause in last_words(worker)
    assert "memory://***@models has no model" in workers["Redis refused access"].child.log_path.read_text()


def test_a_worker_that_waits_on_an_untrusted_certificate_says_so(guarded, live):
    worker = live.start_worker(guarded.login() | {"triton.tls.ca": str(guarded.stranger.ca)})
    assert "CERTIFICATE_VERIFY_FAILED" in trouble(worker, "Triton")
    assert "CERTIFICATE_VERIFY_FAILED" in worker.child.log_tail()


def test_doctor_and_the_commands_name_each_cause(guarded):
    kafka, stranger, wrong = guarded.kafka, str(guarded.stranger.ca), f"wrong-{SECRET}"
    certificate, key = map(str, guarded.stranger.issue("restricted"))
    sasl, mutual = guarded.login(), guarded.login("TLS")
    for fault, cause in [
        (sasl | {"kafka.tls.ca": stranger}, "untrusted certificate"),
        (sasl | {"kafka.sasl.password": wrong}, "invalid credentials"),
        (guarded.login("PLAIN") | {"kafka.sasl.password": wrong}, "Invalid username or password"),
        (mutual | {"kafka.tls.cert": certificate, "kafka.tls.key": key}, "kafka.tls"),
        (mutual | {"kafka.tls.key": key}, "Cannot use the files in kafka.tls"),
        ({"kafka.brokers": kafka.sasl_address, "kafka.tls.ca": str(kafka.ca)}, "kafka.sasl does not suit"),
        ({"kafka.brokers": kafka.tls_address}, "kafka.tls or kafka.sasl does not suit"),
    ]:
        for said in (
            run("doctor", settings=fault, code=1).stdout,
            refusal("tail", "clicks", "--to-end", settings=fault),
        ):
            assert cause in " ".join(said.split())
            assert SECRET not in said
    for fault, finding in [
        ({"redis.tls.ca": stranger}, "Redis: .*certificate verify failed"),
        ({"redis.password": wrong}, "Redis: .*invalid username-password"),
        ({"redis.url": guarded.redis.url.replace("//", f"//:{SECRET}/x@")}, "Redis: .*Percent-encode"),
        ({"triton.tls.ca": stranger}, "Triton: .*CERTIFICATE_VERIFY_FAILED"),
    ]:
        said = run("doctor", settings=guarded.settings | fault, code=1).stdout
        assert re.search(f"FAIL  {finding}", said), said
        assert SECRET not in said


def test_the_commands_need_only_the_rights_listed(guarded, live, tmp_path):
    settings, log = guarded.settings | guarded.login(), tmp_path / "events.jsonl"
    log.write_text(
        json.dumps({"type": "rating", "id": "r", "user": "u", "ts": 1.7e12, "item": "i", "rating": 1})
    )
    assert "TopicAuthorizationFailed" in refusal("tail", "clicks", "--to-end", settings=settings)
    guarded.allow_only()
    assert "hidden from this user" in run("doctor", settings=settings, code=1).stdout
    guarded.allow_only(*WORKERS, "Only for")
    report = eventually(
        lambda: "gives the known" in (said := run("doctor", settings=settings).stdout) and said
    )
    assert report.count("ok    Topic") == len(topic_configs(live.topics))
    run("send", log, settings=settings)
    assert '"rating"' in run("tail", "events", "--to-end", settings=settings).stdout
    run("resend", settings=settings)


def test_the_ledger_needs_only_the_rights_listed(guarded, live):
    async def read_and_commit():
        async with aclosing(Intake(live.settings.replace(guarded.login()))) as intake:
            count = 0
            while await intake.lag():
                await intake.commit(batch := await intake.fetch(1))
                count += len(batch.records)
            return count

    guarded.allow_only("For the ledger")
    with Sender(live.settings) as sender:
        sender.publish(live.topics.privacy, Records([None], [b"{}"]))
    assert asyncio.run(asyncio.wait_for(read_and_commit(), 60)) == len(live.read(live.topics.privacy))


def test_the_archiver_needs_only_the_rights_listed(guarded, live, tmp_path):
    own = live.overrides | {"archive.location": str(tmp_path / "archive"), "archive.flush_every_s": "0.2"}
    archive = Archive(live.settings.replace(own))
    guarded.allow_only("For the archiver")
    live.send([Browse(id="b", user="archived", ts=T)])
    with role("archiver", own | guarded.login(), tmp_path / "archiver.log") as archiver:
        eventually(lambda: not archiver.running or archive.export("archived").events)
        assert archiver.running, archiver.log_tail()
