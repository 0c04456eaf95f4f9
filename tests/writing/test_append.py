"""--append adds records in the stored types, and loses none, whatever happens meanwhile."""

import gzip
import json
import os
import random
import resource
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.formats.registry import FORMATS

from support.killing import every_kill, survives_kills, view
from support.racing import before_commit
from support.servers import Fault
from support.workdir import ok, run, start

OLD, NEW, MORE = (
    [{"id": n, "x": n / 4, "on": n % 2 == 0, "s": "ab" * (1 + n // 10)} for n in range(at, at + 6)]
    for at in (0, 10, 20)
)
NAMES = ["t.jsonl", "t.tfrecord", "t.npy", "t.npz", "t.arrow", "t.parquet", "t.csv"]


@pytest.fixture(autouse=True)
def inputs(inline):
    for name, records in (("old", OLD), ("new", NEW), ("more", MORE)):
        inline.jsonl(f"{name}.jsonl", records)


def do(line, code=0, stdin=b""):
    return run(*line.split(), code=code, stdin=stdin)


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def refused(line, code, cause):
    before = contents()
    assert cause in do(line, code).stderr
    assert contents() == before


@pytest.mark.parametrize("name", [*NAMES, "t.jsonl.gz", "t.tfrecord.zz", "t.csv.zst"])
def test_a_file_ends_as_if_it_had_been_written_at_once(name):
    for source in ("old", "new", "more"):
        do(f"cat {source}.jsonl -o out/{name} --append")
    do(f"cat old.jsonl new.jsonl more.jsonl -o whole/{name}")
    assert view("out") == OLD + NEW + MORE
    if name.endswith(".gz"):
        assert gzip.decompress(contents()[name]) == gzip.decompress(contents("whole")[name])
    else:
        assert contents() == contents("whole")


@pytest.mark.parametrize("name", NAMES)
def test_a_set_is_renumbered_and_keeps_its_files(name):
    do(f"cat old.jsonl -o out/{name} --shards 2")
    inodes = [path.stat().st_ino for path in sorted(Path("out").glob("t*"))]
    do(f"cat new.jsonl -o out/{name} --append")
    do(f"cat -o out/{name} --append --shard-records 4", stdin=Path("more.jsonl").read_bytes())
    assert view(f"out/{name}@5") == view("out") == OLD + NEW + MORE
    assert [path.stat().st_ino for path in sorted(Path("out").glob("t*"))][:2] == inodes
    assert len(contents()) == 5 + name.endswith("tfrecord")
    do("check out")


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("sharding", ["", "--shards 2"])
@pytest.mark.parametrize("name", [name for name, each in FORMATS.items() if each.writable])
def test_every_format_takes_the_same_command_twice(name, sharding, inline):
    if name == "arrayrecord":
        pytest.importorskip("array_record")
    records = [{"text": f"line {n}"} for n in range(4)]
    line = f"cat in.jsonl -o out/t{(*FORMATS[name].suffixes, '')[0]} --to {name} {sharding}"
    inline.jsonl("in.jsonl", records)
    if run(*line.split()).code == 4:
        inline.jsonl("in.jsonl", [{"tokens": [n, n + 1]} for n in range(4)])
        do(line)
    told = {"text": ["--from", "text"], "raw": ["--from", "raw:int64[2]"]}.get(name, [])
    once = view("out", *told)
    do(f"{line.replace('--to raw', '--to raw:int64')} --append")
    assert len(once) == 4 and view("out", *told) == once * 2


@pytest.mark.parametrize("name", ["t.jsonl", "t.tfrecord", "t.jsonl.gz"])
def test_a_file_grows_in_place_unless_it_has_another_name(name):
    do(f"cat old.jsonl -o out/{name}")
    inode = os.stat(f"out/{name}").st_ino
    do(f"cat new.jsonl -o out/{name} --append")
    assert os.stat(f"out/{name}").st_ino == inode
    os.link(f"out/{name}", "snapshot")
    before = Path("snapshot").read_bytes()
    do(f"cat more.jsonl -o out/{name} --append")
    assert (view("out"), Path("snapshot").read_bytes()) == (OLD + NEW + MORE, before)


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize("seed", range(8))
def test_any_sequence_of_appends_is_a_concatenation(seed, inline):
    draw = random.Random(seed)
    name, is_set, expected = draw.choice(NAMES), seed % 2, []
    for turn in range(4):
        records = draw.sample(OLD + NEW + MORE, draw.choice((0, 1, 5)) if turn else 3)
        inline.jsonl("in.jsonl", records)
        source = f"in{turn}.{draw.choice(('jsonl', 'parquet', 'npz'))}" if turn else "in0.jsonl"
        do(f"cat in.jsonl -o {source}")
        options = ["--shards 2", "--shard-records 2", "--shard-size 300", *[""] * turn]
        do(f"cat {source} -o out/{name} --append {draw.choice(options) * is_set}")
        expected += records
        assert view("out") == expected


@pytest.mark.parametrize("output", ["t.tfrecord", "t.parquet", "t.jsonl --shards 2"])
def test_no_records_change_nothing(output):
    do(f"cat old.jsonl -o out/{output}")
    before = contents()
    do(f"cat -o out/{output} --append")
    assert contents() == before


@pytest.mark.parametrize(
    "output", [*NAMES, "t.tfrecord --shards 2", "t.parquet --shards 2", " --tfds d"]
)
def test_an_output_without_records_or_types_is_started_again(output):
    do(f"cat -o out/{output} --append")
    do(f"cat new.jsonl -o out/{output} --append")
    assert view("out") == NEW


OUTPUTS = ["out/t.tfrecord", "out/t.parquet", "out/t.npy --shards 2", "out --tfds d"]


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "seven"}, "line 2: field 'id'"),
        ({"id": 1.5}, "line 2: field 'id'"),
        ({"extra": 1}, "field 'extra'"),
        ({"x": None}, "field 'x'"),
        ({"s": ["a", "b"]}, "field 's'"),
    ],
)
def test_what_does_not_fit_is_refused(output, change, cause, inline):
    do(f"cat old.jsonl -o {output}")
    inline.jsonl("bad.jsonl", [NEW[0], {**NEW[1], **change}])
    before = contents()
    error = do(f"cat bad.jsonl -o {output} --append", 4).stderr
    assert cause in error and "--float32" not in error and contents() == before


@pytest.mark.parametrize("output", [*OUTPUTS, "out/t.tfrecord --no-sidecar"])
def test_float32_is_advised_where_it_cures(output, inline):
    inline.jsonl("a.jsonl", [{"x": 0.5, "y": 1}])
    inline.jsonl("b.jsonl", [{"x": 2, "y": 2}, {"x": 0.123456789012, "y": 3}])
    do(f"cat a.jsonl --float32 -o {output}")
    refused(f"cat b.jsonl -o {output} --append", 4, "--float32")
    do(f"cat b.jsonl -o {output} --append --float32")
    assert [np.ravel(record["x"])[0] for record in view("out")] == [0.5, 2, 0.12345679]


def test_float32_is_not_passed_on_to_a_file_s_neighbours():
    do("cat -o a.parquet --float32", stdin='{"x": 0.5}')
    do("cat a.parquet -", 4, '{"x": 0.123456789012}')


def test_the_stored_types_win():
    array = np.zeros(2, [("a", ">i2", (2,)), ("b", "<f8"), ("t", "M8[ms]"), ("s", "U2")])
    np.save("t.npy", array)
    record = {"s": "longer", "b": 0.1, "a": [1, 2], "t": "1970-01-01T00:00:01"}
    do("cat -o t.npy --append --float32", stdin=json.dumps(record))
    got = np.load("t.npy")
    assert got.dtype.descr == [*array.dtype.descr[:3], ("s", "<U6")]
    assert (got["a"][2].tolist(), got["b"][2], got["t"][2].astype(int)) == ([1, 2], 0.1, 1000)
    do("cat -o t.npy --append", 4, json.dumps({**record, "a": [1, 2**15]}))


@pytest.mark.parametrize("output", ["out/t.tfrecord", "out/t.parquet", "out --tfds d"])
@pytest.mark.parametrize("source", ["us.parquet", "us.tfrecord"])
def test_times_take_the_stored_unit(output, source):
    do(f"cat -o {output} --cast t=timestamp[ms]", stdin='{"t": 1000}')
    do(f"cat -o {source} --cast t=timestamp[us]", stdin='{"t": 2000000}')
    do(f"cat {source} -o {output} --append")
    assert view("out", "--cast", "t=int64") == [{"t": 1000}, {"t": 2000}]


def test_widening_a_float32_that_dscli_chose_keeps_its_digits():
    do("cat -o a.tfrecord", stdin='{"x": 0.1}')
    do("cat -o t.parquet", stdin='{"x": 0.2}')
    do("cat a.tfrecord -o t.parquet --append")
    assert view("t.parquet") == [{"x": 0.2}, {"x": 0.1}]


@pytest.mark.parametrize("output", ["out/t.parquet", "out --tfds d"])
def test_classes_must_agree(output, inline):
    for name, classes in (("a", "cat dog"), ("b", "cat fox")):
        inline.jsonl(f"{name}.jsonl", [{"kind": each} for each in classes.split()])
        do(f"inspect {name}.jsonl --write-stats {name}.json")
    for _ in range(2):
        do(f"encode a.jsonl --stats a.json --ids kind -o {output} --append")
    refused(f"encode b.jsonl --stats b.json --ids kind -o {output} --append", 4, "field 'kind'")


def test_csv_that_needs_a_sidecar():
    for output in ("t.csv", "s.csv --shards 1"):
        do(f"cat -o {output}", stdin='{"s": "a"}')
        do(f"cat -o {output} --append", stdin='{"s": "=1"}')
    assert view("t.csv") == view("s.csv@2") == [{"s": "a"}, {"s": "=1"}]


def test_a_file_above_or_beside_a_tfds_split():
    do("cat old.jsonl -o out --tfds d")
    for name in ("t.jsonl", "out/t.jsonl") * 2:
        do(f"cat old.jsonl -o {name} --append")
    assert view("t.jsonl") == view("out/t.jsonl") == OLD * 2


def test_another_program_s_parquet_keeps_its_types():
    table = pa.table(
        {"n": pa.array([1], pa.uint8()), "t": pa.array([5], pa.timestamp("ms", "UTC"))}
    )
    pq.write_table(table, "t-1-of-1.parquet")
    pq.write_table(table.cast(table.schema.set(1, pa.field("t", pa.timestamp("us", "UTC")))), "u")
    do("cat u -o t.parquet --append")
    assert pq.read_table("t-1-of-2.parquet") == pq.read_table("t-2-of-2.parquet") == table


def test_examples_without_a_sidecar_keep_their_kinds(inline):
    records = [{"f": [0.5], "ids": [n] * (1 + (n == 1500))} for n in range(1501)]
    inline.tfrecord("out/t.tfrecord", records)
    inline.tfrecord("ints.tfrecord", [{"f": [2], "ids": [1]}])
    inline.tfrecord("same.tfrecord", [{"ids": [1], "f": [2.5]}])
    do("cat -o out/t.tfrecord --append", stdin='{"f": 1, "ids": [1, 2, 3]}')
    do("cat ints.tfrecord -o out/t.tfrecord --append")
    do("cat same.tfrecord -o out/t.tfrecord --append")
    assert contents()["t.tfrecord"].endswith(Path("same.tfrecord").read_bytes())
    assert list(contents()) == ["t.tfrecord"]
    assert ok("cat", "out").text.splitlines()[-3:-1] == [
        '{"f":[1.0],"ids":[1,2,3]}',
        '{"f":[2.0],"ids":[1]}',
    ]
    inline.tfrecord("text.tfrecord", [{"f": [b"a"], "ids": [1]}])
    refused("cat text.tfrecord -o out/t.tfrecord --append", 4, "field 'f'")


@pytest.mark.parametrize(
    ("to", "record"),
    [("raw", "abc"), ("sequence", {"context": {"n": [1]}, "feature_lists": {"f": [[1.5], [2.5]]}})],
)
def test_the_message_and_the_compression_stay(to, record):
    line = json.dumps(record)
    do(f"cat -o out/t.tfrecord --to tfrecord:{to} --compress gzip", stdin=line)
    do("cat -o out/t.tfrecord --append", stdin=line)
    assert view("out") == [record] * 2
    refused("cat old.jsonl -o out/t.tfrecord --append --compress zstd", 2, "is gzip")
    refused("cat old.jsonl -o out/t.tfrecord --append --to tfrecord:example", 2, to)
    refused("cat old.jsonl -o out/t.tfrecord --append", 4, "old.jsonl")


@pytest.mark.parametrize("output", ["t.jsonl", "t.jsonl --shards 2", "t.parquet"])
@pytest.mark.parametrize(("first", "second"), [("--ordered", ""), ("", "--ordered")])
def test_the_ordered_mark_stays(output, first, second):
    do(f"cat old.jsonl {first} -o out/{output}")
    do(f"cat new.jsonl {second} -o out/{output} --append")
    assert view("out") == OLD + NEW
    assert "ordered" in do("shuffle out", 2).stderr


@pytest.mark.parametrize("old", [b'{"a": 1.0}', b'{"a": 1.0}\r\n\n', b'\xef\xbb\xbf{"a": 1.0}\n'])
def test_jsonl_as_people_save_it(old):
    Path("t.jsonl").write_bytes(old)
    do("cat -o t.jsonl --append", stdin='{"b": "any"}')
    assert Path("t.jsonl").read_bytes().startswith(old)
    assert view("t.jsonl") == [{"a": 1}, {"b": "any"}]


@pytest.mark.parametrize(
    ("name", "old", "code", "cause"),
    [
        ("t.json", b"[\n1,\n2\n]\n", 2, "one JSON array"),
        ("t.jsonl", "1\n".encode("utf-16"), 2, "UTF-16"),
        ("t.jsonl", b'{"a": 1}\n{"a": \n', 3, "line 2"),
        ("t.jsonl", b'{"a": 1}\n{"a": ', 3, "line 2"),
        ("t.csv", b"id;x\n1;2\n", 2, "';'"),
        ("t.csv", b"Sales\n\nid,x\n1,2\n3,4\n", 2, "title"),
        ("t.tfrecord", b"PAR1" + bytes(20), 2, "Parquet"),
    ],
)
def test_a_file_that_cannot_be_continued(name, old, code, cause):
    os.mkdir("out")
    Path("out", name).write_bytes(old)
    refused(f"cat old.jsonl -o out/{name} --append", code, cause)


def test_a_cut_file_or_a_missing_shard_is_not_built_on():
    do("cat old.jsonl -o out/t.tfrecord")
    os.truncate("out/t.tfrecord", os.path.getsize("out/t.tfrecord") - 3)
    refused("cat new.jsonl -o out/t.tfrecord --append", 3, "record 5")
    for output, shard in (("out/u.npy", "u-00001-*"), ("out --tfds d", "d-*-00001-*")):
        do(f"cat old.jsonl -o {output} --shards 3")
        next(Path("out").glob(shard)).unlink()
        refused(f"cat new.jsonl -o {output} --append", 5, "missing")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("new.jsonl", "needs -o"),
        ("new.jsonl -o out/t.tfrecord --force", "choose one"),
        ("new.jsonl -o out/t.tfrecord --shards 2", "one file"),
        ("new.jsonl -o out/t.tfrecord --no-sidecar", "--no-sidecar"),
        ("new.jsonl -o out/s.jsonl@2", "write -o out/s.jsonl"),
        ("new.jsonl -o out/both.jsonl", "cannot tell"),
        ("new.jsonl -o out/d-train.tfrecord", "--tfds"),
        ("new.jsonl -o /dev/null --to jsonl", "neither"),
        ("out/t.tfrecord -o out/t.tfrecord", "also the input"),
        ("out/s.jsonl@2 -o out/s.jsonl", "also the input"),
        ("out -o out --tfds d", "also the input"),
    ],
)
def test_wrong_requests(line, cause):
    do("cat old.jsonl -o out --tfds d")
    for output in ("t.tfrecord", "s.jsonl --shards 2", "both.jsonl"):
        do(f"cat old.jsonl -o out/{output}")
    do("cat out/both.jsonl -o out/both.jsonl --shards 2")
    refused(f"cat {line} --append", 2, cause)


@pytest.mark.parametrize(
    "output", ["out/{split}.tfrecord", "out/{split}/t.parquet", "out/{split}.npy --shards 1"]
)
def test_each_part_of_a_split_gains_its_own(output):
    do(f"split old.jsonl --into a=1,b=1 --consecutive -o {output}")
    do(f"split new.jsonl --into a=1,b=0,c=1 --consecutive -o {output} --append")
    assert [view(f"out/{name}*") for name in "abc"] == [OLD[:3] + NEW[:3], OLD[3:], NEW[3:]]


def test_parts_whose_values_show_different_types():
    Path("a.csv").write_text("s,x\nab,1\n")
    Path("b.csv").write_text("s,x\n,1.5\n=c,2\n")
    do("cat -o b.csv --append")
    assert Path("b.csv").read_text() == "s,x\n,1.5\n=c,2\n" and not list(Path().glob("_b*"))
    do("split --into a=1,b=0 -o {split}.csv --append", stdin='{"s": "d", "x": 0.5}')
    assert view("a.csv") == [{"s": "ab", "x": 1}, {"s": "d", "x": 0.5}]
    assert view("b.csv") == [{"s": None, "x": 1.5}, {"s": "=c", "x": 2}]


@pytest.mark.parametrize("sharding", ["", "--shards 1"])
def test_parts_whose_text_gets_wider_in_turn(sharding):
    for source, shares in (("old", "a=1,b=1"), ("new", "a=1,b=0"), ("more", "a=0,b=1")):
        output = f"out/{{split}}.npy {sharding}"
        do(f"split {source}.jsonl --into {shares} --consecutive -o {output} --append")
    assert view("out") == OLD[:3] + NEW + OLD[3:] + MORE


def test_a_partition_does_not_gain_its_key():
    for source in ("old", "new"):
        do(f"cat {source}.jsonl -o out/day=1/t.parquet --shards 1 --append")
    assert view("out") == [{**record, "day": 1} for record in OLD + NEW]


def test_one_shard_of_a_set_grows():
    do("cat old.jsonl -o out/t.tfrecord --shards 2")
    do("cat new.jsonl -o out/t.tfrecord-00001-of-00002 --append")
    assert view("out/t.tfrecord@2") == OLD + NEW


def test_a_tfds_split_ends_as_if_it_had_been_written_at_once():
    do("cat old.jsonl -o out --tfds d --append")
    do("split new.jsonl --into train=1,test=0 -o out --tfds d --append")
    do("cat more.jsonl -o out --tfds d --append")
    do("cat -o out --tfds d --append")
    do("cat old.jsonl new.jsonl more.jsonl -o whole --tfds d --shards 3")
    do("cat -o whole --tfds d --as-split test")
    assert contents() == contents("whole")


@pytest.mark.parametrize("output", ["t.tfrecord", "t.tfrecord --shards 2"])
def test_an_adopted_split(output):
    do(f"cat old.jsonl -o out/{output}")
    do("adopt out --tfds d")
    do("cat new.jsonl -o out --tfds d --append")
    assert view("out") == OLD + NEW
    assert not [name for name in contents() if "~" in name and name.startswith("_t")]


def test_from_python():
    for source in ("old", "new"):
        paths = dscli.read(f"{source}.jsonl").write("out/t.tfrecord", append=True, shards=1)
    assert paths == [f"out/t.tfrecord-0000{n}-of-00002" for n in range(2)]
    assert list(dscli.read("out")) == OLD + NEW
    with pytest.raises(dscli.TypeConflictError):
        dscli.read("new.jsonl", fields=["id"]).write("out/t.tfrecord", append=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "output", "readers"),
    [
        ("", "out/t.jsonl", ["out"]),
        ("", "out/t.tfrecord.gz", ["out", "out/t.tfrecord.gz"]),
        ("--ordered", "out/t.parquet", ["out"]),
        ("--shards 2", "out/t.tfrecord", ["out", "out/t.tfrecord@2", "out/t.tfrecord@3", "out/t*"]),
        ("--shards 2", "out --tfds d", ["out", "out/*-of-*"]),
    ],
)
def test_a_kill_at_each_step(first, output, readers):
    do(f"cat old.jsonl -o {output} {first}")
    new, refusals = survives_kills(f"cat new.jsonl -o {output} --append", *readers)
    assert refusals and len(new[0]) == 12 and new[0] == OLD + NEW


@pytest.mark.slow
@pytest.mark.parametrize("sharding", ["", "--shards 2"])
def test_a_kill_of_a_format_of_two_files(sharding, inline):
    inline.jsonl("in.jsonl", [{"tokens": [n, n + 1]} for n in range(2)])
    do(f"cat in.jsonl -o out/p --to megatron {sharding}")
    once = view("out")
    new, _ = survives_kills("cat in.jsonl -o out/p --to megatron --append", "out", "out/*.idx")
    assert new == [once * 2] * 2


def test_a_disk_that_fills_as_the_file_grows(cli):
    do("repeat old.jsonl --times 100 -o out/t.tfrecord")
    before = contents()
    limit = (len(before["t.tfrecord"]) + 100,) * 2
    cli(
        "cat new.jsonl -o out/t.tfrecord --append",
        code=5,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert contents() == before


@pytest.mark.slow
def test_the_next_append_finishes_a_killed_one():
    do("cat old.jsonl -o out/t.tfrecord")
    for _ in every_kill("cat new.jsonl -o out/t.tfrecord --append"):
        do("cat more.jsonl -o out/t.tfrecord --append")
        assert view("out") in (OLD + MORE, OLD + NEW + MORE)


RACED = ["out/t.jsonl", "out/t.tfrecord", "out/t.parquet", "out/t.npy --shards 1", "out --tfds d"]


@pytest.mark.parametrize("output", RACED)
@pytest.mark.parametrize("exists", [False, True])
def test_an_append_that_lands_meanwhile(output, exists, monkeypatch):
    if exists:
        do(f"cat old.jsonl -o {output}")
    before_commit(monkeypatch, lambda: do(f"cat new.jsonl -o {output} --append"))
    do(f"cat -o {output} --append", stdin=Path("more.jsonl").read_bytes())
    assert view("out") == OLD * exists + NEW + MORE
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize("output", RACED[1:])
def test_types_that_change_meanwhile_are_the_ones_that_hold(output, monkeypatch):
    do(f"cat old.jsonl -o {output}")
    before_commit(monkeypatch, lambda: do(f"cat old.jsonl --fields id,x -o {output} --force"))
    do(f"cat new.jsonl -o {output} --append", 4)
    assert len(view("out")) == 6


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out/t.tfrecord", "out/t.parquet", "out --tfds d"])
def test_six_appends_at_once(output, inline):
    batches = [[{"run": run, "n": n} for n in range(200)] for run in range(6)]
    processes = [start("cat", "-o", *output.split(), "--append") for _ in batches]
    for process, records in zip(processes, batches, strict=True):
        process.stdin.write(inline.jsonl("in.jsonl", records).read_bytes())
        process.stdin.close()
    assert [(each.stderr.read(), each.wait()) for each in processes] == [(b"", 0)] * 6
    got = view("out")
    landed = [got[at : at + 200] for at in range(0, len(got), 200)]
    assert sorted(landed, key=lambda records: records[0]["run"]) == batches
    do("check out")


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize("output", ["/t.tfrecord", "/t.parquet", "/t.jsonl.gz", " --tfds d"])
def test_on_a_store(s3, output):
    for source in ("old", "new"):
        do(f"cat {source}.jsonl -o {s3.url}/d{output} --append")
    assert view(f"{s3.url}/d") == OLD + NEW
    assert not [key for key in s3.contents() if key.startswith(("d/.", "d/_commit"))]


@pytest.mark.slow
def test_a_store_copies_a_set_s_shards_itself(s3):
    do(f"cat old.jsonl -o {s3.url}/t.tfrecord --shards 2")
    s3.proxy.requests.clear()
    do(f"cat new.jsonl -o {s3.url}/t.tfrecord --append")
    puts = [each for each in s3.proxy.requests if each.method == "PUT" and "-of-" in each.path]
    assert ["x-amz-copy-source" in each.headers for each in puts] == [True] * 3
    assert view(s3.url) == OLD + NEW and len(s3.contents()) == 4


@pytest.mark.slow
@pytest.mark.parametrize("fatal", ["PUT .*00001-of", "POST .*delete"])
def test_a_kill_on_a_store(s3, fatal, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    do(f"cat old.jsonl -o {s3.url}/d/t.tfrecord --shards 2")
    process = start("cat", "-o", f"{s3.url}/d/t.tfrecord", "--append")
    s3.proxy.faults.append(Fault(fatal, status=400, then=lambda: (process.kill(), process.wait())))
    process.communicate(Path("new.jsonl").read_bytes())
    assert process.returncode == -signal.SIGKILL
    assert view(f"{s3.url}/d") == f"recover {s3.url}/d"
    do(f"cat more.jsonl -o {s3.url}/d/t.tfrecord --append")
    assert view(f"{s3.url}/d") == OLD + NEW + MORE
