"""The `load` of --tf-spec takes the names that dscli takes."""

from pathlib import Path

import pytest
from judge import dscli, parser_for, write_jsonl


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_load_takes_globs_and_shard_sets(suffix):
    write_jsonl("in.jsonl", [{"id": n} for n in range(30)])
    dscli(f"convert in.jsonl --shards 3 -o out/t.tfrecord{suffix}")
    shard_set = f"out/t.tfrecord{suffix}@3"
    load = parser_for(shard_set)["load"]
    files = sorted(Path("out").glob("t.*"))
    for paths in (shard_set, [shard_set], "out/*", Path("out/t.*"), files, list(map(str, files))):
        assert [int(record["id"]) for record in load(paths)] == list(range(30)), paths
