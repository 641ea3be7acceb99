"""Make a request on a user's behalf, and wait until every store has acted on it."""

import time
from collections.abc import Callable, Mapping
from uuid import uuid4

import msgspec

from chain.reader import Reader as Ledger
from clickwake.privacy.holdings import cached
from clickwake.topics import Reader, Sender
from core.archive import Archive
from core.catalogue import Catalogue
from core.codec import encode
from core.consent import FOREVER_MS, GRANT_SKEW_MS
from core.errors import BadEventError, ClickwakeError, OutageError, PendingError
from core.events import Consent, Erase
from core.journal import NO_USER
from core.privacy import AccessRecord, ProtectRecord, Pseudonyms, Record
from core.settings import Settings
from core.times import format_time, now_ms
from stream.spans import by_name

MAX_PROTECTED_BYTES = 64 * 1024
_POLL_S = 0.1
_USUAL_PATIENCE_S = 60.0


class Requests:
    """Each call sends its request at once. It then waits up to `patience_s`, and tells `report` of each step.

    A request that is still waiting when time is up stays in Kafka, and is carried out later. With no
    `patience_s` it waits a minute, and an erasure also until the archive's next purge.
    """

    def __init__(
        self, settings: Settings, user: str, patience_s: float | None, report: Callable[[str], None]
    ) -> None:
        if user in NO_USER:
            raise ClickwakeError(f"{user} is a placeholder, not a user. Nothing is kept under it.")
        self._settings, self._user, self._report = settings, user, report
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._subject = self._pseudonyms.of(user).hex()
        self._patience_s = _USUAL_PATIENCE_S if patience_s is None else patience_s
        self._awaits_purge = patience_s is None
        self._began_s = time.monotonic()
        self._check(Erase(id="check", user=user, ts=now_ms()))

    def consent(self, personalised: bool | None, tcf: str | None = None) -> None:
        event = Consent(id=uuid4().hex, user=self._user, ts=now_ms(), personalised=personalised, tcf=tcf)
        self._check(event)
        rules, event.ts = self._settings.rules(), self._next_ms()
        grants = rules.grants(event)
        if grants and event.ts > now_ms() + GRANT_SKEW_MS:
            raise ClickwakeError(
                f"The user's last refusal or erasure covers all up to {format_time(event.ts - 1)}, and an "
                "agreement cannot be dated that far ahead. Ask again then."
            )
        if personalised is not False and not grants:
            self._report("The TCF string is broken or gives privacy.tcf_vendor_id no consent, so it refuses.")
        record_id = self._through_workers(event, "consent")
        if rules.allows(standing := cached(self._settings, self._user)[0]) != grants:
            raise ClickwakeError(f"A choice dated {format_time(standing.ts)} overrules this one. Ask again.")
        self._report(f"The user {'may be' if grants else 'is not'} profiled from now on.")
        self._await_ledger(record_id, "The ledger has recorded it.", event.ts)

    def erase(self) -> None:
        event = Erase(id=uuid4().hex, user=self._user, ts=self._next_ms(past_history=True))
        record_id = self._through_workers(event, "erase")
        self._report("The history and the interest record are erased.")
        if event.ts > now_ms():
            self._report(f"Events were dated ahead, so this erases all up to {format_time(event.ts)}.")
        if newer := cached(self._settings, self._user)[1]:
            self._report(f"Later events have begun a new history, with {len(newer):,} so far. It is kept.")
        self._await_ledger(record_id, "The ledger destroyed the user's key, and recorded that it did.")
        self._await_catalogue()
        self._await_archive(event.ts)

    def protect(self, fields: Mapping[str, str]) -> None:
        if len(msgspec.json.encode(fields)) > MAX_PROTECTED_BYTES:
            raise ClickwakeError(
                f"The fields take over {MAX_PROTECTED_BYTES:,} bytes. Protect fewer at a time."
            )
        record = ProtectRecord(id=uuid4().hex, subject=self._subject, ts=self._next_ms(), fields=dict(fields))
        self._to_ledger(record)
        self._await_ledger(record.id, "The fields are in the ledger, encrypted.", record.ts)

    def note_access(self) -> None:
        """Does not wait: a user's right to their data does not depend on the ledger's writer being up."""
        self._to_ledger(AccessRecord(id=uuid4().hex, subject=self._subject, ts=self._next_ms()))

    def _next_ms(self, *, past_history: bool = False) -> int:
        """Now, unless a producer's clock, or a click dated by a mapping, has run ahead of ours.

        A request must be dated after the user's last choice and erasure, or those would overrule it.
        """
        try:
            standing, history = cached(self._settings, self._user)
        except OutageError:
            return now_ms()
        steps_ms = (step.ts for step in history if past_history)
        return max(now_ms(), standing.ts + 1, standing.erased_through + 1, *steps_ms)

    def _check(self, event: Consent | Erase) -> None:
        try:
            self._settings.codec().decode(encode(event))
        except (BadEventError, UnicodeError) as error:
            raise ClickwakeError(f"No worker would accept this request: {error}") from None

    def _through_workers(self, event: Consent | Erase, kind: str) -> str:
        """A worker's record on the privacy topic is its word that it has acted."""
        record_id = self._pseudonyms.record_id(self._user, kind, event.id)
        with (
            Reader(self._settings, self._settings.topics.privacy, from_start=False) as reader,
            Sender(self._settings) as sender,
        ):
            sender.send([event])
            self._await(
                "a worker", lambda: any(record_id.encode() in (r.value or b"") for r in reader.poll())
            )
        return record_id

    def _to_ledger(self, record: Record) -> None:
        with Sender(self._settings) as sender:
            sender.record([record])

    def _await_ledger(self, record_id: str, done: str, ts: int = FOREVER_MS) -> None:
        """Give the `ts` of a record that an erasure can drop."""

        def logged() -> bool:
            if (through_ms := ledger.erased_through(self._subject)) >= ts:
                raise ClickwakeError(
                    "The ledger keeps nothing of this request, as the user is erased through "
                    f"{format_time(through_ms)}. Ask again."
                )
            return ledger.holds(self._subject, record_id)

        if self._settings.mysql.url is None or self._settings.ledger.keys is None:
            self._report("The record is on its way to the ledger, which these settings do not reach.")
            return
        with Ledger(self._settings) as ledger:
            self._await("the ledger", logged)
        self._report(done)

    def _await_catalogue(self) -> None:
        """The erasure is on the consent topic by now, so the recorder must reach that topic's end."""

        def recorded() -> bool:
            progress = catalogue.activity.progress()
            return progress is None or all(progress.offsets.get(name, 0) >= end for name, end in ends.items())

        if self._settings.mysql.url is None:
            self._report(
                "These settings reach no catalogue. An archiver that has one erases the user there too."
            )
            return
        with Reader(self._settings, self._settings.topics.consent, from_start=False) as reader:
            ends = by_name(reader.ends())
        with Catalogue(self._settings) as catalogue:
            self._await("the archiver that keeps the catalogue", recorded)
        self._report("The catalogue holds no click or rating of the user's up to the erasure.")

    def _await_archive(self, through_ms: int) -> None:
        archive = Archive(self._settings)
        if not archive.exists():
            self._report(
                f"There is no archive at {archive.location}. An archiver that writes elsewhere "
                "erases the user too; to wait for it, set archive.location."
            )
            return
        schedule = self._settings.archive
        if self._awaits_purge:
            self._patience_s += schedule.flush_every_s + schedule.purge_every_s
        if schedule.purge_every_s:
            self._report(
                f"Waiting for the archiver, which purges at most once in {schedule.purge_every_s:g} s. "
                "Ctrl-C ends only the wait."
            )
        self._await("the archiver", lambda: archive.erased(self._user, through_ms))
        self._report("The archive holds nothing of the user's up to the erasure.")

    def _await(self, whom: str, acted: Callable[[], bool]) -> None:
        while True:
            try:
                if acted():
                    return
                failure = f"{whom} has not acted on it in {self._patience_s:g} s"
            except OutageError as outage:
                failure = f"there is no telling whether {whom} has acted on it ({outage})"
            if time.monotonic() - self._began_s > self._patience_s:
                raise PendingError(
                    f"The request is in Kafka, but {failure}. It will once it runs and catches up. "
                    "`clickwake doctor` may say what is wrong."
                )
            time.sleep(_POLL_S)
