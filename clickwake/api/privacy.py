"""A privacy officer's requests. A user's id travels in the body, which proxies do not log."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from chain import receipts
from chain.audit import Audit
from chain.contract import Contract
from chain.receipts import Receipt
from clickwake.api.calls import Call, Calls
from clickwake.privacy.holdings import export
from clickwake.privacy.receipts import issue
from clickwake.privacy.requests import Requests
from core.errors import PendingError
from core.events import Tcf, Text

calls = Calls("Privacy", "privacy", by_ledger=True)

MAX_WAIT_S = 60
MAX_FINDINGS = 1000


class Subject(Struct, kw_only=True, forbid_unknown_fields=True):
    user: Text


class Change(Subject, kw_only=True):
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 10
    """How long to wait for every store to act."""


class Choice(Change, kw_only=True):
    """Give `personalised`, `tcf`, or both."""

    personalised: bool | None = None
    tcf: Tcf | None = None

    def __post_init__(self) -> None:
        if self.personalised is None and self.tcf is None:
            raise ValueError("a choice needs `personalised` or `tcf`")


class Protection(Change, kw_only=True):
    fields: Annotated[dict[Text, str], Meta(min_length=1)]


class Access(Subject, kw_only=True):
    logs: bool = True
    """Also search all that Kafka retains, which takes long on a busy cluster."""


class Progress(Struct):
    """A request that is not `done` is safe in Kafka, and each store carries it out when it catches up."""

    done: bool
    steps: list[str]


class Issued(Struct):
    receipt: Receipt
    not_yet_anchored: int


class Verified(Struct):
    contract: str
    records: list[str]


class AuditReport(Struct):
    entries: int
    anchored: int
    faults: int
    findings: list[str]
    """The first thousand."""


@calls.post("/privacy/consent")
def consent(call: Call, body: Choice) -> Progress:
    """Record that a user agrees to personalisation, or refuses it. A refusal deletes their history."""
    return _carried_out(call, body, lambda requests: requests.consent(body.personalised, body.tcf))


@calls.post("/privacy/protect")
def protect(call: Call, body: Protection) -> Progress:
    """Keep a user's private profile fields in the ledger, encrypted under their own key."""
    return _carried_out(call, body, lambda requests: requests.protect(body.fields))


@calls.post("/privacy/erase")
def erase(call: Call, body: Change) -> Progress:
    """Erase a user from every store, and destroy their key. This cannot be undone."""
    return _carried_out(call, body, Requests.erase)


@calls.post("/privacy/access")
def access(call: Call, body: Access) -> dict[str, Any]:
    """Export all that is held on a user, and record in the ledger that it was."""
    requests = Requests(call.services.settings, body.user, 0, lambda _: None)
    held = export(call.services.settings, body.user, logs=body.logs)
    requests.note_access()
    return held


@calls.post("/privacy/receipt")
def receipt(call: Call, body: Subject) -> Issued:
    """A user's records, with the proof that the chain has anchored them.

    They are in the clear, so the ledger records this as an access.
    """
    return Issued(*issue(call.services.settings, body.user))


@calls.post("/ledger/verify")
def verify_receipt(call: Call, body: Receipt) -> Verified:
    """Check a receipt against this deployment's contract."""
    contract = Contract(call.services.settings.chain)
    receipts.verify(body, contract)
    return Verified(contract.address, [entry.record for entry in body.entries])


@calls.post("/ledger/audit")
def audit(call: Call) -> AuditReport:
    """Name every row of the ledger that was altered, inserted or deleted."""
    faults, findings = 0, []
    with Audit(call.services.settings) as check:
        for faults, finding in enumerate(check.findings(), 1):
            if faults <= MAX_FINDINGS:
                findings.append(str(finding))
    return AuditReport(check.size, check.anchored, faults, findings)


def _carried_out(call: Call, change: Change, act: Callable[[Requests], None]) -> Progress:
    steps: list[str] = []
    try:
        act(Requests(call.services.settings, change.user, change.wait_s, steps.append))
    except PendingError as pending:
        return Progress(False, [*steps, str(pending)])
    return Progress(True, steps)
