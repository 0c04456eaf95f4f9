"""Grain reads the ArrayRecord files that dscli writes."""

import json
from pathlib import Path

import grain


def test_random_access_over_shards(cli):
    lines = [json.dumps({"id": i, "text": "x" * (i * 37 % 3000)}) for i in range(500)]
    cli.jsonl("a.jsonl", lines)
    cli("cat a.jsonl --to arrayrecord:raw --shards 3 -o a.array_record")
    source = grain.sources.ArrayRecordDataSource(sorted(map(str, Path().glob("a.array_record-*"))))
    assert len(source) == 500 and source[333].decode() == lines[333]
    shuffled = [line.decode() for line in grain.MapDataset.source(source).shuffle(seed=1)]
    assert shuffled != lines and sorted(shuffled) == sorted(lines)
