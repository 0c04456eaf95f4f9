"""TFDS and plain TensorFlow read what dscli writes."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from judge import dscli, features_in, load, parser_for, plain, printed, write_jsonl

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
EXACT = 1700000000.123456
NESTED = [
    {
        "text": "é",
        "time": EXACT,
        "times": [EXACT, 0.1],
        "tokens": [1, 2, 3],
        "words": ["a", "b"],
        "grid": [[1, 2], [3, 4]],
        "points": [[0.5, 1.5]],
        "rows": [[1, 2], [], [3]],
        "pairs": [["x"], ["y", "z"]],
        "deep": [[[1], [2, 3]], []],
        "wide": [[EXACT], [], [0.1, 0.2]],
        "meta": {"id": 2**63, "inner": {"ok": True}},
        "spans": [{"at": 1, "tags": ["p"], "when": EXACT}, {"at": 2, "tags": [], "when": 0.1}],
        "a 'name'\"\n{x}": 1,
    },
    {
        "text": "",
        "time": 0.1,
        "times": [],
        "tokens": [],
        "words": ["c"],
        "grid": [[5, 6], [7, 8]],
        "points": [[2.5, 3.5], [4.5, 5.5]],
        "rows": [],
        "pairs": [[], ["w"]],
        "deep": [[[]]],
        "wide": [[0.3]],
        "meta": {"id": 1, "inner": {"ok": False}},
        "spans": [{"at": 3, "tags": ["q", "r"], "when": 0.2}],
        "a 'name'\"\n{x}": 2,
    },
]


def through_tfds(source):
    dscli("convert --tfds toy --shards 2 -o out", source)
    return load("out")


def through_tf_spec(source):
    dscli("convert -o out.tfrecord.gz", source)
    return list(parser_for("out.tfrecord.gz")["load"]("out.tfrecord.gz"))


def through_tf_spec_of_folder(source):
    dscli("convert --tfds toy -o out", source)
    return list(parser_for("out")["load"]("out/toy-train.tfrecord-00000-of-00001"))


every_route = pytest.mark.parametrize(
    "route", [through_tfds, through_tf_spec, through_tf_spec_of_folder]
)


def extremes(dtype):
    if dtype == "bool":
        return np.array([1, 0, 0, 1, 1, 1], dtype)
    if dtype.startswith("complex"):
        return (np.arange(6) / 3 + 0.1j).astype(dtype)
    limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
    return np.array([limits.min, limits.max, 0, 1, 7 / 3 if "float" in dtype else 2, 3], dtype)


@every_route
def test_every_dtype_keeps_its_values_and_shape(route):
    arrays = {dtype: extremes(dtype)[:3] for dtype in DTYPES}
    arrays |= {f"{dtype}_2d": extremes(dtype).reshape(3, 1, 2) for dtype in DTYPES}
    np.savez("in.npz", **arrays)
    records = route("in.npz")
    for name, array in arrays.items():
        found = np.stack([record[name].numpy() for record in records])
        assert (name, found.dtype, found.tolist()) == (name, array.dtype, array.tolist())


@every_route
def test_nested_and_ragged_fields(route):
    write_jsonl("in.jsonl", NESTED)
    records = route("in.jsonl")
    assert list(map(plain, records)) == list(map(plain, NESTED))
    assert records[0]["time"].dtype == records[0]["wide"].dtype == tf.float64
    assert isinstance(records[0]["rows"], tf.RaggedTensor)


def random_field(rng, depth):
    """A maker of values that share one random type."""
    kind = rng.choice(["leaf", "fixed", "varying", "varying", "object"]) if depth else "leaf"
    if kind == "leaf":
        return rng.choice([lambda: rng.randrange(9), rng.random, lambda: "ab"[rng.randrange(3) :]])
    item, other = random_field(rng, depth - 1), random_field(rng, depth - 1)
    if kind == "object":
        return lambda: {"a": item(), "b": other()}
    return lambda: [item() for _ in range(2 if kind == "fixed" else rng.randrange(3))]


def leaf_values(value, path=""):
    """By path."""
    if isinstance(value, dict):
        return {
            key: each
            for name, field in value.items()
            for key, each in leaf_values(field, f"{path}/{name}").items()
        }
    return {path: value}


def pick(value, names):
    if isinstance(value, list) and names:
        return [pick(item, names) for item in value]
    return pick(value[names[0]], names[1:]) if names else plain(value)


@every_route
def test_random_nestings(route):
    rng = random.Random(0)
    fields = {f"f{number}": random_field(rng, 4) for number in range(40)}
    records = [{name: make() for name, make in fields.items()} for _ in range(12)]
    write_jsonl("in.jsonl", records)
    for record, found in zip(records, route("in.jsonl"), strict=True):
        assert found.keys() == record.keys()
        for path, values in leaf_values(plain(found)).items():
            assert (path, values) == (path, pick(record, path.split("/")[1:]))


@every_route
def test_arrays_with_no_elements(route):
    np.savez("in.npz", none=np.zeros((2, 0), "int32"), wide=np.zeros((2, 2, 0)), n=np.arange(2))
    assert list(map(plain, route("in.npz"))) == [
        {"none": [], "wide": [[], []], "n": n} for n in range(2)
    ]


@every_route
def test_a_bare_value_is_called_value(route):
    np.save("in.npy", np.arange(6, dtype="uint8").reshape(3, 2))
    assert [plain(record) for record in route("in.npy")] == [
        {"value": [0, 1]},
        {"value": [2, 3]},
        {"value": [4, 5]},
    ]


def test_json_fields_are_text():
    values = [[1, "a"], {"b": None}]
    write_jsonl("in.jsonl", [{"any": value} for value in values])
    assert [json.loads(record["any"].numpy()) for record in through_tfds("in.jsonl")] == values


def test_tf_spec_gives_empty_lists_for_missing_fields():
    full = {"n": 1, "time": EXACT, "pair": [1, 2], "meta": {"s": "x"}, "id": 0}
    write_jsonl("in.jsonl", [full, {"id": 1, "n": None}])
    listed = {"n": [1], "time": [EXACT], "pair": [[1, 2]], "meta": {"s": ["x"]}, "id": 0}
    empty = {"n": [], "time": [], "pair": [], "meta": {"s": []}, "id": 1}
    assert list(map(plain, through_tf_spec("in.jsonl"))) == [plain(listed), plain(empty)]


def test_tf_spec_of_sequence_examples():
    records = [
        {
            "context": {"id": [1], "tags": ["a"]},
            "feature_lists": {"xy": [[0.5, 1.5]], "w": [[1], [2, 3]]},
        },
        {
            "context": {"id": [2], "tags": []},
            "feature_lists": {"xy": [[1.0, 2.0], [3.0, 4.0]], "w": [[]]},
        },
    ]
    write_jsonl("in.jsonl", records)
    dscli("convert in.jsonl --to tfrecord:sequence -o out.tfrecord.zz")
    assert list(map(plain, parser_for("out.tfrecord.zz")["load"]("out.tfrecord.zz"))) == list(
        map(plain, records)
    )


def test_training_shards_in_one_line():
    labels = np.repeat(np.arange(4), [700, 200, 80, 20])
    np.save("labels.npy", labels)
    np.save("images.npy", np.arange(4000, dtype="int32").reshape(1000, 2, 2))
    dscli(
        "zip image=images.npy label=labels.npy then shuffle "
        "then split --into train=90,val=10 --stratify label --shards 4 --tfds toy -o out"
    )
    train, val = (list(map(plain, load("out", split))) for split in ("train", "val"))
    assert Counter(record["label"] for record in val) == {0: 70, 1: 20, 2: 8, 3: 2}
    pairs = sorted((record["image"][0][0] // 4, record["label"]) for record in train + val)
    assert pairs == list(enumerate(labels))
    assert val == printed("cat out --split val")


def test_a_split_joins_a_folder_and_the_ordered_mark_arrives():
    write_jsonl("a.jsonl", [{"x": 0.5}, {"x": 1.5}])
    write_jsonl("b.jsonl", [{"x": 2}])
    dscli("convert a.jsonl --ordered --tfds toy -o out")
    dscli("convert b.jsonl --tfds toy --as-split test -o out")
    assert [plain(record) for record in load("out", "all")] == [{"x": 0.5}, {"x": 1.5}, {"x": 2.0}]
    assert tfds.builder_from_directory("out").info.disable_shuffling


def test_adopted_shards_load():
    write_jsonl("in.jsonl", NESTED * 2)
    dscli("convert in.jsonl --shards 2 -o out/part.tfrecord")
    dscli("adopt out --tfds toy")
    assert list(map(plain, load("out"))) == list(map(plain, NESTED * 2))


def test_adopted_shards_without_a_sidecar_load():
    write_jsonl("in.jsonl", [{"n": 1, "a": {"tags": ["x"]}}, {"n": 2}])
    for name in ("val.tfrecord", "train_00000.tfrecord", "train_00001.tfrecord"):
        dscli(f"convert in.jsonl --no-sidecar -o out/{name}")
    dscli("adopt out --tfds toy --cast n=int32[]")
    records = [{"n": 1, "a/tags": [b"x"]}, {"n": 2, "a/tags": []}]
    assert list(map(plain, load("out", "train+val"))) == records * 3


@pytest.mark.parametrize(
    ("stages", "kept"),
    [
        ("cat {} --split train[3:7]", slice(3, 7)),
        ("filter {} --split train --where 'len(steps) > 0' then take -n 2", slice(2)),
        ("select {} --split train[:2] --set extra=1 then select --drop extra", slice(2)),
    ],
)
def test_the_robot_dataset_keeps_its_features(robot_dataset, stages, kept):
    dscli(stages.format(robot_dataset) + " --tfds robot -o out")
    assert features_in("out").to_proto() == features_in(robot_dataset).to_proto()
    expected = load(robot_dataset, "train[:7]")[kept]
    assert list(map(plain, load("out"))) == list(map(plain, expected))
