from hypothesis import given
from hypothesis import strategies as st

from core.ads import Ad
from core.pool import Pool

T = 1_767_225_600_000
IDS = st.sampled_from("abcdefghijklmnop")
CATEGORIES = st.lists(st.sampled_from("wxyz"), max_size=2)
TIMES = st.integers(T, T + 3)
ADS = st.builds(
    Ad,
    id=IDS,
    campaign=st.just("c"),
    categories=CATEGORIES.map(tuple),
    starts=st.none() | st.integers(T, T + 1),
    ends=st.none() | st.integers(T + 2, T + 3),
    paused=st.booleans(),
)
CHANGES = st.lists(st.tuples(st.lists(ADS, max_size=12), st.lists(IDS, max_size=2)), max_size=4)


def may_show(ad, now_ms, blocked):
    running = (ad.starts or now_ms) <= now_ms < (ad.ends or now_ms + 1)
    return running and not ad.paused and blocked.isdisjoint(ad.categories)


@given(CHANGES, TIMES, CATEGORIES.map(frozenset), st.lists(IDS))
def test_only_active_and_unblocked_ads_are_eligible_before_and_after_changes(changes, now_ms, blocked, ids):
    pools = [(Pool(), {})]
    for put, deleted in changes:
        pool, ads = pools[-1]
        kept = {name: ad for name, ad in ads.items() if name not in deleted}
        pools.append((pool.changed(put, deleted), kept | {ad.id: ad for ad in put}))

    for pool, ads in pools:
        expected = {ad for ad in ads.values() if may_show(ad, now_ms, blocked)}
        found = [pool.ads[row] for row in pool.eligible(now_ms, blocked)]
        assert (set(found), len(found)) == (expected, len(expected))
        among, unknown = pool.find(ids)
        assert unknown == [name for name in dict.fromkeys(ids) if name not in ads]
        chosen = [pool.ads[row].id for row in pool.eligible(now_ms, blocked, among)]
        assert sorted(chosen) == sorted(ad.id for ad in expected if ad.id in ids)
        if pool.period(now_ms) == pool.period(T):
            assert pool.eligible(now_ms).tolist() == pool.eligible(T).tolist()
        assert 3 * len(pool.ads) <= 4 * len(pool)
