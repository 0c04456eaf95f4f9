"""Times, decimals, class names and exact numbers, where one feature hands them to another."""

import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.storage.local import LocalStore

TABLE = pa.table(
    {
        "id": pa.array([1, 2], pa.int32()),
        "at": pa.array([datetime(2024, 1, 1, 12), None], pa.timestamp("ms")),
        "day": [date(2024, 1, 1), date(2024, 1, 5)],
        "price": pa.array([Decimal("9.50"), Decimal("10.25")], pa.decimal128(10, 2)),
        "kind": ["dog", "cat"],
    }
)
FUNCTIONS = """
def same(record): return record
def only_id(record): return {"id": record["id"]}
def later(record): return {"new": 1, "at": "2025-02-03T04:05:06"}
def wrong(record): return {"at": "soon"}
def mixed(record): return {"x": 1 if record["id"] == 1 else "a"}
"""


@pytest.fixture
def table(inline):
    pq.write_table(TABLE, inline / "t.parquet")
    (inline / "f.py").write_text(FUNCTIONS)
    inline("inspect t.parquet --write-stats s.json")
    return inline


def names_in(path, field):
    features = json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"]["features"]
    return features[field]["names"]


@pytest.mark.slow
def test_map_keeps_the_names_that_encode_gave(table):
    line = "encode t.parquet --stats s.json --ids kind then map --function f.py:same"
    assert not table(f"{line} -o kept.parquet").stderr
    assert pq.read_table(table / "kept.parquet").drop(["kind"]).equals(TABLE.drop(["kind"]))
    assert names_in(table / "kept.parquet", "kind") == ["cat", "dog"]
    assert not table("map t.parquet --function f.py:only_id").stderr


def test_kept_types_hold_results_and_add_no_field(table):
    table("map t.parquet --function f.py:later --keep-types at,day -o o.parquet")
    got = pq.read_table(table / "o.parquet").to_pylist()
    assert got == [{"new": 1, "at": datetime(2025, 2, 3, 4, 5, 6)}] * 2
    wrong = table("map t.parquet --function f.py:wrong --keep-types at", code=4)
    assert "t.parquet: record 0: field 'at'" in wrong.stderr
    unknown = table("map t.parquet --function f.py:same --keep-types dai", code=2)
    assert "did you mean 'day'" in unknown.stderr


def test_a_cast_of_what_map_makes_is_told_where_to_stand(table):
    line = "map t.parquet --function f.py:mixed"
    assert "then concat --cast" in table(f"{line} -o o.parquet", code=4).stderr
    table(f"{line} then concat --cast x=json -o o.parquet")


@pytest.mark.parametrize("batch_size", [None, 2])
def test_kept_types_in_python(batch_size):
    days = dscli.from_records(np.array(["2024-01-01", "2024-01-02"], "M8[D]"))
    moved = days.map(lambda day: day + 1, batch_size=batch_size, keep_types="value")
    assert moved.filter('value == "2024-01-03"').count() == 1


def test_ids_are_named_as_their_values_were(table):
    table("encode t.parquet --stats s.json --ids day,kind -o ids.parquet")
    assert names_in(table / "ids.parquet", "day") == ["2024-01-01", "2024-01-05"]
    table("head ids.parquet -n 1 then inspect --write-stats dogs.json")
    table("encode ids.parquet --stats dogs.json --ids kind --unknown 1 -o dogs.parquet")
    assert names_in(table / "dogs.parquet", "kind") == ["dog", "<unknown>"]


def test_encode_says_how_text_becomes_the_time_of_its_statistics(table):
    table("cat t.parquet --no-sidecar -o t.csv")
    line = "encode t.csv --stats s.json --standardize day"
    assert "--cast day=date" in table(line, code=4).stderr
    assert [each["day"] for each in table(f"{line} --cast day=date").records] == [-1, 1]


@pytest.mark.parametrize("before", ["check t.parquet", "cat t.parquet then check"])
def test_drift_passes_over_what_fields_leaves_out(table, before):
    report = json.loads(table(f"{before} --drift s.json --fields price --json").text)
    assert {each["field"] for each in report["drift"]} == {"price"}


@pytest.mark.parametrize("expression", ["end - start", "[end + wait]", "abs(start - end)"])
@pytest.mark.parametrize("more", ["", "--cast start=string --cast wait=string"])
def test_a_time_made_from_a_text_field_is_never_a_bare_count(inline, expression, more):
    inline.jsonl("a.jsonl", [{"start": "2024-01-01", "end": "2024-01-03", "wait": "P1D"}])
    line = f"select a.jsonl --cast end=date --set 'x={expression}' --keep x"
    assert "--cast F=" in inline(f"{line} {more}", code=4).stderr
    inline(f"{line} --cast start=date --cast wait=duration[D] -o x.parquet")
    [got] = pq.read_table(inline / "x.parquet")["x"].to_pylist()
    assert got == [date(2024, 1, 4)] if "wait" in expression else got.days == 2
    test = """filter a.jsonl --cast end=date --where 'end - start == "P2D"'"""
    assert len(inline(test).records) == 1


def test_arrow_columns_keep_their_values_and_types():
    big = pa.chunked_array([[2**60 + 1], [None]], pa.int64())
    assert list(dscli.from_records(big)) == [2**60 + 1, None]
    columns = {"big": big.combine_chunks(), **{name: TABLE[name] for name in TABLE.column_names}}
    assert dscli.from_records(columns).to_arrow().read_all().equals(pa.table(columns))
    assert dscli.from_records({"none": pa.array([], pa.int8())}).count() == 0


def test_numpy_integers_are_arguments_like_any_other():
    data = dscli.from_records(range(20))
    for method in (
        lambda n: data.sample(count=n, seed=n),
        lambda n: data.shuffle(seed=n),
        lambda n: data.split("a=1,b=1", seed=n)["a"],
        lambda n: data[n : 2**70 : n],
    ):
        assert list(method(np.int64(3))) == list(method(3))
    with pytest.raises(dscli.UsageError, match="from_records"):
        data.join([1], "value")


@pytest.mark.parametrize("source", ["new.csv", "new.jsonl"])
@pytest.mark.parametrize("for_a_sidecar", ["", "--cast n=int8"])
def test_an_append_to_csv_keeps_the_spelling_of_numbers(inline, source, for_a_sidecar):
    inline(f"cat -o t.csv {for_a_sidecar}", stdin='{"n":1,"price":1.50}')
    (inline / "new.csv").write_text("n,price\n2,2.50\n3,20\n")
    (inline / "new.jsonl").write_text('{"n":2,"price":2.50}\n{"price":20,"n":3}\n')
    inline(f"cat {source} --append -o t.csv")
    inline("cat --append -o t.csv", stdin='{"n":4,"price":"dear"}', code=4)
    assert (inline / "t.csv").read_text().split() == ["n,price", "1,1.50", "2,2.50", "3,20"]


@pytest.mark.parametrize("output", ["out --tfds d", "out/t.tfrecord --shards 1"])
def test_an_append_outlasts_a_shard_that_is_renumbered_as_it_looks(inline, monkeypatch, output):
    inline(f"cat -o {output}", stdin='{"n":0}')
    inline.jsonl("a.jsonl", [{"n": 1}])
    identity = LocalStore.identity

    def overtaken(store, path):
        if "-of-" in path:
            monkeypatch.setattr(LocalStore, "identity", identity)
            inline.shell(f"dscli cat a.jsonl --append -o {output}")
        return identity(store, path)

    monkeypatch.setattr(LocalStore, "identity", overtaken)
    inline(f"cat --append -o {output}", stdin='{"n":2}')
    assert [each["n"] for each in inline("cat out").records] == [0, 1, 2]


def test_a_date_names_a_file_in_iso_8601(table):
    table("extract t.parquet --field kind -o out/{day}.txt")
    assert table.names("out") == ["2024-01-01.txt", "2024-01-05.txt"]


def test_advice_names_only_what_the_command_has(inline):
    uneven = dscli.from_records([1]).map(lambda batch: {"a": [1, 2], "b": [1]}, batch_size=1)
    with pytest.raises(dscli.TypeConflictError, match=r"one length.*'a' has 2$"):
        uneven.count()
    inline.jsonl("a.jsonl", [{f"f{n}": [n] for n in range(12)}])
    assert "f11" in inline("cat a.jsonl -o a.idx", code=4).stderr
    assert "leave out .gz" in inline("dedup a.jsonl --near f0 --report r.gz", code=2).stderr


def test_drift_tells_a_cast_that_works_and_the_class_that_rose(inline):
    inline.jsonl("a.jsonl", [{"day": "2024-01-01", "y": n % 2} for n in range(200)])
    inline("inspect a.jsonl --write-stats text.json")
    inline("inspect a.jsonl --cast day=date --write-stats dates.json")
    inline("cat a.jsonl --cast day=date -o a.parquet")
    for line, advice in (
        ("check a.jsonl --drift dates.json", "--cast day=date"),
        ("check a.parquet --drift text.json", "--cast day=string"),
    ):
        assert advice in inline(line, code=1).stderr
        inline(f"{line} {advice}")
    shifted = inline("filter a.jsonl --where y then check --drift text.json", code=1)
    assert "1 was 50% of its values, and is 100%" in shifted.stderr


def test_an_object_that_holds_only_the_right_key_is_not_repeated(inline):
    keys = [{"of": {"id": 1}}]
    pq.write_table(pa.table({"user": keys, "a": [2]}), inline / "a.parquet")
    pq.write_table(pa.table({"user": keys, "b": [3]}), inline / "b.parquet")
    inline("join a.parquet b.parquet --on user/of/id -o c.parquet")
    assert pq.read_table(inline / "c.parquet").to_pylist() == [{"user": keys[0], "a": 2, "b": 3}]
