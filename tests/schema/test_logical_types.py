"""Times, decimals and "no type yet" keep their meaning in every command."""

import json
import shutil
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

NOON = datetime(2024, 1, 1, 12, 30, 45)
LATER = datetime(2024, 6, 1)
RELEASED = Path(__file__).parents[1] / "data" / "formats" / "times-0.1"


def parquet(name, **columns):
    pq.write_table(pa.table(columns), name)


def times(unit, *values, zone=None):
    return pa.array(values, pa.timestamp(unit, zone))


def decimals(digits, scale, *texts):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(digits, scale))


def column(name, field):
    found = pq.read_table(name)[field]
    return found.type, found.to_pylist()


def advice(result):
    return result.stderr[result.stderr.index("--cast") :].split()[:2]


def test_two_units_join_in_the_finer(inline):
    parquet("a.parquet", t=times("ms", NOON))
    parquet("b.parquet", t=times("ns", LATER))
    inline.npy("c.npy", np.array([(NOON,), ("NaT",)], [("t", "M8[s]")]))
    inline("concat a.parquet b.parquet c.npy -o all.parquet")
    assert column("all.parquet", "t") == (pa.timestamp("ns"), [NOON, LATER, NOON, None])


def test_a_time_that_the_finer_unit_cannot_hold_is_refused(inline):
    parquet("a.parquet", t=times("ms", datetime(9999, 12, 31)))
    parquet("b.parquet", t=times("ns", LATER))
    result = inline("concat a.parquet b.parquet -o all.parquet", code=4)
    assert "a.parquet: record 0: field 't': 9999-12-31T00:00:00 does not fit" in result.stderr
    inline("concat a.parquet b.parquet --cast t=timestamp[us] -o all.parquet")
    assert column("all.parquet", "t")[1] == [datetime(9999, 12, 31), LATER]


@pytest.mark.parametrize(
    "other", [times("us", NOON, zone="UTC"), pa.array([NOON.date()]), pa.array([timedelta(1)])]
)
def test_times_of_different_meanings_need_a_cast(inline, other):
    parquet("a.parquet", t=times("us", NOON))
    parquet("b.parquet", t=other)
    result = inline("concat a.parquet b.parquet", code=4)
    assert len(inline("concat a.parquet b.parquet", *advice(result)).records) == 2


def test_two_scales_join_in_a_decimal_that_holds_both(inline):
    parquet("a.parquet", p=decimals(5, 0, "12345"))
    parquet("b.parquet", p=decimals(3, 3, "0.125"))
    inline("concat a.parquet b.parquet -o all.parquet")
    assert column("all.parquet", "p") == (pa.decimal128(8, 3), [12345, Decimal("0.125")])


def test_a_field_without_values_takes_the_type_of_other_inputs(inline):
    parquet("a.parquet", note=pa.nulls(1), tags=pa.array([[]]))
    inline.jsonl("b.jsonl", [{"note": None, "tags": []}])
    inline("concat b.jsonl -o b.parquet")
    inline("concat b.jsonl -o b.tfrecord")
    parquet("c.parquet", note=["x"], tags=[[NOON]])
    inline("concat a.parquet b.parquet b.tfrecord c.parquet -o all.parquet")
    assert column("all.parquet", "note")[1] == [None, None, None, "x"]
    assert column("all.parquet", "tags")[1] == [[], [], [], [NOON]]


def test_shards_written_apart_need_not_all_have_values(inline):
    parquet("a.parquet", word=["a"], ids=[[]])
    inline("concat a.parquet -o set.tfrecord-00000-of-00002")
    parquet("b.parquet", word=pa.array(["b"], pa.large_string()), ids=[[1]])
    inline("concat b.parquet -o set.tfrecord-00001-of-00002")
    inline("concat set.tfrecord@2 -o all.parquet")
    assert column("all.parquet", "ids")[1] == [[], [1]]


def test_a_field_without_values_can_be_filled_and_padded(inline):
    parquet("a.parquet", note=pa.nulls(1), tags=pa.array([[]]))
    inline("batch a.parquet --fill note=x --size 1 --pad-to tags=2 -o b.parquet")
    assert pq.read_table("b.parquet").to_pylist() == [
        {"note": ["x"], "tags": [[0, 0]], "tags_length": [0]}
    ]


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv", "tfrecord"])
def test_a_field_without_values_gets_its_type_from_an_append(inline, suffix):
    records = [{"id": 1, "note": None}, {"id": 2, "note": "x"}]
    inline(f"concat -o a.{suffix}", stdin=json.dumps(records[0]))
    append = partial(inline, f"concat -o b.{suffix} --append", stdin=json.dumps(records[1]))
    inline(f"concat a.{suffix} -o b.{suffix}")
    if (result := append(code=None)).code:
        assert suffix in ("csv", "tfrecord")  # their stored records are not rewritten
        inline(f"concat a.{suffix} -o b.{suffix} --force", *advice(result))
        append()
    assert inline(f"concat b.{suffix}").records == records


@pytest.mark.parametrize("suffix", ["parquet", "npy", "npz", "csv", "tfrecord"])
def test_appended_times_get_the_stored_unit(inline, suffix):
    parquet("a.parquet", t=times("ms", NOON, None, zone="UTC"), p=decimals(4, 2, "1.5", "2"))
    parquet("b.parquet", t=times("us", LATER, None, zone="UTC"), p=decimals(5, 3, "10.25", "3"))
    inline(f"concat a.parquet -o all.{suffix}")
    inline(f"concat b.parquet -o all.{suffix} --append")
    found = inline(f"concat all.{suffix}").records
    assert [record["t"] for record in found] == [
        "2024-01-01T12:30:45Z",
        None,
        "2024-06-01T00:00:00Z",
        None,
    ]
    assert dscli.read(f"all.{suffix}").schema["t"] == "timestamp[ms,UTC]"
    assert [record["p"] for record in found] == ["1.50", "2.00", "10.25", "3.00"]


def test_decimals_sort_by_value(inline):
    parquet("a.parquet", p=decimals(12, 9, "9.5", "10", None, "-1", "-2", "0.000000001", "0"))
    for flag, wanted in ("", [-2, -1, 0, 1e-9, 9.5, 10]), ("--reverse", [10, 9.5, 1e-9, 0, -1, -2]):
        found = inline(f"sort a.parquet --by p {flag}").records
        assert [record["p"] and float(record["p"]) for record in found] == [*wanted, None]


def test_count_by_orders_decimals_by_value_and_prints_a_time(inline):
    parquet("a.parquet", p=decimals(4, 1, "9.5", "10", "-1", "-2", "10"), t=times("ms", *[0] * 5))
    counted = inline("count a.parquet --by p")
    assert (counted.text, counted.stderr) == ("1\t-2.0\n1\t-1.0\n1\t9.5\n2\t10.0\n", "")
    assert inline("count a.parquet --by t").text == "5\t1970-01-01T00:00:00\n"


KEYS = {
    "units": (times("ms", NOON, LATER), times("ns", NOON, datetime(2000, 1, 1))),
    "zones": (times("ms", NOON, LATER, zone="UTC"), times("us", NOON, None, zone="Asia/Tokyo")),
    "a date and its midnight": (pa.array([LATER.date(), NOON.date()]), times("us", LATER, NOON)),
    "equal counts of two units": (times("ms", 0, 1000), times("us", 0, 1000)),
    "durations": (pa.array([1, 2], pa.duration("s")), pa.array([1000, 2], pa.duration("ms"))),
    "scales": (decimals(4, 1, "9.5", "1"), decimals(9, 4, "9.5", "0.001")),
    "ISO text": (times("ms", NOON, LATER), pa.array(["2024-01-01 12:30:45", "soon"])),
    "a count": (times("ms", 1000, 2000), pa.array([1000, 2])),
    "a number": (decimals(4, 2, "9.5", "1"), pa.array([9.5, 1.001])),
    "a decimal's text": (decimals(4, 2, "9.5", "1"), pa.array(["9.50", "one"])),
}


@pytest.mark.parametrize("sides", ["a.parquet b.parquet", "b.parquet a.parquet"])
@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_two_inputs_are_equal_by_value(inline, kind, sides):
    """Only their first records are."""
    parquet("a.parquet", k=KEYS[kind][0], a=[0, 1])
    parquet("b.parquet", k=KEYS[kind][1], b=[0, 1])
    joined = inline(f"join {sides} --on k --how inner").records
    assert [(record["a"], record["b"]) for record in joined] == [(0, 0)]
    assert json.loads(inline(f"overlap {sides} --by k --json", code=1).text)["shared"] == 1
    compared = inline(f"diff {sides} --fields k", code=1)
    assert "1 of 2 records changed" in compared.text + compared.stderr
    assert "record 1 differs" in compared.text


def test_keys_match_under_other_names_and_in_loose_records(inline):
    parquet("a.parquet", at=pa.array([{"day": NOON.date()}, {"day": LATER.date()}]))
    inline.jsonl("b.jsonl", [{"event": {"day": "2024-06-01"}, "n": 1}])
    for key in "at=event", "at/day=event/day":
        assert len(inline(f"join a.parquet b.jsonl --on {key} --how semi").records) == 1
    inline.npy("c.npy", np.array([LATER], "M8[s]"))
    assert len(inline("join a.parquet c.npy --on at/day=value --how semi").records) == 1


def test_keys_that_can_never_be_equal_are_refused(inline):
    parquet("a.parquet", t=times("us", NOON))
    parquet("b.parquet", t=times("us", NOON, zone="UTC"), n=[1])
    inline("overlap a.parquet b.parquet --by t", code=4)
    result = inline("join a.parquet b.parquet --on t", code=4)
    assert inline("join a.parquet b.parquet --on t", *advice(result)).records[0]["n"] == 1
    compared = inline("diff a.parquet b.parquet --fields t", code=1)
    assert '"2024-01-01T12:30:45" != "2024-01-01T12:30:45Z"' in compared.text


EVERY_KIND = {
    "instant": times("ms", NOON.replace(tzinfo=timezone.utc), None, zone="Asia/Tokyo"),
    "day": pa.array([date(9999, 12, 31), None]),
    "clock": pa.array([time(12, 30), None], pa.time32("ms")),
    "took": pa.array([timedelta(minutes=90), None], pa.duration("s")),
    "price": decimals(10, 2, "9.50", "-0.01"),
}


@pytest.mark.parametrize("suffix", ["npy", "npz", "tfrecord", "arrow", "csv"])
def test_they_cross_a_format_and_come_back(inline, suffix):
    parquet("a.parquet", **EVERY_KIND)
    inline(f"concat a.parquet -o b.{suffix}")
    inline(f"shuffle b.{suffix} then sort --by price --reverse -o c.{suffix}")
    inline(f"concat c.{suffix} -o d.parquet")
    assert pq.read_table("d.parquet").equals(pa.table(EVERY_KIND))


def test_they_cross_tfds(inline):
    parquet("a.parquet", **EVERY_KIND)
    inline("take a.parquet -n 1 -o folder --tfds times")
    inline("concat folder -o b.parquet")
    assert pq.read_table("b.parquet").equals(pa.table(EVERY_KIND)[:1])


@pytest.mark.parametrize("suffix", ["parquet", "tfrecord"])
def test_a_new_tfds_split_gets_the_folders_unit(inline, suffix):
    parquet("a.parquet", t=times("ms", NOON))
    parquet("later.parquet", t=times("us", LATER, None))
    inline(f"concat later.parquet -o b.{suffix}")
    inline("concat a.parquet -o folder --tfds times")
    inline(f"concat b.{suffix} -o folder --tfds times --as-split test")
    inline("concat folder --split train+test -o all.parquet")
    assert column("all.parquet", "t") == (pa.timestamp("ms"), [NOON, LATER, None])


def test_numpy_gets_its_own_times_and_a_sidecar_only_for_what_they_lack(inline):
    parquet("a.parquet", **EVERY_KIND)
    inline("concat a.parquet --fields day,took -o a.npz")
    assert np.load("a.npz")["day"].tolist() == [date(9999, 12, 31), None]
    assert inline.names() == ["a.npz", "a.parquet"]
    inline("concat a.parquet --fields instant -o b.npy")
    assert np.load("b.npy").tolist() == [NOON, None]
    assert inline("head b.npy --cast value=string").records == ["2024-01-01T12:30:45Z", None]
    np.save("b.npy", np.array([1.5, 2.5]))
    assert inline("head b.npy").records == [1.5, 2.5]


def test_json_has_iso_text_which_goes_both_ways(inline):
    parquet("a.parquet", **EVERY_KIND)
    counts = inline("head a.parquet", *(f"--cast={name}=int64" for name in list(EVERY_KIND)[:4]))
    assert list(counts.records[0].values()) == [1704112245000, 2932896, 45000000, 5400, "9.50"]

    text = inline("head a.parquet")
    assert inline("head a.parquet", *(f"--cast={name}=string" for name in EVERY_KIND)) == text
    first = ["2024-01-01T12:30:45Z", "9999-12-31", "12:30:00", "PT1H30M", "9.50"]
    assert list(text.records[0].values()) == first and not text.stderr
    types = ["timestamp[ms,Asia/Tokyo]", "date", "time[ms]", "duration[s]", "decimal[10,2]"]
    casts = [f"--cast={name}={type}" for name, type in zip(EVERY_KIND, types, strict=True)]
    inline("concat -o b.parquet", *casts, stdin=text.stdout)
    assert pq.read_table("b.parquet").equals(pa.table(EVERY_KIND))


@pytest.mark.parametrize(
    ("text", "type", "cause"),
    [
        ("2024-01-01T00:00:00.5", "timestamp[s]", "no whole number"),
        ("2024-02-30", "date", "ISO 8601"),
        ("2024-01-01T00:00:00+02:00", "timestamp[s]", "zone"),
        ("9999-01-01", "timestamp[ns]", "range"),
        ("1.005", "decimal[5,2]", "rounded"),
        ("1000", "decimal[5,2]", "too many digits"),
    ],
)
def test_a_cast_never_changes_a_value(inline, text, type, cause):
    result = inline(f"concat --cast x={type}", stdin=json.dumps({"x": text}), code=4)
    assert "line 1: field 'x'" in result.stderr and cause in result.stderr


def test_inspect_shows_the_unit_and_schema_restores_it(inline):
    parquet("a.parquet", **EVERY_KIND)
    shown = inline("inspect a.parquet").text
    assert "duration[s]" in shown and "9999-12-31" in shown and "2932896 " not in shown
    described = inline("inspect a.parquet --json")
    fields = json.loads(described.text)["fields"]
    assert (fields["day"]["dtype"], fields["day"]["logical"]) == ("int32", "date")
    assert (fields["price"]["dtype"], fields["price"]["logical"]) == ("string", "decimal[10,2]")
    Path("schema.json").write_bytes(described.stdout)
    for format in "jsonl", "tfrecord":
        piped = inline(f"concat a.parquet --to {format}").stdout
        inline("concat --schema schema.json -o b.parquet --force", stdin=piped)
        assert pq.read_table("b.parquet").equals(pa.table(EVERY_KIND))


def test_a_lock_notices_another_unit(inline):
    parquet("a.parquet", t=times("ms", 1000))
    inline("check a.parquet --write-lock data.lock")
    parquet("a.parquet", t=times("us", 1000))
    result = inline("check a.parquet --lock data.lock", code=1)
    assert "it was timestamp[ms], and is now timestamp[us]" in result.stderr


@pytest.mark.parametrize("suffix", ["npy", "npz", "tfrecord", "arrow", "parquet"])
def test_what_release_01_stored_opens_and_passes_its_lock(inline, suffix):
    shutil.copytree(RELEASED, "old")
    inline(f"check old/a.{suffix} --lock old/{suffix}.lock")
    assert inline(f"head old/a.{suffix} --cast at=string --cast day=string").records == [
        {"at": "2024-01-01T12:30:45", "day": "2024-01-01"},
        {"at": None, "day": "1969-12-31"},
    ]


def test_iteration_gives_counts_and_text():
    parquet("a.parquet", **EVERY_KIND)
    first = next(iter(dscli.read("a.parquet")))
    assert (first["day"].dtype, first["day"], first["price"]) == (np.int32, 2932896, "9.50")


def test_nulls_in_a_list_reach_a_tfrecord_by_the_advice(inline):
    records = [{"m": [{"x": 1}, {"x": None}]}, {"m": None}]
    pq.write_table(pa.Table.from_pylist(records), "a.parquet")
    result = inline("concat a.parquet -o b.tfrecord", code=4)
    assert advice(result) == ["--cast", "m=json,"]
    inline("concat a.parquet --cast m=json -o b.tfrecord")
    assert inline("concat b.tfrecord").records == records


@pytest.mark.parametrize(
    ("odd", "name"),
    [
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "month_day_nano_interval"),
        (pa.UnionArray.from_sparse(pa.array([0], "int8"), [pa.array(["x"])]), "sparse_union"),
        (
            pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3)).swapaxes(1, 2)),
            "permuted",
        ),
    ],
)
def test_other_arrow_types_are_refused_by_name_unless_left_out(inline, odd, name):
    table = pa.table({"id": [1], "odd": odd})
    with pa.ipc.new_file("a.arrow", table.schema) as writer:
        writer.write_table(table)
    refusal = inline("concat a.arrow", code=3).stderr
    assert "field 'odd'" in refusal and name in refusal and "damaged" not in refusal
    assert inline("concat a.arrow --fields id").records == [{"id": 1}]
