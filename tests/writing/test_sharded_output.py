import gzip
import json

import numpy as np
import pyarrow.ipc
import pyarrow.parquet
import pytest

from support import wire

RECORDS = [{"x": number} for number in range(10)]


def lines(data):
    return [json.loads(line)["x"] for line in data.splitlines()]


READERS = {
    "tfrecord": lambda path: [record["x"][0] for record in wire.read_examples(path)],
    "jsonl": lambda path: lines(path.read_bytes()),
    "jsonl.gz": lambda path: lines(gzip.decompress(path.read_bytes())),
    "npy": lambda path: np.load(path).tolist(),
    "npz": lambda path: np.load(path)["x"].tolist(),
    "arrow": lambda path: pyarrow.ipc.open_file(path).read_all()["x"].to_pylist(),
    "parquet": lambda path: pyarrow.parquet.read_table(path)["x"].to_pylist(),
}
READERS["tfrecord.gz"] = READERS["tfrecord"]


@pytest.fixture
def run(cli, inline):
    cli.jsonl("in.jsonl", RECORDS)
    return inline


def shard_names(suffix, total):
    numbers = [f"-{number:05}-of-{total:05}" for number in range(total)]
    if suffix.startswith("tfrecord"):
        return [f"t.tfrecord{number}{suffix.removeprefix('tfrecord')}" for number in numbers]
    return [f"t{number}.{suffix}" for number in numbers]


def shards(cli, suffix):
    """Checks their names, and that they add up to the input."""
    names = [name for name in cli.names("out") if not name.startswith("_")]
    assert names == shard_names(suffix, len(names))
    found = [READERS[suffix](cli / "out" / name) for name in names]
    assert [number for shard in found for number in shard] == list(range(10))
    return list(map(len, found))


@pytest.mark.parametrize("suffix", READERS)
def test_every_format_is_sharded_by_number_and_by_records(cli, run, suffix):
    cli.npy("counted.npy", np.arange(10))
    for inputs in ("in.jsonl", "x=counted.npy"):
        line = f"cat {inputs} -o out/t.{suffix} --force"
        run(line, "--shards", 12)
        assert shards(cli, suffix) == [1] * 10 + [0] * 2
        run(line, "--shard-records", 4)
        assert shards(cli, suffix) == [4, 4, 2]
        run(line, "--shards", 3)
        assert shards(cli, suffix) == [4, 3, 3]
    expected = list(range(10)) if suffix == "npy" else RECORDS
    assert run(f"cat out/t.{suffix}@3").records == expected


@pytest.mark.parametrize("suffix", READERS)
def test_every_format_is_sharded_by_size(cli, run, suffix):
    limit = {"npy": 128 + 3 * 8, "tfrecord": 100, "tfrecord.gz": 100}.get(suffix, 30)
    run(f"cat in.jsonl -o out/t.{suffix} --shard-size {limit}")
    lengths = shards(cli, suffix)
    assert len(lengths) > 1
    if suffix in ("tfrecord", "jsonl", "npy"):
        assert lengths == [3, 3, 3, 1]
        assert all((cli / "out" / name).stat().st_size <= limit for name in shard_names(suffix, 4))


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize(
    ("suffix", "option", "lengths"),
    [
        *((suffix, "--shards 3", [4, 3, 3]) for suffix in READERS if "." not in suffix),
        ("tfrecord.gz", "--shard-records 6", [6, 4]),
        ("jsonl.gz", "--shard-size 45", [5, 5]),
    ],
)
def test_stdin_is_sharded(cli, suffix, option, lengths):
    data = gzip.compress(cli.jsonl("in.jsonl", RECORDS).read_bytes())
    cli(f"cat -o out/t.{suffix} {option}", stdin=data)
    assert shards(cli, suffix) == lengths


def test_fewer_shards_replace_more_only_by_force(cli, run):
    run("cat in.jsonl -o out/t.tfrecord --shards 5")
    before = cli.names("out")
    assert "--force" in run("cat in.jsonl -o out/t.tfrecord --shards 3", code=2).stderr
    (cli / "bad.jsonl").write_text('{"x":1}\n{"x":')
    run("cat bad.jsonl -o out/t.tfrecord --shards 3 --force", code=3)
    assert cli.names("out") == before
    run("cat in.jsonl -o out/t.tfrecord --shards 3 --force")
    assert cli.names("out") == ["_t~tfrecord@3.dscli.json", *shard_names("tfrecord", 3)]


@pytest.mark.parametrize(
    "options",
    ["--shards 3", "--shards 0 -o t.jsonl", "--shards 2 --shard-records 2 -o t.jsonl"],
)
def test_wrong_usage(cli, run, options):
    assert "--shard" in run(f"cat in.jsonl {options}", code=2).stderr
    assert cli.names() == ["in.jsonl"]
