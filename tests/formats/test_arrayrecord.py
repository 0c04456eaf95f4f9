"""ArrayRecord files and TFDS folders of them, against the array-record package."""

import gzip
import json
import random
from pathlib import Path

import pytest

import dscli
from dscli.runtime import extras

from support import wire
from support.workdir import ok, run

library = pytest.importorskip("array_record.python.array_record_module")

RECORDS = [{"id": i, "word": f"w{i}"} for i in range(50)]
NOISE = [b"\xff" + random.Random(i).randbytes(3000) for i in range(200)]


def write(path, payloads, options="group_size:1"):
    writer = library.ArrayRecordWriter(str(path), options)
    for payload in payloads:
        writer.write(payload)
    writer.close()
    return Path(path)


def read(path):
    reader = library.ArrayRecordReader(str(path))
    assert reader.ok() and "group_size:1," in reader.writer_options_string()
    return reader.read_all() if reader.num_records() else []


def payloads(*words, **more):
    return wire.payloads_of(ok("cat", *words, "--to", "tfrecord", **more).stdout)


@pytest.mark.parametrize("options", ["group_size:1", "group_size:7,brotli", "zstd", "snappy"])
def test_payloads_cross_byte_for_byte(options):
    stored = [*NOISE, b"", bytes(200_000)]
    write("a.array_record", stored, options)
    assert payloads("a.array_record") == stored
    ok("cat", "a.array_record", "-o", "b.tfrecord")
    ok("cat", "b.tfrecord", "-o", "c.arrayrecord")
    assert read("c.arrayrecord") == stored


def test_its_sidecar_is_a_tfrecord_s(inline):
    inline.jsonl("a.jsonl", RECORDS)
    sidecars = []
    for suffix in ("tfrecord", "array_record"):
        inline(f"cat a.jsonl -o a.{suffix}")
        sidecars.append(Path(f"_a~{suffix}.dscli.json").read_text().replace(suffix, ""))
    assert sidecars[0] == sidecars[1]
    assert read("a.array_record") == wire.read_payloads("a.tfrecord")


def test_python():
    Path("a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    dscli.read("a.jsonl").write("a", to="arrayrecord", shards=2)
    assert list(dscli.read("a@2")) == RECORDS
    raw = dscli.read("a-00000-of-00002", format="arrayrecord:raw")
    assert list(raw) == read("a-00000-of-00002")


@pytest.mark.parametrize("size", [20, 100, 1 << 16, 300_000, -1 << 16, -1])
def test_a_cut_file_is_not_an_empty_one(size):
    path = write("a.array_record", NOISE)
    path.write_bytes(path.read_bytes()[:size])
    for command in ("count", "count --fast", "check", "cat -o out.jsonl"):
        error = run(*command.split(), path, code=3).stderr
        assert f"a.array_record: byte {path.stat().st_size}: truncated" in error
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize("record", [0, 3, 150])
def test_a_changed_byte_is_found_in_its_record(record):
    path = write("a.array_record", NOISE, "group_size:1,uncompressed")
    data = bytearray(path.read_bytes())
    data[data.index(NOISE[record][:16]) + 5] ^= 1
    path.write_bytes(data)
    result = run("cat", path, "--from", "arrayrecord:raw", "--to", "tfrecord", code=3)
    assert f"a.array_record: record {record}: damaged" in result.stderr
    assert wire.payloads_of(result.stdout) == NOISE[:record]


def test_joined_files_are_not_read_as_one_of_them():
    first, second = write("a", NOISE[:5]), write("b", NOISE[5:12])
    Path("c").write_bytes(first.read_bytes() + second.read_bytes())
    assert "c: " in run("count", "c", code=3).stderr


def test_the_record_size_limit():
    write("a", [b"\xff", bytes(2000)])
    error = run("count", "a", "--max-record-size", 1000, code=3).stderr
    assert "record 1" in error and "--max-record-size" in error


@pytest.mark.parametrize("stored", [NOISE * 2, [b"\xff"] * 9000], ids=["large", "tiny"])
def test_shard_size_counts_the_index_and_the_padding(stored):
    ok("cat", write("a", stored), "--shard-size", 400_000, "-o", "d/a.array_record")
    shards = sorted(Path("d").glob("a*"))
    assert 1 < len(shards) < 8 and all(path.stat().st_size <= 400_000 for path in shards)
    assert [payload for path in shards for payload in read(path)] == stored


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_more_files_than_stay_open_can_be_interleaved(compress):
    for number in range(40):
        path = write(f"s{number}.array_record", [b"\xff%d" % number] * 3)
        path.write_bytes(compress(path.read_bytes()))
    found = payloads("s*", "--interleave-cycle-length", 40, "--interleave-block-length", 1)
    assert found == [b"\xff%d" % number for number in range(40)] * 3


@pytest.mark.slow
def test_a_bucket(s3, inline):
    stored = NOISE * 3
    inline("cat -o", f"{s3.url}/a.array_record", write("a", stored))
    assert payloads(f"{s3.url}/a.array_record") == stored


def test_a_compressed_pipe():
    assert payloads(stdin=gzip.compress(write("a", NOISE).read_bytes())) == NOISE


def test_without_the_extra(monkeypatch, inline):
    write("a", NOISE[:1])
    inline.jsonl("a.jsonl", RECORDS)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    for line in (
        "count a",
        "cat a.jsonl -o b.array_record",
        "cat a.jsonl --tfds t --to arrayrecord -o t",
    ):
        assert 'pip install ".[array-record]"' in inline(line, code=2).stderr
    assert inline.names() == ["a", "a.jsonl"]


def test_a_tfds_folder(inline):
    inline.jsonl("a.jsonl", RECORDS)
    inline("cat a.jsonl --tfds toy --to arrayrecord --shards 2 -o t")
    inline("cat a.jsonl --tfds toy --shards 2 -o plain")
    infos = [json.loads(Path(f"{each}/dataset_info.json").read_text()) for each in ("t", "plain")]
    assert infos[0] == {**infos[1], "fileFormat": "array_record"}
    assert read("t/toy-train.array_record-00001-of-00002") == wire.read_payloads(
        "plain/toy-train.tfrecord-00001-of-00002"
    )
    assert inline("cat t --split train[20:30]").records == RECORDS[20:30]

    join = "take a.jsonl -n 3 --tfds toy --as-split test -o"
    assert "--to arrayrecord" in inline(join, "t", code=2).stderr
    assert "--to tfrecord" in inline(join, "plain", "--to", "arrayrecord", code=2).stderr
    inline(join, "t", "--to", "arrayrecord")
    assert inline("cat t --split test").records == RECORDS[:3]
    inline(join, "t", "--to", "arrayrecord", "--append")
    assert inline("cat t --split test").records == RECORDS[:3] * 2

    inline("cat a.jsonl --tfds toy --to arrayrecord -o plain --force")
    assert not list(Path("plain").glob("*tfrecord*"))
    assert inline("cat plain").records == RECORDS


def test_adopt(inline):
    inline.jsonl("a.jsonl", RECORDS)
    inline("cat a.jsonl --shards 2 -o t/toy-val.array_record")
    inline("adopt t --tfds toy")
    assert json.loads(Path("t/dataset_info.json").read_text())["fileFormat"] == "array_record"
    assert inline("cat t --split val[-2:]").records == RECORDS[-2:]
