"""An OpenRTB 2.6 bid request, read as one ranking request for each of its impressions."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from clickwake.api.calls import Call, Calls
from clickwake.api.ranking import Top
from clickwake.api.taxonomies import CONTENT_1, Taxonomies
from core.events import MAX_LONG_TEXT, MAX_TAGS, MAX_TCF, MAX_TEXT
from core.settings.api import Api
from stream.ranking.messages import MAX_BLOCKED, Ranking, RankRequest, Signals

calls = Calls("Ranking", "ranking")

MAX_IMPRESSIONS = 50
# `tmax` also covers the way to the bidder and back, and the bidder's own work.
_SHARE_OF_TMAX = 0.5
_DEVICES = {1: "mobile", 2: "desktop", 3: "tv", 4: "mobile", 5: "tablet", 6: "connected", 7: "tv"}

# Exchanges send null and empty text for what they lack, and write flags and ids in more than one way.
_Text = Annotated[str, Meta(max_length=MAX_TEXT)] | int | None
_Flag = bool | int | str | None
_Tcf = Annotated[str, Meta(max_length=MAX_TCF)] | None
_Categories = Annotated[list[_Text], Meta(max_length=MAX_BLOCKED)] | None


class Imp(Struct):
    id: Annotated[str, Meta(max_length=MAX_TEXT)] | int
    tagid: _Text = None


class Channel(Struct):
    """A site, an app or a screen."""

    cat: _Categories = None
    sectioncat: _Categories = None
    pagecat: _Categories = None
    search: Annotated[str, Meta(max_length=MAX_LONG_TEXT)] | None = None


class Device(Struct):
    devicetype: int | None = None
    lmt: _Flag = None
    dnt: _Flag = None


class UserExt(Struct):
    consent: _Tcf = None


class User(UserExt):
    id: _Text = None
    buyeruid: _Text = None
    ext: UserExt | None = None


class RegsExt(Struct):
    coppa: _Flag = None
    gdpr: _Flag = None
    gpc: _Flag = None
    gpp: str | None = None
    us_privacy: str | None = None


class Regs(RegsExt):
    ext: RegsExt | None = None


class BidRequest(Struct):
    """The parts that are read. Any others are ignored."""

    id: Annotated[str, Meta(max_length=MAX_TEXT)] | int
    imp: Annotated[list[Imp], Meta(min_length=1, max_length=MAX_IMPRESSIONS)]
    site: Channel | None = None
    app: Channel | None = None
    dooh: Channel | None = None
    device: Device | None = None
    user: User | None = None
    regs: Regs | None = None
    tmax: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    bcat: _Categories = None
    acat: _Categories = None
    cattax: int | None = None


class RankedImp(Struct):
    impid: str
    ranking: Ranking


class BidRankings(Struct):
    """Not a bid response: pricing is the bidder's."""

    id: str
    imp: list[RankedImp]


@calls.post("/openrtb")
async def rank_bid_request(call: Call, body: BidRequest, top: Top = 10) -> BidRankings:
    """Rank the active ads for each impression of an OpenRTB 2.6 bid request."""
    services = call.services
    requests = rank_requests(body, services.settings.api, services.taxonomies, top)
    rankings = await asyncio.gather(*(services.ranker.rank(own, call.arrived_s) for own in requests))
    ranked = [RankedImp(str(imp.id), ranking) for imp, ranking in zip(body.imp, rankings, strict=True)]
    return BidRankings(str(body.id), ranked)


def rank_requests(bid: BidRequest, settings: Api, taxonomies: Taxonomies, top: int) -> list[RankRequest]:
    channel, device = bid.site or bid.app or bid.dooh or Channel(), bid.device or Device()
    user = _texts([getattr(bid.user or User(), settings.openrtb_user)])
    cattax = bid.cattax or CONTENT_1
    blocked = taxonomies.with_descendants(_texts(bid.bcat), cattax)
    allowed = taxonomies.with_descendants(_texts(bid.acat), cattax) or None
    deadline_ms = min(settings.deadline_ms, max(int(bid.tmax * _SHARE_OF_TMAX), 1)) if bid.tmax else None
    contexts = ({"slot": imp.tagid, "device": _DEVICES.get(device.devicetype or 0)} for imp in bid.imp)
    return [
        RankRequest(
            user=user[0] if user else None,
            categories=_texts(channel.pagecat or channel.sectioncat or channel.cat)[:MAX_TAGS],
            context={name: str(value) for name, value in context.items() if value not in (None, "")},
            query=channel.search or None,
            blocked=blocked,
            allowed=allowed,
            privacy=_privacy(bid.user or User(), device, bid.regs or Regs()),
            top=top,
            deadline_ms=deadline_ms,
        )
        for context in contexts
    ]


def _privacy(user: User, device: Device, regs: Regs) -> Signals:
    """Before 2.6 these signals were extensions, where many exchanges still put them. Either place counts."""
    places = regs, regs.ext or RegsExt()
    # No GPP string is decoded, so any may hold a refusal.
    opted_out = any(_set(own.gpc) or own.gpp or (own.us_privacy or "")[2:3] in ("Y", "y") for own in places)
    return Signals(
        gdpr=any(_set(own.gdpr) for own in places),
        tcf=user.consent or (user.ext or UserExt()).consent or None,
        coppa=any(_set(own.coppa) for own in places),
        lmt=_set(device.lmt) or _set(device.dnt),
        gpc=opted_out,
    )


def _set(flag: _Flag) -> bool:
    """Whatever is not plainly off is on."""
    return flag not in (None, 0, "", "0", "false")


def _texts(values: list[_Text] | None) -> tuple[str, ...]:
    return tuple(str(value) for value in values or () if value not in (None, ""))
