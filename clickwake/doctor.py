"""Check the settings and every service that they name, changing nothing."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing, closing
from pathlib import Path
from typing import Literal, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from clickwake.topics import Reader
from core.consumers import asking
from core.errors import ClickwakeError
from core.kafka import admin, connection, topic_configs
from core.privacy import Pseudonyms
from core.registry import Model, Registry
from core.settings import Settings, Topics
from core.times import DAY_MS, format_time
from stream.consent_topic import ConsentTopic
from stream.state.connection import Connection
from stream.state.store import SHARDS, Store
from stream.triton.client import TritonScorer, name_of

_TIMEOUT_S = 5
_LAG = "max.compaction.lag.ms"
_SEE_NEEDS = "`clickwake doctor --topics` lists what is needed."


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    subject: str
    detail: str
    remedy: str = ""


def provisioning(settings: Settings) -> Iterator[str]:
    """A shell script for the operator of a cluster on which Clickwake may not create topics."""
    topics, group = settings.topics, settings.kafka.group
    outputs = [name for name in topic_configs(topics) if name not in (*topics.events, topics.aliases)]

    def on(names: Iterable[str]) -> str:
        return " ".join(f"--topic {name}" for name in names)

    def allow(operation: str, resources: str) -> str:
        grant = f'--add --allow-principal "$PRINCIPAL" --operation {operation} {resources}'
        return f'kafka-acls.sh --bootstrap-server "$BROKERS" {grant}'

    yield "# Set BROKERS (host:9092), PRINCIPAL (User:clickwake) and, unless it is 3, REPLICAS."
    create = 'kafka-topics.sh --bootstrap-server "$BROKERS" --create --replication-factor "${REPLICAS:-3}"'
    for name, configs in topic_configs(topics).items():
        options = " ".join(f"--config {key}={value}" for key, value in configs.items())
        yield f"{create} --topic {name} --partitions {topics.partitions} {options}"
    yield "# For workers"
    yield allow("Read", on([*topics.events, topics.consent, topics.interests]))
    yield allow("Write", on(outputs))
    yield allow("Describe", on([topics.aliases]))
    yield allow("Read", f"--group {group}")
    yield "# For the archiver"
    yield allow("Read", on([*topics.events, topics.clicks, topics.consent, topics.aliases]))
    yield allow("Write", on([topics.aliases]))
    yield allow("Read", f"--group {settings.archive.group}")
    yield allow("Read", f"--group {settings.catalogue.group}")
    yield allow("Describe", on(outputs))
    yield "# For the ledger"
    yield allow("Read", on([topics.privacy]))
    yield allow("Read", f"--group {settings.ledger.group}")
    yield allow("Describe", on(topic_configs(topics)))
    yield "# For whatever writes, only before Kafka 2.8"
    yield allow("IdempotentWrite", "--cluster")
    yield "# For the privacy commands and the API"
    yield allow("Read", on(topic_configs(topics)))
    yield allow("Write", on([topics.events[0], topics.privacy]))
    yield allow("Describe", f"--group {settings.kafka.group} --group {settings.ledger.group}")
    yield "# Only for send and resend"
    yield allow("Write", on(topics.events))
    yield "# Only for tail and resend"
    yield allow("Read", on(outputs))
    yield "# Only for doctor"
    yield allow("DescribeConfigs", on(topic_configs(topics)))


def examine() -> Iterator[Finding]:
    try:
        settings = Settings.load()
    except ClickwakeError as error:
        yield Finding("FAIL", "Settings", str(error), "Mend clickwake.toml or the CLICKWAKE_* variable.")
        return
    yield Finding("ok", "Settings", "valid")
    kafka = list(_guarded("Kafka", "kafka.brokers, kafka.tls and kafka.sasl", _kafka(settings)))
    yield from kafka
    sound = {finding.subject for finding in kafka if finding.verdict == "ok"}
    yield _secret(settings, ask_topic=f"Topic {settings.topics.consent}" in sound)
    yield from _guarded("Redis", "redis.url, redis.password and redis.tls", _awaited(_redis(settings)))
    model = None
    try:
        registry = Registry(settings.registry)
        model = registry.load()
        yield Finding("ok", "Registry", f"model {model.version} is current in {registry.location}")
    except ClickwakeError as error:
        remedy = "Check the setting `registry`, and see `clickwake models list`."
        yield Finding("FAIL", "Registry", str(error), remedy)
    if settings.triton.url:
        yield from _guarded("Triton", "triton.url and triton.tls", _awaited(_triton(settings, model)))
    else:
        yield Finding("ok", "Triton", "none is set, so each worker scores in its own process")
    if "location" in settings.archive.model_fields_set or Path(settings.archive.location).exists():
        yield _archive(settings)
    if settings.mysql.url:
        yield _catalogue(settings)
    if settings.ledger.keys or settings.ledger.master_secret or settings.chain.url:
        yield from _ledger(settings)


def _secret(settings: Settings, *, ask_topic: bool) -> Finding:
    try:
        Pseudonyms(settings.privacy)
        if ask_topic:
            with Reader(settings, settings.topics.consent) as reader:
                if stated := next((record for record in reader.drain() if record.value), None):
                    ConsentTopic(settings).standing(stated)
                    return Finding("ok", "privacy.secret", "is the one that the consent topic has")
    except ClickwakeError as error:
        return Finding("FAIL", "privacy.secret", str(error), "Give every role the same one, for good.")
    return Finding("ok", "privacy.secret", "is set")


def _archive(settings: Settings) -> Finding:
    # Only those who have an archive need the `archive` extra.
    from core.archive import Archive

    try:
        archive = Archive(settings)
        if not archive.exists():
            remedy = "Start `clickwake archiver`, or set archive.location to where it writes."
            return Finding("warn", "Archive", f"there is none at {archive.location}", remedy)
        archive.check_secret()
        through_ms = archive.watermark_ms()
    except ClickwakeError as error:
        return Finding("FAIL", "Archive", str(error), "Check archive.location and privacy.secret.")
    extent = f"is complete through {format_time(through_ms)}" if through_ms else "has no events yet"
    return Finding("ok", "Archive", f"{archive.location} {extent}")


def _catalogue(settings: Settings) -> Finding:
    from core.catalogue import Catalogue
    from core.catalogue.schema import SCHEMA
    from core.mysql import Database

    try:
        with closing(Database(settings.mysql)) as database:
            if not SCHEMA.is_current(database):
                remedy = (
                    f"Whatever uses it first makes its tables, if it may. Otherwise, run `{SCHEMA.command}`."
                )
                return Finding("warn", "Catalogue", "there is none yet, or an older one", remedy)
        with Catalogue(settings) as catalogue:
            counts = f"ads {catalogue.ads.count():,}, products {catalogue.products.count():,}"
    except ClickwakeError as error:
        return Finding("FAIL", "Catalogue", str(error), "Check mysql.url, mysql.password and mysql.tls.")
    return Finding("ok", "Catalogue", counts)


def _ledger(settings: Settings) -> Iterator[Finding]:
    # Only settings that name one of these stores need the `ledger` extra.
    from chain import checks

    for subject, given, check, names in (
        ("MySQL", settings.mysql.url, checks.mysql, "mysql.url, mysql.password, mysql.tls and both secrets"),
        ("Key store", settings.ledger.keys, checks.key_store, "ledger.keys and ledger.master_secret"),
        ("Chain", settings.chain.url, checks.chain, "chain.url, chain.contract and chain.private_key"),
    ):
        if given:
            try:
                yield Finding("ok", subject, check(settings))
            except ClickwakeError as error:
                yield Finding("FAIL", subject, str(error), f"Check {names}.")


def _guarded(service: str, names: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except (ClickwakeError, OSError) as error:
        detail = str(error) or f"no answer in {_TIMEOUT_S} s"
        yield Finding("FAIL", service, detail, f"Check that {service} is running, and {names}.")


def _awaited(findings: AsyncIterator[Finding]) -> Iterator[Finding]:
    async def following() -> Finding | None:
        return await anext(findings, None)

    with asyncio.Runner() as runner:
        while finding := runner.run(following()):
            yield finding


def _kafka(settings: Settings) -> Iterator[Finding]:
    with admin(settings.kafka, _TIMEOUT_S) as client:
        existing = set(client.list_topics())
        yield Finding("ok", "Kafka", f"reached at {', '.join(settings.kafka.brokers)}")
        for name in topic_configs(settings.topics):
            if name in existing:
                yield _topic(client, settings.topics, name)
            else:
                remedy = f"A worker creates it as it starts, if it may. Otherwise, {_SEE_NEEDS}"
                yield Finding("FAIL", f"Topic {name}", "missing, or hidden from this user", remedy)
        if existing.issuperset(settings.topics.events):
            yield _group(client, settings)


def _topic(client: KafkaAdminClient, topics: Topics, name: str) -> Finding:
    subject, wanted = f"Topic {name}", topic_configs(topics)[name]
    described = client.describe_configs([ConfigResource("topic", name)], config_filter="all")
    configs = {key: entry["value"] for key, entry in described["topic"][name].items()}
    if not configs:
        return Finding("warn", subject, "exists, but this user may not read its configuration", _SEE_NEEDS)
    settings = ",".join(f"{key}={value}" for key, value in ({"cleanup.policy": "delete"} | wanted).items())
    remedy = f"kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {name} --add-config {settings}"
    compacted, retention_ms = "compact" in configs["cleanup.policy"], int(configs["retention.ms"])
    if "retention.ms" not in wanted:
        if not compacted:
            return Finding("FAIL", subject, "not compacted, so users' latest records expire", remedy)
        lasting = {topics.consent: "undo users' refusals", topics.aliases: "part users from their ratings"}
        if name in lasting and "delete" in configs["cleanup.policy"]:
            return Finding("FAIL", subject, f"deletes old records, which would {lasting[name]}", remedy)
        if _LAG in wanted and int(configs.get(_LAG, 0)) > int(wanted[_LAG]):
            return Finding("warn", subject, "compacted too lazily, so erased records linger", remedy)
        return Finding("ok", subject, "compacted")
    if compacted:
        return Finding("FAIL", subject, "compacted, which drops all but each user's last record", remedy)
    kept = "for ever" if retention_ms < 0 else f"for {_days(retention_ms)}"
    if 0 <= retention_ms <= int(wanted["retention.ms"]):
        return Finding("ok", subject, f"keeps records {kept}")
    # An input topic may be another team's, with reasons of its own.
    detail = f"keeps personal data {kept}, beyond {_days(int(wanted['retention.ms']))}"
    return Finding("warn" if name in topics.events else "FAIL", subject, detail, remedy)


def _days(span_ms: int) -> str:
    return f"{span_ms / DAY_MS:g} days"


def _group(client: KafkaAdminClient, settings: Settings) -> Finding:
    group = settings.kafka.group
    subject = f"Group {group}"
    partitions = [
        TopicPartition(topic["name"], partition["partition_index"])
        for topic in client.describe_topics(list(settings.topics.events))
        for partition in topic["partitions"]
    ]
    try:
        committed = {tp: at.offset for tp, at in client.list_group_offsets(group)[group].items()}
        workers = asyncio.run(_members(settings))
    except errors.GroupAuthorizationFailedError:
        return Finding("FAIL", subject, "this user may not use it", _SEE_NEEDS)
    except (errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError):
        return Finding("warn", subject, "has no coordinator yet, as on a new cluster", "Ask again shortly.")
    starts, ends = (
        client.list_partition_offsets(dict.fromkeys(partitions, edge), timeout_ms=_TIMEOUT_S * 1000)
        for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
    )
    lag = sum(max(0, ends[tp].offset - max(starts[tp].offset, committed.get(tp, 0))) for tp in partitions)
    if not workers:
        return Finding("warn", subject, f"lag {lag:,}, and no worker", "Start one with `clickwake worker`.")
    return Finding("ok", subject, f"lag {lag:,}, workers {workers}, partitions {len(partitions)}")


async def _members(settings: Settings) -> int:
    """kafka-python would decode each one's subscription, and fail on what Kafka 2.3 sends in its place."""
    client = AIOKafkaAdminClient(**connection(settings.kafka))
    try:
        async with asking(_TIMEOUT_S):
            await client.start()
            (answer,) = await client.describe_consumer_groups([settings.kafka.group])
    finally:
        await client.close()
    return len(answer.to_object()["groups"][0]["members"])


async def _redis(settings: Settings) -> AsyncIterator[Finding]:
    async with aclosing(Store(settings.redis)) as store, asyncio.timeout(_TIMEOUT_S):
        # With no offsets, the worker's own script runs on every shard and writes nothing.
        await store.stamp([{} for _ in range(SHARDS)], {})
    yield Finding("ok", "Redis", "reached, and runs the worker's scripts")
    # A key in each shard takes the question to every node of a cluster that holds histories.
    keys = (f"{settings.redis.prefix}:{{{shard}}}:marks" for shard in range(SHARDS))
    try:
        async with aclosing(Connection(settings.redis)) as connection, asyncio.timeout(_TIMEOUT_S):
            reports = await connection.send([["EVAL", "return redis.call('INFO')", 1, key] for key in keys])
    except ClickwakeError:
        remedy = "Allow it INFO and EVAL, or see for yourself that maxmemory-policy is noeviction."
        yield Finding("warn", "Redis", "this user may not read the eviction policy", remedy)
        return
    nodes = [dict(re.findall(r"(?m)^(\w+):(\S*)", report.decode(errors="replace"))) for report in reports]
    if any(node.get("role") == "slave" for node in nodes):
        yield Finding("FAIL", "Redis", "this is a replica", "Set redis.url to the primary.")
    if evicting := [node for node in nodes if node.get("maxmemory_policy") != "noeviction"]:
        limited = any(node.get("maxmemory") != "0" for node in evicting)
        policy = evicting[0].get("maxmemory_policy", "unknown")
        detail = f"its policy {policy} drops histories silently {'at' if limited else 'once given'} maxmemory"
        remedy = "Set maxmemory-policy to noeviction: workers then wait, and lose nothing."
        yield Finding("FAIL" if limited else "warn", "Redis", detail, remedy)
    else:
        yield Finding("ok", "Redis", "evicts nothing")


async def _triton(settings: Settings, model: Model | None) -> AsyncIterator[Finding]:
    async with aclosing(TritonScorer(settings.triton)) as triton:
        loaded = await asyncio.wait_for(triton.loaded(), _TIMEOUT_S)
        yield Finding("ok", "Triton", f"reached at {settings.triton.url}")
        if model is None:
            return
        if name_of(model) in loaded:
            await triton.prepare(model)
            yield Finding("ok", "Triton", f"has model {model.version}, and gives the known answer")
        else:
            remedy = "Run `clickwake loader` beside it, with the same registry. If one runs, read its log."
            yield Finding("FAIL", "Triton", f"does not have model {model.version}", remedy)
