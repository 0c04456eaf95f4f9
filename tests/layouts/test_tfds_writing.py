import ast
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dscli import read
from dscli.formats.tfrecord.tf_spec import tf_spec
from dscli.schema.types import Type, list_of, struct
from layouts.test_tfds_reading import INT32, PACKAGE, ROBOT, SQUAD, features, make_folder, numbers

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")

LABEL = {
    "pythonClassName": PACKAGE + "class_label_feature.ClassLabel",
    "classLabel": {"numClasses": "2"},
}


def info(cli, folder="out"):
    return json.loads((cli / folder / "dataset_info.json").read_text())


def shard_lengths(cli, folder="out"):
    return {
        split["name"]: list(map(int, split["shardLengths"]))
        for split in info(cli, folder)["splits"]
    }


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out(cli):
    cli.jsonl("a.jsonl", [{"n": n} for n in range(10)])
    cli("convert a.jsonl --tfds toy --shards 3 -o out")
    return cli / "out"


def test_a_folder_with_shards(cli, out):
    shards = [f"toy-train.tfrecord-0000{n}-of-00003" for n in range(3)]
    assert cli.names("out") == ["dataset_info.json", "features.json", *shards]
    assert shard_lengths(cli) == {"train": [4, 3, 3]}
    payloads = [payload for name in shards for payload in wire.read_payloads(out / name)]
    assert info(cli)["splits"][0]["numBytes"] == str(sum(map(len, payloads)))
    assert list(map(wire.parse_example, payloads)) == [{"n": [n]} for n in range(10)]


def test_a_split_joins_and_force_replaces_only_that_one(cli, out):
    cli("cat out --split train[:2] --tfds toy --as-split val -o out")
    assert "--force" in cli("convert a.jsonl --tfds toy -o out", code=2).stderr
    cli("convert a.jsonl --tfds toy --shard-records 6 --force -o out")
    assert shard_lengths(cli) == {"train": [6, 4], "val": [2]}
    assert len(cli.names("out")) == 5
    assert numbers(cli("cat out --split val")) == [0, 1]


@pytest.mark.parametrize("record", [{"n": 1.5}, {"n": "a"}, {"n": [1, 2]}, {"n": 1, "m": 2}, {}])
@pytest.mark.parametrize("write", ["jsonl", "tfrecord"])
def test_a_new_split_must_fit(cli, out, record, write):
    getattr(cli, write)(f"b.{write}", [record])
    before = contents(out)
    cli(f"convert b.{write} --tfds toy --as-split val -o out", code=4)
    assert contents(out) == before


def test_replacing_the_only_split_replaces_the_features(cli, out):
    cli.jsonl("b.jsonl", [{"s": "a"}])
    cli("convert b.jsonl --tfds other --force -o out")
    assert cli.names("out") == [
        "dataset_info.json",
        "features.json",
        "other-train.tfrecord-00000-of-00001",
    ]
    assert cli("cat out").records == [{"s": "a"}]


@pytest.mark.parametrize(
    "words",
    [
        "a.jsonl --tfds 1st -o new",
        "a.jsonl --tfds toy --as-split all -o new",
        "a.jsonl --tfds toy --as-split ../x -o new",
        "a.jsonl --tfds toy --compress gzip -o new",
        "a.jsonl --tfds toy --to jsonl -o new",
        "a.jsonl --tfds toy -o a.jsonl --force",
        "a.jsonl --tfds other --as-split val -o out",
        "out --tfds toy --force -o out",
    ],
)
def test_wrong_usage_writes_nothing(cli, out, words):
    before = contents(out)
    cli(f"convert {words}", code=2)
    assert contents(out) == before and cli.names() == ["a.jsonl", "out"]


def test_a_missing_value_names_fill(cli):
    cli.jsonl("a.jsonl", [{"n": 1, "m": 1}, {"m": 2}])
    assert "--fill" in cli("convert a.jsonl --tfds toy -o out", code=4).stderr
    assert not (cli / "out").exists()
    cli("convert a.jsonl --fill n=0 --tfds toy -o out")
    assert numbers(cli("cat out")) == [1, 0]


def test_split_makes_several_splits_at_once(cli, out):
    cli("split a.jsonl --into train=80,val=20 --shards 2 --tfds toy -o parts")
    assert shard_lengths(cli, "parts") == {"train": [4, 4], "val": [1, 1]}
    assert sorted(numbers(cli("cat parts --split all"))) == list(range(10))


def test_an_empty_input(cli):
    cli("convert --tfds toy -o out")
    assert cli("count out").text == "0\n"


def test_json_bytes_and_bare_values_come_back(cli):
    records = [{"any": [1, "a"], "blob": {"$b64": "/9j/"}}, {"any": {"b": None}, "blob": "x"}]
    cli.jsonl("a.jsonl", records)
    cli("convert a.jsonl --tfds toy -o out")
    assert cli("cat out").records == records
    assert cli("cat out --no-sidecar").records[0]["any"] == '[1,"a"]'
    array = np.arange(6).reshape(3, 2) / 7
    cli.npy("a.npy", array)
    assert "--float32" in cli("convert a.npy --tfds toy -o bare").stderr
    cli("convert bare -o back.npy")
    assert np.array_equal(np.load(cli / "back.npy"), array)
    cli("convert bare --float32 --tfds toy -o narrow")
    cli("convert narrow -o narrow.npy")
    assert np.array_equal(np.load(cli / "narrow.npy"), array.astype("float32"))


def test_padding_comes_off_again(cli):
    records = [{"a": [5, 0]}, {"a": [5]}, {"a": []}]
    cli.jsonl("a.jsonl", records)
    cli("batch a.jsonl --size 2 --pad --tfds toy -o out")
    assert cli("unbatch out").records == records


def test_labels_are_kept_and_must_fit(cli):
    make_folder(
        cli, {"train": [[{"n": 0, "y": 1}]]}, features(n=INT32, y=LABEL), disableShuffling=True
    )
    (cli / "ds/y.labels.txt").write_text("cat\ndog\n")
    cli("cat ds --fields y -o between.tfrecord")
    cli("cat between.tfrecord --tfds toy -o out")
    assert json.loads((cli / "out/features.json").read_text()) == features(y=LABEL)
    assert (cli / "out/y.labels.txt").read_text() == "cat\ndog\n"
    assert info(cli)["disableShuffling"]
    assert (
        "2 classes" in cli("cat --tfds toy --as-split val -o out", stdin='{"y":2}\n', code=4).stderr
    )
    (cli / "ds/y.labels.txt").write_text("dog\ncat\n")
    assert "label names" in cli("cat ds --fields y --tfds toy --as-split val -o out", code=4).stderr


@pytest.mark.parametrize(("path", "name"), [(ROBOT, "bridge_dataset"), (SQUAD, "squad")])
def test_unchanged_records_are_copied(cli, shared, path, name):
    cli(f"cat {shared / path} --split train[2:9] then take --skip 1 --tfds toy -o out")
    original = wire.read_payloads(shared / path / f"{name}-train.tfrecord-00000-of-00001")
    assert wire.read_payloads(cli / "out/toy-train.tfrecord-00000-of-00001") == original[3:9]
    assert (
        info(cli)["citation"]
        == json.loads((shared / path / "dataset_info.json").read_text())["citation"]
    )


def test_the_features_survive_encoding_again(cli, shared):
    cli("cat --split train[:2] --fields steps,episode_metadata --tfds toy -o out", shared / ROBOT)
    written, original = (
        json.loads((folder / "features.json").read_text())
        for folder in (cli / "out", shared / ROBOT)
    )
    assert written == original


def values_of_one_type():
    leaves = st.sampled_from(
        [
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
            st.text(max_size=3),
            st.booleans(),
        ]
    )

    def containers(inner):
        lists = st.builds(
            lambda item, least: st.lists(item, min_size=least, max_size=2), inner, st.integers(0, 2)
        )
        return lists | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(
            st.fixed_dictionaries
        )

    return st.recursive(leaves, containers, max_leaves=5).flatmap(
        lambda value: st.lists(value, min_size=1, max_size=3)
    )


@pytest.mark.slow
@given(values_of_one_type())
def test_any_nesting_comes_back(values):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.jsonl").write_text(
            "".join(json.dumps({"x": value}) + "\n" for value in values)
        )
        read(folder / "in.jsonl").write(folder / "direct", tfds="toy")
        read(folder / "in.jsonl").write(folder / "between.tfrecord")
        read(folder / "between.tfrecord").write(folder / "indirect", tfds="toy")
        for route in ("direct", "indirect"):
            read(folder / route).write(folder / f"{route}.jsonl")
            lines = (folder / f"{route}.jsonl").read_bytes().splitlines()
            assert [json.loads(line)["x"] for line in lines] == values


def test_adopt_makes_a_split_of_each_set(cli):
    cli.tfrecord("d/train.tfrecord-00000-of-00002", [{"n": 0, "tags": ["a"]}, {"n": 1}])
    cli.tfrecord("d/train.tfrecord-00001-of-00002", [{"n": 2, "tags": ["b", "c"]}])
    cli.tfrecord("d/val.tfrecord", [{"n": 3}])
    before = contents(cli / "d")
    cli("adopt d --tfds toy --cast n=int32[]")
    assert contents(cli / "d").items() > before.items()
    assert shard_lengths(cli, "d") == {"train": [2, 1], "val": [1]}
    assert cli("cat d --split train[1:]").records == [
        {"n": 1, "tags": []},
        {"n": 2, "tags": ["b", "c"]},
    ]
    assert "--force" in cli("adopt d --tfds toy", code=2).stderr
    cli.tfrecord("d/more-00000.tfrecord", [{"n": 4}])
    cli("adopt d/more-00000.tfrecord --tfds toy --as-split test")
    assert numbers(cli("cat d --split all")) == [0, 1, 2, 3, 4]


def test_adopt_takes_the_types_from_a_sidecar(cli):
    records = [{"t": 1700000000.123456, "rows": [[1], [2, 3]]}, {"t": 0.1, "rows": []}]
    cli.jsonl("a.jsonl", records)
    cli("convert a.jsonl --shards 2 -o d/part.tfrecord")
    cli("adopt d/part.tfrecord@2 --tfds toy")
    assert cli("cat d --split train --no-sidecar").records == records


@pytest.mark.parametrize(
    ("names", "words", "code"),
    [
        (["s1.tfrecord", "s2.tfrecord"], "d", 2),
        (["a.tfrecord", "b.tfrecord"], "d --as-split x", 2),
        (["a-00000-of-00002"], "d", 5),
        (["a.tfrecord"], "d --fields n", 2),
        (["a.tfrecord"], "d --cast n=float64", 4),
    ],
)
def test_adopt_refuses_what_tfds_could_not_read(cli, names, words, code):
    for name in names:
        cli.tfrecord(f"d/{name}", [{"n": 1}])
    cli(f"adopt {words} --tfds toy", code=code)
    assert cli.names("d") == names


def test_adopt_refuses_compressed_shards(cli):
    cli("convert -o d/a.tfrecord.gz", stdin='{"n":1}\n')
    assert "uncompressed" in cli("adopt d --tfds toy", code=2).stderr


@pytest.mark.parametrize("message", ["example", "sequence"])
def test_names_stay_text_in_a_tf_spec(message):
    def names_in_code(name):
        fields = struct({name: list_of(list_of(Type("int64")))})
        schema = struct({"feature_lists": fields}) if message == "sequence" else fields
        code = tf_spec(schema, message, "gzip")
        assert all(line.isprintable() for line in code.split("\n"))
        nodes = list(ast.walk(ast.parse(code)))
        assert any(isinstance(node, ast.Constant) and node.value == name for node in nodes)
        return {node.id for node in nodes if isinstance(node, ast.Name)}

    assert names_in_code("'\"\nimport os\x1b[0m\\") == names_in_code("plain")
