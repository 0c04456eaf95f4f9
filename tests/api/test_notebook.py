"""What people try first in a notebook."""

import datetime
import itertools
import json
import pickle
from types import SimpleNamespace

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import dscli

RECORDS = [{"id": n, "name": f"n{n}", "v": [n, n + 1]} for n in range(40)]


@pytest.fixture
def ds(inline):
    return dscli.read(inline.jsonl("a.jsonl", RECORDS))


def ids(dataset):
    return [record["id"] for record in dataset]


def test_indexes_and_slices_are_a_lists(ds):
    assert [ds[at]["id"] for at in (0, 37, np.int64(3), -1, -40)] == [0, 37, 3, 39, 0]
    for at in (40, -41):
        with pytest.raises(IndexError):
            ds[at]
    ends = (None, 0, 10, 99, -3, -99)
    for where in itertools.starmap(slice, itertools.product(ends, ends, (None, 3))):
        assert ids(ds[where]) == list(range(40))[where]
    with pytest.raises(dscli.UsageError, match="step"):
        ds[::-1]
    with pytest.raises(dscli.UsageError, match="select"):
        ds["id"]


def test_other_libraries_still_see_no_sequence(ds):
    assert not hasattr(ds, "__len__") and np.array(ds).shape == ()
    assert pa.array(ds).to_pylist() == RECORDS
    assert pa.array(ds.select("id"), pa.struct({"id": pa.int8()})).type[0].type == pa.int8()


def test_schema(ds):
    assert ds.schema == {"id": "int64", "name": "string", "v": "int64[2]"}


def test_a_function_filters_and_leaves_records_as_they_are(inline):
    (inline / "a.jsonl").write_text('{"x": 1.50}\n{"x": 2}\n{"x": 3}\n')
    seen = []
    chosen = dscli.read("a.jsonl").filter("x < 3", lambda each: seen.append(1) or each["x"] < 2)
    chosen.write("b.parquet")
    assert len(seen) == 2
    chosen.write("b.jsonl")
    assert (inline / "b.jsonl").read_text() == '{"x": 1.50}\n'
    with pytest.raises(FileNotFoundError):
        dscli.read("a.jsonl").filter(lambda each: open("absent")).count()  # noqa: SIM115


@pytest.mark.parametrize("options", [{}, {"by": "name"}, {"stratify": "id"}])
def test_a_part_is_what_would_be_written(ds, options):
    parts = ds.split({"train": 3, "test": 1}, seed=4, **options)
    parts.write("{split}.jsonl")
    for name in ("train", "test"):
        assert ids(parts[name]) == ids(dscli.read(f"{name}.jsonl")) != []
    parts["test"].split("a=1,b=1").write("{split}.tfrecord")
    assert dscli.read(["a.tfrecord", "b.tfrecord"]).count() == parts["test"].count()
    with pytest.raises(KeyError, match="train"):
        parts["trian"]


def as_json(dataset):
    dataset.write("out.jsonl", force=True)
    with open("out.jsonl") as lines:
        return list(map(json.loads, lines))


COLUMNS = {"id": np.arange(40), "name": [f"n{n}" for n in range(40)]}
COLUMNS["v"] = np.stack([COLUMNS["id"], COLUMNS["id"] + 1]).T


@pytest.mark.parametrize(
    "make",
    [
        lambda: RECORDS,
        lambda: iter(RECORDS),
        lambda: COLUMNS,
        lambda: {**COLUMNS, "name": np.array(COLUMNS["name"])},
        lambda: pa.Table.from_pylist(RECORDS),
        lambda: pa.Table.from_pylist(RECORDS).to_reader(7),
        lambda: pl.DataFrame(RECORDS),
    ],
)
def test_from_records(inline, make):
    made = dscli.from_records(make())
    assert made.schema["id"] == "int64" and made[3]["name"] == "n3"
    assert as_json(made) == as_json(made) == RECORDS
    made.shuffle().write("a.tfrecord")
    assert as_json(dscli.read("a.tfrecord").sort("id")) == RECORDS


def test_arrays_keep_their_types_and_are_copied(inline):
    pixels = np.ones((3, 2, 2), np.uint8)
    days = np.array(["2026-01-01", "NaT", "2026-01-03"], "M8[D]")
    masked = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    made = dscli.from_records({"m": {"image": pixels}, "day": days, "n": masked})
    pixels[:] = 0
    assert made.schema == {"m/image": "uint8[2,2]", "day": "date", "n": "int64"}
    table = pa.table(pickle.loads(pickle.dumps(made)))
    assert table["day"].to_pylist()[:2] == [datetime.date(2026, 1, 1), None]
    assert table["n"].to_pylist() == [1, None, 3] and made[0]["m"]["image"].sum() == 4
    assert dscli.from_records(pixels).schema == {"value": "uint8[2,2]"}


def test_a_generator_is_drawn_lazily_and_may_reuse_its_record(inline):
    def endless():
        record = {}
        for record["id"] in itertools.count():
            yield record

    assert ids(dscli.from_records(endless())[5:9]) == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ("a.jsonl", dscli.UsageError, "dscli.read takes paths"),
        ({"a": [1], "b": [1, 2]}, dscli.UsageError, "a has 1, b has 2"),
        ({"a": 1}, dscli.UsageError, "put a single record in a list"),
        ([1, {"a": object()}], dscli.TypeConflictError, "record 1"),
    ],
)
def test_from_records_refuses(data, error, message):
    with pytest.raises(error, match=message):
        dscli.from_records(data)


def test_a_dataset_displays_as_a_short_table(ds):
    shown = []
    ds._repr_pretty_(SimpleNamespace(text=shown.append), False)
    assert shown[0].splitlines()[1:3] == ["id  name  v", '0   "n0"  [0, 1]']
    assert len(shown[0].splitlines()) == 7
    wide = {"<b>": "<script>\x1b" * 999, **{f"c{n}": np.zeros((99, 99)) for n in range(50)}}
    page = dscli.from_records([wide] * 9)._repr_html_()
    assert len(page) < 9000 and "&lt;script&gt;" in page
    assert not any(part in page for part in ("<b>", "<script", "\x1b"))
    assert "train, test" in ds.split("train=1,test=1")._repr_html_()


def test_reports_display_as_the_command_line_prints_them(inline, ds):
    assert (
        str(ds.inspect()) + "\n"
        == repr(ds.inspect()) + "\n"
        == inline(f"inspect {inline / 'a.jsonl'}").text
    )
    other = inline.jsonl("b.jsonl", [RECORDS[1]])
    for command in ("diff", "overlap"):
        printed = inline(f"{command} {inline / 'a.jsonl'} {other}", code=1)
        report = getattr(ds, command)(dscli.read(other))
        assert f"{report}\n" == printed.text + printed.stderr.removeprefix("dscli: error: ")
    assert repr(ds.check()) == "ok: 40 records in 1 file"
