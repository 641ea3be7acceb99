"""What the simulated ads say, what users search for, and which selling points attract whom."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickwake.simulator.catalogue import SHOPPING, TOPIC_COUNT, TOPICS
from clickwake.simulator.phrases import GOODS, MODIFIERS, POINTS, POINTS_PER_THEME, Language
from clickwake.simulator.traffic import Traffic
from core.ads import Ad

NOTHING = -1

_CANDIDATES = 5  # keywords of an ad, each of another theme
_IN_TEXT = 2
_SHOWN = 2
_CHINESE_EVERY = 6  # campaigns
_QUERY_SHARE = 0.7  # of impressions
_MODIFIED_SHARE = 0.7  # of queries

_APPEAL_DEVIATION = 0.15
_TASTE_WEIGHT = 2.0
_QUERY_WEIGHT = 0.9


class Copy(NamedTuple):
    """One entry per ad. Selling points are numbered theme by theme, and there is a theme for each topic."""

    language: NDArray[np.int64]
    goods: NDArray[np.int64]
    candidates: NDArray[np.int64]
    """`[ads, _CANDIDATES]`. The first `_IN_TEXT` are in its text."""
    appeal: NDArray[np.float64]
    """By selling point: what it adds to the log-odds for anybody."""

    def keyword(self, ad: int, point: int) -> str:
        return POINTS[self._language(ad)][point]

    def query(self, ad: int, modifier: int) -> str:
        language = self._language(ad)
        goods = GOODS[language][int(self.goods[ad])]
        if modifier == len(MODIFIERS[language]):
            return goods
        return f"{MODIFIERS[language][modifier]}{' ' * (language == 'en')}{goods}"

    def text(self, ad: int) -> str:
        goods = GOODS[self._language(ad)][self.goods[ad]]
        first, second = (self.keyword(ad, point) for point in self.candidates[ad, :_IN_TEXT])
        if self._language(ad) == "zh":
            return f"{goods}\uff1a{first}\uff0c{second}。{('立即选购', '了解更多', '欢迎咨询')[ad % 3]}"
        closing = ("Shop now", "See the range", "Find yours today")[ad % 3]
        return f"{goods.capitalize()}: {first}, {second}. {closing}"

    def _language(self, ad: int) -> Language:
        return "zh" if self.language[ad] else "en"


class Wordings(NamedTuple):
    """One entry per impression."""

    modifier: NDArray[np.int8]
    """Of its query. One past the last means a query without, and `NOTHING` no query."""
    shown: NDArray[np.int8]
    """`[impressions, _SHOWN]`: its selling points, or `NOTHING`."""
    attraction: NDArray[np.float32]
    """`[impressions, _CANDIDATES]`: what each of its ad's candidates would add to the log-odds."""


def make_copy(traffic: Traffic) -> Copy:
    # As the rest of an ad, its copy ignores the traffic's seed.
    rng = np.random.default_rng([0, 1])
    appeal = rng.normal(0, _APPEAL_DEVIATION, TOPIC_COUNT * POINTS_PER_THEME)
    campaign = np.arange(traffic.campaigns * traffic.ads_per_campaign) // traffic.ads_per_campaign
    draws = rng.random((len(campaign), TOPIC_COUNT + _CANDIDATES))
    themes = draws[:, :TOPIC_COUNT].argsort(axis=1)[:, :_CANDIDATES]
    candidates = themes * POINTS_PER_THEME + (draws[:, TOPIC_COUNT:] * POINTS_PER_THEME).astype(np.int64)
    goods_per_topic = len(GOODS["en"]) // SHOPPING
    goods = campaign % SHOPPING * goods_per_topic + campaign // SHOPPING % goods_per_topic
    return Copy((campaign % _CHINESE_EVERY == 2).astype(np.int64), goods, candidates, appeal)


def catalogue_ads(traffic: Traffic, copy: Copy) -> list[Ad]:
    topics = list(TOPICS.items())
    ads = []
    for ad, candidates in enumerate(copy.candidates.tolist()):
        campaign = ad // traffic.ads_per_campaign
        topic, children = topics[campaign % SHOPPING]
        ads.append(
            Ad(
                id=f"a{ad}",
                campaign=f"c{campaign}",
                text=copy.text(ad),
                keywords=tuple(copy.keyword(ad, point) for point in candidates),
                categories=(f"{topic}-{children[campaign // SHOPPING % len(children)]}",),
            )
        )
    return ads


def draw_wordings(
    traffic: Traffic, copy: Copy, ads: NDArray[np.int32], tastes: NDArray[np.float32]
) -> tuple[Wordings, NDArray[np.float32]]:
    """For impressions of these ads to users of these tastes. Also what each adds to the log-odds."""
    rng, count, modifiers = np.random.default_rng([traffic.seed, 1]), len(ads), len(MODIFIERS["en"])
    modifier = rng.integers(modifiers, size=count, dtype=np.int8)
    modifier[rng.random(count) >= _MODIFIED_SHARE] = modifiers
    modifier[rng.random(count) >= _QUERY_SHARE] = NOTHING

    candidates = copy.candidates[ads]
    themes = candidates // POINTS_PER_THEME
    attraction = (
        copy.appeal[candidates]
        + _TASTE_WEIGHT * np.take_along_axis(tastes - tastes.mean(axis=1, keepdims=True), themes, axis=1)
        + _QUERY_WEIGHT * (themes == (modifier // (modifiers // TOPIC_COUNT))[:, None])
    ).astype(np.float32)

    # An impression shows the selling points of its ad's text, unless others are drawn in their place.
    places = rng.random(candidates.shape, np.float32).argsort(axis=1)[:, :_SHOWN]
    plain = rng.random(count) >= traffic.keyword_share
    places[plain] = np.arange(_IN_TEXT)
    shown = np.where(plain[:, None], NOTHING, np.take_along_axis(candidates, places, axis=1)).astype(np.int8)
    return Wordings(modifier, shown, attraction), np.take_along_axis(attraction, places, axis=1).sum(axis=1)
