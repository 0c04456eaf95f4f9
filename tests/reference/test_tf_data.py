"""Windows, positions, balance, serialized tensors and bfloat16, against tf.data and tf.io."""

import itertools
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from judge import dscli, load, plain, printed, write_jsonl

import dscli as library

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
]


def windows(dataset, size, step, drop):
    return dataset.window(size, step, drop_remainder=drop).flat_map(lambda each: each.batch(size))


def write_examples(path, records):
    def feature(value):
        if isinstance(value, bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=np.ravel(value)))

    with tf.io.TFRecordWriter(path) as writer:
        for record in records:
            features = tf.train.Features(feature={k: feature(v) for k, v in record.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())


def is_same(ours, theirs):
    ours, theirs = (np.asarray(x.numpy() if tf.is_tensor(x) else x) for x in (ours, theirs))
    return (ours.dtype, ours.shape, ours.tobytes()) == (
        theirs.dtype,
        theirs.shape,
        theirs.tobytes(),
    )


def with_printed_code(options):
    defined = {}
    exec(dscli(f"inspect a.tfrecord {options} --tf-spec"), defined)
    return list(defined["load"]("a.tfrecord"))


def test_windows():
    keys = np.random.default_rng(0).integers(3, size=23)
    write_jsonl("a.jsonl", [{"k": int(key), "i": i} for i, key in enumerate(keys)])
    data = library.read("a.jsonl")
    for size, step, drop in itertools.product((1, 4, 30), (1, 3, 4, 9), (False, True)):
        batches = data.batch(size, step=step, drop_remainder=drop)
        theirs = windows(tf.data.Dataset.range(len(keys)), size, step, drop)
        assert [plain(each["i"]) for each in batches] == plain(theirs)
        groups = data.group("k", window=size, step=step, drop_remainder=drop).sort("k")
        theirs = tf.data.Dataset.range(len(keys)).group_by_window(
            lambda i: tf.gather(keys, i),
            lambda _, own: windows(own, size, step, drop),  # noqa: B023
            window_size=len(keys),
        )
        assert [plain(each["i"]) for each in groups] == plain(theirs)


def test_enumerate():
    write_jsonl("a.jsonl", [{"x": x} for x in range(9)])
    theirs = tf.data.Dataset.range(9).filter(lambda x: x % 3 > 0).repeat(2).enumerate()
    ours = library.read("a.jsonl").filter("x % 3").repeat(2).select(enumerate="i")
    for record, (position, x) in zip(ours, theirs, strict=True):
        assert is_same(record["i"], position) and record["x"] == x


def test_balance_is_exactly_what_rejection_resample_aims_at():
    labels = np.random.default_rng(0).choice(3, 20_000, p=[0.7, 0.2, 0.1])
    write_jsonl("a.jsonl", [{"label": int(label)} for label in labels])
    resampled = tf.data.Dataset.from_tensor_slices(labels).rejection_resample(
        lambda label: tf.cast(label, tf.int32), [1 / 3] * 3, np.bincount(labels) / len(labels), 0
    )
    theirs = Counter(int(label) for _, label in resampled.as_numpy_iterator())
    ours = Counter(each["label"] for each in printed("sample a.jsonl --balance label"))
    assert ours == dict.fromkeys(range(3), np.bincount(labels).min())
    assert all(abs(theirs[label] / theirs.total() - 1 / 3) < 0.02 for label in range(3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_serialized_tensors(dtype):
    rng, kind = np.random.default_rng(0), tf.as_dtype(dtype)
    shapes = [(), (1,), (5,), (2, 3, 4), (0,), (2, 0, 3)]
    arrays = [rng.integers(-99, 99, shape).astype(kind.as_numpy_dtype) for shape in shapes]
    messages = [tf.io.serialize_tensor(array).numpy() for array in arrays]
    # This lists the values, of which the last fills the shape.
    for array in arrays[0], arrays[2]:
        listed = tf.make_tensor_proto(np.ravel(array), shape=[2, 4])
        messages.append(listed.SerializeToString())
    messages.append(tf.make_tensor_proto([], kind, [3]).SerializeToString())
    write_examples("a.tfrecord", [{"t": message} for message in messages])
    ours = library.read("a.tfrecord", decode={"t": "tensor"})
    for record, message in zip(ours, messages, strict=True):
        assert is_same(record["t"], tf.io.parse_tensor(message, kind))


def test_tensors_of_strings_and_the_code_for_tensors():
    tensors = [tf.constant([[b"a", b"\xff"], [b"", b"bc"]]), tf.constant([[b"d"]])]
    write_examples("a.tfrecord", [{"t": tf.io.serialize_tensor(t).numpy()} for t in tensors])
    wanted = [{"t": plain(each)} for each in tensors]
    assert list(map(plain, printed("concat a.tfrecord --decode t=tensor"))) == wanted
    assert list(map(plain, with_printed_code("--decode t=tensor"))) == wanted
    with tf.io.TFRecordWriter("a.tfrecord") as writer:
        writer.write(tf.io.serialize_tensor(tf.eye(2, dtype=tf.int16)).numpy())
    assert is_same(with_printed_code("--decode value=tensor")[0], np.eye(2, dtype=np.int16))


def test_no_changed_byte_gives_another_tensor_than_tensorflow_reads():
    sound = tf.io.serialize_tensor(tf.constant([[1, 2], [3, 4]], tf.int16)).numpy()
    messages = [sound[:end] for end in range(len(sound))] + [
        sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :]
        for at in range(2, len(sound))
        for bit in range(8)
    ]
    for message in messages:
        write_examples("a.tfrecord", [{"t": message}])
        try:
            theirs = tf.io.parse_tensor(message, tf.int16)
        except tf.errors.InvalidArgumentError:
            theirs = tf.constant([])
        if not tf.size(theirs):  # TensorFlow ignores the values of a shape that has no room
            with pytest.raises(library.DataError, match="record 0"):
                list(library.read("a.tfrecord", decode={"t": "tensor"}))
        else:
            (ours,) = library.read("a.tfrecord", decode={"t": "tensor"})
            assert is_same(ours["t"], theirs), message


@pytest.mark.parametrize("sizes", ["h,w,3", "h,-1,3", "shape"])
def test_sizes_from_fields(sizes):
    images = [np.arange(h * w * 3, dtype="i2").reshape(h, w, 3) for h, w in [(2, 3), (1, 4)]]
    records = [{"x": x.tobytes(), "h": len(x), "w": x.shape[1], "shape": x.shape} for x in images]
    write_examples("a.tfrecord", records)
    ours = library.read("a.tfrecord", decode={"x": f"int16[{sizes}]"})
    theirs = with_printed_code(f"--decode x=int16[{sizes}]")
    for image, record, parsed in zip(images, ours, theirs, strict=True):
        assert is_same(record["x"], image) and is_same(parsed["x"], image)


def test_bfloat16():
    floats = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    theirs = tf.cast(floats, tf.bfloat16)
    np.save("a.npy", floats)
    ours = library.read({"x": "a.npy"}, cast={"x": "bfloat16"})
    assert is_same(next(iter(ours.as_tf_dataset().batch(50)))["x"], theirs)
    ours.write("a.tfrecord")
    assert is_same([each["x"].numpy() for each in with_printed_code("")], theirs)
    dscli("concat a.tfrecord --tfds halves -o out")
    read = tf.stack([each["x"] for each in load("out")])
    assert np.array_equal(tf.cast(read, tf.float32), tf.cast(theirs, tf.float32))
    assert is_same([each["x"] for each in library.read("out")], theirs)


def test_raw_bfloat16():
    theirs = tf.cast(np.linspace(-9, 9, 200).reshape(50, 4), tf.bfloat16)
    write_examples("a.tfrecord", [{"x": theirs.numpy().tobytes()}])
    (record,) = library.read("a.tfrecord", decode={"x": "bfloat16[50,4]"})
    assert is_same(record["x"], theirs)
    assert is_same(with_printed_code("--decode x=bfloat16[50,4]")[0]["x"], theirs)
