"""`--decode` of TensorProtos, and with sizes from fields. tests/reference has TensorFlow's own."""

import json
import struct

import numpy as np
import pytest

import dscli

from support.wire import delimited, frame, tag, varint

FLOAT, INT32, UINT8, STRING, BOOL, HALF, VARIANT = 1, 3, 4, 7, 10, 19, 21


def proto(dtype, shape, *values):
    dims = (delimited(2, tag(1, 0), varint(size)) for size in shape)
    return tag(1, 0) + varint(dtype) + delimited(2, *dims) + b"".join(values)


def content(array):
    return delimited(4, array.tobytes())


MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
SOUND = proto(FLOAT, [2, 3], content(MATRIX))


@pytest.mark.parametrize(
    "message, value",
    [
        (SOUND, MATRIX.tolist()),
        (proto(UINT8, [], content(np.uint8(200))), 200),
        (proto(INT32, [3], delimited(7, varint(-1), varint(5))), [-1, 5, 5]),
        (proto(FLOAT, [2], tag(5, 5), struct.pack("<f", 0.5)), [0.5, 0.5]),
        (proto(HALF, [1], delimited(13, varint(0x3C00))), [1.0]),
        (proto(BOOL, [2]), [False, False]),
        (proto(FLOAT, [2, 0, 9]), [[], []]),
        (proto(STRING, [2, 1], delimited(8, b"a"), delimited(8, b"bc")), [["a"], ["bc"]]),
        (proto(STRING, [2], delimited(4, b"\1\2abc")), ["a", "bc"]),
    ],
)
def test_each_way_to_store_values(inline, message, value):
    inline.tfrecord("a.tfrecord", [{"t": message}])
    assert inline("concat a.tfrecord --decode t=tensor").records == [{"t": value}]


def test_the_dtype_and_shape_reach_every_output(inline):
    inline.tfrecord("a.tfrecord", [{"t": proto(UINT8, [2, 3], content(MATRIX.astype("u1")))}] * 2)
    inline("concat a.tfrecord --decode t=tensor -o b.tfrecord")
    for data in dscli.read("a.tfrecord", decode={"t": "tensor"}), dscli.read("b.tfrecord"):
        (batch,) = data.batch(2)
        assert batch["t"].dtype == np.uint8 and np.array_equal(batch["t"], [MATRIX] * 2)
    cast = dscli.read("a.tfrecord", decode={"t": "tensor"}, cast={"t": "int32"})
    assert next(iter(cast))["t"].dtype == np.int32


def test_a_file_of_bare_tensors(inline):
    (inline / "a.tfrecord").write_bytes(frame(SOUND, SOUND))
    assert "--decode value=tensor" in inline("inspect a.tfrecord").text
    inline("concat a.tfrecord --decode value=tensor -o a.npy")
    assert np.load("a.npy").dtype == np.float32 and np.array_equal(np.load("a.npy"), [MATRIX] * 2)


@pytest.mark.parametrize(
    "message, cause",
    [
        (SOUND[:-1], "cut short"),
        (b"", "no dtype"),
        (b"\xff\xd8\xff\xe0", "no protobuf message"),
        (proto(FLOAT, [2, 4], content(MATRIX)), "24 bytes do not fill float32[2,4]"),
        (proto(FLOAT, [-1], content(MATRIX)), "a size of -1"),
        (proto(INT32, [1], delimited(7, b"\1\2")), "2 values are too many for int32[1]"),
        (proto(UINT8, [1], delimited(7, varint(256))), "256 is no uint8"),
        (proto(BOOL, [1], delimited(4, b"\2")), "neither 0 nor 1"),
        (proto(VARIANT, []), "dtype number 21 is not supported"),
        (proto(FLOAT, [1] * 65), "at most 64 dimensions"),
        (proto(FLOAT, [2**40]), "passes the limit"),
        (proto(FLOAT, [2**31] * 4, content(MATRIX)), "do not fill"),
        (proto(FLOAT, [2**15, 2**13], tag(5, 5), bytes(4)), "far more than it stores"),
        (proto(FLOAT, [2**31, 0]), "far more than it stores"),
        (proto(STRING, [2**20], delimited(8, bytes(999))), "far more than it stores"),
        (proto(STRING, [2**31], delimited(4, b"\1a")), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_told_with_its_place(inline, message, cause):
    inline.tfrecord("a.tfrecord", [{"t": SOUND}, {"t": message}])
    error = inline("concat a.tfrecord --decode t=tensor -o out.jsonl", code=3).stderr
    assert all(part in error for part in ("a.tfrecord", "record 1", "'t'", cause)), error
    assert inline.names() == ["a.tfrecord"]


@pytest.mark.slow
def test_many_small_claims_add_up_but_empty_tensors_cost_nothing(inline):
    inline.tfrecord("a.tfrecord", [{"t": proto(UINT8, [2**24])}] * 9)
    line = "concat a.tfrecord --decode t=tensor then select --set t=len(t)"
    assert "far more than it stores" in inline(line, code=3).stderr
    inline.tfrecord("a.tfrecord", [{"t": proto(UINT8, [0, 4096, 4096])}] * 9)
    assert inline(line).records == [{"t": 0}] * 9


def test_inspect_knows_a_tensor_from_other_bytes(inline):
    words = proto(STRING, [1], delimited(8, b"a"))
    inline.tfrecord("a.tfrecord", [{"t": SOUND, "words": words, "other": b"\x08\x01"}])
    shown = " ".join(inline("inspect a.tfrecord").text.split())
    assert all(
        part in shown for part in ("TensorProto", "float32[2,3]", "t=tensor", "words=tensor")
    )
    assert "other=tensor" not in shown
    assert '"kind": "TensorProto"' in json.dumps(
        json.loads(inline("inspect a.tfrecord --json").text)
    )
    inline("inspect a.tfrecord --html page.html")
    assert "TensorProto" in (inline / "page.html").read_text()


IMAGES = [np.arange(h * w * 3, dtype="u2").reshape(h, w, 3) for h, w in [(2, 3), (1, 2), (2, 2)]]


@pytest.fixture
def images(inline):
    records = [
        {"image": x.tobytes(), "h": x.shape[0], "image/w": x.shape[1], "shape": list(x.shape)}
        for x in IMAGES
    ]
    inline.tfrecord("a.tfrecord", records)
    inline("select a.tfrecord --scalars --rename image/w=w -o a.parquet")


@pytest.mark.parametrize(
    "file, sizes",
    [
        ("a.tfrecord", "h, image/w, 3"),
        ("a.tfrecord", "shape"),
        ("a.parquet", "h,w,3"),
        ("a.parquet", "h,-1,3"),
        ("a.parquet", "shape"),
    ],
)
def test_sizes_come_from_fields(inline, images, file, sizes):
    data = dscli.read(file, decode={"image": f"uint16[{sizes}]"}).select(
        set={"x": "image"}, keep="h"
    )
    data.write("b.tfrecord")
    for records in data, dscli.read("b.tfrecord"):
        for record, image in zip(records, IMAGES, strict=True):
            assert record["x"].dtype == np.uint16 and np.array_equal(record["x"], image)


@pytest.mark.parametrize(
    "record, cause",
    [
        ({"h": 3}, "4 bytes do not fill uint8[3,2]"),
        ({"h": -2}, "needs a size from 'h', which has -2"),
        ({"h": 2.0}, "needs a size from 'h', which has 2.0"),
        ({}, "needs 'h', which this record lacks"),
    ],
)
def test_a_wrong_size_is_told_with_its_place(inline, record, cause):
    inline.jsonl("a.jsonl", [{"x": "abcd", "h": 2}, {"x": "abcd", **record}])
    error = inline("concat a.jsonl --decode x=uint8[h,2]", code=4).stderr
    assert all(part in error for part in ("a.jsonl", "line 2", "'x'", cause)), error


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--decode image=uint16[hh,w,3]", "'hh', which is no field"),
        ("--decode image=uint16[h,w,3] --fields image,h", "'w', which --fields leaves out"),
        ("--decode image=uint16[h,-1,-1]", "at most one size of -1"),
        ("--decode image=tensr", "did you mean 'tensor'"),
        ("--decode image=tensor[2]", "takes no shape"),
        ("--decode image=timestamp[us][h]", "is not a type"),
    ],
)
def test_wrong_usage(inline, images, options, cause):
    assert cause in inline(f"concat a.parquet {options}", code=2).stderr
