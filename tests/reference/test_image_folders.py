"""TFDS and plain TensorFlow decode the images of a folder that dscli converted."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from judge import dscli, load, parser_for, printed
from PIL import Image

from support.images import encoded, photo, write_files, write_photos


def decoded(content):
    return tf.io.decode_image(content, channels=3, expand_animations=False).numpy()


@pytest.fixture
def files():
    names = [
        f"{name}/{n}.{kind}" for name in ("dog", "Käfer") for n in (1, 2) for kind in ("jpg", "png")
    ]
    odd = {
        "cat/grey.jpg": encoded(photo().convert("L")),
        "cat/clear.png": encoded(Image.new("RGBA", (3, 5), (1, 2, 3, 4)), "PNG"),
    }
    return {**write_photos("photos", names), **write_files("photos", odd)}


def test_tfds_gives_supervised_pairs_with_the_names_of_the_classes(files):
    dscli(
        "split photos/ --into train=50,val=50 --stratify label "
        "--tfds pets --supervised image,label -o pets"
    )
    info = tfds.builder_from_directory("pets").info
    assert info.features["label"].names == ["Käfer", "cat", "dog"]
    assert isinstance(info.features["image"], tfds.features.Image)
    for split in ("train", "val"):
        paths = [record["path"] for record in printed(f"concat pets --split {split}")]
        assert len(paths) == 5
        for path, (image, label) in zip(
            paths, load("pets", split, as_supervised=True), strict=True
        ):
            np.testing.assert_array_equal(image, decoded(files[path]))
            assert info.features["label"].int2str(label) == path.partition("/")[0]


@pytest.mark.parametrize("kind", ["jpeg", "png", "array"])
def test_resized_images_batch(files, kind):
    dscli(f"resize photos --size 6x8 --output-type {kind} --tfds d --supervised image,label -o d")
    ((images, labels),) = load("d", as_supervised=True, batch_size=10)
    assert (images.shape, images.dtype, labels.shape) == ((10, 6, 8, 3), tf.uint8, (10,))


def test_splits_that_are_written_apart_share_their_classes():
    write_photos("photos", "train/cat/1.jpg train/dog/1.jpg test/dog/1.jpg")
    dscli("concat photos --split train --tfds d -o d")
    dscli("concat photos --split test --tfds d --as-split test --supervised image,label -o d")
    assert [int(label) for _, label in load("d", "train+test", as_supervised=True)] == [0, 1, 1]


def test_the_printed_parser_decodes_the_image(files):
    dscli("concat photos -o a.tfrecord")
    records = list(tf.data.TFRecordDataset("a.tfrecord").map(parser_for("a.tfrecord")["parse"]))
    assert len(records) == len(files)
    for record in records:
        content = files[record["path"].numpy().decode()]
        np.testing.assert_array_equal(record["image"], decoded(content))
