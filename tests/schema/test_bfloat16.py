"""bfloat16, against ml_dtypes."""

import io
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ml_dtypes import bfloat16

import dscli

from support.wire import read_examples

EVERY = np.arange(2**16, dtype=np.uint16).view(bfloat16)
SOME = np.array([[0.1, -2.5], [3e38, np.inf], [1e-40, -0.0]], bfloat16)


def is_same(found, wanted):
    found = np.asarray(found)
    return (found.dtype, found.shape, found.tobytes()) == (bfloat16, wanted.shape, wanted.tobytes())


def test_npy_is_as_ml_dtypes_writes_it_and_a_void_stays_bytes(inline):
    structured = np.zeros(3, [("x", bfloat16, (2,)), ("void", "V2")])
    structured["x"] = SOME
    for array in SOME, np.asfortranarray(SOME), structured:
        inline.npy("a.npy", array), inline.npy("plain.npy", np.ascontiguousarray(array))
        inline("concat a.npy -o b.npy --force")
        assert (inline / "b.npy").read_bytes() == (inline / "plain.npy").read_bytes()
    record = next(iter(dscli.read("a.npy")))
    assert is_same(record["x"], SOME[0]) and record["void"] == b"\0\0"


@pytest.mark.parametrize("suffix", ["tfrecord", "parquet", "arrow", "npz", "npy", "tar"])
def test_every_bit_pattern_survives(suffix):
    rows = EVERY.reshape(64, -1)
    dscli.from_records({"x": rows, "one": SOME.ravel()[np.arange(64) % 6]}).write(f"a.{suffix}")
    dscli.read(f"a.{suffix}").shuffle().sort("one").write(f"b.{suffix}")
    (batch,) = dscli.read(f"a.{suffix}").batch(64)
    assert is_same(batch["x"], rows) and is_same(batch["one"][:6], SOME.ravel())
    again = np.array([record["x"] for record in dscli.read(f"b.{suffix}")])
    assert is_same(np.sort(again.view(np.uint16), None).view(bfloat16), EVERY)


def test_text_has_the_fewest_digits_that_restore_each_number(inline):
    numbers = EVERY[np.isfinite(EVERY.astype(np.float32))][::7]
    inline.npy("a.npy", numbers)
    inline("concat a.npy -o a.jsonl"), inline("concat a.npy -o a.csv")
    for data in dscli.read("a.jsonl", cast={"value": "bfloat16"}), dscli.read("a.csv"):
        data.write("b.npy", force=True)
        assert (inline / "b.npy").read_bytes() == (inline / "a.npy").read_bytes()
    inline.npy("a.npy", SOME[:1])
    assert inline("concat a.npy").text == "[0.1,-2.5]\n"
    assert "-2.5 … 0.1 " in inline("inspect a.npy").text


def test_a_cast_rounds_to_nearest_even_once_and_refuses_overflow(inline):
    bits = np.random.default_rng(0).integers(0x7F000000, size=4000, dtype=np.uint32)
    floats = np.concatenate([bits, bits >> 16 << 16 | 0x8000]).view(np.float32)
    inline.npy("a.npy", floats)
    inline("concat a.npy --cast value=bfloat16 -o b.npy")
    assert is_same(np.load("b.npy").view(bfloat16), floats.astype(bfloat16))
    above_a_tie = repr(1 + 2**-8 + 2**-40)
    assert inline("concat --cast value=bfloat16", stdin=above_a_tie).text == "1.01\n"
    for number in "3.4e38", "257":
        assert "does not fit" in inline("concat --cast value=bfloat16", stdin=number, code=4).stderr


def test_other_readers_get_numbers(inline):
    dscli.from_records({"x": SOME}).write("a.parquet")
    table = pq.read_table("a.parquet")
    assert table["x"].to_pylist() == SOME.astype(np.float32).tolist()
    assert dscli.read("a.parquet").to_arrow().read_all()["x"].equals(table["x"])
    inline("concat a.parquet -o a.tfrecord")
    assert [each["x"] for each in read_examples(inline / "a.tfrecord")] == table["x"].to_pylist()
    inline("concat a.parquet -o a.tar")
    with tarfile.open("a.tar") as tar:
        assert is_same(
            np.load(io.BytesIO(tar.extractfile(tar.next()).read())).view(bfloat16), SOME[0]
        )
    changed = pa.array([[0.1, 0.2]], table["x"].type)
    pq.write_table(pa.table([changed], schema=table.schema), "a.parquet")
    assert "no longer fits the bfloat16" in inline("concat a.parquet", code=3).stderr


def test_nulls_raw_bytes_and_expressions(inline):
    inline.jsonl("a.jsonl", [{"x": 0.1, "v": [None, 2]}, {"x": None, "v": []}])
    inline("concat a.jsonl --cast x=bfloat16 --cast v=bfloat16 -o a.parquet")
    assert inline("concat a.parquet").records == inline("concat a.jsonl").records
    assert inline("filter a.parquet --where x==0.1 then select --set y=x*2 --keep y").records == [
        {"y": 0.2}
    ]
    inline.tfrecord("a.tfrecord", [{"x": SOME.tobytes()}])
    (record,) = dscli.read("a.tfrecord", decode={"x": "bfloat16[3,2]"})
    assert is_same(record["x"], SOME)
    inline("concat a.tfrecord --decode x=bfloat16[3,2] --to raw -o a.bin")
    assert is_same(list(dscli.read("a.bin", format="raw:bfloat16[2]")), SOME)


@pytest.mark.parametrize(
    "other, both", [("float16", "float32"), ("int8", "bfloat16"), ("float64", "float64")]
)
def test_beside_another_dtype(inline, other, both):
    inline.npy("a.npy", SOME), inline.npy("b.npy", np.ones((1, 2), other))
    records = list(dscli.read(["a.npy", "b.npy"]))
    assert records[0].dtype.name == both and np.array_equal(records, [*SOME, [1, 1]])


def test_a_loader_pads_and_stacks_it(inline, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(inline / "cache"))
    inline.npy("a.npy", SOME)
    assert is_same(next(iter(dscli.Loader(dscli.read("a.npy"), 3, shuffle=False))), SOME)
    inline.jsonl("a.jsonl", [{"x": [0.1]}, {"x": [1, 2]}])
    data = dscli.read("a.jsonl", cast={"x": "bfloat16"}).map(lambda r: {**r, "y": r["x"][0]})
    data.write("a.tfrecord")
    batch = next(iter(dscli.Loader(dscli.read("a.tfrecord"), 2, shuffle=False, pad_value=-1)))
    assert is_same(batch["x"], np.array([[0.1, -1], [1, 2]], bfloat16))
    assert is_same(batch["y"], np.array([0.1, 1], bfloat16))
