"""The baselines of the live path, each a process: Bytewax, Quix Streams, and a bare echo on two clients.

Both frameworks only read Kafka and cut batches. A `Job` does the rest, and writes past their own sinks,
which cost an object or two for every record.
"""

import gc
import sys
from typing import Any

import uvloop
from aiokafka import AIOKafkaConsumer

from benchmarks.apart import STREAMING, install_apart
from core.kafka import connection
from core.settings import Settings
from stream.outlet import Outlet, Records

# librdkafka would otherwise offer its metrics to the broker.
_QUIET = {"enable.metrics.push": False}
# A rival is frozen while others are timed, and must keep its partitions.
_PATIENT = {"session.timeout.ms": 900_000, "max.poll.interval.ms": 900_000}


def producer(settings: Settings, linger_ms: float) -> Any:
    """With the worker's guarantees and its partitioner."""
    from confluent_kafka import Producer

    options = {"enable.idempotence": True, "partitioner": "murmur2_random", "linger.ms": linger_ms}
    return Producer(_reach(settings) | options | {"socket.nagle.disable": True})


def consumer(settings: Settings, topic: str) -> Any:
    """Every partition of a topic from its start, with no group to keep up."""
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    options = {"group.id": settings.kafka.group, "enable.auto.commit": False, "socket.nagle.disable": True}
    client = Consumer(_reach(settings) | options)
    client.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(settings.topics.partitions)])
    return client


def _reach(settings: Settings) -> dict[str, Any]:
    return {"bootstrap.servers": ",".join(settings.kafka.brokers)} | _QUIET


def _job(settings: Settings, graph: str) -> Any:
    from benchmarks.rival_job import Job

    # Long enough that a batch's records all go in the requests that its flush sends.
    job = Job(settings, graph, producer(settings, linger_ms=100))
    gc.freeze()
    gc.set_threshold(50_000)
    return job


def _bytewax(settings: Settings, graph: str) -> None:
    """Without recovery, which would only add to its work."""
    from bytewax import operators
    from bytewax.connectors.kafka import KafkaSource
    from bytewax.dataflow import Dataflow
    from bytewax.outputs import DynamicSink, StatelessSinkPartition
    from bytewax.run import cli_main

    job, size = _job(settings, graph), settings.worker.max_batch

    class Sink(DynamicSink, StatelessSinkPartition):
        def build(self, *_: object) -> "Sink":
            return self

        def write_batch(self, items: list[Any]) -> None:
            for first in range(0, len(items), size):
                job([item.value for item in items[first : first + size]])

    flow = Dataflow("rival")
    source = KafkaSource(settings.kafka.brokers, settings.topics.events, add_config=_QUIET, batch_size=size)
    operators.output("predict", operators.input("read", flow, source), Sink())
    cli_main(flow)


def _quix(settings: Settings, graph: str) -> None:
    from quixstreams import Application
    from quixstreams.sinks import BaseSink

    job, waiting = _job(settings, graph), []

    class Sink(BaseSink):
        def add(self, value: bytes, *_: object, **__: object) -> None:
            waiting.append(value)

        def flush(self) -> None:
            if waiting:
                job(waiting)
                waiting.clear()

    app = Application(
        ",".join(settings.kafka.brokers),
        consumer_group=settings.kafka.group,
        auto_offset_reset="earliest",
        commit_every=settings.worker.max_batch,
        commit_interval=0.5,
        consumer_poll_timeout=0.1,
        consumer_extra_config=_QUIET | _PATIENT,
        producer_extra_config=_QUIET,
    )
    app.dataframe(app.topic(settings.topics.events[0], value_deserializer="bytes")).sink(Sink())
    app.run()


def _librdkafka_echo(settings: Settings) -> None:
    """Each message goes to the click topic as it is, as soon as it comes."""
    source, sink = consumer(settings, settings.topics.events[0]), producer(settings, linger_ms=0)
    while True:
        if first := source.poll(1):
            for message in first, *source.consume(settings.worker.max_batch, 0):
                sink.produce(settings.topics.clicks, message.value(), message.key())
            sink.poll(0)


def _aiokafka_echo(settings: Settings) -> None:
    """Slower code, but one request carries all the partitions, where librdkafka sends one for each."""

    async def echo() -> None:
        outlet, options = Outlet(settings.kafka), connection(settings.kafka)
        async with AIOKafkaConsumer(
            *settings.topics.events, **options, auto_offset_reset="earliest"
        ) as source:
            while True:
                fetched = [r for records in (await source.getmany(timeout_ms=1000)).values() for r in records]
                records = Records([r.key for r in fetched], [r.value for r in fetched])
                await outlet.publish({settings.topics.clicks: records})

    uvloop.run(echo())


FRAMEWORKS = {"Bytewax": _bytewax, "Quix Streams": _quix}
ECHOES = {"librdkafka echo": _librdkafka_echo, "aiokafka echo": _aiokafka_echo}

if __name__ == "__main__":
    install_apart(*STREAMING)
    (FRAMEWORKS | ECHOES)[sys.argv[1]](Settings.load(), *sys.argv[2:])
