"""The requests that time each call of the API."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, cycle, islice, repeat
from typing import Any, NamedTuple

from msgspec.structs import replace

from benchmarks import api_stores
from benchmarks.api_stores import Sizes
from core.events import Browse
from core.registry import Registry
from core.settings.api import MAX_DEADLINE_MS
from core.times import now_ms

_AT_ONCE, _FIELDS, _USERS = 100, 3, 20
# More would swell the log that later calls read.
_POSTED_BATCHES = 50


class Ask(NamedTuple):
    body: Any = None
    path: Mapping[str, object] = {}
    query: Mapping[str, object] = {}


class Case(NamedTuple):
    asks: Iterable[Ask]
    """Drawn one at a time, outside the timing, once the stores are full."""
    items: int = 1
    item: str = ""


Answer = Callable[[str, Ask], Any]


def cases(registry: Registry, sizes: Sizes, scale: int, answer: Answer) -> dict[str, Case]:
    """By operation id. Those that change what others read come after them."""
    return (
        _ranking(sizes)
        | _overview(answer)
        | _privacy(sizes, scale, answer)
        | _catalogue(sizes, scale)
        | _models(registry, sizes, scale)
        | {"post_events": Case(_posted(scale * _AT_ONCE), scale * _AT_ONCE, "events posted")}
    )


def _users() -> Iterator[str]:
    return cycle(f"u{number}" for number in range(_USERS))


def _ranking(sizes: Sizes) -> dict[str, Case]:
    page = {"categories": ["IAB17"], "context": {"slot": "top"}, "deadline_ms": MAX_DEADLINE_MS}
    bid = {"id": "b", "imp": [{"id": "1", "tagid": "top"}], "site": {"cat": ["IAB17"]}, "bcat": ["IAB7"]}
    return {
        "rank": Case((Ask(page | {"user": user}) for user in _users()), sizes.ads, "ads"),
        "rank_bid_request": Case((Ask(bid | {"user": {"id": user}}) for user in _users()), sizes.ads, "ads"),
        "interests": Case(Ask(path={"user": user}) for user in _users()),
        "recommendations": Case((Ask(path={"user": user}) for user in _users()), sizes.products, "products"),
    }


def _overview(answer: Answer) -> dict[str, Case]:
    def letters() -> Iterator[Ask]:
        for letter in cycle(answer("dead_letters", Ask())["latest"]):
            yield Ask(path=letter)

    plain = "token_rights", "traffic", "health", "results", "ledger_status", "dead_letters"
    return {call: Case(repeat(Ask())) for call in plain} | {"dead_letter": Case(letters())}


def _privacy(sizes: Sizes, scale: int, answer: Answer) -> dict[str, Case]:
    def receipts() -> Iterator[Ask]:
        yield from repeat(Ask(answer("receipt", Ask({"user": provers[0]}))["receipt"]))

    def changes(kind: str, **fields: object) -> Iterator[Ask]:
        return (Ask({"user": f"{kind}-{scale}-{number}", "wait_s": 60, **fields}) for number in count())

    provers, own = api_stores.provers(scale), scale * api_stores.RECORDS_A_PROVER
    fields = {f"field {number}": "a private value" for number in range(scale * _FIELDS)}
    erased = (Ask({"user": f"u{number}", "wait_s": 60}) for number in range(_USERS * scale)[::-1])
    return {
        "profile": Case((Ask({"user": user}) for user in _users()), sizes.ads, "ads"),
        # A receipt adds a record to its user's, so each is asked for once.
        "receipt": Case((Ask({"user": user}) for user in provers[1:]), own, "records proven"),
        "verify_receipt": Case(receipts(), own, "records proven"),
        "audit": Case(repeat(Ask()), sizes.records, "records"),
        "access": Case((Ask({"user": user}) for user in _users()), sizes.events, "events held"),
        "consent": Case(changes("agrees", personalised=True)),
        "protect": Case(changes("protects", fields=fields), len(fields), "fields"),
        "erase": Case(erased, sizes.events, "events held"),
    }


def _catalogue(sizes: Sizes, scale: int) -> dict[str, Case]:
    ads, products, some = api_stores.ads(sizes.ads), api_stores.products(sizes.products), scale * _AT_ONCE
    made = {"count_catalogue": Case(repeat(Ask()), sizes.ads, "ads")}
    for kind, items, changed in (("ad", ads, "text"), ("product", products, "title")):
        by_id = [Ask(path={"id": item.id}) for item in items]
        made |= {
            f"list_{kind}s": Case(repeat(Ask(query={"limit": some})), some, f"{kind}s listed"),
            f"get_{kind}": Case(cycle(by_id)),
            f"put_{kind}s": Case(_edits(items[:some], changed), some, f"{kind}s put"),
            f"delete_{kind}": Case(by_id[len(by_id) // 2 :]),
        }
    return made | {"add_ad": Case(Ask(replace(ads[0], id=f"new-{scale}-{number}")) for number in count())}


def _edits(items: list[Any], field: str) -> Iterator[Ask]:
    for number in count():
        yield Ask([replace(item, **{field: f"Edition {number}"}) for item in items])


def _models(registry: Registry, sizes: Sizes, scale: int) -> dict[str, Case]:
    def version(number: int, body: object = None) -> Ask:
        return Ask(body, {"task": "click", "version": number})

    def promoted() -> Iterator[Ask]:
        while True:
            registry.promote("1")
            registry.promote("2")
            yield version(2)

    return {
        "list_models": Case(repeat(version(1)), min(sizes.models, 11), "models listed"),
        "get_study": Case(repeat(version(1)), scale * api_stores.TRIALS, "trials"),
        "get_report": Case(repeat(version(1))),
        "start_canary": Case(repeat(version(2, {"share": 0.05}))),
        "promote": Case(repeat(version(1))),
        "roll_back": Case(promoted()),
    }


def _posted(size: int) -> Iterator[Ask]:
    ids, users = (f"posted-{size}-{number}" for number in count()), _users()
    for _ in range(_POSTED_BATCHES):
        yield Ask([Browse(id=own, user=next(users), ts=now_ms()) for own in islice(ids, size)])
