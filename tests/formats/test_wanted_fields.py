"""--fields reaches the format, so what it leaves out is not read."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.workdir import ok, run


def save(name, table):
    if name.endswith(".parquet"):
        pq.write_table(table, name)
        return
    with (pa.ipc.new_file if name == "a.arrow" else pa.ipc.new_stream)(name, table.schema) as file:
        file.write_table(table)


@pytest.fixture(params=["a.parquet", "a.arrow", "stream.arrow", "a.npz"])
def odd(request):
    """Its field `odd` cannot be read."""
    name = request.param
    if name == "a.npz":
        np.savez(name, odd=np.array([None]), id=[1, 2], **{"m/x": [3, 4], "m.x": [5, 6]})
    else:
        twice = pa.StructArray.from_arrays([pa.array([1, 2])] * 2, ["same", "same"])
        save(name, pa.table({"odd": twice, "id": [1, 2], "m/x": [3, 4], "m.x": [5, 6]}))
    return name


def test_a_field_that_is_left_out_does_no_harm(odd):
    assert "odd" in run("concat", odd, code=3).stderr
    assert ok("concat", odd, "--fields", "m.x,id").records == [
        {"id": 1, "m.x": 5},
        {"id": 2, "m.x": 6},
    ]
    assert ok("concat", odd, "--fields", "m").records == [{"m/x": 3}, {"m/x": 4}]
    assert ok("concat", f"n={odd}", "--fields", "n/id").records[1] == {"n": {"id": 2}}
    for command in ("count", "check", "inspect"):
        ok(command, odd, "--fields", "id")


@pytest.mark.parametrize("fields", ["idd", "m,idd"])
def test_a_misspelt_field_is_still_matched_with_those_left_out(odd, fields):
    assert "did you mean 'id'" in run("concat", odd, "--fields", fields, code=2).stderr


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.npz"])
def test_declared_types_stay_and_a_file_without_the_fields_keeps_its_records(name, inline):
    table = np.ones(2, [("id", "u1"), ("z", "c8"), ("box", "f2", (2,))])
    ok("concat", inline.npy("t.npy", table), "-o", name)
    ok("concat", name, "--fields", "z,box", "-o", "back.npy")
    assert np.load("back.npy").dtype == np.dtype([("z", "c8"), ("box", "f2", (2,))])
    other = inline.jsonl("b.jsonl", [{"b": 1}])
    assert ok("concat", name, other, "--union", "--fields", "b").records == [{}, {}, {"b": 1}]


def test_npz_members_that_are_left_out_need_not_be_as_long():
    np.savez("a.npz", x=np.arange(4).reshape(2, 2), y=np.arange(2), valid_x=np.zeros((1, 2)))
    assert "--fields" in run("count", "a.npz", code=3).stderr
    expected = [{"x": [0, 1], "y": 0}, {"x": [2, 3], "y": 1}]
    assert ok("concat", "a.npz", "--fields", "x,y").records == expected


def test_check_still_verifies_and_hashes_the_whole_file(inline):
    ok("concat", inline.jsonl("a.jsonl", [{"id": 1, "text": "abcdef"}]), "-o", "a.parquet")
    ok("check", "a.parquet", "--write-lock", "whole.lock")
    ok("check", "a.parquet", "--fields", "id", "--write-lock", "id.lock")
    whole, part = (json.loads(Path(f"{name}.lock").read_text()) for name in ("whole", "id"))
    assert whole["files"] == part["files"]
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(b"abcdef", b"abcdeg", 1))
    assert ok("concat", "a.parquet", "--fields", "id").records == [{"id": 1}]
    run("check", "a.parquet", "--fields", "id", code=3)
