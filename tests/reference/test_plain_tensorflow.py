"""tf.io and tensorflow-io read dscli's files, and dscli reads theirs."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_io as tfio
from judge import dscli, plain, printed, write_jsonl

RECORDS = [
    {"id": n - 2**40, "score": n / 4, "name": "é" * n, "tokens": list(range(n))} for n in range(20)
]
COMPRESSIONS = pytest.mark.parametrize(
    ("suffix", "codec"), [("", ""), (".gz", "GZIP"), (".zz", "ZLIB")]
)


@COMPRESSIONS
def test_parse_example_reads_what_dscli_writes(suffix, codec):
    write_jsonl("in.jsonl", RECORDS)
    dscli(f"convert in.jsonl --shards 3 -o out.tfrecord{suffix}")
    files = sorted(map(str, Path().glob("out.tfrecord-*")))
    features = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "score": tf.io.FixedLenFeature([], tf.float32),
        "name": tf.io.FixedLenFeature([], tf.string),
        "tokens": tf.io.RaggedFeature(tf.int64),
    }
    (batch,) = tf.data.TFRecordDataset(files, codec).batch(100)
    assert plain(tf.io.parse_example(batch, features)) == plain(RECORDS)


@COMPRESSIONS
def test_dscli_reads_what_tensorflow_writes(suffix, codec):
    with tf.io.TFRecordWriter("in.data", codec) as writer:
        for record in RECORDS:
            example = tf.train.Example()
            feature = example.features.feature
            feature["id"].int64_list.value.append(record["id"])
            feature["score"].float_list.value.append(record["score"])
            feature["name"].bytes_list.value.append(record["name"].encode())
            feature["tokens"].int64_list.value.extend(record["tokens"])
            writer.write(example.SerializeToString())
    assert printed("cat in.data --scalars") == RECORDS


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64"])
def test_tensorflow_io_reads_npy_and_npz(dtype):
    array = (np.arange(24).reshape(4, 2, 3) * 7 / 3).astype(dtype)
    write_jsonl("in.jsonl", [{"x": row} for row in array.tolist()])
    for path, key in (("out.npy", ""), ("out.npz", "x")):
        dscli(f"convert in.jsonl --cast x={dtype} -o {path}")
        rows = np.stack([row[key] for row in tfio.experimental.IODataset.from_numpy_file(path)])
        assert (rows.dtype, rows.tolist()) == (array.dtype, array.tolist())


def test_tensorflow_io_reads_jsonl():
    ids, scores = np.arange(5) - 2**40, np.arange(5) / 3
    np.savez("in.npz", id=ids, score=scores)
    dscli("convert in.npz -o out.jsonl")
    expected = list(zip(ids.tolist(), scores.tolist(), strict=True))
    rows = tfio.IODataset.from_json("out.jsonl", columns=["id", "score"])
    assert [tuple(plain(row)) for row in rows] == expected
    specs = {"id": tf.TensorSpec([], tf.int64), "score": tf.TensorSpec([], tf.float64)}
    lines = Path("out.jsonl").read_text().splitlines()
    decoded = [plain(tfio.experimental.serialization.decode_json(line, specs)) for line in lines]
    assert decoded == list(map(json.loads, lines))


def test_dscli_reads_what_tensorflow_io_saves():
    rows = {"x": np.arange(6).reshape(3, 2), "y": np.arange(3)}  # its floats need NumPy 1.23
    tfio.experimental.serialization.save_dataset(
        tf.data.Dataset.from_tensor_slices(rows), "saved.tfrecord", "saved.yaml"
    )
    assert plain(printed("cat saved.tfrecord --scalars")) == plain(rows)
