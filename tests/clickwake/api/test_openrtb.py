import json
from pathlib import Path

import msgspec
import pytest
from fastapi import HTTPException
from hypothesis import given
from hypothesis import strategies as st

from clickwake.api.openrtb import BidRequest, rank_requests
from clickwake.api.taxonomies import Taxonomies
from core.consent import Rules
from core.errors import ClickwakeError
from core.settings.api import Api
from tests.tcf_strings import VENDOR, tcf

PUBLISHED = Path(__file__).parents[4] / "shared/data"
published = pytest.mark.skipif(not PUBLISHED.exists(), reason="IAB Tech Lab's files are not shipped")


def read(fields, taxonomies=None, **settings):
    bid = msgspec.json.decode(json.dumps({"id": "b", "imp": [{"id": "1"}]} | fields), type=BidRequest)
    return rank_requests(bid, Api(**settings), Taxonomies(taxonomies or {}), 3)


def test_each_impression_becomes_a_request_with_its_own_slot():
    first, second = read(
        {
            "imp": [{"id": "1", "tagid": "top", "banner": {"w": 728}}, {"id": 2, "tagid": ""}],
            "site": {"cat": ["IAB1"], "pagecat": ["IAB17", "IAB17-2"], "search": "boots"},
            "device": {"devicetype": 4},
            "user": {"id": 17, "buyeruid": "ours"},
        }
    )
    assert (first.user, first.categories, first.query) == ("17", ("IAB17", "IAB17-2"), "boots")
    assert (first.context, second.context) == ({"slot": "top", "device": "mobile"}, {"device": "mobile"})


def test_the_buyers_id_is_used_where_that_is_set_and_never_mixed_with_the_exchanges():
    users = {"id": "theirs", "buyeruid": "ours"}, {"id": "theirs"}
    assert [read({"user": user}, openrtb_user="buyeruid")[0].user for user in users] == ["ours", None]


@pytest.mark.parametrize(("tmax", "deadline_ms"), [(None, None), (0, None), (1, 1), (120, 60), (5000, 100)])
def test_half_of_tmax_is_left_to_the_bidder(tmax, deadline_ms):
    assert read({"tmax": tmax})[0].deadline_ms == deadline_ms


@pytest.mark.parametrize(
    ("fields", "refuses"),
    [
        ({}, False),
        ({"regs": {"coppa": 0, "gdpr": 0, "gpp": "", "us_privacy": "1YNN", "ext": {"gpc": "0"}}}, False),
        ({"regs": None, "device": {"lmt": False, "dnt": None}, "user": {"consent": ""}}, False),
        ({"regs": {"gdpr": 1}, "user": {"consent": tcf()}}, False),
        ({"regs": {"ext": {"gdpr": 1}}, "user": {"ext": {"consent": tcf()}}}, False),
        ({"regs": {"gdpr": 1}, "user": {"consent": tcf()[:20]}}, True),
        ({"regs": {"gdpr": 1}}, True),
        ({"regs": {"gdpr": 0, "ext": {"gdpr": "1"}}}, True),
        ({"regs": {"coppa": 1}}, True),
        ({"regs": {"ext": {"gpc": "1"}}}, True),
        ({"regs": {"us_privacy": "1YYN"}}, True),
        ({"regs": {"ext": {"us_privacy": "1yyn"}}}, True),
        ({"regs": {"gpp": "DBABTA~1YNN", "gpp_sid": [6]}}, True),
        ({"regs": {"ext": {"gpp": "DBAA"}}, "user": {"consent": tcf()}}, True),
        ({"device": {"lmt": 1}}, True),
        ({"device": {"dnt": 1}}, True),
    ],
)
def test_any_refusing_signal_counts_wherever_the_exchange_puts_it(fields, refuses):
    assert Rules(tcf_vendor_id=VENDOR).refuses(read(fields)[0].privacy) == refuses


def test_a_blocked_parent_blocks_its_children_and_nothing_else():
    blocked = read({"bcat": ["IAB1", "IAB7-3"]})[0].blocked
    assert {"IAB1", "IAB1-7", "IAB7-3"} <= blocked
    assert not {"IAB10", "IAB17-1", "IAB7", "IAB7-39"} & blocked


def test_cattax_chooses_the_taxonomy_and_one_that_is_not_known_is_refused(tmp_path):
    path = tmp_path / "content.tsv"
    path.write_text("A title\t\t\nUnique ID\tParent\tName\n1\t\tCars\n2\t1\tVans\nx3\t2\tBig\n4\t\tArt\n")
    assert read({"bcat": [1], "cattax": 6}, {6: path})[0].blocked == {"1", "2", "x3"}
    assert read({"cattax": 7}, {6: path})[0].blocked == set()
    with pytest.raises(HTTPException, match=r"cattax 7\. Add that taxonomy's file"):
        read({"bcat": ["1"], "cattax": 7}, {6: path})


def test_a_file_that_is_no_taxonomy_is_refused(tmp_path):
    (tmp_path / "flat.csv").write_text("Unique ID,Parent\n1,\n2,\n")
    with pytest.raises(ClickwakeError, match=r"flat\.csv: no category has a parent"):
        Taxonomies({6: tmp_path / "flat.csv"})


@given(st.dictionaries(st.integers(1, 12), st.integers(1, 12), min_size=1), st.sets(st.integers(1, 12)))
def test_a_category_is_blocked_just_when_it_or_an_ancestor_is_even_in_a_loop(tmp_path_factory, parents, bcat):
    path = tmp_path_factory.getbasetemp() / "parents.csv"
    path.write_text("unique_id;parent id\n" + "".join(f"{own};{up}\n" for own, up in parents.items()))

    def lineage(category):
        return {category, *(category := parents.get(category, category) for _ in range(12))}

    expected = {str(category) for category in range(1, 13) if lineage(category) & bcat}
    assert Taxonomies({6: path}).with_descendants(list(map(str, bcat)), 6) == expected


@published
def test_the_specifications_examples_are_read_as_they_are():
    bids = [json.loads(path.read_text()) for path in sorted((PUBLISHED / "openrtb").glob("*.json"))]
    requests = [read(bid)[0] for bid in bids]
    assert [request.user for request in requests] == [bid["user"]["id"] for bid in bids]
    assert requests[2].categories == ("IAB15", "IAB15-10")
    assert {"IAB25-3", "IAB7-39"} <= requests[2].blocked
    assert requests[3].deadline_ms == 60


@published
def test_the_published_taxonomies_are_read_as_they_are():
    paths = {6: "Content_Taxonomy_2.2.tsv.gz", 9: "Content_Taxonomy_3.1.tsv.gz"}
    taxonomies = Taxonomies({cattax: PUBLISHED / "iab" / name for cattax, name in paths.items()})
    assert {"2", "3", "4"} <= taxonomies.with_descendants(["1"], 6)
    assert "151" in taxonomies.with_descendants(["150"], 9) - taxonomies.with_descendants(["1"], 9)
