"""The worker's job as an engineer would write it for another stream processor.

A batch costs one Redis script, ONNX Runtime in this process, and librdkafka's producer. It borrows
Clickwake's event types, histories, features and heads, which are quicker than plain Python would be. It is
spared consent, pseudonyms, dead letters, metrics, racing writers and noticing that Redis has lost data.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from redis import Redis
from xxhash import xxh3_64_intdigest, xxh32_digest

from benchmarks.onnx_encoder import Bucketing, PerMemberEncoder, SharedStepsEncoder
from core import steps as step
from core.events import Click, Event, Impression
from core.history import NOBODY, Impressions, arrange, unpack
from core.predictions import CampaignInterest, ClickPrediction, InterestPrediction, rounded
from core.predictor import Predictor
from core.registry import Registry
from core.settings import Settings
from stream.scoring import Question, answer

GRAPHS = {"per member": PerMemberEncoder, "shared": SharedStepsEncoder}
# Within a few percent of the best of `benchmarks.kernel`'s grid on every workload.
_BUCKETING = Bucketing(buckets=8, max_rows=2048)
_KEPT_STEPS = 80
# Returns each history as it was. Only one that has grown well past the steps kept is walked and cut.
_SWAP = f"""
local fixed_words, found = {{[0] = 5, 7, 8}}, {{}}
for i, key in ipairs(KEYS) do
  local old = redis.call('GET', key) or ''
  found[i] = old
  if #old > {_KEPT_STEPS} * 50 then
    local starts, at = {{}}, 1
    while at <= #old do
      starts[#starts + 1] = at
      local kind, categories, context = string.byte(old, at, at + 2)
      at = at + 4 * (fixed_words[kind] + categories + context)
    end
    old = string.sub(old, starts[math.max(#starts - {_KEPT_STEPS} + 1, 1)])
  end
  redis.call('SET', key, old .. ARGV[i], 'EX', '2592000')
end
return found
"""
_decode = msgspec.json.Decoder(Event).decode
_encode = msgspec.json.Encoder().encode
_HEAD, _CLICK = struct.Struct("<BBBBqQ").pack, struct.Struct("<BBBBqQQI").pack


def _pack(event: Any) -> bytes:
    if type(event) is Impression:
        categories = dict.fromkeys(event.categories)
        identity = xxh3_64_intdigest(b"i" + event.id.encode())
        packed = _HEAD(step.IMPRESSION, len(categories), len(event.context), 0, event.ts, identity)
        for text in (event.ad, event.campaign, *categories):
            packed += xxh32_digest(text.encode())
        for key, value in event.context.items():
            packed += xxh32_digest(f"{key}\0{value}".encode())
        return packed
    if type(event) is Click:
        identity = xxh3_64_intdigest(b"c" + event.id.encode())
        impression = xxh3_64_intdigest(b"i" + event.impression.encode())
        dwell_ms = step.UNKNOWN_DWELL_MS if event.dwell_ms is None else event.dwell_ms
        return _CLICK(step.CLICK, 0, 0, event.converted, event.ts, identity, impression, dwell_ms)
    categories = dict.fromkeys(event.categories)
    packed = _HEAD(step.BROWSE, len(categories), 0, 0, event.ts, xxh3_64_intdigest(b"b" + event.id.encode()))
    for category in categories:
        packed += xxh32_digest(category.encode())
    return packed


class Memory:
    """One Redis string of packed steps for each user, and a count of the events that are done."""

    def __init__(self, settings: Settings) -> None:
        assert settings.redis.url
        self._client = Redis.from_url(settings.redis.url.get_secret_value(), socket_read_size=1 << 20)
        self._script = self._client.register_script(_SWAP)
        self._prefix = f"{settings.redis.prefix}:"

    def swap(self, added: Mapping[str, bytes]) -> list[bytes]:
        return self._script([self._prefix + user for user in added], list(added.values()))

    def done(self, more: int = 0) -> int:
        return self._client.incrby(self._prefix, more)


def kept_steps(events: Iterable[Any]) -> dict[str, bytes]:
    """What a `Memory` must hold after these events."""
    packed = defaultdict(list)
    for event in events:
        packed[event.user].append(_pack(event))
    return {user: b"".join(own[-_KEPT_STEPS:]) for user, own in packed.items() if user}


class Job:
    def __init__(self, settings: Settings, graph: str, producer: Any) -> None:
        self._settings, self._producer, self._memory = settings, producer, Memory(settings)
        self._model = Registry(settings.registry).load()
        bundle = self._model.bundle
        assert bundle.design.encoder
        weights = {
            k.removeprefix("encoder."): v for k, v in bundle.arrays.items() if k.startswith("encoder.")
        }
        self._predictor = Predictor(bundle)
        self._predictor._encoder = GRAPHS[graph](bundle.design.encoder, weights, _BUCKETING)
        self._campaigns = np.array(bundle.campaigns, object)

    def __call__(self, messages: list[bytes]) -> None:
        """Returns once Kafka has confirmed the outputs."""
        events = list(map(_decode, messages))
        packed = list(map(_pack, events))
        added: dict[Any, bytes] = {}
        for event, own in zip(events, packed, strict=True):
            added[event.user] = added.get(event.user, b"") + own
        added.pop(None, None)
        users = dict(zip(added, range(len(added)), strict=True))
        owners = np.array([users.get(event.user, NOBODY) for event in events])

        words, steps, all_owners = unpack([*self._memory.swap(added), b"".join(packed)])
        all_owners[-len(events) :] = owners
        histories, kept = arrange(words, steps, all_owners, len(users))
        at = kept[-len(events) :]
        rows = np.flatnonzero(step.kinds(words, at) == step.IMPRESSION)
        start, end = (np.append(edge, 0)[owners[rows]] for edge in (histories.start, histories.end))
        seen = histories._replace(start=start, end=end).between(0 * rows, step.times(words, at[rows]))
        question = Question(Impressions(at[rows], seen), histories, self._settings.worker.top_campaigns)
        scores = answer(self._predictor, question)

        topics, version, produce = self._settings.topics, self._model.version, self._producer.produce
        shown = [event for event in events if type(event) is Impression]
        columns = rounded(scores.p_click), scores.vote, owners[rows] != NOBODY
        for own, p, vote, personalised in zip(shown, *(column.tolist() for column in columns), strict=True):
            click = ClickPrediction(
                own.id, own.user, own.ts, own.ad, own.campaign, p, vote, personalised, version
            )
            produce(topics.clicks, _encode(click), own.user)
        names, top = self._campaigns[scores.campaigns].ravel().tolist(), scores.campaigns.shape[1]
        ranked = list(map(CampaignInterest, names, rounded(scores.p_campaign).ravel().tolist()))
        for row, (user, ts) in enumerate(zip(users, histories.latest_ms().tolist(), strict=True)):
            interest = InterestPrediction(user, ts, ranked[row * top : (row + 1) * top], version)
            produce(topics.interests, _encode(interest), user)
        self._producer.flush()
        self._memory.done(len(events))
