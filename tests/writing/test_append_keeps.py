"""What was stored before an append is there after it: its bytes, its types and its metadata."""

import gzip
import io
import json
import lzma
import os
import struct
import tarfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import dscli
from dscli.formats.arrow.schemas import Metadata
from dscli.schema import types
from dscli.schema.features import with_tokenizer

from support.killing import view
from support.racing import before_commit
from support.workdir import run


def append(output, *records, code=0):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    return run("cat", "--append", "-o", *output.split(), stdin=lines, code=code)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def refused(output, record, code, cause):
    before = files()
    assert cause in append(output, record, code=code).stderr
    assert files() == before


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize(
    ("name", "old", "added"),
    [
        ("t.csv", b's,n\n+1 555,NA\n"x",1.50\n', b'"a\r\nb",3\n'),
        ("t.csv", b"\xef\xbb\xbfs,n\r\n=x,1\r\n", b'"a\r\nb",3\r\n'),
        ("t.csv", b"s,n\nx,1", b'\n"a\r\nb",3\n'),
        ("t.csv", b"n,s\n1,x\n", b'3,"a\r\nb"\n'),
        ("t.csv", b"s,n\n", b'"a\r\nb",3\n'),
        ("t.tsv", b"s\tn\nx\tNA\ny\t2\n", b'"a\r\nb"\t3\n'),
        ("t.jsonl", b'\xef\xbb\xbf{ "n": 1.0 }\r\n\n{"n": 2}', b'\n{"s": "a\\r\\nb", "n": 3}\n'),
    ],
)
@pytest.mark.parametrize("way", ["plain", "linked", ".gz", ".xz"])
def test_text_keeps_its_bytes(name, old, added, way):
    codec = {".gz": gzip, ".xz": lzma}.get(way)
    path = Path(name + way * bool(codec))
    path.write_bytes(codec.compress(old) if codec else old)
    before = view(path)
    if way == "linked":
        os.link(path, "snapshot")
    append(path.name, {"s": "a\r\nb", "n": 3})
    assert (codec.decompress if codec else bytes)(path.read_bytes()) == old + added
    assert view(path) == [*before, {"s": "a\r\nb", "n": 3}]
    assert not list(Path().glob("_*"))


def test_a_table_on_a_store_keeps_its_bytes(s3):
    s3.put("t.csv", b"s,n\nx,NA\ny,1")
    append(f"{s3.url}/t.csv", {"s": "z", "n": 2})
    assert s3.contents() == {"t.csv": b"s,n\nx,NA\ny,1\nz,2\n"}


def test_digits_join_a_column_of_text():
    Path("t.csv").write_text("id,n\nA17,1\n")
    append("t.csv", {"id": "18", "n": 2})
    assert view("t.csv") == [{"id": "A17", "n": 1}, {"id": "18", "n": 2}]


@pytest.mark.parametrize(
    ("name", "old", "record", "cause"),
    [
        ("t.csv", "s,n\nx,NA\ny,1\n", {"s": "=1+1", "n": 2}, "--formulas keep"),
        ("t.csv", "s,n\n,1\n", {"s": "12", "n": 2}, "would not read back"),
        ("t.tsv", "s\tn\nx\t1,5\n", {"s": "y", "n": 2.5}, "would not read back"),
    ],
)
def test_cells_that_would_read_back_otherwise(name, old, record, cause):
    Path(name).write_text(old)
    refused(name, record, 4, cause)


def test_a_table_is_guarded_throughout_or_not_at_all():
    Path("t.csv").write_text("s,n\nx,1\n")
    append("t.csv --formulas keep", {"s": "=1", "n": 2})
    assert Path("t.csv").read_text() == "s,n\nx,1\n=1,2\n"
    append("kept.csv --formulas keep", {"s": "=1", "l": [1]})
    refused("kept.csv", {"s": "=2", "l": [2]}, 4, "--formulas keep")
    append("guarded.csv", {"s": "=1"})
    refused("guarded.csv --formulas keep", {"s": "'=2"}, 2, "leave out --formulas")


def test_an_empty_column_of_a_table_gets_its_type():
    records = [{"l": [1], "s": None}, {"l": [2], "s": "007"}]
    for record in records:
        append("t.csv", record)
    assert view("t.csv") == records


def test_two_appends_end_an_open_line_once(monkeypatch):
    Path("t.txt").write_text("a")
    before_commit(monkeypatch, lambda: append("t.txt --to text", {"text": "b"}))
    append("t.txt --to text", {"text": "c"})
    assert Path("t.txt").read_text() == "a\nb\nc\n"


@pytest.mark.parametrize("sharding", ["", "--shards 1"])
def test_a_raw_file_needs_its_dtype(sharding):
    append(f"t.bin --to raw:uint16 {sharding}", {"tokens": [1, 2, 3]})
    refused("t.bin --to raw", {"tokens": [4]}, 2, "--to raw:uint16")
    refused("t.bin --to raw:int32", {"tokens": [4]}, 3, "left over")
    append("t.bin --to raw:uint16", {"tokens": [4]})
    assert b"".join(data for _, data in sorted(files().items())) == struct.pack("<4H", 1, 2, 3, 4)


def members(path):
    with tarfile.open(path) as tar:
        return [(each.name, each.mode, each.mtime, each.uname) for each in tar]


@pytest.mark.parametrize("sharding", ["", "--shards 1"])
def test_numbered_keys_go_on(sharding, monkeypatch):
    append(f"t.tar {sharding}", {"a": 0}, {"a": 1})
    before_commit(monkeypatch, lambda: append("t.tar", {"a": 2}))
    append("t.tar", {"a": 3})
    names = [name for path in sorted(Path().glob("t*.tar")) for name, *_ in members(path)]
    assert names == [f"{n:09}.a.cls" for n in range(4)]


@pytest.mark.parametrize("name", ["t.tar", "t.tar.gz"])
def test_a_tar_keeps_its_members(name):
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as tar:
        folder = tarfile.TarInfo("d")
        folder.type = tarfile.DIRTYPE
        tar.addfile(folder)
        info = tarfile.TarInfo("d/a.txt")
        info.size, info.mode, info.mtime, info.uname = 3, 0o600, 1234, "ada"
        tar.addfile(info, io.BytesIO(b"old"))
    before = members(name)
    refused(name, {"__key__": "d/a", "txt": "new"}, 4, "twice in a row")
    append(name, {"__key__": "d/b", "txt": "new"})
    assert members(name)[:2] == before
    assert view(name) == [{"__key__": "d/a", "txt": "old"}, {"__key__": "d/b", "txt": "new"}]


def test_megatron_keeps_its_documents():
    def index(lengths, marks):
        starts = 2 * np.cumsum([0, *lengths[:-1]])
        head = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(lengths), len(marks))
        return head + b"".join(
            map(bytes, map(np.array, (lengths, starts, marks), ("i4", "i8", "i8")))
        )

    Path("p.bin").write_bytes(struct.pack("<3H", 1, 2, 3))
    Path("p.idx").write_bytes(index([2, 1], [0, 2, 2]))
    append("p --to megatron", {"tokens": [4, 5], "document": 0})
    assert files() == {
        "p.bin": struct.pack("<5H", 1, 2, 3, 4, 5),
        "p.idx": index([2, 1, 2], [0, 2, 2, 3]),
    }


SCHEMA = pa.schema(
    [
        pa.field("n", pa.uint8(), nullable=False, metadata={"unit": "kg"}),
        ("kind", pa.dictionary(pa.int8(), pa.string())),
        ("text", pa.large_string()),
        ("list", pa.list_(pa.int16())),
        ("price", pa.decimal128(5, 2)),
        ("time", pa.timestamp("ms", "UTC")),
    ],
    {"licence": "CC0"},
)
OLD = {"n": 1, "kind": "a", "text": "x", "list": [1], "price": Decimal("1.50"), "time": 1000}
NEW = {"n": 2, "kind": "b", "text": None, "list": [], "price": Decimal("2.25"), "time": 2000}


def append_row(name):
    pq.write_table(pa.Table.from_pylist([NEW], SCHEMA.remove_metadata()), "new.parquet")
    run("cat", "new.parquet", "--append", "-o", name, code=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "write_page_index": True},
        {"compression": "none", "store_schema": False},
        {"use_compliant_nested_type": False, "store_decimal_as_integer": True},
    ],
)
def test_parquet_keeps_its_pages_and_its_metadata(options):
    pq.write_table(pa.Table.from_pylist([OLD] * 14, SCHEMA), "t.parquet", 1, **options)
    pq.write_table(pa.Table.from_pylist([OLD] * 14 + [NEW] * 2, SCHEMA), "w.parquet", 1, **options)
    old, whole = Path("t.parquet").read_bytes(), pq.ParquetFile("w.parquet")
    pages = old[: -8 - pq.read_metadata("t.parquet").serialized_size]
    for _ in range(2):
        append_row("t.parquet")
    got = pq.ParquetFile("t.parquet")
    assert Path("t.parquet").read_bytes().startswith(pages)
    assert got.read().to_pylist() == whole.read().to_pylist()
    assert got.schema_arrow.equals(whole.schema_arrow, check_metadata=True)
    assert (got.metadata.metadata, got.metadata.num_rows) == (whole.metadata.metadata, 16)
    assert len({got.metadata.row_group(at).column(0).compression for at in range(16)}) == 1


def test_metadata_that_would_become_untrue():
    index = {"kind": "range", "name": None, "start": 5, "stop": 6, "step": 1}
    tags = {"pandas": json.dumps({"index_columns": [index]})}
    pq.write_table(pa.table({"n": [1]}, metadata=tags), "t.parquet")
    refused("t.parquet", {"n": 2}, 4, "pandas index")


@pytest.mark.parametrize("form", ["uncompressed", "zstd", "stream"])
def test_arrow_keeps_its_form_and_its_metadata(form):
    table = pa.Table.from_pylist([OLD], SCHEMA)
    if form == "stream":
        with pa.ipc.new_stream("t.arrow", SCHEMA) as writer:
            writer.write_table(table)
    else:
        feather.write_feather(table, "t.arrow", form)
    append_row("t.arrow")
    got = (pa.ipc.open_stream if form == "stream" else pa.ipc.open_file)("t.arrow").read_all()
    assert got.schema.equals(SCHEMA, check_metadata=True)
    assert got.to_pylist() == pa.Table.from_pylist([OLD, NEW], SCHEMA).to_pylist()
    assert (b"\x28\xb5\x2f\xfd" in Path("t.arrow").read_bytes()) == (form == "zstd")


def test_the_categories_of_polars():
    kinds = pa.DictionaryArray.from_arrays(pa.array([0], "uint32"), pa.array(["a"], "string_view"))
    feather.write_feather(pa.table({"kind": kinds}), "t.arrow")
    append("t.arrow", {"kind": "b"})
    got = pa.ipc.open_file("t.arrow").read_all()["kind"]
    assert (got.type, got.to_pylist()) == (kinds.type, ["a", "b"])


def test_npz_keeps_its_compression():
    np.savez_compressed("t.npz", b=np.zeros(2, ">i2"), a=np.ones((2, 2), "f2"))
    append("t.npz", {"a": [2, 3], "b": 4})
    assert [
        (each.filename, each.compress_type) for each in zipfile.ZipFile("t.npz").infolist()
    ] == [
        ("b.npy", zipfile.ZIP_DEFLATED),
        ("a.npy", zipfile.ZIP_DEFLATED),
    ]
    got = np.load("t.npz")
    assert (got["b"].dtype, got["b"].tolist()) == (">i2", [0, 0, 4])
    assert (got["a"].dtype, got["a"].tolist()) == ("f2", [[1, 1], [1, 1], [2, 3]])


@pytest.mark.parametrize(
    ("dtype", "record"),
    [
        (">u2", 7),
        ([("a", "i1")], {"a": 7}),
        (np.dtype([("a", "i1"), ("b", ">f8")], align=True), {"a": 7, "b": 7}),
    ],
)
def test_npy_keeps_its_dtype(dtype, record):
    np.save("t.npy", np.ones(2, dtype))
    append("t.npy", record)
    got = np.load("t.npy")
    assert got.dtype == np.dtype(dtype)
    assert got.tolist() == np.array([1, 1, 7]).astype(dtype).tolist()


def test_an_array_that_would_change():
    np.save("one.npy", 1)
    refused("one.npy", 2, 4, "no rows")
    np.save("titled.npy", np.ones(1, [(("Age", "a"), "i2")]))
    refused("titled.npy", {"a": 2}, 4, "titles")


@pytest.mark.parametrize(
    "output", ["t.tfrecord", "t.parquet", "t.arrow --shards 1", "t.npz", "t.tar", "d --tfds d"]
)
def test_ids_of_another_tokenizer_are_refused(output):
    for name in ("one", "other"):
        table = pa.table({"ids": [[1, 2]]})
        schema = types.struct({"ids": types.list_of(with_tokenizer(types.Type("int64"), name))})
        pq.write_table(table.cast(Metadata(schema).attach(table.schema)), f"{name}.parquet")
    for name, code in (("one", 0), ("one", 0), ("other", 4)):
        said = run(*f"cat {name}.parquet --append -o out/{output}".split(), code=code).stderr
    assert "tokenizers" in said and dscli.read("out").count() == 2
