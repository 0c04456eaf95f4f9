"""What other programs say in Parquet's and Arrow's metadata is kept, or refused by name."""

import json
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.execution.cluster import sizing

USERS = [{"v": n, "user": 100 - 3 * n} for n in range(50)]


def by_duckdb(columns):
    duckdb.sql(f"copy (select 1 id, {columns}) to 'a.parquet'")


def as_duckdb_reads(path):
    table = duckdb.sql(f"from '{path}'")
    return list(map(str, table.types)), duckdb.sql(
        f"select columns(*)::text from '{path}'"
    ).fetchall()


@pytest.mark.parametrize(
    ("value", "name"),
    [("interval 1 day", "INTERVAL"), ("[interval 1 day]", "INTERVAL"), ("[1]::variant", "VARIANT")],
)
def test_a_type_without_a_counterpart_is_refused(inline, value, name):
    by_duckdb(f"{value} v")
    assert f"field 'v': Parquet's type {name}" in inline("cat a.parquet", code=3).stderr
    assert inline("cat a.parquet --fields id").records == [{"id": 1}]
    inline("check a.parquet")


def test_a_geometry_that_only_its_annotation_describes_is_refused(inline):
    duckdb.sql("copy (select 'POINT(1 2)'::geometry v) to 'a.parquet' (geoparquet_version none)")
    assert "Parquet's type GEOMETRY" in inline("cat a.parquet", code=3).stderr


@pytest.mark.parametrize(
    "columns",
    [
        "time '01:02:03' a, timetz '04:05:06+00' b, [timetz '07:08:09+00'] c, time '00:00:01' d",
        "'POINT(1 2)'::geometry v",
        "{'metadata': 'a'::blob, 'value': 'b'::blob} v",
    ],
)
def test_a_copy_has_the_same_types(inline, columns):
    by_duckdb(columns)
    inline("cat a.parquet -o b.parquet")
    inline("shuffle b.parquet -o c.arrow")
    inline("cat c.arrow -o c.parquet")
    assert as_duckdb_reads("c.parquet") == as_duckdb_reads("a.parquet")


def assert_lock_holds_what_is_stored(inline, bare):
    whole = Path("a.parquet").read_bytes()
    pq.write_table(bare, "a.parquet")
    inline("check a.parquet --write-lock lock.json")
    Path("a.parquet").write_bytes(whole)
    inline("check a.parquet --lock lock.json")


def test_an_enum_is_text(inline):
    pq.write_table(pa.table({"e": [b"red"]}), "a.parquet", store_schema=False)
    data = Path("a.parquet").read_bytes()
    size = int.from_bytes(data[-8:-4], "little")
    data = data[:-8].replace(b"\x18\1e\0", b"\x18\1e\x25\x08\0")  # its converted type
    Path("a.parquet").write_bytes(data + (size + 2).to_bytes(4, "little") + b"PAR1")
    assert list(dscli.read("a.parquet")) == [{"e": "red"}]
    assert_lock_holds_what_is_stored(inline, pa.table({"e": [b"red"]}))
    inline("cat a.parquet -o b.parquet")
    assert as_duckdb_reads("b.parquet") == as_duckdb_reads("a.parquet")


def test_a_summary_says_where_its_rows_are(inline):
    parts, table = [], pa.table({"a": [1]})
    pq.write_table(table, "part.parquet", metadata_collector=parts)
    parts[0].set_file_path("part.parquet")
    pq.write_metadata(table.schema, "_metadata", metadata_collector=parts)
    assert "lie in other files" in inline("count _metadata", code=3).stderr


def write_indexed(path, name="user", stop=-50):
    index = {"kind": "range", "name": name, "start": 100, "stop": stop, "step": -3}
    tags = {"pandas": json.dumps({"index_columns": [index]})}
    table = pa.table({"v": range(50)}).replace_schema_metadata(tags)
    if path.endswith(".parquet"):
        return pq.write_table(table, path, row_group_size=7)
    with (pa.ipc.new_file if path == "a.arrow" else pa.ipc.new_stream)(path, table.schema) as file:
        return file.write_table(table, 7)


@pytest.mark.parametrize("path", ["a.parquet", "a.arrow", "stream.arrow"])
def test_a_named_range_index_is_a_field(inline, path):
    write_indexed(path)
    assert inline(f"cat {path}").records == USERS
    assert inline("cat", stdin=Path(path).read_bytes()).records == USERS
    assert inline(f"take {path} --skip 20 -n 2").records == USERS[20:22]
    for name in ("v", "user"):
        assert inline(f"cat {path} --fields {name}").records == [{name: r[name]} for r in USERS]
    source = dscli.read(path).indexed(cache="cache")
    assert [source[n] for n in (40, 3)] == [USERS[40], USERS[3]]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["a.parquet", "a.arrow"])
def test_pieces_of_a_file_have_their_own_labels(inline, cluster, monkeypatch, path):
    monkeypatch.setattr(sizing, "_SMALLEST_PIECE", 200)
    write_indexed(path)
    inline(f"cat {inline / path} --shards 3 -o d/a.jsonl --cluster {cluster.scheduler.address}")
    assert inline("cat d").records == USERS


def test_a_lock_of_the_columns_holds_beside_an_index(inline):
    write_indexed("a.parquet")
    assert_lock_holds_what_is_stored(inline, pa.table({"v": range(50)}))


@pytest.mark.parametrize("changes", [{"name": None}, {"name": "v"}, {"stop": 0}])
def test_any_other_range_is_none(inline, changes):
    write_indexed("a.parquet", **changes)
    assert inline("cat a.parquet").records == [{"v": n} for n in range(50)]


def test_a_stream_needs_its_end_mark(inline):
    write_indexed("stream.arrow", name=None)
    Path("a.arrow").write_bytes(Path("stream.arrow").read_bytes()[:-8])
    assert "--from arrow:unterminated" in inline("count a.arrow", code=3).stderr
    assert inline("count a.arrow --from arrow:unterminated --strict").text == "50\n"
    inline("cat stream.arrow --to arrow:unterminated -o b.arrow", code=2)
