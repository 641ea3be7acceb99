"""The shared Kafka and Redis as containers, where a Docker engine answers.

They are the Compose file's, so such a machine tests against Kafka 4. Anywhere else, and for any test that
kills or reconfigures a server, the local services run.
"""

import os
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import yaml

from clickwake.local.service import HOST, free_port

SERVICES = yaml.safe_load((Path(__file__).parents[1] / "docker/compose.yaml").read_text())["services"]


def engine_answers():
    if os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists():
        import docker

        with suppress(docker.errors.DockerException), closing(docker.from_env(timeout=5)) as engine:
            return engine.ping()
    return False


@contextmanager
def containers():
    """The settings that reach them: none without an engine, so that a `Stack` starts its own."""
    with ExitStack() as running:
        yield _start(running) if engine_answers() else {}


def _start(running):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    def start(name, inside, outside, ready, env):
        container = DockerContainer(SERVICES[name]["image"], env={key: str(env[key]) for key in env})
        # `with_bind_ports` would publish it on every interface.
        container.ports[f"{inside}/tcp"] = HOST, outside
        running.enter_context(container.waiting_for(LogMessageWaitStrategy(ready)))

    kafka, redis, given = free_port(), free_port(), SERVICES["kafka"]["environment"]
    broker = given | {
        "KAFKA_LISTENERS": f"{given['KAFKA_LISTENERS']},HOST://:9094",
        "KAFKA_ADVERTISED_LISTENERS": f"PLAINTEXT://localhost:9092,HOST://{HOST}:{kafka}",
        # As on the local broker.
        "KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS": 1000,
        "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS": 1,
    }
    start("kafka", 9094, kafka, "Kafka Server started", broker)
    start("redis", 6379, redis, "Ready to accept connections", {})
    return {"kafka.brokers": f"{HOST}:{kafka}", "redis.url": f"redis://{HOST}:{redis}"}
