"""What processors and C++ libraries could do differently. Each build must pass these."""

import json
import math
import random
import struct

import crc32c
import numpy as np
import pytest

from support.platforms import HAS_FLOAT128
from support.workdir import ok, run


def test_checksums_of_every_length(inline):
    draw = random.Random(0)
    inline.tfrecord("a.tfrecord", [{"x": [draw.randbytes(size)]} for size in range(70)])
    ok("concat", "a.tfrecord", "-o", "b.tfrecord")
    data, at = (inline / "b.tfrecord").read_bytes(), 0
    for _ in range(70):
        end = at + 12 + struct.unpack_from("<Q", data, at)[0]
        crc = crc32c.crc32c(data[at + 12 : end])
        assert (
            struct.unpack_from("<I", data, end)[0] == ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
        )
        at = end + 4


def test_text_becomes_the_float_that_python_reads(inline):
    texts = [
        "5e-324",
        "2e-324",
        "1e-310",
        "1e400",
        "-1e400",
        "9007199254740993",
        ".5",
        "5.",
        "+1E2",
    ]
    texts += ["1.7976931348623158e308", "0." + "0" * 400 + "1e400", " inf ", "-Infinity", "1_0.5"]
    inline.jsonl("a.jsonl", [{"x": text} for text in texts])
    found = ok("select", "a.jsonl", "--set", "x=float(x)").records
    assert [record["x"] for record in found] == list(map(float, texts))
    assert math.isnan(ok("select", "a.jsonl", "--set", "x=float('nan')").records[0]["x"])


@pytest.mark.parametrize("text", ["0x10", "0x1p3", "+-1", "-+1", "- 1", "1e", "1,5", "nan(1)", "."])
def test_what_only_c_reads_as_a_float_is_refused(inline, text):
    inline.jsonl("a.jsonl", [{"x": text}])
    assert (
        "does not spell a number" in run("select", "a.jsonl", "--set", "x=float(x)", code=4).stderr
    )


def test_statistics_keep_the_bounds_of_large_integers(inline):
    inline.npy("a.npy", np.arange(100_003) + 2**62 + 1)  # too many to list
    ok("inspect", "a.npy", "--write-stats", "stats.json")
    text = json.dumps(json.loads((inline / "stats.json").read_text()))
    assert f'"min": {2**62 + 1}' in text and f'"max": {2**62 + 100_003}' in text


def test_float128_is_read_only_where_its_layout_is_known(inline):
    inline.jsonl("a.jsonl", [{"x": 0.5}])
    line = "concat a.jsonl --cast x=float128"
    if HAS_FLOAT128:
        assert inline(line).records == [{"x": 0.5}]
    else:
        assert "Linux x86-64" in inline(line, code=4).stderr
