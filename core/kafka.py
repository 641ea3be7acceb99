"""How every Kafka client connects, and the topics that Clickwake needs."""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import aiokafka.errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest
from kafka import KafkaAdminClient, errors

from core.errors import ClickwakeError, OutageError
from core.settings import Kafka, Settings, Topics
from core.times import DAY_MS

# Protected fields travel in the clear, so briefly; yet the ledger may be down for a long weekend.
_PRIVACY_RETENTION_DAYS = 4
_LOGIN_REFUSALS = (
    aiokafka.errors.IllegalSaslStateError,
    aiokafka.errors.SaslAuthenticationFailed,
    aiokafka.errors.UnsupportedSaslMechanismError,
)


def connection(kafka: Kafka) -> dict[str, Any]:
    """The options, named alike in kafka-python and aiokafka, that reach and enter the cluster."""
    if not kafka.brokers:
        raise ClickwakeError("No Kafka is set. Start `clickwake up` in this folder, or set kafka.brokers.")
    options: dict[str, Any] = {"bootstrap_servers": list(kafka.brokers), "client_id": "clickwake"}
    transport = "SSL" if kafka.tls else "PLAINTEXT"
    options["security_protocol"] = f"SASL_{transport}" if kafka.sasl else transport
    if kafka.tls:
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=kafka.tls.ca)
            if kafka.tls.cert:
                # Without a password, OpenSSL would ask the terminal for an encrypted key's.
                context.load_cert_chain(kafka.tls.cert, kafka.tls.key, password="")
        except OSError as error:
            raise ClickwakeError(
                f"Cannot use the files in kafka.tls: {error}. They must be PEM, and the key must be "
                "the certificate's own, unencrypted."
            ) from None
    if kafka.sasl:
        options["sasl_mechanism"] = kafka.sasl.mechanism
        options["sasl_plain_username"] = kafka.sasl.username
        options["sasl_plain_password"] = kafka.sasl.password.get_secret_value()
    return options


async def check_access(kafka: Kafka, timeout_s: float = 10) -> None:
    """Log in to any one broker, or say why not. Both clients would only say that none answered."""
    options = connection(kafka)
    brokers = collect_hosts(options.pop("bootstrap_servers"))

    async def attempt(host: str, port: int) -> str | None:
        try:
            async with asyncio.timeout(timeout_s):
                with closing(await create_conn(host, port, **options)) as broker:
                    await broker.send(MetadataRequest([]))
                    await broker.close()
        except _LOGIN_REFUSALS as error:
            raise ClickwakeError(f"Kafka refuses the login: {error}. Check kafka.sasl.") from None
        except TimeoutError:
            return f"{host}:{port}: no answer in {timeout_s:g} s"
        except ssl.SSLCertVerificationError as error:
            return f"{host}:{port} has an untrusted certificate ({error.verify_message}); see kafka.tls.ca"
        except ssl.SSLError as error:
            return f"{host}:{port} broke off TLS ({error.reason}); it may want another kafka.tls.cert"
        except (ConnectionResetError, aiokafka.errors.KafkaError):
            return f"{host}:{port} hung up, as a broker does when kafka.tls or kafka.sasl does not suit it"
        except OSError as error:
            return f"{host}:{port}: {error}"
        return None

    attempts = [asyncio.create_task(attempt(host, port)) for host, port, _ in brokers]
    try:
        for finished in asyncio.as_completed(attempts):
            if await finished is None:
                return
    finally:
        for task in attempts:
            task.cancel()
    raise OutageError("kafka", "; ".join(sorted(str(task.result()) for task in attempts)))


@contextmanager
def admin(kafka: Kafka, timeout_s: float = 10) -> Iterator[KafkaAdminClient]:
    """It blocks, so call it outside an event loop."""
    asyncio.run(check_access(kafka, timeout_s))
    try:
        client = KafkaAdminClient(**connection(kafka), bootstrap_timeout_ms=timeout_s * 1000)
        with closing(client):
            yield client
    except errors.KafkaError as error:
        raise OutageError("kafka", f"{', '.join(kafka.brokers)}: {error}") from error


def topic_configs(topics: Topics) -> dict[str, dict[str, str]]:
    """Each topic, with the configuration that it must be created with."""
    compacted = {"cleanup.policy": "compact"}
    expiring = {"retention.ms": str(topics.retention_days * DAY_MS)}
    return {
        # A choice's `ts` is held against its message's time, which must not come from the same clock.
        **dict.fromkeys(topics.events, expiring | {"message.timestamp.type": "LogAppendTime"}),
        **dict.fromkeys([topics.clicks, topics.dead_letters], expiring),
        topics.privacy: {"retention.ms": str(_PRIVACY_RETENTION_DAYS * DAY_MS)},
        # Compaction leaves the open segment alone, so without a lag an erased record could stay for good.
        **dict.fromkeys(
            [topics.interests, topics.aliases], compacted | {"max.compaction.lag.ms": str(DAY_MS)}
        ),
        topics.consent: compacted,
    }


def ensure_topics(settings: Settings) -> None:
    """Create the topics that are missing. Those that exist are left as they are."""
    with admin(settings.kafka) as client:
        existing = set(client.list_topics())
        missing = {
            name: configs for name, configs in topic_configs(settings.topics).items() if name not in existing
        }
        if not missing:
            return
        shape = {
            "num_partitions": settings.topics.partitions,
            "replication_factor": min(3, len(client.describe_cluster()["brokers"])),
        }
        wanted = {name: {**shape, "configs": configs} for name, configs in missing.items()}
        for topic in client.create_topics(wanted, raise_errors=False)["topics"]:
            error = errors.for_code(topic["error_code"])
            if error.retriable:
                raise error(topic["name"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise ClickwakeError(
                    f"Kafka would not create topic {topic['name']} ({error.__name__}). Ask its operator "
                    f"for these topics, and for the right to use them: {', '.join(missing)}. "
                    "`clickwake doctor --topics` prints the commands."
                )
        client.wait_for_topics(list(missing))
