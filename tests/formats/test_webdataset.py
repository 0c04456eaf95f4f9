"""WebDataset tars, against Python's tarfile and numpy."""

import io
import json
import pickle
import random
import tarfile
from pathlib import Path

import numpy as np
import pytest

import dscli

from support.workdir import ok, run

JPEG, PNG = b"\xff\xd8\xff" + bytes(100), b"\x89PNG\r\n\x1a\n" + bytes(9)


def write(path, members, **options):
    with tarfile.open(path, "w", **options) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return Path(path)


def members(path):
    with tarfile.open(path) as archive:
        return {info.name: archive.extractfile(info).read() for info in archive}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def numbered(count):
    return {
        f"{i}.{end}": b"%d" % i * n for i in range(count) for end, n in [("cls", 1), ("x", 600)]
    }


def test_keys_fields_and_types():
    trap = pickle.dumps(print)
    stored = {
        "a.b/c.JPG": JPEG,
        "a.b/c.en.txt": "é\n".encode(),
        "a.b/c.cls": b" 7\n",
        "a.b/c.json": b'{"x": [1, 2.5]}',
        "./d.index": b"-1",
        "./d.id": b"18446744073709551615",
        "./d.pkl": trap,
        "./d.npy": npy(np.array([None])),
    }
    assert list(dscli.read(write("a.tar", stored))) == [
        {"__key__": "a.b/c", "jpg": JPEG, "en.txt": "é\n", "cls": 7, "json": {"x": [1, 2.5]}},
        {"__key__": "./d", "index": -1, "id": 2**64 - 1, "pkl": trap, "npy": stored["./d.npy"]},
    ]
    assert next(iter(dscli.read("a.tar", format="webdataset:raw")))["cls"] == b" 7\n"


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).astype(dtype).reshape(2, 3) for dtype in ["u1", "<f2", ">i4", "?", "c8"]),
        np.asfortranarray(np.arange(24.0).reshape(2, 3, 4)),
        np.zeros((0, 3), "i2"),
        np.array(1.5, "f4"),
        np.array(["a", "éé"]),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays(array):
    (record,) = dscli.read(write("a.tar", {"k.npy": npy(array)}))
    assert np.array(record["npy"]).tolist() == array.tolist()
    if array.dtype.kind != "U" and array.ndim:
        ok(
            "filter",
            "a.tar",
            "--where",
            "True",
            "then",
            "select",
            "--drop",
            "__key__",
            "-o",
            "b.tar",
        )
        again = np.load(io.BytesIO(members("b.tar")["000000000.npy"]))
        assert again.dtype == array.dtype.newbyteorder("<") and np.array_equal(again, array)


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_accented_names(format):
    stored = {f"{'d' * 90}/{'é' * 30}.txt": b"a", "short.txt": b"b", "é.txt": b"c"}
    write("a.tar", stored, format=format, pax_headers={"comment": "for every member"})
    assert [record["__key__"] + ".txt" for record in ok("cat", "a.tar").records] == list(stored)
    ok("cat", "a.tar", "-o", "b.tar")
    assert members("b.tar") == stored


def test_what_is_no_record_is_left_out_with_a_warning():
    stored = [
        ("d", (tarfile.DIRTYPE, "")),
        ("d/a.txt", b"a"),
        ("d/._a.cls", b"\0\5\x16\7"),
        ("d/a.cls", b"1"),
        ("README", b"x"),
        ("__meta__/b.txt", b"x"),
        ("d/b.txt", (tarfile.SYMTYPE, "a.txt")),
    ]
    result = ok("cat", write("a.tar", stored))
    assert result.records == [{"__key__": "d/a", "txt": "a", "cls": 1}]
    assert "left out 4 members, such as 'd/._a.cls'" in result.stderr
    run("count", "a.tar", "--strict", code=1)


def test_fields_get_suffixes_and_the_sidecar_restores_their_names():
    def record(image, label):
        tokens = np.arange(label + 1, dtype="u2")
        return {"image": image, "label": label, "tokens": tokens, "Text": "é", "meta": {"a": 0.1}}

    records = [record(JPEG, 0), record(PNG, 1), record(b"\xff", 2)]
    write("source.tar", {f"{i}.txt": b"" for i in range(3)})
    dscli.read("source.tar").map(lambda each: records[int(each["__key__"])]).write("a.tar")
    stored = members("a.tar")
    suffixes = ["image.jpg", "label.cls", "tokens.npy", "text.txt", "meta.json"]
    assert list(stored)[:6] == [*(f"000000000.{end}" for end in suffixes), "000000001.image.png"]
    assert stored["000000002.image.bin"] == b"\xff" and stored["000000002.label.cls"] == b"2"
    assert stored["000000002.tokens.npy"] == npy(records[2]["tokens"])
    for found, wanted in zip(dscli.read("a.tar"), records, strict=True):
        assert np.array_equal(found.pop("tokens"), wanted.pop("tokens")) and found == wanted
    with tarfile.open("a.tar") as archive:
        assert {(info.mtime, info.mode, info.uid) for info in archive} == {(0, 0o444, 0)}


@pytest.mark.parametrize(
    "records",
    [
        [1, 2],
        [1, None],
        [[1, 2], []],
        ["a", ""],
        [{"a": 1, "A": 2, "a.cls": 3, "a/b": "x", "": 4, "txt": 5, "json": None}],
        [{"a": 1, "b": "x"}, {"a": 2}, {"b": "y", "c": [[1], [2, 3]]}],
        [{"a": 1, "b": None}, {"a": None, "b": 1.5}],
        [{"a": 1}, {"a": "x"}, {"a": {}}],
        [{"a": True, "b": 0.1, "c": ["x"], "d": [{"e": 1}], "f": 2**64 - 1}],
        [{"__key__": 5, "a": 1}, {"__key__": -6, "a": 2}],
        [{"a": 1, "__key__": "d/é"}],
    ],
    ids=json.dumps,
)
def test_odd_records_come_back(inline, records):
    inline.jsonl("a.jsonl", records)
    inline("cat a.jsonl -o a.tar")
    assert inline("cat a.tar").records == records


def test_numbers_run_through_the_shards(inline):
    inline.jsonl("a.jsonl", [{"a": i} for i in range(5)])
    inline("cat a.jsonl --shards 2 -o a.tar")
    assert list(members("a-00001-of-00002.tar")) == ["000000003.a.cls", "000000004.a.cls"]
    inline("cat a.tar@2 a.tar@2 -o b.tar")
    assert list(members("b.tar"))[-1] == "000000009.a.cls"
    assert inline("cat b.tar").records == [{"a": i % 5} for i in range(10)]


@pytest.mark.slow
def test_a_cluster_numbers_them_alike(inline, cluster):
    for part in range(4):
        inline.jsonl(f"in/{part}.jsonl", [{"a": part}] * 5)
    inline("cat in --shards 3 -o here/a.tar")
    inline("cat --shards 3 -o there/a.tar", inline / "in", "--cluster", cluster.scheduler.address)
    for name in inline.names("here"):
        assert Path("here", name).read_bytes() == Path("there", name).read_bytes()


def test_appended_records_get_the_stored_members(inline):
    write("a.tar", {"a.xyz": b"\xff", "a.cls": b"1"})
    inline.jsonl("more.jsonl", [{"__key__": "b", "xyz": {"$b64": "/g=="}, "cls": 2}])
    inline("cat more.jsonl --append -o a.tar")
    assert members("a.tar") == {"a.xyz": b"\xff", "a.cls": b"1", "b.xyz": b"\xfe", "b.cls": b"2"}

    inline("cat --shards 1 -o b.tar", inline.tfrecord("loose.tfrecord", [{"n": [1]}]))
    inline("cat --append -o b.tar", inline.jsonl("more.jsonl", [{"n": [2]}]))
    assert inline("cat b.tar@2").records == [{"n": [1]}, {"n": [2]}]


def test_members_are_copied_without_being_decoded():
    stored = {"a.json": b'{ "x" : 1 }', "a.cls": b"cat", "b.txt": b"\xff"}
    ok("cat", write("a.tar", stored), "-o", "b.tar")
    assert members("b.tar") == stored


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["a.b"], "would end at its dot"),
        (["a", "a"], "twice in a row"),
        (["../a"], "leads out"),
        (["/a"], "leads out"),
        (["d/"], "no base name"),
        (["a", None], "key is missing"),
        ([1.5], "text or an integer"),
    ],
)
def test_a_key_that_would_not_come_back_is_refused(inline, keys, cause):
    inline.jsonl("a.jsonl", [{"__key__": key, "a": 1} for key in keys])
    assert cause in inline("cat a.jsonl -o a.tar", code=4).stderr
    assert inline.names() == ["a.jsonl"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("1.cls", b"cat", "not a 64-bit integer"),
        ("1.txt", b"\xff", "not valid UTF-8"),
        ("1.json", b"{", "webdataset:raw"),
        ("1.npy", npy(np.arange(3))[:-1], "not a valid NPY"),
    ],
)
def test_a_member_that_is_not_what_its_suffix_says(name, content, cause):
    result = run("cat", write("a.tar", {"0.x": b"", name: content}), code=3)
    assert "a.tar: record 1, byte 512: " in result.stderr and cause in result.stderr
    assert len(result.records) == 1


def test_a_cut_is_noticed_at_every_block(inline):
    data = write("whole.tar", numbered(3)).read_bytes()
    for size in [*range(512, 3 * 2560 + 1024, 512), 600, 2561, 3 * 2560 + 1023]:
        Path("a.tar").write_bytes(data[:size])
        error = inline("cat a.tar -o out.jsonl", code=3).stderr
        record = max(0, min(2, (size - 512) // 2560))
        assert f"a.tar: record {record}, byte {record * 2560}: truncated" in error, size
    assert inline.names() == ["a.tar", "whole.tar"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data + data, "joined with cat"),
        (lambda data: data[:2560] + bytes(512) + data[3072:], "all zeros"),
        (lambda data: data[:2560] + b"9" + data[2561:], "checksum mismatch"),
        (lambda data: b"9" + data[1:], "checksum mismatch"),
        (lambda data: data[:2560] + bytes(3 << 20), "never written"),
        (lambda data: data[:1024] + data, "same suffix"),
    ],
)
def test_damage(change, cause):
    path = write("a.tar", numbered(3))
    path.write_bytes(change(path.read_bytes()))
    error = run("count", path, code=3).stderr
    assert "a.tar: record " in error and cause in error


def test_an_end_that_was_zeroed_is_told_from_padding():
    path = write("a.tar", numbered(9))
    whole = path.read_bytes()
    for size in (len(whole), 1 << 16, 1 << 20):  # as tar -b 20, 128 and 2048 pad
        path.write_bytes(whole.ljust(size, b"\0"))
        assert ok("count", path, "--strict").text == "9\n"
    path.write_bytes(whole[:2560].ljust(len(whole), b"\0"))
    assert "only zeros from byte 2560 on" in run("count", path, code=3).stderr
    run("repair", path, "-o", "b.tar")
    assert members("b.tar") == numbered(1)


@pytest.mark.parametrize(
    "stored",
    [
        [("a.jpg", (tarfile.SYMTYPE, "/photos/a.jpg")), ("a.cls", b"1")],
        [("a.cls", b"1"), ("a.jpg", (tarfile.SYMTYPE, "/photos/a.jpg"))],
        [("0.jpg", JPEG), ("a.jpg", (tarfile.LNKTYPE, "0.jpg"))],
    ],
)
def test_a_link_in_place_of_a_member_is_refused(stored):
    error = run("count", write("a.tar", stored), code=3).stderr
    assert "a member of 'a' is a link" in error and "--hard-dereference" in error


@pytest.mark.parametrize("count", [2, 1500])
@pytest.mark.parametrize(
    "line", ["cat a.tar", "count - --memory 1000", "check a.tar", "repair a.tar -o b.tar"]
)
def test_members_that_lie_apart_are_refused(inline, line, count):
    path = write("a.tar", {f"{i}.{end}": b"1" for end in ("txt", "cls") for i in range(count)})
    error = inline(line, stdin=path.read_bytes(), code=3).stderr
    assert "the members of '0' are not adjacent" in error and "--sort=name" in error
    assert inline.names() == ["a.tar"]


def test_the_first_records_of_such_a_tar_are_not_given(inline):
    names = ["0.txt", "1.cls", *(f"{i}.bin" for i in range(2, 9)), "0.cls"]
    write("a.tar", {name: b"1" * (1 << 19 if "bin" in name else 1) for name in names})
    assert not inline("take a.tar -n 1", code=3).stdout


def test_a_key_may_come_again_and_records_may_differ(inline):
    path = write("a.tar", [(name, b"1") for name in ("a.txt", "a.cls", "b.id", "c.txt", "a.txt")])
    assert inline("count a.tar").text == inline("count -", stdin=path.read_bytes()).text == "4\n"
    records = [{"__key__": "a", "x": 1}, {"__key__": "b", "x": 1}, {"__key__": "a", "y": 2}]
    inline("cat -o b.tar", inline.jsonl("b.jsonl", records))
    assert inline("cat b.tar").records == records


def test_random_damage_is_never_a_crash(seeds):
    stored = {f"{'é' * 60}.npy": npy(np.eye(2)), "b.json": b'{"a":[1]}', "b.cls": b"1"}
    data = write("a.tar", stored).read_bytes()[:5120]
    for seed in seeds(60):
        draw, damaged = random.Random(seed), bytearray(data)
        damaged[draw.randrange(8) * 512 + draw.randrange(160)] = draw.choice(b"\0 09(,'\xff")
        assert run("cat", "--from", "tar", stdin=bytes(damaged)).code in (0, 3), seed


def test_the_record_size_limit():
    error = run("count", write("a.tar", numbered(1)), "--max-record-size", 500, code=3).stderr
    assert "record 0, byte 0" in error and "--max-record-size" in error


def test_shard_size():
    ok("cat", write("a.tar", numbered(9)), "--shard-size", 6200, "-o", "d/a.tar")
    assert [path.stat().st_size for path in sorted(Path("d").glob("a*"))] == [6144] * 4 + [3584]
