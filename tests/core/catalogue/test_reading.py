import gzip
from datetime import date

import polars as pl
import pytest

from core.ads import Ad, Product
from core.catalogue import read_ads, read_products
from core.errors import ClickwakeError
from tests.cli import json_lines, refusal, run
from tests.live import T

AD = Ad(id="007", campaign="12", text="Größe; 运动鞋", keywords=("light", "cheap"), starts=T, paused=True)


def saved(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.csv",
            "id,campaign,text,keywords,starts,paused\n007,12,Größe; 运动鞋,light|cheap,2026-01-01,true",
        ),
        (
            "a.csv.gz",
            "\ufeffSpring ads\r\n\r\nAd ID;Campaign;Headline;Keywords;Start date;Active;Owner\r\n"
            '007;12.0;"Größe; 运动鞋";"[""light"",""cheap""]";2026/1/1;no;Kim\r\n;;;;;;\r\n',
        ),
        (
            "a.jsonl",
            '{"adId":"007","campaign":12,"text":"Größe; 运动鞋","keywords":["light","cheap"],'
            '"starts":1767225600,"ends":null,"paused":1}\n\n' * 2,
        ),
    ],
)
def test_ads_are_read_as_people_save_them(tmp_path, name, text):
    assert read_ads([saved(tmp_path / name, text)]) == [AD]


def test_parquet_and_a_table_of_one_known_column_are_read(tmp_path):
    row = {"id": "007", "campaign": 12, "text": AD.text, "keywords": list(AD.keywords), "paused": True}
    pl.DataFrame([row | {"starts": date(2026, 1, 1)}]).write_parquet(tmp_path / "a.parquet")
    assert read_ads([tmp_path / "a.parquet"]) == [AD]
    assert read_products([saved(tmp_path / "p.csv", "item;authors\nb1;Austen")]) == [Product(id="b1")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,text\n1,x", "a.csv, line 2: `campaign` is missing"),
        ("id,campaign\n1,c\n1,d", "line 3, column 1 ('id'): `id` repeats '1'"),
        ("id,campaign,ends\n1,c,01/02/2026", "line 2, column 3 ('ends'): `ends` could have the day"),
        ("id,campaign,starts,ends\n1,c,2026-01-01,2026-01-01", "`ends` must be after `starts`"),
        (f"id,campaign\n{'x' * 1025},c", "longer than 1,024"),
        ("1,c", "no header with columns such as id, campaign and text"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, words):
    with pytest.raises(ClickwakeError) as caught:
        read_ads([saved(tmp_path / "a.csv", text)])
    assert words in str(caught.value)


def test_an_import_is_all_or_nothing_and_a_listing_imports_again(tmp_path, database):
    def catalogue(*args):
        return run("catalogue", *args, settings=database).stdout

    good = saved(tmp_path / "good.csv", "id,campaign,ends\n1,c,2026-01-01\n2,d,")
    bad = saved(tmp_path / "bad.csv", "id,campaign\n3,")
    assert "bad.csv, line 2" in refusal("catalogue", "import-ads", good, bad, settings=database)
    assert catalogue("list", "ads") == ""
    assert "Imported 2 ads" in catalogue("import-ads", good)
    assert read_ads([saved(tmp_path / "listed.jsonl", catalogue("list", "ads"))]) == read_ads([good])
    assert "Deleted 1, and did not find 1" in refusal("catalogue", "delete", "ads", 1, 9, settings=database)
    catalogue("import-products", good)
    assert [len(json_lines(catalogue("list", kind))) for kind in ("ads", "products")] == [1, 2]
