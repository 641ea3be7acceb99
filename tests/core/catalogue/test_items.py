import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from core.ads import Ad, Product
from core.catalogue import Catalogue, Changes, versions
from core.errors import ClickwakeError, OutageError
from core.mysql import Database
from core.settings import Settings


def ad(id, campaign="c", **fields):
    return Ad(id=id, campaign=campaign, **fields)


@pytest.fixture
def mysql(database):
    with closing(Database(Settings.model_construct().replace(database).mysql)) as mysql:
        yield mysql


def test_ids_are_opaque_in_any_script_and_page_in_order(catalogue):
    ids = ["a", "A", "a ", "á", "a\0", "%s", "'; --\\", "运动鞋", "😀" * 1024, "😀" * 1023 + "x"]
    catalogue.ads.put(ad(id, campaign=id) for id in ids)
    assert [catalogue.ads.get(id) for id in ids] == [ad(id, campaign=id) for id in ids]
    assert all(len(catalogue.ads.page(campaign=id).items) == 1 for id in ids)
    seen, after = [], None
    while (page := catalogue.ads.page(after, 3)).next:
        seen, after = seen + page.items, page.next
    listed = [item.id for item in seen + page.items]
    assert (listed[:8], sorted(listed)) == (sorted(ids)[:8], sorted(ids))
    assert catalogue.ads.delete([ids[-1], "A", "none"]) == 2
    assert (catalogue.ads.count(), catalogue.ads.get("A"), catalogue.products.get("a")) == (8, None, None)


def test_search_takes_words_as_they_are_in_either_case(catalogue):
    catalogue.ads.put([ad("1", text="Große Schuhe, 50% off"), ad("2", "d", keywords=("运动鞋", "off"))])
    catalogue.products.put([Product(id="b1", title="Twilight")])

    def found(search, **more):
        return [item.id for item in catalogue.ads.page(search=search, **more).items]

    assert [found(words) for words in ("OFF", "off GROSSE", "%", "_", "动")] == [
        ["1", "2"],
        ["1"],
        ["1"],
        [],
        ["2"],
    ]
    assert found("off", campaign="d") == ["2"]
    assert len(catalogue.products.page(search="twi").items) == 1


def test_a_bad_item_stores_none_of_its_batch(catalogue):
    with pytest.raises(ClickwakeError, match="'2' cannot be stored"):
        catalogue.ads.put([ad("1"), ad("2", campaign="")])
    assert catalogue.ads.count() == 0


def test_changes_give_each_put_and_deletion_once(catalogue):
    catalogue.ads.put([ad("1"), ad("2"), ad("3")])
    first = catalogue.changes()
    assert (first.whole, len(first.ads)) == (True, 3)
    assert catalogue.changes(first.cursor) == Changes(first.cursor)
    catalogue.ads.delete(["2", "3"])
    catalogue.ads.put([ad("1"), ad("3", paused=True)])
    catalogue.products.put([Product(id="2")])
    later = catalogue.changes(first.cursor)
    assert later == Changes(later.cursor, False, [ad("3", paused=True)], [Product(id="2")], ["2"], [])


def test_a_cursor_that_is_lost_or_a_day_behind_gets_the_whole(catalogue, monkeypatch):
    catalogue.ads.put([ad("1")])
    old = catalogue.changes().cursor
    assert catalogue.changes(old + 1).whole
    assert catalogue.changes(old - 1).whole
    monkeypatch.setattr(versions, "_KEPT_US", 1)
    catalogue.ads.put([ad("2")])
    assert not catalogue.changes(old).whole
    catalogue.ads.delete(["1"])
    assert (catalogue.changes(old).whole, catalogue.changes(old).ads) == (True, [ad("2")])


def test_a_quick_change_cannot_overtake_a_slow_one_and_hide_it(catalogue, mysql):
    catalogue.ads.put([ad("first")])
    cursor = catalogue.changes().cursor
    quick = threading.Thread(target=catalogue.ads.put, args=([ad("quick")],))
    with versions.changing(mysql, {catalogue.ads.table: ["slow"]}):
        quick.start()
        quick.join(0.3)
        assert catalogue.changes(cursor) == Changes(cursor)
    quick.join()
    later = catalogue.changes(cursor)
    assert (later.ads, later.deleted_ads) == ([ad("quick")], ["slow"])


def test_a_follower_misses_nothing_that_many_threads_write(catalogue):
    held, cursor = set(), None
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(catalogue.ads.put, [ad(str(n))]) for n in range(40)]
        finished = False
        while not finished:
            finished = all(write.done() for write in writes)
            changes = catalogue.changes(cursor)
            held, cursor = held | {item.id for item in changes.ads}, changes.cursor
    assert len(held) == 40


def test_a_dropped_connection_is_replaced_and_a_silent_port_is_an_outage(catalogue, mysql, dead_database):
    catalogue.ads.put([ad("1")])
    others = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
    for (connection,) in mysql.query(others):
        mysql.query("KILL %s", connection)
    assert catalogue.ads.count() == 1
    silent = Settings.model_construct().replace(dead_database)
    with pytest.raises(OutageError):
        Catalogue(silent).changes()
