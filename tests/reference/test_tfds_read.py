"""dscli reads what TFDS writes, in TFDS's order."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from judge import dscli, features_in, load, parser_for, plain, prepare, printed

F = tfds.features


def tensor(dtype, *shape, **options):
    return F.Tensor(shape=shape, dtype=dtype, **options)


def grid(dtype, *shape):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


# Each feature, and its value in record n.
VALUES = {
    "scalar": (F.Scalar(np.int32, doc="A number."), lambda n: -n),
    "flag": (tensor(np.bool_), lambda n: n > 1),
    "big": (tensor(np.uint64), lambda n: 2**64 - n),
    "half": (tensor(np.float16, 2), lambda n: grid("float16", 2) / 2),
    "rounded": (tensor(np.float64), lambda n: n / 4),
    "middle": (tensor(np.uint8, 2, None, 3), lambda n: grid("uint8", 2, n, 3)),
    "words": (tensor(np.str_, None), lambda n: ["é"] * n),
    "raw": (tensor(np.float64, None, 2, encoding="bytes"), lambda n: grid("float64", n, 2) / 3),
    "zipped": (tensor(np.int16, 2, 2, encoding="zlib"), lambda n: grid("int16", 2, 2) * n),
    "shaped": (tensor(np.int32, None, None, encoding="zlib"), lambda n: grid("int32", n, n + 1)),
    "text": (F.Text(), lambda n: "é" * n),
    "label": (F.ClassLabel(names=["cat", "dog", "eel"]), lambda n: n),
    "nested": (
        {"kind": F.ClassLabel(names=["p", "q", "r"]), "at": np.int64},
        lambda n: {"kind": n, "at": 5},
    ),
    "three": (F.Sequence(np.int64, length=3), lambda n: [n] * 3),
    "objects": (
        F.Sequence({"xy": tensor(np.float32, 2), "tags": F.Sequence(F.Text())}),
        lambda n: [{"xy": [0.5, i], "tags": ["t"] * i} for i in range(n)],
    ),
    "rows": (F.Sequence(F.Sequence(np.int64)), lambda n: [[1, 2], [], [3] * n]),
    "cells": (
        F.Sequence(tensor(np.float64, 2, encoding="zlib")),
        lambda n: [grid("float64", 2) / 3] * n,
    ),
    "steps": (
        F.Dataset({"reward": np.float32, "seen": {"state": tensor(np.int32, 2)}}),
        lambda n: [{"reward": i / 2, "seen": {"state": [i, n]}} for i in range(n)],
    ),
    "box": (F.BBoxFeature(), lambda n: F.BBox(0.0, 0.25, 0.5, 1.0)),
    "sound": (F.Audio(sample_rate=8000), lambda n: grid("int64", n + 2)),
    "pair": (F.Translation(["de", "en"]), lambda n: {"de": "ja", "en": "yes"}),
    "many": (
        F.TranslationVariableLanguages(["de", "en"]),
        lambda n: {"de": "ja", "en": ["yes"] * n},
    ),
}
PICTURES = {
    "image": (F.Image(shape=(2, 3, 3)), lambda n: grid("uint8", 2, 3, 3) * n),
    "mask": (
        F.LabeledImage(labels=["sky", "sea"], shape=(2, 1, 1)),
        lambda n: grid("uint8", 2, 1, 1),
    ),
    "video": (F.Video(shape=(None, 2, 2, 3)), lambda n: [grid("uint8", 2, 2, 3)] * n),
}


def prepare_table(table, folder="ds"):
    records = [{name: value(n) for name, (_, value) in table.items()} for n in (1, 2)]
    prepare(folder, {name: feature for name, (feature, _) in table.items()}, {"train": records})


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("everything") / "ds")
    prepare_table(VALUES | PICTURES, folder)
    return folder, list(map(plain, load(folder)))


def with_decoded_pictures(record):
    frames = {name: plain(tf.io.decode_png(record[name])) for name in ("image", "mask")}
    return {
        **record,
        **frames,
        "video": [plain(tf.io.decode_png(frame)) for frame in record["video"]],
    }


def test_every_feature_reads_as_in_tfds(everything):
    folder, expected = everything
    assert [with_decoded_pictures(plain(record)) for record in printed("cat", folder)] == expected


def test_tf_spec_parses_every_feature(everything):
    folder, expected = everything
    records = parser_for(folder)["load"](f"{folder}/ds-train.tfrecord-00000-of-00001")
    assert [with_decoded_pictures(plain(record)) for record in records] == expected


def test_every_feature_survives_a_sidecar_and_encoding_again(everything):
    folder, expected = everything
    dscli(f"select {folder} --set extra=1 -o between.tfrecord")
    dscli("select between.tfrecord --drop extra --tfds ds -o out")
    features = features_in("out")
    assert features.to_proto() == features_in(folder).to_proto()
    assert features["nested"]["kind"].names == ["p", "q", "r"]
    assert features["mask"].names == ["sky", "sea"]
    assert list(map(plain, load("out"))) == expected


def test_batches_of_features_load(everything):
    folder, expected = everything
    names = ["label", "image", "words", "zipped", "rows", "objects", "three", "rounded", "pair"]
    dscli(f"batch {folder} --fields {','.join(names)} --size 2 --tfds ds -o out")
    assert plain(load("out")[0]) == plain(
        [{name: record[name] for name in names} for record in expected]
    )
    assert features_in("out")["label"].names == ["cat", "dog", "eel"]


def test_the_old_features_json(everything):
    folder, _ = everything
    dscli(f"cat {folder} --tfds ds -o old")
    Path("old/features.json").write_text(json.dumps(features_in(folder).to_json()))
    assert printed("cat old") == printed("cat", folder)


def test_arrays_of_several_shapes_in_a_sequence():
    arrays = [grid("int32", 1, 2), grid("int32", 3, 1)]
    lines = [grid("int16", 2), grid("int16", 0), grid("int16", 1)]
    features = {
        "arrays": F.Sequence(tensor(np.int32, None, None, encoding="bytes")),
        "lines": F.Sequence(tensor(np.int16, None, encoding="zlib")),
    }
    prepare("ds", features, {"train": [{"arrays": arrays, "lines": lines}]})
    expected = plain({"arrays": arrays, "lines": lines})
    assert printed("cat ds") == [expected]
    assert list(map(plain, parser_for("ds")["load"]("ds/ds-train.tfrecord-00000-of-00001"))) == [
        expected
    ]


def test_an_optional_tensor_stays_absent():
    prepare(
        "ds",
        {"id": np.int64, "x": tensor(np.int32, optional=True)},
        {"train": [{"id": 0, "x": 5}, {"id": 1, "x": None}]},
    )
    dscli("select ds --set id=id+1 --tfds ds -o out")
    assert printed("cat out") == [{"id": 1, "x": 5}, {"id": 2}]
    assert [plain(record["x"]) for record in load("out")] == [5, -(2**31)]


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("numbers") / "ds")
    splits = {"train": [{"n": n} for n in range(403)], "test": [{"n": -n} for n in range(1, 30)]}
    prepare(folder, {"n": np.int64}, splits, shards=19)
    return folder


@pytest.mark.parametrize(
    ("flags", "split", "config"),
    [
        ("--split train", "train", {}),
        ("--split test+train[12.5%:-7%]", "test+train[12.5%:-7%]", {}),
        ("--split train[2shard:-3shard]", "train[2shard:-3shard]", {}),
        ("--split all --even-split 2/7", tfds.even_splits("all", 7)[2], {}),
        (
            "--split train --worker 3/8 --shuffle-files --shuffle-seed 91 --block-length 5",
            "train",
            {
                "input_context": tf.distribute.InputContext(8, 3),
                "shuffle_seed": 91,
                "interleave_block_length": 5,
            },
        ),
    ],
)
def test_records_come_in_the_order_of_tfds(numbers, flags, split, config):
    read_config = tfds.ReadConfig(add_tfds_id=True, **config)
    expected = load(numbers, split, read_config=read_config, shuffle_files="shuffle_seed" in config)
    assert list(map(plain, printed(f"cat {numbers} --order tfds --add-tfds-id {flags}"))) == list(
        map(plain, expected)
    )
