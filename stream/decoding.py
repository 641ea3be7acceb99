"""From a batch's messages to the few arrays that the rest of the pipeline needs."""

from typing import NamedTuple

from core.events import Impression
from core.journal import Journal
from core.predictions import as_json, openings
from core.privacy import Pseudonyms
from core.settings import Settings
from core.strings import Strings
from core.times import HOUR_MS
from stream.batch import Batch
from stream.dead_letters import DeadLetter

# Events are made and dropped this many at a time, so that they never leave the processor's cache.
_PART_MESSAGES = 128


class Texts(NamedTuple):
    """What records repeat of the events, as keys and as JSON: for each impression, and for each user."""

    shown_keys: Strings
    shown: Strings
    user_keys: Strings
    users: Strings


class Decoded(NamedTuple):
    journal: Journal
    pseudonyms: list[bytes]
    """By user."""
    texts: Texts
    letters: list[DeadLetter]


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._codec = settings.codec()
        self._rules = settings.rules()
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._max_ahead_ms = settings.worker.max_ahead_hours * HOUR_MS

    def __call__(self, batch: Batch) -> Decoded:
        journal, opened, shown_keys, letters = Journal(rules=self._rules), bytearray(), [], []
        for part in batch.parts(_PART_MESSAGES):
            events, refused = part.decode(self._codec, self._rules, self._max_ahead_ms)
            journal.extend(events)
            shown = [event for event in events if type(event) is Impression]
            opened += openings(shown)
            shown_keys += [event.user.encode() if event.user else None for event in shown]
            letters += refused
        user_keys = list(map(str.encode, journal.users))
        texts = Texts(
            Strings.of(shown_keys), Strings.of_lines(opened), Strings.of(user_keys), as_json(journal.users)
        )
        return Decoded(journal, self._pseudonyms.of_keys(user_keys), texts, letters)
