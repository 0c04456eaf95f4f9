import hashlib
import json

import pytest

from dscli.layouts.split_spec import parse_split
from dscli.runtime.errors import UsageError

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")

PACKAGE = "tensorflow_datasets.core.features."
INT32 = {"pythonClassName": PACKAGE + "scalar.Scalar", "tensor": {"dtype": "int32", "shape": {}}}
ROBOT = "data/corpus/tfds/octo/bridge_dataset/1.0.0"
SQUAD = "data/corpus/tfds/trax/squad/v1.1/3.0.0"


def features(**fields):
    return {
        "pythonClassName": PACKAGE + "features_dict.FeaturesDict",
        "featuresDict": {"features": fields},
    }


def make_folder(cli, splits, described=None, folder="ds", **info):
    """`splits` maps names to shards, which are lists of records or of values for the field n."""
    for name, shards in splits.items():
        for number, shard in enumerate(shards):
            records = [each if isinstance(each, dict) else {"n": each} for each in shard]
            cli.tfrecord(f"{folder}/ds-{name}.tfrecord-{number:05}-of-{len(shards):05}", records)
    listed = [
        {"name": name, "shardLengths": [str(len(each)) for each in shards]}
        for name, shards in splits.items()
    ]
    info = {"name": "ds", "version": "1.0.0", "splits": listed, **info}
    (cli / folder / "dataset_info.json").write_text(json.dumps(info))
    (cli / folder / "features.json").write_text(json.dumps(described or features(n=INT32)))


def numbers(result):
    return [record["n"] for record in result.records]


@pytest.fixture
def ds(cli):
    make_folder(cli, {"train": [[0, 1, 2], [], [3, 4]], "test": [[5, 6]]})


def test_several_splits_need_a_choice_except_to_count(cli, ds):
    assert "train, test" in cli("cat ds", code=2).stderr
    assert cli("count ds").text == "7\n"
    assert numbers(cli("cat ds --split 'test + train[1:-1]'")) == [5, 6, 1, 2, 3]
    assert numbers(cli("cat ds --split all --even-split 1/2")) == [3, 4, 6]
    assert numbers(cli("cat ds --split train --even-split 0/2 --even-split-drop-remainder")) == [
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("spec", "span"),
    [
        ("t[:15%]", (0, 2)),
        ("t[:25%]", (0, 2)),
        ("t[-4%:]", (0, 10)),
        ("t[1:50%]", (0, 5)),
        ("t[-3:]", (7, 10)),
        ("t[:0shard]", (0, 10)),
        ("t[1shard:]", (3, 10)),
        ("t[-1shard]", (7, 10)),
        ("t[9shard]", (10, 10)),
    ],
)
def test_slices(spec, span):
    assert parse_split(spec, {"t": [3, 4, 0, 3]}) == [("t", *span)]


@pytest.mark.parametrize(
    "spec",
    [
        "",
        "u",
        "t[:]",
        "t[]",
        "t[3]",
        "t[1:5:2]",
        "t[:11]",
        "t[:101%]",
        "t[5:2]",
        "t[1.5:]",
        "t[%:]",
        "all[:2]",
        "t+",
        " t",
    ],
)
def test_bad_specs(spec):
    with pytest.raises(UsageError):
        parse_split(spec, {"t": [3, 4, 0, 3]})


@pytest.mark.parametrize(
    "option", ["--split train", "--even-split 0/2", "--even-split-drop-remainder"]
)
def test_split_options_need_a_tfds_folder(cli, option):
    cli.jsonl("a.jsonl", [{"n": 1}])
    assert option.split()[0] in cli(f"cat a.jsonl {option}", code=2).stderr


def test_split_is_for_the_tfds_folder_among_inputs_read_apart(cli, ds):
    cli.jsonl("m.jsonl", [{"m": 1}, {"m": 2}])
    assert cli("zip ds m.jsonl --split test").records == [{"n": 5, "m": 1}, {"n": 6, "m": 2}]


def test_an_empty_selection(cli, ds):
    assert "no records" in cli("cat ds --split train[:0]", code=2).stderr
    assert cli("cat ds --split train[:0] --plan").text == ""


def test_a_missing_shard(cli, ds):
    (cli / "ds/ds-train.tfrecord-00000-of-00003").unlink()
    assert "ds-train.tfrecord-00000-of-00003" in cli("cat ds --split train", code=5).stderr
    assert numbers(cli("cat ds --split train --allow-missing")) == [3, 4]
    assert numbers(cli("cat ds --split test")) == [5, 6]


def test_a_shard_that_is_shorter_than_declared(cli, ds):
    cli.tfrecord("ds/ds-test.tfrecord-00000-of-00001", [{"n": 5}])
    assert "dataset_info.json" in cli("count ds", code=1).stderr
    assert cli("count ds --no-assert-cardinality").text == "6\n"


def test_disable_shuffling_means_ordered(cli):
    make_folder(cli, {"train": [[0], [1]]}, disableShuffling=True)
    assert "--no-ordering-guard" in cli("cat ds --shuffle-files", code=2).stderr


def test_snake_case_inline_features_and_a_template(cli):
    cli.tfrecord("ds/train/p-00000", [{"n": 4}])
    info = {
        "name": "ds",
        "splits": [
            {"name": "train", "shard_lengths": [1], "filepath_template": "{SPLIT}/p-{SHARD_INDEX}"}
        ],
        "features": {
            "python_class_name": PACKAGE + "features_dict.FeaturesDict",
            "features_dict": {"features": {"n": INT32}},
        },
    }
    (cli / "ds/dataset_info.json").write_text(json.dumps(info))
    assert cli("cat ds").records == [{"n": 4}]


def test_the_old_features_json(cli):
    def old(name, **content):
        return {"type": PACKAGE + name, "content": content}

    steps = old("features_dict.FeaturesDict", xy=old("feature.Tensor", shape=[2], dtype="uint8"))
    described = old(
        "features_dict.FeaturesDict",
        label=old("class_label_feature.ClassLabel", num_classes=3),
        steps=old("sequence_feature.Sequence", feature=steps, length=None),
    )
    make_folder(cli, {"train": [[{"label": 2, "steps/xy": [1, 2, 3, 4]}]]}, described)
    assert cli("cat ds").records == [{"label": 2, "steps": [{"xy": [1, 2]}, {"xy": [3, 4]}]}]


def test_unknown_classes_and_further_keys_stay_loose(cli):
    custom = {"pythonClassName": "mine.Mesh", "jsonFeature": {"json": "{}"}}
    make_folder(
        cli, {"train": [[{"n": 1, "mesh/v": 2, "extra": 3}]]}, features(n=INT32, mesh=custom)
    )
    result = cli("cat ds")
    assert result.records == [{"n": 1, "extra": [3], "mesh/v": [2]}]
    assert "mine.Mesh" in result.stderr
    cli("cat ds --tfds ds -o out")
    assert json.loads((cli / "out/features.json").read_text()) == features(n=INT32, mesh=custom)


def test_a_record_that_does_not_fit_its_feature(cli):
    make_folder(cli, {"train": [[1, 2**40]]})
    error = cli("cat ds", code=4).stderr
    assert "record 1" in error and "field 'n'" in error


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("dataset_info.json", "{", "damaged"),
        ("dataset_info.json", "[]", "damaged"),
        ("dataset_info.json", '{"name":"ds","splits":[{"name":"a","shardLengths":[-1]}]}', "-1"),
        (
            "dataset_info.json",
            '{"name":"../ds","splits":[{"name":"a","shardLengths":[1]}]}',
            "out of",
        ),
        ("dataset_info.json", '{"name":"ds","fileFormat":"riegeli"}', "riegeli"),
        ("features.json", json.dumps(features(n={**INT32, "tensor": {}})), "dtype"),
    ],
)
def test_unreadable_metadata(cli, ds, name, content, told):
    (cli / "ds" / name).write_text(content)
    error = cli("count ds", code=3).stderr
    assert name in error and told in error


def test_a_dataset_further_down(cli):
    make_folder(cli, {"train": [[1]]}, folder="data/ds/1.0.0")
    assert numbers(cli("cat data")) == [1]
    make_folder(cli, {"train": [[2]]}, folder="data/ds/2.0.0")
    assert "data/ds/1.0.0, data/ds/2.0.0" in cli("cat data", code=5).stderr


@pytest.mark.parametrize("path", [ROBOT, SQUAD])
def test_the_corpus(cli, shared, path):
    listed = json.loads((shared / "data/corpus/manifest.json").read_text())
    entry = next(
        each
        for each in (listed if isinstance(listed, list) else listed["files"])
        if path.endswith(each["path"])
    )
    cli("cat --split all -o all.tfrecord", shared / path)
    payloads = wire.read_payloads(cli / "all.tfrecord")
    assert hashlib.sha256(b"".join(payloads)).hexdigest() == entry["payload_sha256"]


def test_an_episode_is_a_list_of_steps(cli, shared):
    (episode,) = cli("cat --split val[3:4]", shared / ROBOT).records
    payload = wire.read_payloads(shared / ROBOT / "bridge_dataset-val.tfrecord-00000-of-00001")[3]
    stored = wire.parse_example(payload)
    assert [step["is_last"] for step in episode["steps"]] == [
        bool(n) for n in stored["steps/is_last"]
    ]
    assert episode["steps"][1]["action"] == pytest.approx(stored["steps/action"][7:14])
