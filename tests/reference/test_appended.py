"""TFDS and plain TensorFlow read what --append has added to."""

import os

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from judge import dscli, load, plain, prepare, write_jsonl

from dscli import read

RECORDS = [{"id": n, "label": n % 2, "x": [n / 2, 0.5]} for n in range(10)]


def start_with_tfds():
    features = {
        "id": np.int32,
        "label": tfds.features.ClassLabel(names=["no", "yes"]),
        "x": tfds.features.Tensor(shape=(2,), dtype=np.float32),
    }
    prepare("out", features, {"train": RECORDS[:4], "test": RECORDS[:1]}, shards=1)


def start_with_dscli():
    write_jsonl("old.jsonl", RECORDS[:4])
    dscli("concat old.jsonl --tfds ds --append -o out")
    dscli("take old.jsonl --count 1 --tfds ds --as-split test --append -o out")


def start_with_adopt():
    write_jsonl("old.jsonl", RECORDS[:4])
    dscli("concat old.jsonl -o out/train.tfrecord")
    dscli("take old.jsonl --count 1 -o out/test.tfrecord")
    dscli("adopt out --tfds ds")


@pytest.mark.parametrize("start", [start_with_tfds, start_with_dscli, start_with_adopt])
def test_tfds_loads_an_appended_split(start):
    start()
    write_jsonl("a.jsonl", RECORDS[4:7])
    write_jsonl("b.jsonl", RECORDS[7:])
    dscli("concat a.jsonl --tfds ds --append -o out")
    dscli("concat b.jsonl --tfds ds --append -o out --shards 2")
    assert tfds.builder_from_directory("out").info.splits["train"].shard_lengths == [4, 3, 2, 1]
    assert plain(load("out")) == plain(RECORDS)
    assert plain(load("out", "train[3:8]")) == plain(RECORDS[3:8])
    assert plain(load("out", "test")) == plain(RECORDS[:1])


@pytest.mark.parametrize(("suffix", "method"), [("", ""), (".gz", "GZIP"), (".zz", "ZLIB")])
def test_tensorflow_reads_past_the_old_end(suffix, method):
    for at in (0, 5):
        write_jsonl("in.jsonl", RECORDS[at : at + 5])
        dscli(f"concat in.jsonl --append -o t.tfrecord{suffix}")
    payloads = tf.data.TFRecordDataset(f"t.tfrecord{suffix}", method).batch(99)
    spec = {"id": tf.io.FixedLenFeature([], tf.int64)}
    assert plain(tf.io.parse_example(next(iter(payloads)), spec)) == {"id": list(range(10))}


@pytest.mark.parametrize("options", [{}, {"shards": 1}, {"tfds": "ds"}])
def test_through_tensorflow_io(options, tmp_path, monkeypatch):
    monkeypatch.setenv("DSCLI_STORAGE", "tensorflow-io")
    name = "" if "tfds" in options else "/t.tfrecord"
    for at in (0, 5):
        write_jsonl("in.jsonl", RECORDS[at : at + 5])
        read("in.jsonl").write(f"file://{tmp_path}/out{name}", append=True, **options)
        read("in.jsonl").write(f"local{name}", append=True, **options)
    assert sorted(os.listdir("out")) == sorted(os.listdir("local"))
    assert plain(list(read("out"))) == plain(RECORDS)
