"""The code of --tf-spec. `tests/reference/test_tf_spec_options.py` runs it in TensorFlow."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from support.images import encoded, photo, write_files


def test_only_what_is_missing_somewhere_is_a_list_and_nothing_has_a_default(inline):
    pq.write_table(pa.table({"x": [1, 2], "label": [2, None]}), "a.parquet")
    inline("concat a.parquet -o a.tfrecord")
    for name in ("a.parquet", "a.tfrecord"):
        code = inline(f"inspect {name} --tf-spec").text
        assert "'x': tf.io.FixedLenFeature([], tf.int64)," in code
        assert "'label': tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)," in code
        assert "default_value" not in code


@pytest.mark.parametrize("rest", ["", "then take -n 1 then inspect"])
def test_options_on_fields_parse_what_is_stored(inline, rest):
    inline.tfrecord("a.tfrecord", [{"x": [bytes(24)], "n": [1, 2], "other": [1]}])
    options = "--decode x=float32[2,3] --cast n=float32 --fields x,n"
    code = inline(f"{'concat' if rest else 'inspect'} a.tfrecord {options} {rest} --tf-spec").text
    assert "'x': tf.io.FixedLenFeature([1], tf.string)," in code
    assert "'n': tf.io.FixedLenFeature([2], tf.int64)," in code
    assert "tf.reshape(_numbers(example['x'], tf.float32), [2, 3])" in code
    assert "tf.cast(example['n'], tf.float32)" in code and "other" not in code


def test_what_has_no_code_is_refused(inline):
    inline.jsonl("a.jsonl", [{"n": 1}])
    inline("concat a.jsonl -o a.tfrecord"), inline("concat a.jsonl -o b.tfrecord.gz")
    assert "compression" in inline("inspect a.tfrecord b.tfrecord.gz --tf-spec", code=2).stderr
    assert "field 'n'" in inline("inspect a.tfrecord --cast n=string --tf-spec", code=2).stderr
    changed = inline("select a.tfrecord --set m=n then inspect --tf-spec").text
    assert changed.startswith("# For the file that dscli would write")


@pytest.mark.parametrize(
    "images, wanted",
    [
        ([encoded(photo().convert("L")), encoded(photo())], "channels=3, expand"),
        ([encoded(Image.new("I;16", (2, 2)), "PNG")], "channels=1, dtype=tf.uint16, expand"),
        ([encoded(photo()), encoded(photo(), "TIFF")], "'image': example['image'],"),
    ],
    ids=["colour", "deep", "tiff"],
)
def test_images_are_decoded_as_they_are(inline, images, wanted):
    write_files("p", {f"{at}.png": content for at, content in enumerate(images)})
    inline("concat p -o a.tfrecord")
    assert wanted in inline("inspect a.tfrecord --tf-spec").text
