"""What `map` does not change keeps its type, and what it changes loses its meaning."""

import json
from collections import UserDict
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

COUNT = 100
NAMES = {"names": ["cat", "dog"], "_type": "ClassLabel"}
FEATURES = {"label": NAMES, "image": {"_type": "Image"}}
TABLE = pa.table(
    {
        "id": pa.array(range(COUNT), pa.int32()),
        "label": [n // 50 for n in range(COUNT)],
        "at": pa.array([None, *range(10**12, 10**12 + COUNT - 1)], pa.timestamp("ms", "UTC")),
        "took": pa.array(range(COUNT), pa.duration("s")),
        "price": pa.array([Decimal("9.50")] * COUNT, pa.decimal128(10, 2)),
        "image": [{"bytes": b"\xff", "path": "a"}] * COUNT,
        "pair": [[1, 2]] * COUNT,
        "log": [[{"day": date(2024, 1, 1), "text": "A"}]] * COUNT,
    },
    metadata={"huggingface": json.dumps({"info": {"features": FEATURES}})},
)
FUNCTIONS = """
def same(record): return record
def twice(record): yield from (record, record)
def flip(record): return {**record, "label": 1 - record["label"]}
def late(record): return {**record, "took": record["took"] // (1 + (record["id"] == 99))}
"""


@pytest.fixture(autouse=True)
def files(inline):
    pq.write_table(TABLE, inline / "t.parquet")
    (inline / "f.py").write_text(FUNCTIONS)


def mapped(function, **options):
    return dscli.read("t.parquet").map(function, **options).to_arrow().read_all()


def feature(table, name):
    stored = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    return stored.get("info", {}).get("features", {}).get(name, {})


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize("how", ["same", "same --processes 2", "same --batch-size 7", "twice"])
def test_an_unchanged_record_is_written_as_it_was(inline, how):
    assert not inline(f"map t.parquet --function f.py:{how} then dedup --quiet -o o.parquet").text
    inline("cat t.parquet -o copy.parquet")
    got = pq.read_table("o.parquet")
    assert got.equals(pq.read_table("copy.parquet"))
    assert {name: feature(got, name) for name in FEATURES} == FEATURES


@pytest.mark.slow
@pytest.mark.parametrize("function", ["same", "flip", "late"])
def test_a_cluster_keeps_the_same(inline, cluster, function):
    line = f"map {inline / 't.parquet'} --function {inline / 'f.py'}:{function}"
    inline(f"{line} -o here.parquet")
    inline(f"{line} -o {inline / 'there.parquet'} --cluster {cluster.scheduler.address}")
    assert pq.read_table("there.parquet").equals(pq.read_table("here.parquet"), True)


@pytest.mark.slow
def test_later_stages_and_json_know_what_is_kept(inline):
    line = "map t.parquet --function f.py:same then"
    assert inline(f"{line} select --set y=took+took --keep y,took").records[1] == {
        "took": "PT1S",
        "y": "PT2S",
    }
    assert len(inline(f"""{line} filter --where 'label == "dog"'""").records) == 50
    inline("inspect t.parquet --write-stats s.json")
    scaled = "encode --stats s.json --standardize took"
    assert inline(f"{line} {scaled}").records == inline(f"cat t.parquet then {scaled}").records
    recent = dscli.read("t.parquet").map(dict).filter('took > "PT1M"')
    assert [record["took"] for record in recent] == list(range(61, COUNT))
    parts = dscli.read("t.parquet").map(dict).split("a=1,b=1")
    assert feature(parts["a"].to_arrow().read_all(), "label") == NAMES


def flipped_in_place(batch):
    batch["label"] ^= 1
    return batch


def flipped_evens(batch):
    return {"id": batch["id"][::2], "label": 1 - batch["label"][::2]}


@pytest.mark.parametrize(
    ("function", "batch_size"),
    [
        (lambda record: {**record, "label": 1 - record["label"]}, None),
        (lambda record: {**record, "label": record["label"] * (record["id"] != 99)}, None),
        (flipped_in_place, COUNT),
        (flipped_evens, COUNT),
        (lambda batch: {"label": 1 - batch["label"]}, COUNT),
    ],
)
def test_renumbered_classes_lose_their_names(function, batch_size):
    assert "names" not in feature(mapped(function, batch_size=batch_size), "label")


def test_a_batch_may_lose_records():
    got = mapped(
        lambda batch: {name: each[::2] for name, each in batch.items() if name != "image"},
        batch_size=60,
    )
    assert feature(got, "label") == NAMES
    assert got["at"].to_pylist() == TABLE["at"].to_pylist()[::2]


@pytest.mark.slow
def test_a_changed_time_is_a_number_unless_it_is_said_to_be_one(inline):
    assert "--keep-types took" in inline("map t.parquet --function f.py:late -o o.parquet").stderr
    got = pq.read_table("o.parquet")
    assert got["took"].to_pylist() == [*range(99), 49] and got["at"].equals(TABLE["at"])
    inline("map t.parquet --function f.py:late --keep-types took -o k.parquet")
    assert pq.read_table("k.parquet")["took"][99].as_py() == timedelta(seconds=49)


@pytest.mark.slow
def test_a_change_after_printed_records_is_refused_with_cures_that_work(inline):
    line = "map t.parquet --function f.py:late"
    run = inline(line, code=4)
    assert "record 99: field 'took'" in run.stderr and len(run.records) == 99
    for cure, last in ("--keep-types took", "PT49S"), ("--cast took=int64", 49):
        assert cure in run.stderr and inline(f"{line} {cure}").records[99]["took"] == last


def test_a_renamed_or_nested_field_keeps_its_meaning():
    def edit(record):
        record["log"][0]["text"] = "a"
        return {"y": record["label"], "n": int(record["took"]), "log": record["log"]}

    got = mapped(edit)
    assert feature(got, "y") == NAMES
    assert got.to_pylist()[1] == {"y": 0, "n": 1, "log": [{"day": date(2024, 1, 1), "text": "a"}]}
    assert mapped(lambda record: record["at"])["value"].equals(TABLE["at"])


TIMES = {
    "naive": datetime(2024, 1, 1, 12, 0, 0, 5),
    "zoned": datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=2))),
    "day": date(2024, 1, 1),
    "clock": datetime(2024, 1, 1, 12, 30).time(),
    "wait": [timedelta(days=-1, microseconds=1)],
    "inner": {"day": date(1, 1, 1)},
}


def test_times_from_python_are_times():
    records = [dict.fromkeys(TIMES), TIMES]
    assert mapped(lambda record: records[int(record["id"] == 99)]).to_pylist()[98:] == records
    assert dscli.from_records(records).to_arrow().read_all().to_pylist() == records
    columns = {name: [None, value] for name, value in TIMES.items()}
    assert dscli.from_records(columns).to_arrow().read_all().to_pylist() == records
    fine = np.array(["2024-01-01T00:00:00.000000001", "NaT"], "M8[ns]")
    got = mapped(lambda batch: {"t": fine}, batch_size=COUNT)["t"]
    assert got.equals(pa.chunked_array([fine]))


@pytest.mark.parametrize("divisor", [2, 3])
def test_a_computed_float_is_float64_whatever_its_value(divisor):
    dscli.from_records([1]).map(lambda n: {"x": int(n) / divisor}).write("o.tfrecord")
    assert dscli.read("o.tfrecord").schema == {"x": "float64"}


@pytest.mark.parametrize("batch_size", [None, 1])
def test_any_mapping_is_a_record(batch_size):
    ids = [[4, 5]] if batch_size else [4, 5]
    [got] = dscli.from_records([UserDict(n=1)]).map(
        lambda record: UserDict(ids=ids, n=record["n"]), batch_size=batch_size
    )
    assert (got["ids"].tolist(), got["n"]) == ([4, 5], 1)


@pytest.mark.parametrize("at", [0, 50])
def test_none_among_records_is_refused(inline, at):
    data = dscli.read("t.parquet").map(lambda record: None if record["id"] == at else record)
    with pytest.raises(dscli.TypeConflictError, match=f"record {at}: .*None.*generator"):
        data.write("o.parquet")
    assert inline.names() == ["f.py", "t.parquet"]


def test_a_tuple_of_arrays_is_no_records():
    x, y = np.zeros((5, 3)), np.arange(5)
    with pytest.raises(dscli.UsageError, match="dict"):
        dscli.from_records((x, y))
    with pytest.raises(dscli.TypeConflictError, match="dict of arrays"):
        mapped(lambda batch: (x, y), batch_size=5)
    assert dscli.from_records(({"a": 1}, {"a": 2})).count() == 2


def test_a_masked_value_is_missing():
    assert list(dscli.from_records([np.ma.array([1, 2], mask=[0, 1])])) == [[1, None]]


def test_nothing_runs_before_it_is_used_or_for_an_output_that_is_refused(inline):
    seen = []
    data = dscli.read("t.parquet").map(seen.append).shuffle().head(3)
    assert data.count(fast=True) == 3 and repr(data)
    with pytest.raises(dscli.UsageError, match="--force"):
        data.write("f.py", to="parquet")
    assert not seen
