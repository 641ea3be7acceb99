"""What the click head knows of an impression: its own values, and how the history bears on them.

Counts compare raw hashes, so they work for ads and categories that the model has never met.
"""

import numpy as np
from numpy.typing import NDArray

from core import steps as step
from core.dense import Floats
from core.jit import compiled
from core.steps import Indices, Words
from core.times import DAY_MS
from core.tokens import GAPS, NOT_FOUND, Int32s, gap
from core.vocabulary import AD, CAMPAIGN, CATEGORY, CONTEXT, Keys, Slots, find

# Past impressions are counted in groups, by what they share with this one.
_ALL, _SAME_AD, _SAME_CAMPAIGN, _SAME_CATEGORY, _SAME_CONTEXT = range(_GROUPS := 5)
# ... and with each one fading, over a minute, half an hour and a day.
_FADES_MS = (60_000, 1_800_000, DAY_MS)
_FADED = 3 * _GROUPS
_DWELL = _FADED + 3 * len(_FADES_MS)
_LONG_DWELLS_MS = (20_000, 60_000)
_USUAL_DWELL_MS = 30_000
COUNTS = _DWELL + 1 + len(_LONG_DWELLS_MS) + 5
# The only counts that depend on which ad is shown. They are 0 unless it, or its campaign, is `familiar`.
SAME_AD_COUNTS = range(3 * _SAME_AD, 3 * _SAME_AD + 3)
SAME_CAMPAIGN_COUNTS = range(3 * _SAME_CAMPAIGN, 3 * _SAME_CAMPAIGN + 3)

# An impression has one bag of weighted tokens for each of these.
AD_BAG, CAMPAIGN_BAG, CATEGORY_BAG, CONTEXT_BAG, HABIT_BAG, BROWSED_BAG, RELATED_BAG = range(BAGS := 7)
# Each part that a value can play has its own rows. Ads play only the last.
_SHOWN_IN, _LIFT_IN, _BROWSED, _RELATED, _OWN = range(5)

# A share or a rate is pulled towards its prior as if by this many more steps.
_PRIOR_STEPS = 3.0
# A count past the longest window that a recipe allows reads as that.
_LOGS = (np.log1p(np.arange(257)) / 2).astype(np.float32)


def bag_token_count(values: int, first_ad: int) -> int:
    return first_own_token(first_ad) + values


def first_own_token(first_ad: int) -> int:
    """An impression's own value has this token, plus its number."""
    return GAPS + _OWN * first_ad


@compiled
def _holds(words: Words, span: tuple[int, int], word: int) -> bool:
    # Spans are short. A loop that may stop early is not vectorized, which here would cost more than it saves.
    i = span[0]
    while i < span[1] and words[np.uint64(i)] != word:
        i += 1
    return i < span[1]


@compiled
def _overlap(words: Words, span: tuple[int, int], other: tuple[int, int]) -> bool:
    i = span[0]
    while i < span[1] and not _holds(words, other, words[np.uint64(i)]):
        i += 1
    return i < span[1]


@compiled
def count(
    words: Words, steps: Indices, start: Indices, links: Int32s, bounds: Int32s, impressions: Indices
) -> tuple[Floats, NDArray[np.bool_], Floats]:
    """Count each impression's history.

    Returns `[impressions, COUNTS]`; whether each step is browsing that shares a category with its
    impression; and for every context entry, how often it was shown and the lift in its click rate.
    """
    entries = 0
    for at in impressions:
        entries += step.end(words, at) - step.context(words, at)[0]
    counts = np.zeros((len(impressions), COUNTS), np.float32)
    related = np.zeros(len(links), np.bool_)
    habits = np.zeros((entries, 2), np.float32)
    clicked = _clicked(links, bounds)
    tallies = np.zeros((_GROUPS, 2), np.int64)
    entry = 0
    for row, own in enumerate(impressions):
        first, length = bounds[row], bounds[row + 1] - bounds[row]
        categories, context = step.categories(words, own), step.context(words, own)
        browsed = browsed_here = stray_clicks = 0
        tallies[:] = 0
        for i in range(length):
            stray_clicks += links[first + i] == NOT_FOUND
            at = steps[start[row] + i]
            near = _overlap(words, categories, step.categories(words, at))
            if step.kind(words, at) == step.BROWSE:
                related[first + i] = near
                browsed += 1
                browsed_here += near
            elif step.kind(words, at) == step.IMPRESSION:
                click = clicked[first + i]
                same_context = True
                for k in range(context[1] - context[0]):
                    held = _holds(words, step.context(words, at), words[context[0] + k])
                    habits[entry + k, 0] += held
                    habits[entry + k, 1] += held & click
                    same_context &= held
                same_ad = step.ad(words, at) == step.ad(words, own)
                same_campaign = step.campaign(words, at) == step.campaign(words, own)
                for group, member in enumerate((True, same_ad, same_campaign, near, same_context)):
                    tallies[group, 0] += member
                    tallies[group, 1] += member & click

        rate = tallies[_ALL, 1] / max(tallies[_ALL, 0], 1)
        for group in range(_GROUPS):
            described = _describe(tallies[group, 0], tallies[group, 1], 0.0 if group == _ALL else rate)
            counts[row, 3 * group], counts[row, 3 * group + 1], counts[row, 3 * group + 2] = described
        for _ in range(context[1] - context[0]):
            shown, clicks = habits[entry, 0], habits[entry, 1]
            habits[entry, 0], habits[entry, 1] = shown / (shown + _PRIOR_STEPS), _lift(shown, clicks, rate)
            entry += 1
        history = steps[start[row] : start[row] + length]
        _count_faded(
            words, history, clicked[first : first + length], step.ts(words, own), counts[row, _FADED:]
        )
        _count_dwell(words, history, tallies[_ALL, 0], counts[row, _DWELL:])
        counts[row, -5] = _log(stray_clicks)
        counts[row, -4] = _log(browsed)
        counts[row, -3] = _log(browsed_here)
        counts[row, -2] = browsed_here / (browsed + _PRIOR_STEPS)
        if length:
            idle_ms = step.ts(words, own) - step.ts(words, steps[start[row] + length - 1])
            counts[row, -1] = 2 - np.log1p(max(idle_ms, 0) / 1000) / 7
    return counts, related, habits


@compiled
def familiar(
    words: Words, steps: Indices, start: Indices, links: Int32s, bounds: Int32s
) -> tuple[Keys, Floats, Indices]:
    """The ads and campaigns that each history has shown.

    Returns their keys; the three counts that an impression of each would get for it; and the offsets
    that bound each history's.
    """
    clicked = _clicked(links, bounds)
    keys, tallies = np.empty(2 * len(links), np.int64), np.zeros((2 * len(links), 2), np.int64)
    counts, offsets = np.empty((len(keys), 3), np.float32), np.zeros(len(start) + 1, np.int64)
    found = 0
    for row in range(len(start)):
        shown = clicks = 0
        for i in range(bounds[row], bounds[row + 1]):
            at = steps[start[row] + i - bounds[row]]
            if step.kind(words, at) == step.IMPRESSION:
                shown += 1
                clicks += clicked[i]
                for key in (CAMPAIGN + step.campaign(words, at), AD + step.ad(words, at)):
                    keys[found], place = key, offsets[row]
                    while keys[place] != key:
                        place += 1
                    found = max(found, place + 1)
                    tallies[place, 0] += 1
                    tallies[place, 1] += clicked[i]
        for place in range(offsets[row], found):
            described = _describe(tallies[place, 0], tallies[place, 1], clicks / shown)
            counts[place, 0], counts[place, 1], counts[place, 2] = described
        offsets[row + 1] = found
    return keys[:found], counts[:found], offsets


@compiled
def _clicked(links: Int32s, bounds: Int32s) -> NDArray[np.bool_]:
    """Whether each step is an impression whose click is in the same history."""
    clicked = np.zeros(len(links), np.bool_)
    for row in range(len(bounds) - 1):
        for i in range(bounds[row], bounds[row + 1]):
            if links[i] != NOT_FOUND and links[i] != i - bounds[row]:
                clicked[bounds[row] + links[i]] = True
    return clicked


@compiled
def _describe(shown: int, clicks: int, rate: float) -> tuple[float, float, float]:
    """A group's three counts."""
    return _log(shown), _log(clicks), _lift(shown, clicks, rate)


@compiled
def _count_faded(
    words: Words, history: Indices, clicked: NDArray[np.bool_], now_ms: int, out: Floats
) -> None:
    """For each fade: how much was shown lately, how sure that makes a rate, and the rate."""
    for fade, fade_ms in enumerate(_FADES_MS):
        shown = clicks = 0.0
        for i, at in enumerate(history):
            if step.kind(words, at) == step.IMPRESSION:
                age = (now_ms - step.ts(words, at)) * (1 / fade_ms)
                # Much like exp(-age), and several times quicker.
                weight = 1 / (1 + age + age * age)
                shown += weight
                clicks += weight * clicked[i]
        out[3 * fade] = np.log1p(shown) / 2
        out[3 * fade + 1] = shown / (shown + 1)
        out[3 * fade + 2] = (2 * clicks - shown) / (shown + 1)


@compiled
def _count_dwell(words: Words, history: Indices, shown: int, out: Floats) -> None:
    """How long the user stays after a click, and how often an impression leads to a long stay."""
    total, timed = 0.0, 0
    for at in history:
        dwell_ms = step.dwell_ms(words, at) if step.kind(words, at) == step.CLICK else step.UNKNOWN_DWELL_MS
        if dwell_ms != step.UNKNOWN_DWELL_MS:
            total += np.log(np.float32((dwell_ms + 1000) / _USUAL_DWELL_MS))
            timed += 1
            for length, long_ms in enumerate(_LONG_DWELLS_MS):
                out[1 + length] += dwell_ms > long_ms
    out[0] = total / (timed + _PRIOR_STEPS)
    for length in range(len(_LONG_DWELLS_MS)):
        out[1 + length] *= 2 / (max(shown, timed) + _PRIOR_STEPS)


@compiled
def _log(count: int) -> float:
    return _LOGS[min(count, len(_LOGS) - 1)]  # type: ignore[no-any-return]


@compiled
def _lift(shown: float, clicks: float, rate: float) -> float:
    return 3 * (clicks - shown * rate) / (shown + _PRIOR_STEPS)


@compiled
def fill_bags(
    words: Words,
    steps: Indices,
    start: Indices,
    bounds: Int32s,
    impressions: Indices,
    related: NDArray[np.bool_],
    habits: Floats,
    slots: Slots,
    first_ad: int,
) -> tuple[Int32s, Floats, Int32s]:
    """The tokens of every impression's `BAGS` bags, their weights, and the offsets that bound each bag."""
    size = 0
    for row, own in enumerate(impressions):
        size += 3 * (step.end(words, own) - own)
        for i in range(bounds[row + 1] - bounds[row]):
            first, last = step.categories(words, steps[start[row] + i])
            size += 2 * (last - first)
    tokens, weights = np.empty(size, np.int32), np.empty(size, np.float32)
    offsets = np.zeros(len(impressions) * BAGS + 1, np.int32)

    def put(count: int, part: int, key: int, weight: float) -> int:
        number = find(slots, key)
        tokens[count], weights[count] = GAPS + part * first_ad + number, weight
        return count + (number >= 0)

    count = entry = 0
    for row, own in enumerate(impressions):
        ends, length = row * BAGS + 1, bounds[row + 1] - bounds[row]
        categories, context = step.categories(words, own), step.context(words, own)
        offsets[ends + AD_BAG] = count = put(count, _OWN, AD + step.ad(words, own), 1.0)
        offsets[ends + CAMPAIGN_BAG] = count = put(count, _OWN, CAMPAIGN + step.campaign(words, own), 1.0)
        for word in range(categories[0], categories[1]):
            count = put(count, _OWN, CATEGORY + words[word], 1 / (categories[1] - categories[0]))
        offsets[ends + CATEGORY_BAG] = count
        for word in range(context[0], context[1]):
            count = put(count, _OWN, CONTEXT + words[word], 1.0)
        offsets[ends + CONTEXT_BAG] = count

        for word in range(context[0], context[1]):
            count = put(count, _SHOWN_IN, CONTEXT + words[word], habits[entry, 0])
            count = put(count, _LIFT_IN, CONTEXT + words[word], habits[entry, 1])
            entry += 1
        tokens[count], weights[count] = 0, 1.0
        if length:
            tokens[count] = gap(step.ts(words, own) - step.ts(words, steps[start[row] + length - 1]))
        offsets[ends + HABIT_BAG] = count = count + 1

        for bag, part in ((BROWSED_BAG, _BROWSED), (RELATED_BAG, _RELATED)):
            opened, pages = count, 0
            for i in range(length):
                at = steps[start[row] + i]
                if related[bounds[row] + i] if bag == RELATED_BAG else step.kind(words, at) == step.BROWSE:
                    pages += 1
                    first, last = step.categories(words, at)
                    for word in range(first, last):
                        count = put(count, part, CATEGORY + words[word], 1.0)
            for i in range(opened, count):
                weights[i] = 2 / (pages + _PRIOR_STEPS)
            offsets[ends + bag] = count
    return tokens[:count], weights[:count], offsets
