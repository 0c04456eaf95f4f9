"""The timestamps of Spark and Hive never wrap around."""

import struct
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

from support.workdir import ok, run

NOON, LAST, FIRST = datetime(2024, 1, 1, 12, 0, 0, 5), datetime(9999, 12, 31), datetime(1, 1, 1)
EPOCH_DAY = 2440588


def save(table, name="a.parquet", **options):
    pq.write_table(table, name, use_deprecated_int96_timestamps=True, store_schema=False, **options)


def copied(*options):
    ok("concat", "a.parquet", "-o", "b.parquet", "--force", *options)
    return pq.read_table("b.parquet")


def test_times_that_fit_keep_their_nanoseconds():
    table = pa.table({"t": pa.array([2**63 - 1, None, -1, 0], "timestamp[ns]")})
    save(table)
    assert copied() == table
    error = run("concat", "a.parquet", "--int96-unit", "us", code=4).stderr
    assert "record 0: field 't'" in error and "--int96-unit ns" in error


def test_other_times_are_microseconds_at_any_depth():
    records = [
        {"id": 1, "t": NOON, "in": {"s": "a", "ts": [FIRST, None]}},
        {"id": 2, "t": None, "in": None},
        {"id": 3, "t": NOON, "in": {"s": "b", "ts": [LAST]}},
    ]
    save(pa.Table.from_pylist(records))
    assert copied().to_pylist() == records
    assert copied("--fields", "t").schema.types == [pa.timestamp("ns")]
    result = run("concat", "a.parquet", "--int96-unit", "ns", code=4)
    assert "record 0: field 'in'" in result.stderr


@pytest.mark.parametrize("nest", [lambda time: time, lambda time: [NOON, time]])
def test_a_late_misfit_is_refused_with_advice_that_works(nest):
    table = pa.table({"t": [nest(NOON)] * 20_000 + [nest(LAST)]})
    save(table, row_group_size=9000)
    result = run("concat", "a.parquet", code=4)
    assert len(result.records) == 20_000
    assert "a.parquet: record 20000: field 't'" in result.stderr
    assert "--int96-unit us" in result.stderr
    assert copied("--int96-unit", "us")["t"].to_pylist() == table["t"].to_pylist()
    assert len(list(dscli.read("a.parquet", int96_unit="us"))) == 20_001


@pytest.mark.parametrize(
    ("unit", "counts"),
    [("ns", [-1, -616, -1000, -(10**18) - 5]), ("us", [-1, -(6 * 10**16) - 5, 10**16 + 1])],
)
def test_the_negative_nanoseconds_of_pyarrow_21(unit, counts):
    """Each time is put in by hand, as a day and a rest that are both rounded towards zero."""
    days = pa.array([86400 * (at + 1) for at in range(len(counts))], "timestamp[s]")
    save(pa.table({"t": days}), compression="none")
    data = Path("a.parquet").read_bytes()
    for at, count in enumerate(counts):
        day, rest = divmod(abs(count) * (1000 if unit == "us" else 1), 86400 * 10**9)
        sign = -1 if count < 0 else 1
        new = struct.pack("<qi", sign * rest, EPOCH_DAY + sign * day)
        data = data.replace(struct.pack("<qi", 0, EPOCH_DAY + at + 1), new)
    Path("a.parquet").write_bytes(data)
    assert copied()["t"].chunk(0) == pa.array(counts, f"timestamp[{unit}]")


def test_an_unknown_unit():
    save(pa.table({"t": [NOON]}))
    assert "ns or us" in run("count", "a.parquet", "--int96-unit", "ms", code=2).stderr


def test_the_files_of_parquet_testing(shared):
    folder = shared / "data" / "parquet"
    counts = ok("concat", folder / "int96_from_spark.parquet", "--cast", "a=int64")
    assert [record["a"] for record in counts.records] == [
        *(1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000),
        *(None, 9089380393200000000),
    ]
    path = folder / "repeated_no_annotation.parquet"
    assert ok("concat", path).records == pq.read_table(path).to_pylist()
    assert ok("count", path, "--fast").text == "6\n"
