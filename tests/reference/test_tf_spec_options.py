"""The code of --tf-spec gives what dscli reads with the same options."""

import numpy as np
import pytest
import tensorflow as tf
from judge import dscli, load, plain, printed, write_jsonl
from PIL import Image

from support.images import encoded, write_files


def parsed(options):
    defined = {}
    exec(dscli(f"inspect a.tfrecord {options} --tf-spec"), defined)
    return list(defined["load"]("a.tfrecord"))


@pytest.mark.parametrize(
    "options",
    [
        "--fields raw --decode raw=uint8[2,2] --no-sidecar",
        "--fields raw --decode raw=int16 --cast raw=float32",
        "--fields n,v --cast n=float64 --cast v=uint8[2,1]",
        "--fields n,raw --scalars --no-sidecar",
        "--fields label,time --fill label=-1 --fill time=0.5",
    ],
)
def test_options_on_fields(options):
    first = {"raw": "abcd", "n": 1, "v": [1, 2], "label": 2, "time": 1700000000.123456}
    write_jsonl("in.jsonl", [first, {"raw": "efgh", "n": 2, "v": [3, 4]}])
    dscli("concat in.jsonl -o a.tfrecord")
    wanted = printed(f"concat a.tfrecord {options}")
    assert list(map(plain, parsed(options))) == list(map(plain, wanted))


@pytest.mark.parametrize(
    "shape, dtype", [((4, 6), "uint16"), ((4, 6), "uint8"), ((4, 6, 4), "uint8")]
)
def test_images_keep_their_depth_and_channels(shape, dtype):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    write_files("p", {"a.png": encoded(Image.fromarray(pixels), "PNG")})
    dscli("resize p --size 4 -o a.tfrecord")
    dscli("concat p --tfds d -o d")
    for (record,) in (parsed(""), load("d")):
        assert record["image"].dtype == tf.as_dtype(dtype)
        np.testing.assert_array_equal(record["image"], np.atleast_3d(pixels))
