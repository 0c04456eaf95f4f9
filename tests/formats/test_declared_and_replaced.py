"""A file is held to what it declares, and to being the file that was opened."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from formats.test_no_silent_loss import every_format, spelled, written

from support.workdir import ok, run


@pytest.mark.mostly_slow(every=3)
@every_format
def test_a_file_that_is_replaced_after_it_was_opened(format):
    (name, *_) = written(format, "--no-sidecar")

    def replace_it(record):
        shutil.copy(name, "new")
        os.replace("new", name)
        return record

    with pytest.raises(dscli.StorageError, match="changed while it was being read"):
        list(dscli.read([name] * 200, format=spelled(format)).map(replace_it))


def test_a_parquet_total_of_zero_gives_way_to_the_row_groups():
    pq.write_table(pa.table({"id": range(6)}), "a.parquet")
    whole, total = Path("a.parquet").read_bytes(), b"\x16\x0c\x19\x1c"
    Path("a.parquet").write_bytes(whole.replace(total, b"\x16\x00\x19\x1c", 1))
    assert pq.read_metadata("a.parquet").num_rows == 0
    assert ok("count", "a.parquet").text == ok("count", "a.parquet", "--fast").text == "6\n"
    Path("a.parquet").write_bytes(whole.replace(total, b"\x16\x0a\x19\x1c", 1))
    assert "declares 5 records" in run("count", "a.parquet", code=3).stderr


def test_damaged_json_in_an_arrow_pipe():
    pipe = ok("concat", "--to", "arrow", stdin=b'{"a":1}\n{"a":2}\n').stdout
    result = run("concat", stdin=pipe.replace(b'{"a":2}', b'{"a"\n2['), code=3)
    assert result.records == [{"a": 1}] and "record 1: damaged" in result.stderr


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.parquet", "a.arrow", "a.tfrecord"])
@pytest.mark.parametrize("blank", [b"\r\n", b"\xef\xbb\xbf"])
def test_a_blank_file_is_what_its_name_says(name, blank):
    Path(name).write_bytes(blank)
    assert name in run("count", name, code=3).stderr
