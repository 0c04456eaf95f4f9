"""Hugging Face's saved folders, and the tables that are refused."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.images import write_files


def save(folder, *shards, split=None):
    names = [f"data-{at:05}-of-{len(shards):05}.arrow" for at in range(len(shards))]
    state = {"_data_files": [{"filename": name} for name in names], "_split": split}
    write_files(folder, {"state.json": json.dumps(state), "dataset_info.json": "{}"})
    for name, numbers in zip([*names, "cache-1234.arrow"], [*shards, [-1]], strict=True):
        table = pa.table({"n": numbers})
        with pa.ipc.new_stream(f"{folder}/{name}", table.schema) as writer:
            writer.write_table(table)


def numbers(inline, line):
    return [record["n"] for record in inline(f"concat {line}").records]


def test_a_saved_dataset_is_the_files_that_it_lists(inline):
    save("d", [0, 1], [2], split="test")
    assert numbers(inline, "d") == numbers(inline, "d --split test") == [0, 1, 2]
    inline("count d --split train", code=2)
    Path("d/data-00000-of-00002.arrow").unlink()
    assert "1 of its 2 shards is missing" in inline("count d", code=5).stderr
    assert numbers(inline, "d --allow-missing") == [2]


def test_a_saved_dict_has_splits(inline):
    save("d/train", [0, 1], [2, 3]), save("d/test", [4])
    Path("d/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert "--split: train, test, or all" in inline("concat d", code=2).stderr
    assert inline("count d").text == "5\n"
    assert numbers(inline, "d --split test+train") == [4, 0, 1, 2, 3]
    assert numbers(inline, "d --split 'train[1:3]'") == [1, 2]
    assert numbers(inline, "d --split train --even-split 1/2") == [2, 3]


@pytest.mark.parametrize("state", ["{", "[]", "{}", '{"_data_files": [{"filename": "../a"}]}'])
def test_damaged_state_is_named(inline, state):
    save("d", [0])
    Path("d/state.json").write_text(state)
    assert "d/state.json: damaged" in inline("count d", code=3).stderr


def test_a_file_that_only_has_the_name_is_data(inline):
    inline.jsonl("d/state.json", [{"n": 1}])
    assert numbers(inline, "d") == [1]


def test_a_saved_split_may_be_empty_or_have_a_dot_in_its_name(inline):
    save("d/train.100", [0, 1]), save("d/test")
    Path("d/dataset_dict.json").write_text('{"splits": ["train.100", "test"]}')
    assert numbers(inline, "d --split train.100[1:]") == [1]
    assert numbers(inline, "d --split test") == numbers(inline, "d/test") == []
    assert numbers(inline, "d --split all") == [0, 1]
    assert inline("check d/test").text.startswith("ok: 0 records")


@pytest.mark.parametrize(
    "log, part, kind",
    [
        ("_delta_log/0.json", "day=1", "Delta Lake"),
        ("metadata/v1.metadata.json", "data/day=1", "Iceberg"),
        (".hoodie/hoodie.properties", "2024/01", "Hudi"),
        ("schema/schema-0 snapshot/LATEST manifest/m-0", "bucket-0", "Paimon"),
    ],
)
def test_a_table_with_a_log_is_refused_in_whole_and_in_part(inline, log, part, kind):
    write_files("d", dict.fromkeys(log.split(), "{}"))
    Path("d", part).mkdir(parents=True)
    files = [f"d/{part}/{number}.parquet" for number in (0, 1)]
    for path in files:
        pq.write_table(pa.table({"n": [1]}), path)
    for command in ("count", "check"):
        for inputs in ("d", f"d/{part}", "d/**/*.parquet", " ".join(files)):
            refusal = inline(f"{command} {inputs}", code=3).stderr
            assert kind in refusal and "deleted rows" in refusal
    assert numbers(inline, files[0]) == [1]


@pytest.mark.parametrize("name", ["zarr.json", ".zarray", "x/zarr.json"])
def test_a_zarr_store_is_refused(inline, name):
    write_files("d", {name: "{}", "0": "1"})
    assert "Zarr" in inline("count d", code=3).stderr


def test_a_glob_leaves_out_parquet_summaries(inline):
    Path("d").mkdir()
    pq.write_table(pa.table({"n": [1, 2]}), "d/a.parquet")
    pq.read_metadata("d/a.parquet").write_metadata_file("d/_metadata")
    assert inline("count 'd/**' --fast").text == "2\n"
