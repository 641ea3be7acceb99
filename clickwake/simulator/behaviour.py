"""How simulated users browse, and what their past does to their odds of clicking.

Arrays hold one entry per page view, user by user and in time order within a user.
User `u` has the views from `bounds[u]` up to `bounds[u + 1]`.
"""

import numpy as np
from numpy.typing import NDArray

from clickwake.simulator.catalogue import PAGES_PER_TOPIC, SHOPPING, TOPIC_COUNT
from core.jit import compiled

NO_AD = -1

_ACTIVITY_TAIL = 2.5  # the exponent of the power law that history lengths follow
_VIEWS_PER_SESSION = 8
_MEAN_GAP_MS = 40_000
_KEEP_TOPIC = 0.55  # from one page of a session to the next
_PICK_FAVOURITE = 0.25  # when a topic is chosen afresh
_DRIFT = 0.02  # the chance, at each page, of a new favourite

_INTEREST_KEPT = 0.55  # of what earlier pages count for, at each new page
_TASTE_KEPT = 0.9
_FATIGUE_KEPT = 0.85
_AFFINITY_WEIGHT = 4.0
_SHOPPING_WEIGHT = 2.4
_FATIGUE_WEIGHT = 0.5


def draw_bounds(rng: np.random.Generator, users: int, views: int) -> NDArray[np.int64]:
    """Share out the views, giving every user at least one if there are enough."""
    least = min(1, views // users)
    activity = rng.pareto(_ACTIVITY_TAIL, users)
    lengths = least + rng.multinomial(views - least * users, activity / activity.sum())
    return np.concatenate(([0], np.cumsum(lengths)))


def draw_session_starts(rng: np.random.Generator, bounds: NDArray[np.int64]) -> NDArray[np.bool_]:
    starts = rng.random(int(bounds[-1])) < 1 / _VIEWS_PER_SESSION
    starts[bounds[bounds < bounds[-1]]] = True
    return starts


@compiled
def draw_times_ms(
    rng: np.random.Generator, bounds: NDArray[np.int64], starts: NDArray[np.bool_], span_ms: int
) -> NDArray[np.int64]:
    """Scatter each user's sessions over the span. No two views of a user share a millisecond."""
    times_ms = np.empty(len(starts), np.int64)
    for user in range(len(bounds) - 1):
        first, end = bounds[user], bounds[user + 1]
        free_ms = span_ms - (end - first)
        busy_ms = 0.0
        for view in range(first, end):
            busy_ms += rng.exponential(_MEAN_GAP_MS)
            times_ms[view] = int(busy_ms)
        # The heaviest users read faster, so that their sessions fit.
        pace = min(1.0, free_ms / 2 / (busy_ms + 1))
        sessions_left = starts[first:end].sum()
        idle_share = 0.0
        for view in range(first, end):
            if starts[view]:
                # The least of the remaining uniform draws, which saves sorting them.
                idle_share += (1 - idle_share) * (1 - rng.random() ** (1 / sessions_left))
                sessions_left -= 1
            idle_ms = idle_share * (free_ms - pace * busy_ms)
            times_ms[view] = int(idle_ms + pace * times_ms[view]) + view - first
    return times_ms


@compiled
def draw_pages(
    rng: np.random.Generator, bounds: NDArray[np.int64], starts: NDArray[np.bool_]
) -> NDArray[np.uint8]:
    """Walk each user through short runs of one topic, leaning to a favourite that drifts."""
    pages = np.empty(len(starts), np.uint8)
    favourite = topic = 0
    for user in range(len(bounds) - 1):
        for view in range(bounds[user], bounds[user + 1]):
            if view == bounds[user] or rng.random() < _DRIFT:
                favourite = int(rng.random() * TOPIC_COUNT)
            if starts[view] or rng.random() >= _KEEP_TOPIC:
                topic = favourite if rng.random() < _PICK_FAVOURITE else int(rng.random() * TOPIC_COUNT)
            pages[view] = topic * PAGES_PER_TOPIC + int(rng.random() * PAGES_PER_TOPIC)
    return pages


@compiled
def tastes(
    bounds: NDArray[np.int64], pages: NDArray[np.uint8], ads: NDArray[np.int32], anonymous: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """`[impressions, topics]`: each topic's share of the user's earlier pages, fading slowly."""
    shares = np.zeros(((ads != NO_AD).sum(), TOPIC_COUNT), np.float32)
    impression = 0
    for user in range(len(bounds) - 1):
        read = np.zeros(TOPIC_COUNT)
        for view in range(bounds[user], bounds[user + 1]):
            if not anonymous[view]:
                if ads[view] != NO_AD:
                    for topic in range(TOPIC_COUNT):
                        shares[impression, topic] = read[topic] / max(read.sum(), 1)
                read *= _TASTE_KEPT
                read[pages[view] // PAGES_PER_TOPIC] += 1
            impression += ads[view] != NO_AD
    return shares


@compiled
def history_log_odds(
    bounds: NDArray[np.int64],
    pages: NDArray[np.uint8],
    ads: NDArray[np.int32],
    anonymous: NDArray[np.bool_],
    ad_campaign: NDArray[np.int64],
    ad_topic: NDArray[np.int64],
) -> NDArray[np.float64]:
    """What a user's earlier views add to the log-odds of each impression.

    Anonymous views neither use the history nor join it, so the result follows from the events alone.
    """
    log_odds = np.zeros(len(pages))
    interest = np.empty(TOPIC_COUNT)
    # A campaign's fatigue is kept as of its last showing, so a view costs the same however many there are.
    fatigue = np.zeros(ad_campaign[-1] + 1)
    shown_at = np.full(len(fatigue), -1)
    step = 0
    for user in range(len(bounds) - 1):
        interest[:] = 0
        first_step = step
        for view in range(bounds[user], bounds[user + 1]):
            if anonymous[view]:
                continue
            if ads[view] != NO_AD:
                campaign = ad_campaign[ads[view]]
                tired = 0.0
                if shown_at[campaign] >= first_step:
                    tired = fatigue[campaign] * _FATIGUE_KEPT ** float(step - shown_at[campaign])
                log_odds[view] = (
                    _AFFINITY_WEIGHT * interest[ad_topic[ads[view]]]
                    + _SHOPPING_WEIGHT * interest[SHOPPING]
                    - _FATIGUE_WEIGHT * tired
                )
                fatigue[campaign], shown_at[campaign] = tired + 1, step
            interest *= _INTEREST_KEPT
            interest[pages[view] // PAGES_PER_TOPIC] += 1 - _INTEREST_KEPT
            step += 1
    return log_odds
