"""Folders such as lang=en, as pyarrow, Spark and polars write them."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

NULL = "__HIVE_DEFAULT_PARTITION__"
ROWS = [
    {"x": 1, "lang": "a/b c=é", "year": 2},
    {"x": 2, "lang": "de", "year": 2},
    {"x": 3, "lang": "de", "year": 10},
    {"x": 4, "lang": None, "year": None},
]


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def by_x(records):
    return sorted(records, key=lambda record: record["x"])


@pytest.fixture
def table(inline):
    pq.write_to_dataset(pa.Table.from_pylist(ROWS), "d", partition_cols=["lang", "year"])
    for path in ("d/_SUCCESS", "d/lang=de/_temporary/0/a.parquet", "d/lang=de/year=2/.a.crc"):
        put(path, "x")


def test_folders_become_columns(inline, table):
    result = inline("concat d")
    assert result.records == [ROWS[3], *ROWS[:3]] and not result.stderr
    assert by_x(dscli.read("d")) == ROWS
    inline("concat d -o a.parquet")
    assert by_x(pq.read_table("a.parquet").to_pylist()) == ROWS
    assert inline("filter d --where year==10").records == [ROWS[2]]
    assert inline("concat d --fields year").records == [{"year": y} for y in (None, 2, 2, 10)]
    assert inline("concat t=d --fields t/x,t/lang").records[3] == {"t": {"x": 3, "lang": "de"}}
    assert inline("concat d/lang=de").records == [{"x": 2, "year": 2}, {"x": 3, "year": 10}]
    assert inline("count d --fast").text == "4\n"
    assert inline("check d --write-lock a.lock").text.startswith("ok: 4 records in 4 files")
    inline("check d --lock a.lock")
    assert "lang" in inline("inspect d").text


def test_a_glob_gives_the_columns_from_its_first_wildcard_on(inline, table):
    for pattern in ("d/*/year=*/*.parquet", "d/**/*.parquet", "d/*"):
        assert by_x(inline(f"concat {pattern} --strict").records) == ROWS
    assert inline("concat d/lang=de/*/*").records == [{"x": 2, "year": 2}, {"x": 3, "year": 10}]
    assert "do not get the column year" in inline("count", *Path("d/lang=de").glob("y*")).stderr
    inline("check", *Path("d").glob("*/y*/*.parquet"), "--write-lock", "a.lock")
    inline("check d/*/y*/*.parquet --lock a.lock")


@pytest.mark.parametrize(
    ("names", "options", "values"),
    [
        (["1", "2.5", "-3", NULL], "", [1, 2.5, -3, None]),
        (["1", "2.50", "NULL"], "", ["1", "2.50", "NULL"]),
        (["1.1", "1.10"], "", ["1.1", "1.10"]),
        (["1", "1.0"], "", ["1", "1.0"]),
        (["1000", "1e3"], "", ["1000", "1e3"]),
        (["01", "10"], "", ["01", "10"]),
        (["01", "10", ""], "--cast k=int8", [1, 10, None]),
        (["1.50", "2"], "--cast k=string", ["1.50", "2"]),
        ([NULL, "False", "true"], "", [None, False, True]),
        (["True", "true"], "", ["True", "true"]),
        (["", "1", NULL], "", ["", "1", None]),
        (["%FF", "1", "NA"], "", ["%FF", "1", "NA"]),
    ],
)
def test_values_keep_all_of_their_names(inline, names, options, values):
    for at, name in enumerate(names):
        put(f"d/k={name}/a.jsonl", json.dumps({"x": at}) + "\n")
    assert [each["k"] for each in by_x(inline(f"concat d {options}").records)] == values


def test_any_format_may_lie_in_a_partition(inline):
    put("c/k=a/1.csv", "x,zip\n1,10\n")
    put("c/k=b/more/1.csv", "x,zip\n2,007\n")
    assert inline("concat c").records == [
        {"x": 1, "zip": "10", "k": "a"},
        {"x": 2, "zip": "007", "k": "b"},
    ]
    put("j/k=a/1.jsonl", '{"x":1,"k":"own"}\n')
    put("j/k=b/1.jsonl", '{"y":2}\n{"y')
    assert inline("concat j", code=3).records == [{"x": 1, "k": "own"}, {"y": 2, "k": "b"}]
    assert json.loads(inline("check j --json", code=3).text)["records"] == 2
    inline("concat c/k=a/1.csv -o t/k=7/a.tfrecord --shards 2")
    inline("concat t -o out.tfrecord")
    assert inline("concat out.tfrecord").records == [{"x": 1, "zip": 10, "k": 7}]
    Path("n/k=a").mkdir(parents=True)
    np.save("n/k=a/1.npy", [5])
    assert inline("concat n").records == [{"value": 5, "k": "a"}]


def test_what_does_not_fit_is_named(inline):
    put("d/k=a/1.jsonl", "{}\n")
    assert "k=a holds no int64" in inline("concat d --cast k=int64", code=4).stderr
    put("d/k=b/m=1/1.jsonl", "{}\n")
    assert "name the columns k, m, but those of d/k=a/1.jsonl" in inline("concat d", code=3).stderr
    assert inline("concat d/**").records == [{"k": "a", "m": None}, {"k": "b", "m": 1}]
    put("d/k=b/k=1/1.jsonl", "{}\n")
    assert "name the same column" in inline("concat d", code=3).stderr
