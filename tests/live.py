"""Drive workers on running services, and see what they publish."""

import json
import time
from contextlib import ExitStack

from redis import Redis

from benchmarks.verdict import judge
from clickwake.local.roles import Worker
from clickwake.topics import Reader, Sender
from core.events import Browse, Impression
from core.kafka import ensure_topics
from core.settings import Settings
from stream.outlet import Records

T = 1_767_225_600_000


def visit(user, first, count):
    """Browses and impressions by turns, a second apart."""
    return [
        Impression(id=f"{user}-{n}", user=user, ts=T + 1000 * n, ad=f"a{n % 7}", campaign=f"c{n % 5}")
        if n % 2
        else Browse(id=f"{user}-{n}", user=user, ts=T + 1000 * n, categories=(f"IAB{n % 11 + 1}-1",))
        for n in range(first, first + count)
    ]


def eventually(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.1)
    return result


class Live(ExitStack):
    def __init__(self, folder, overrides):
        super().__init__()
        self.folder, self.overrides, self.workers = folder, overrides, []
        self.settings = Settings.load().replace(overrides)
        self.topics = self.settings.topics
        ensure_topics(self.settings)

    def beside(self, overrides):
        """The same set-up with some settings changed."""
        return self.enter_context(Live(self.folder / "beside", self.overrides | overrides))

    def start_worker(self, overrides=None):
        worker = Worker(self.overrides | (overrides or {}), self.folder / f"worker-{len(self.workers)}.log")
        self.workers.append(worker)
        self.callback(worker.child.kill)
        worker.child.start()
        return worker

    def send(self, events):
        with Sender(self.settings) as sender:
            sender.send(events)

    def send_raw(self, values, key=b"key"):
        with Sender(self.settings) as sender:
            sender.publish(self.topics.events[0], Records([key] * len(values), values))

    def lag(self):
        """Input messages that the workers' group has not committed."""
        with Reader(self.settings, *self.topics.events, group=self.settings.kafka.group) as reader:
            return sum(1 for _ in reader.drain())

    def settle(self):
        """Wait until all that was sent is committed."""

        def settled():
            assert any(w.child.running for w in self.workers), self.workers[-1].child.log_tail()
            return self.lag() == 0

        eventually(settled)

    def read(self, topic):
        """Each record's key and value."""
        with Reader(self.settings, topic) as reader:
            return [(r.key and r.key.decode(), r.value and json.loads(r.value)) for r in reader.drain()]

    def clicks(self):
        return [value for _, value in self.read(self.topics.clicks)]

    def interests(self):
        """Each user's last record: None for a tombstone."""
        return dict(self.read(self.topics.interests))

    def dead_letters(self):
        return [value for _, value in self.read(self.topics.dead_letters)]

    def redis(self):
        return Redis.from_url(self.settings.redis.url.get_secret_value())

    def histories(self):
        """Each history's value and its seconds to live, by key."""
        with self.redis() as client:
            keys = client.scan_iter(f"{self.settings.redis.prefix}:{{*", count=10_000, _type="string")
            return {key: (client.get(key) or b"", client.ttl(key)) for key in keys}

    def stored(self):
        return {key: value for key, (value, _) in self.histories().items()}

    def wipe_redis(self):
        with self.redis() as client:
            client.delete(*client.keys(f"{self.settings.redis.prefix}:*"))

    def assert_equals_score(self, events):
        """Every impression has a prediction, and all that was published is what `score` gives."""
        verdict = judge(self.settings, events)
        assert (verdict.lost, verdict.wrong) == ([], [])
        assert verdict.impressions
