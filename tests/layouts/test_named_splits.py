"""Files and folders that are named for splits."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

from support.images import write_files, write_photos


def named(inline, paths):
    """Each file below d holds its own path."""
    for path in paths.split():
        inline.jsonl(f"d/{path}", [path])


@pytest.mark.parametrize(
    "train, rest, listed",
    [
        ("train.jsonl", "test.jsonl", "test, train"),
        ("my_Train.jsonl", "my_DEV.jsonl", "DEV, Train"),
        ("training1.jsonl training2.jsonl", "evaluation.jsonl", "evaluation, training"),
        ("train.jsonl", "sample_submission.jsonl test.jsonl", "sample_submission, test, train"),
        ("train.jsonl", "holdout-0.jsonl holdout-1.jsonl", "holdout, train"),
        ("train.jsonl", "all.jsonl train_val.jsonl", "all_, train, train_val"),
        ("eval-train.jsonl", "eval-test.jsonl", "test, train"),
        ("train.jsonl", "old/a.jsonl", "old, train"),
        ("train/a/1.jsonl train/part-0", "test/train.jsonl", "test, train"),
        ("data/train/1.jsonl", "data/val/1.jsonl", "train, val"),
        ("dev/train.jsonl", "dev/test.jsonl", "test, train"),
        (
            "data/train-00000-of-00002.jsonl data/train-00001-of-00002.jsonl",
            "data/test_a-00000-of-00001.jsonl data/test_b-00000-of-00001.jsonl",
            "test_a, test_b, train",
        ),
    ],
)
def test_one_of_several_must_be_chosen(inline, train, rest, listed):
    named(inline, f"{train} {rest}")
    write_files("d", {"README.md": "# A", "LICENSE": "MIT", "dataset_infos.json": "{}"})
    assert f"--split: {listed}, or all" in inline("concat d", code=2).stderr
    chosen = inline("concat d --split train")
    assert (chosen.records, chosen.stderr) == (train.split(), "")
    every = sorted(f"{train} {rest}".split())
    assert inline("concat d --split all").records == every
    assert inline("count d").text == f"{len(every)}\n"


@pytest.mark.parametrize(
    "paths",
    [
        "contest.jsonl latest.jsonl",
        "devices.jsonl trains.jsonl values.jsonl",
        "train-0.jsonl train-1.jsonl",
        "a_test.jsonl b_test.jsonl",
        "train/0.jsonl train/1.jsonl",
    ],
)
def test_other_names_and_a_single_split_need_no_option(inline, paths):
    named(inline, paths)
    assert inline("concat d --strict").records == paths.split()


def test_what_was_named_is_read(inline):
    named(inline, "train.jsonl test.jsonl")
    assert inline("concat d/*.jsonl").records == ["test.jsonl", "train.jsonl"]
    assert inline("concat d/train.jsonl d/test.jsonl").records == ["train.jsonl", "test.jsonl"]
    assert "a folder with names such as" in inline("concat d/* --split train", code=2).stderr


def test_a_split_that_has_splits_is_refused(inline):
    named(inline, "dev/train.jsonl dev/test.jsonl prod/train.jsonl")
    assert "d/dev: it has splits of its own" in inline("concat d --split dev", code=2).stderr
    assert inline("concat d/dev --split test").records == ["dev/test.jsonl"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "tfrecord", "jsonl.gz"])
def test_what_split_wrote_is_sliced_as_tfds_is(inline, suffix):
    inline.jsonl("a.jsonl", [{"n": n} for n in range(10)])
    inline(f"split a.jsonl --into train=8,val=2 --consecutive --shards 2 -o d/{{split}}.{suffix}")

    def numbers(options):
        return [record["n"] for record in inline(f"concat d {options}").records]

    assert numbers("--split validation+train[3:5]") == [8, 9, 3, 4]
    assert numbers("--split train[-25%:]") == [6, 7]
    assert numbers("--split train[1shard]") == [4, 5, 6, 7]
    assert numbers("--split all --even-split 1/2") == [4, 5, 6, 7, 9]
    assert "the split has 8 records" in inline("count d --split train[:9]", code=2).stderr
    source = dscli.read("d", split="train[2:7]").indexed(cache="kept")
    assert [source[at]["n"] for at in range(len(source))] == [2, 3, 4, 5, 6]
    inline("check d --write-lock d.lock")
    assert inline("check d --lock d.lock").text.startswith("ok: 10 records in 4 files")
    next(Path("d").glob("val*00001-of*")).unlink()
    assert numbers("--split train[:1]") == [0]
    assert "1 of its 2 shards is missing" in inline("concat d --split val", code=5).stderr


def test_inputs_that_are_read_apart_share_the_option(inline):
    named(inline, "train.jsonl test.jsonl")
    inline.jsonl("e/a.jsonl", [1])
    assert inline("zip a=d b=e --split test").records == [{"a": "test.jsonl", "b": 1}]
    with pytest.raises(dscli.UsageError, match="choose among its splits"):
        list(dscli.read("d"))


@pytest.mark.parametrize("form", ["{split}/k={k}/0.jsonl", "k={k}/{split}.jsonl"])
def test_partitions_have_one_type_in_all_splits(inline, form):
    inline.jsonl("d/" + form.format(split="train", k=1), [{"x": 1}])
    inline.jsonl("d/" + form.format(split="test", k="a"), [{"x": 2}])
    assert "choose among its splits" in inline("concat d", code=2).stderr
    assert inline("concat d --split train").records == [{"x": 1, "k": "1"}]


def test_a_partition_named_split_is_a_column_that_may_be_chosen_by(inline):
    inline.jsonl("d/split=test/0.jsonl", [{"x": 1}])
    inline.jsonl("d/split=train/0.jsonl", [{"x": 2}])
    assert [each["split"] for each in inline("concat d").records] == ["test", "train"]
    assert inline("concat d --split train").records == [{"x": 2, "split": "train"}]


@pytest.mark.parametrize("format", ["images", "files", "text:file"])
@pytest.mark.parametrize(
    "train, rest",
    [
        ("training/a/1.png training/b/1.png", "testing/a/1.png"),
        ("all/train2014/1.png all/train2017/1.png", "all/val2017/1.png"),
        ("seg_train/1.png", "seg_pred/1.png seg_test/1.png"),
        ("train/1.png", "1.png test/1.png z.png"),
        ("a/train/1.png b/train/1.png", "a/test/1.png b/test/1.png"),
        ("1_train.png 3_train.png", "2_test.png cover.png"),
    ],
)
def test_folders_of_files_have_splits_too(inline, format, train, rest):
    write_files("d", dict.fromkeys(f"{train} {rest}".split(), "x"))
    write_files("d", {"README.md": ""})
    line = f"concat d --from {format} --fields path"
    assert "choose among its splits" in inline(line, code=2).stderr

    def paths(split):
        return [each["path"] for each in inline(f"{line} --split {split}").records]

    assert paths("train") == train.split()
    assert paths("train[-1:]") == train.split()[-1:]
    assert set(paths("all")) - {"README.md"} == set(f"{train} {rest}".split())


def test_a_tree_of_sources_is_no_dataset_with_splits(inline):
    write_files("d", dict.fromkeys(["a.py", "src/b.py", "test/test_b.py"], ""))
    assert len(inline("concat d --from text:file").records) == 3
    write_files("e", {"test.txt": "b", "train.txt": "a", "vocab.txt": "", "x.txt": ""})
    assert inline("concat e --from text:file --split train").records == [
        {"path": "train.txt", "text": "a"}
    ]
    assert inline("concat e --from text --split test").records == [{"text": "b"}]


def test_metadata_follows_splits_that_are_told_by_file_names(inline):
    names = ["1_train.jpg", "2_test.jpg", "3_train.jpg"]
    write_photos("p", names)
    pq.write_table(pa.table({"file_name": names, "n": [1, 2, 3]}), "p/metadata.parquet")
    assert [each["n"] for each in dscli.read("p", split="train")] == [1, 3]
    assert [each["n"] for each in dscli.read("p", split="test+train")] == [2, 1, 3]


def test_a_bucket_has_the_same_splits(inline, s3):
    for name, n in {"data/train/k=1/0.jsonl": 1, "data/test/k=2/0.jsonl": 2}.items():
        s3.put(f"d/{name}", json.dumps({"n": n}).encode())
    assert "--split: test, train, or all" in inline(f"concat {s3.url}/d", code=2).stderr
    assert inline(f"concat {s3.url}/d --split train[:1]").records == [{"n": 1, "k": 1}]
    assert inline(f"concat {s3.url}/d/*/test/*/*").records == [{"n": 2, "k": 2}]
    s3.put("t/_delta_log/0.json", b"{}")
    s3.put("t/day=1/0.parquet", b"")
    for path in ("t/day=1", "t/*/*.parquet"):
        assert "Delta Lake" in inline(f"count {s3.url}/{path}", code=3).stderr
