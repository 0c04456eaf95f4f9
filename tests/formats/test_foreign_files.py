"""Sound files that dscli does not read are named for what they are."""

import gzip
import io
import json
import pickle
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc


def safetensors(size, **first):
    header = json.dumps({**first, "x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})
    return size.to_bytes(8, "little") + header.ljust(size).encode() + b"\7"


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return file.getvalue()


def written(write):
    write(pa.table({"a": [1, 2]}), file := io.BytesIO())
    return file.getvalue()


FILES = [
    ("a safetensors file", safetensors(64)),
    ("a safetensors file", safetensors(0x178, __metadata__={})),  # its length is zlib's mark
    ("an HDF5 file", b"\x89HDF\r\n\x1a\n" + bytes(99)),
    ("a GGUF model", b"GGUF\3" + bytes(99)),
    ("an ORC file", written(orc.write_table)),
    ("an Avro file", b"Obj\1\4\x14avro.codec\x08null"),
    ("an encrypted Parquet file", written(pq.write_table).replace(b"PAR1", b"PARE")),
    *(("a pickle", pickle.dumps(each, n)) for each in ([1], {"a": 1}, "ab") for n in (2, 4, 5)),
    ("a pickle", gzip.compress(pickle.dumps([1, 2]), mtime=0)),
    ("a PyTorch file", zipped("model/data.pkl", "model/data/0")),
    ("an Excel workbook", zipped("[Content_Types].xml", "xl/workbook.xml")),
]


@pytest.mark.parametrize("name", ["data", "a.tfrecord", "a.parquet", "a.csv"])
@pytest.mark.parametrize(("what", "content"), FILES, ids=[what for what, _ in FILES])
def test_it_is_named(inline, name, what, content):
    Path(name).write_bytes(content)
    assert f"it is {what}" in inline(f"cat {name}", code=3).stderr


def test_a_database_and_a_pickle_without_a_mark(inline):
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("create table t (a)")
    Path("a.pkl").write_bytes(pickle.dumps([1], 0))
    assert "an SQLite database" in inline("check a.db", code=3).stderr
    assert "a pickle" in inline("cat a.pkl", code=3).stderr


@pytest.mark.parametrize("name", ["ORC", "ORCID", "PARENT", "GGUF", "CDF", '"quoted"'])
def test_text_that_starts_alike_is_text(inline, name):
    Path("a.csv").write_text(f"{name}\n1\n")
    assert inline("cat a.csv").records == [{name.strip('"'): 1}]


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "..\\x", "C:\\x"])
def test_no_member_of_an_npz_leads_out_of_it(inline, name):
    inline.jsonl("a.jsonl", [{name: 1, "b": 2}])
    assert "out of the archive" in inline("cat a.jsonl -o a.npz", code=4).stderr
    inline("cat -o a.npz", inline.jsonl("a.jsonl", [{"..": 1, "a/b..": 2}]))
