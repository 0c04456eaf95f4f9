"""Megatron and raw token files, against their byte layouts."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli.formats.tokens import megatron

from support.workdir import ok, run

CODES = {"u1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "f8": 6, "f4": 7, "u2": 8}
SEQUENCES = [[1, 2, 3], [], [4], [5, 6], [127]]
RECORDS = [{"tokens": tokens} for tokens in SEQUENCES]
LOOKALIKES = [b"\x78\x9c", b"\x78\x01", b"\x1f\x8b", b"{}", b"<html>", b"PAR1", b"\x93NUMPY"]


def layout(sequences, dtype="i4", marks=None):
    """The bytes of .bin and of .idx."""
    arrays = [np.array(tokens, "<" + dtype).tobytes() for tokens in sequences]
    count, marks = len(arrays), range(len(arrays) + 1) if marks is None else marks
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, CODES[dtype], count, len(marks))
    index += struct.pack(f"<{count}i", *map(len, sequences))
    index += struct.pack(f"<{count}q", *(sum(map(len, arrays[:at])) for at in range(count)))
    return b"".join(arrays), index + struct.pack(f"<{len(marks)}q", *marks)


def write(prefix, *arguments):
    for suffix, content in zip((".bin", ".idx"), layout(*arguments), strict=True):
        Path(prefix + suffix).write_bytes(content)


def stored(prefix):
    return Path(prefix + ".bin").read_bytes(), Path(prefix + ".idx").read_bytes()


@pytest.mark.parametrize("dtype", CODES)
def test_every_dtype_is_read_and_kept(dtype):
    write("a", SEQUENCES, dtype)
    assert ok("cat", "a.idx").records == ok("cat", "a.bin").records == RECORDS
    ok("cat", "a.idx", "-o", "b.idx")
    assert stored("b") == stored("a")


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ("", "i4"),
        ("--cast ids=uint16[-1]", "u2"),
        ("--cast ids=int64", "i8"),
        ("--cast ids=uint32", "i4"),
    ],
)
def test_the_dtype_is_the_declared_one_or_int32(inline, options, dtype):
    inline.jsonl("a.jsonl", [{"ids": tokens} for tokens in SEQUENCES])
    inline(f"cat a.jsonl {options} -o a.idx")
    assert stored("a") == layout(SEQUENCES, dtype)


@pytest.mark.parametrize("block", [2, 1000])
def test_documents(monkeypatch, block):
    monkeypatch.setattr(megatron, "_BLOCK", block)
    write("a", SEQUENCES, "u2", [0, 3, 4, 5])
    assert [record["document"] for record in ok("cat", "a.idx").records] == [0, 0, 0, 1, 2]
    assert not ok("cat", "a.idx", "-o", "b.idx").stderr and stored("b") == stored("a")
    assert "counts from 0" in ok("cat", "a.idx", "--shards", 3, "-o", "c.idx").stderr
    assert stored("c-00000-of-00003") == layout(SEQUENCES[:3], "u2", [0, 3])
    assert stored("c-00001-of-00003") == layout(SEQUENCES[3:4], "u2")
    assert [record["document"] for record in ok("cat", "c.idx@3").records] == [0, 0, 0, 0, 0]
    ok("cat", "c.idx@3", "-o", "d.idx")
    assert stored("d") == stored("a")


def document_sizes(pattern):
    sizes = []
    for path in sorted(Path().glob(pattern)):
        index = path.read_bytes()
        marks = np.frombuffer(index, "<i8", offset=34 + 12 * struct.unpack_from("<Q", index, 18)[0])
        sizes += np.diff(marks).tolist()
    return sizes


@pytest.fixture
def documents(inline):
    write("one", [[1], [2]], "u2", [0, 2])
    write("three", [[n] for n in range(6)], "u2", [0, 3, 4, 6])
    inline.jsonl("ids0.jsonl", [{"tokens": [1], "document": n} for n in (7, 7, 8)])
    inline.jsonl("ids1.jsonl", [{"tokens": [1], "document": n} for n in (8, 7)])


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("concat one.idx three.idx", [2, 3, 1, 2]),
        ("concat one.idx one.idx", [2, 2]),
        ("concat three.idx --repeat 2", [3, 1, 2] * 2),
        ("concat one.idx three.idx one.idx --shards 4", [2, 3, 1, 2, 2]),
        ("concat three.idx --shards 6", [3, 1, 2]),
        ("sort three.idx --by document --reverse", [2, 1, 3]),
        ("filter three.idx --where tokens[0]!=1", [2, 1, 2]),
        ("shuffle three.idx then select --drop document", [1] * 6),
        ("concat ids0.jsonl ids1.jsonl", [2, 2, 1]),
    ],
)
def test_documents_stay_whole(inline, documents, line, sizes):
    inline(f"{line} -o out.idx")
    assert document_sizes("out*.idx") == sizes


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("shuffle three.idx", "no longer together"),
        ("shuffle three.idx --shards 3", "select --drop document"),
        ("sort three.idx --by tokens --reverse", "no longer together"),
        ("concat one.idx three.idx --cycle-length 2 --block-length 1", "no longer together"),
        ("concat three.idx --shard-records 2", "document 0 would be cut"),
    ],
)
def test_documents_that_would_fall_apart_are_refused(inline, documents, line, told):
    assert told in inline(f"{line} -o out.idx", code=4).stderr
    assert not list(Path().glob("out*"))


def test_a_shuffle_is_noticed_in_a_sample_of_the_documents(inline, monkeypatch):
    monkeypatch.setattr("dscli.formats.tokens.documents._SAMPLE", 16)
    write("a", [[1]] * 2000, "u2", range(0, 2001, 2))
    inline("shuffle a.idx -o out.idx", code=4)
    inline("concat a.idx a.idx --shards 7 -o out.idx")
    assert document_sizes("out*.idx") == [2] * 2000


def test_an_appended_document_is_a_new_one(inline, documents):
    inline("concat one.idx -o out.idx")
    inline("concat one.idx --append -o out.idx")
    assert document_sizes("out.idx") == [2, 2]


@pytest.mark.slow
def test_a_cluster_keeps_documents(inline, documents, cluster):
    inputs = [inline / "one.idx", inline / "three.idx", "--cluster", cluster.scheduler.address]
    inline("concat -o out.idx", *inputs)
    assert document_sizes("out.idx") == [2, 3, 1, 2]
    assert "would be cut" in inline("concat --shard-records 3 -o b.idx", *inputs, code=4).stderr


@pytest.mark.parametrize("block", [2, 1000])
@pytest.mark.parametrize(("dtype", "code"), [("u2", 8), ("u4", 9), ("u8", 10)])
def test_fairseq_and_its_dtypes(inline, monkeypatch, block, dtype, code):
    monkeypatch.setattr(megatron, "_BLOCK", block)
    monkeypatch.setitem(CODES, dtype, code)
    write("m", SEQUENCES, dtype)
    tokens, index = layout(SEQUENCES, dtype, [])
    Path("f.bin").write_bytes(tokens)
    Path("f.idx").write_bytes(index[:26] + index[34:])
    assert inline("cat f.idx").records == inline("cat m.idx").records == RECORDS
    last = dscli.read("f.idx").indexed(cache="cache")[4]["tokens"]
    assert (last.tolist(), last.dtype) == ([127], np.dtype(dtype))
    assert "fairseq" in inline("cat m.idx --append -o f.idx", code=None).stderr
    assert Path("f.idx").stat().st_size == 26 + 12 * 5


def test_tokens_are_read_without_marks_that_stop_early(inline):
    write("a", SEQUENCES, "u2", [0, 2])
    assert "--from megatron:sequences" in inline("cat a.idx", code=3).stderr
    inline("cat a.idx --from megatron:sequences -o b.idx")
    assert stored("b") == layout(SEQUENCES, "u2")
    inline("cat b.idx --to megatron:sequences -o c.idx", code=2)


def test_a_pair_is_read_once_however_it_is_named():
    Path("d").mkdir()
    write("d/a", SEQUENCES)
    for inputs in (["d"], ["d/*"], ["d/a.bin", "d/a.idx"], ["d/a.bin", "--from", "megatron"]):
        assert ok("cat", *inputs).records == RECORDS
    assert ok("count", "d/a.idx", "d/a.idx").text == "10\n"
    assert ok("take", "x=d/a.idx", "-n", 1).records == [{"x": RECORDS[0]}]


def test_another_program_s_index_does_not_make_a_pair(inline):
    inline.tfrecord("a.bin", [{"x": [1]}])
    Path("a.idx").write_bytes(inline("index a.bin").stdout)
    assert inline("cat a.bin").records == [{"x": [1]}]


@pytest.mark.parametrize("start", LOOKALIKES)
def test_tokens_may_look_like_anything(start):
    tokens = [*start, *range(100, 200)]
    write("a", [tokens], "u1")
    assert ok("cat", "a.idx").records == [{"tokens": tokens}]
    assert ok("cat", "--from", "raw:uint8", stdin=bytes(tokens)).records == tokens


@pytest.mark.parametrize(("missing", "named"), [("a.bin", "a.idx"), ("a.idx", "a.bin")])
def test_half_a_pair(missing, named):
    write("a", SEQUENCES)
    Path(missing).unlink()
    assert missing in run("count", named, "--from", "megatron", code=5).stderr


def changed(at, data):
    return lambda content: content[:at] + data + content[at + len(data) :]


@pytest.mark.parametrize(
    ("name", "change", "told"),
    [
        ("a.bin", lambda data: data[:-5], "a.bin: record 3, byte 16: truncated"),
        ("a.bin", lambda data: b"", "a.bin: record 0, byte 0: truncated"),
        ("a.bin", lambda data: data + b"\0", "a.bin: record 5, byte 28: data follows"),
        ("a.idx", lambda data: data[:20], "a.idx: byte 20: truncated"),
        ("a.idx", lambda data: data[:-8], "a.idx: byte 134: truncated"),
        ("a.idx", lambda data: data + bytes(5), "a.idx: byte 142: data follows"),
        ("a.idx", changed(0, b"X"), "a.idx: byte 0: not a Megatron index"),
        ("a.idx", changed(9, b"\2"), "a.idx: byte 9: Megatron index version 2"),
        ("a.idx", changed(17, b"\x0b"), "a.idx: byte 17: the dtype code 11"),
        ("a.idx", changed(25, b"\x7f"), "a.idx: byte 142: truncated"),
        ("a.idx", changed(41, b"\xff"), "a.idx: record 1, byte 38: the length"),
        ("a.idx", changed(41, b"\x7f"), "--max-record-size"),
        ("a.idx", changed(70, b"\3"), "a.idx: record 2, byte 70: its offset is 3"),
        ("a.idx", changed(94, b"\1"), "a.idx: byte 94: the document marks"),
        ("a.idx", changed(110, b"\x09"), "a.idx: byte 110: the document marks"),
        ("a.idx", changed(134, b"\4"), "a.idx: byte 134: the document marks"),
    ],
)
def test_damage_has_its_place(inline, name, change, told):
    write("a", SEQUENCES)
    Path(name).write_bytes(change(Path(name).read_bytes()))
    assert told in inline("cat a.idx -o out.idx", code=3).stderr
    assert inline.names() == ["a.bin", "a.idx"]
    inline("check a.idx", code=3)


@pytest.mark.parametrize("output", ["-o a.idx", "--to raw:int32 -o a.bin"])
@pytest.mark.parametrize(
    ("records", "told"),
    [
        ([{"a": [1], "b": [2]}], "--fields"),
        ([{"a": ["x"]}], "field 'a'"),
        ([{"a": [1]}, {"a": [2**31]}], "line 2"),
        ([{"a": [1]}, {"a": None}], "field 'a'"),
        ([{"a": [1, None]}], "field 'a'"),
        ([{"a": [1.5]}], "field 'a'"),
    ],
)
def test_what_does_not_fit_is_refused(inline, output, records, told):
    inline.jsonl("a.jsonl", records)
    assert told in inline(f"cat a.jsonl {output}", code=4).stderr
    assert inline.names() == ["a.jsonl"]


def test_append(inline):
    write("a", SEQUENCES, "u2")
    inline.jsonl("more.jsonl", [{"tokens": [9]}])
    for name in ("t.raw", "t.raw.zst"):
        inline("cat a.idx --to raw -o", name)
        inline("cat more.jsonl --append --to raw:uint16 -o", name)
        assert inline("cat --from raw:uint16", name).records == [1, 2, 3, 4, 5, 6, 127, 9]
    inline("cat more.jsonl --append -o a.idx")
    assert stored("a") == layout([*SEQUENCES, [9]], "u2")


@pytest.mark.slow
def test_a_pair_in_a_bucket(s3):
    write("a", SEQUENCES)
    ok("cat", "a.idx", "-o", f"{s3.url}/b.idx")
    ok("cat", f"{s3.url}/b.idx", "-o", "c.idx")
    assert stored("c") == stored("a")


@pytest.mark.slow
def test_a_cluster_writes_pairs(inline, cluster):
    write("a", SEQUENCES)
    inline("cat --shards 2 -o b.idx", inline / "a.idx", "--cluster", cluster.scheduler.address)
    assert stored("b-00001-of-00002") == layout(SEQUENCES[3:])


def test_raw_values_lie_end_to_end(inline):
    inline.jsonl("a.jsonl", RECORDS)
    result = inline("cat a.jsonl --cast tokens=uint16 --to raw -o train.bin")
    assert Path("train.bin").read_bytes() == layout(SEQUENCES, "u2")[0]
    assert "little-endian uint16" in result.stderr and "--from 'raw:uint16'" in result.stderr
    assert inline("cat a.jsonl --to raw:uint16").stdout == Path("train.bin").read_bytes()
    assert inline("cat train.bin --from raw:uint16").records == [1, 2, 3, 4, 5, 6, 127]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float64", "complex64", "bool"])
def test_raw_rows(dtype):
    array = np.arange(600).astype(dtype).reshape(-1, 2, 3)
    np.save("a.npy", array.astype(array.dtype.newbyteorder(">")))
    dscli.read("a.npy").write("a.bin", to="raw")
    assert Path("a.bin").read_bytes() == array.tobytes()
    assert np.array_equal(list(dscli.read("a.bin", format=f"raw:{dtype}[2,3]")), array)
    for size in (5, 1000):
        told = ("--from", f"raw:{dtype}[2,3]", "--override-buffer-size", size)
        assert ok("cat", "a.bin", *told, "--to", "raw").stdout == array.tobytes()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_bytes_left_over(inline, compress):
    Path("a.bin").write_bytes(compress(bytes(4 * 5 + 3)))
    for command in ("cat -o out.npy", "count --fast", "check"):
        error = inline(f"{command} a.bin --from raw:uint16[2]", code=3).stderr
        assert "a.bin: record 5, byte 20: 3 bytes left over" in error
    assert inline.names() == ["a.bin"]


def test_raw_gets_no_sidecar_whose_count_another_shape_would_contradict(inline):
    inline("cat --ordered --to raw -o a.bin", inline.jsonl("a.jsonl", RECORDS))
    assert inline("count a.bin --from raw:int64").text == "7\n"


def test_raw_shards_and_compression(inline):
    inline.npy("a.npy", np.arange(40, dtype="u2").reshape(-1, 2))
    inline("cat a.npy --to raw --shards 3 -o d/a.bin.zst")
    assert inline("cat d --from raw:uint16[2]").records == inline("cat a.npy").records
    path = Path("d/a-00001-of-00003.bin.zst")
    path.write_bytes(path.read_bytes()[:-3])
    assert str(path) in inline("count d --from raw:uint16[2]", code=3).stderr


@pytest.mark.parametrize("told", ["raw", "raw:string", "raw:uint16[-1]", "raw:uint16[0]", "raw:u"])
def test_raw_needs_a_fixed_numeric_type(told):
    assert "uint16" in run("count", "--from", told, stdin=bytes(4), code=2).stderr
