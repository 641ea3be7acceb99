import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.ads import Ad
from core.words import MAX_OWN_KEYWORDS, keywords_of, split


def terms(text):
    return [word.term for word in split(text)]


def own_keywords(text):
    return keywords_of(Ad(id="a", campaign="c", text=text))


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Don't miss 2.5% off, today.Only!", ["Don't", "miss", "2.5", "off", "today", "Only"]),
        ("免费退货。5G手机", ["免费", "费退", "退货", "5G", "手机"]),
        ("鞋 𠮷野家", ["鞋", "𠮷野", "野家"]),
        ("軽量のランニングシューズ", ["軽量", "の", "ランニングシューズ"]),
        ("ที่นี่ฟรี", ["ที่นี่", "นี่ฟ", "ฟรี"]),
        ("मुफ़्त शिपिंग।", ["मुफ़्त", "शिपिंग"]),
        ("شَحْن مَجَّانِي، الآن", ["شَحْن", "مَجَّانِي", "الآن"]),
        ("무료 배송", ["무료", "배송"]),
        ("Acme™ ☀️ sale", ["Acme", "sale"]),
    ],
)
def test_each_word_keeps_its_place_in_the_text(text, written):
    assert [text[word.start : word.end] for word in split(text)] == written


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("STRASSE", "Straße"),
        ("\uff33\uff41\uff4c\uff45 \uff15", "sale 5"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("o\ufb03ce", "of\u00adfice"),
        (unicodedata.normalize("NFD", "Café 배송 ガイド"), "café 배송 ガイド"),
        ("شَحْن", "شحـن"),
        ("don\u2019t", "don't"),
    ],
)
def test_spellings_of_one_word_share_a_term(one, other):
    assert terms(one) == terms(other) != []


@given(st.text())
def test_any_text_gives_ordered_places_and_keywords_that_it_contains(text):
    words = list(split(text))
    assert all(word.term and 0 <= word.start < word.end <= len(text) for word in words)
    assert [word.start for word in words] == sorted({word.start for word in words})
    keywords = own_keywords(text or None)
    assert len(keywords) <= MAX_OWN_KEYWORDS
    assert all(keyword in text for keyword in keywords)


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("Trail shoes: 30% off, free returns. FREE RETURNS!", ("Trail shoes", "30% off", "free returns")),
        (
            "Light boots for the wet season with a $1,000.50 prize",
            ("Light boots", "wet season", "$1,000.50 prize"),
        ),
        ("登山背包\uff1a次日送达\uff0c五年质保。", ("登山背包", "次日送达", "五年质保")),
        ("丈夫なシューズが今だけ送料無料", ("丈夫", "シューズ", "送料無料")),
        ("!!! ☀️", ()),
        (None, ()),
    ],
)
def test_an_ad_without_keywords_takes_phrases_from_its_text(text, keywords):
    assert own_keywords(text) == keywords


def test_an_ads_own_keywords_come_before_its_text():
    assert keywords_of(Ad(id="a", campaign="c", text="Other words", keywords=("b", "a", "b"))) == ("b", "a")
