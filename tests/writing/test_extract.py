"""`extract` writes all of its files, or none."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

from support.images import write_files, write_photos


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_folder_comes_back_as_it_was(inline):
    files = write_photos("p", "cat/1.jpg dog/a/2.png")
    for name in ("a.tfrecord", "a.parquet", "a.jsonl"):
        inline(f"concat p -o {name}")
        inline(f"extract {name} --field image -o 'out/{name}/{{path}}'")
        assert contents(f"out/{name}") == files
    assert dscli.read("a.parquet").extract("x/{label:name}-{label}/{{{index:03}}}.jpg") == 2
    assert contents("x") == dict(
        zip(["cat-0/{000}.jpg", "dog-1/{001}.jpg"], files.values(), strict=True)
    )


def test_one_record_needs_no_template(inline):
    inline.tfrecord("a.tfrecord", [{"image/encoded": [b"\xff%d" % n], "id": [n]} for n in range(3)])
    inline("take a.tfrecord --skip 1 -n 1 then extract --field image/encoded -o 1.jpg")
    assert Path("1.jpg").read_bytes() == b"\xff1"
    assert inline("head a.tfrecord -n 1 then extract --field image/encoded -o -").stdout == b"\xff0"
    assert "twice" in inline("extract a.tfrecord --field image/encoded -o 2.jpg", code=4).stderr
    inline("extract a.tfrecord --field image/encoded -o '{id}.bin'")
    assert inline.names() == ["0.bin", "1.bin", "1.jpg", "2.bin", "a.tfrecord"]


def test_it_takes_text_and_hugging_face_images(inline):
    pq.write_table(pa.table({"image": [{"bytes": b"x", "path": "a.png"}], "t": ["é"]}), "a.parquet")
    inline("extract a.parquet -o 'out/{image/path}'")
    inline("extract a.parquet --field t -o 'out/{index}.txt'")
    assert contents("out") == {"a.png": b"x", "0.txt": "é".encode()}


@pytest.mark.parametrize(
    "last",
    [
        *(
            {"name": name}
            for name in ("a/b", "a//./b", "a", "a/b/c", "../x", "a/../../x", "/tmp/x")
        ),
        *({"name": name} for name in ("", "x/", "x\0", "x" * 300, None, [1, 2], "link/x")),
        {"text": None},
        {"text": 5},
    ],
)
@pytest.mark.parametrize("exists", [False, True])
def test_a_bad_name_or_value_writes_nothing(inline, last, exists):
    inline.jsonl("a.jsonl", [{"name": "a/b", "text": "x"}, {"name": "z", "text": "y", **last}])
    if exists := exists or last.get("name") == "link/x":
        os.mkdir("out"), os.symlink("..", "out/link")
    assert "line 2" in inline("extract a.jsonl --field text -o 'out/{name}'", code=4).stderr
    assert inline.names() == ["a.jsonl", "out"][: 1 + exists]
    assert not exists or inline.names("out") == ["link"]


def test_only_force_replaces_a_file_and_never_an_input(inline):
    inline.jsonl("a.jsonl", [{"name": name, "text": "new"} for name in ("d/1", "d/2", "e/3")])
    before = write_files("out", {"d/2": b"old", "d/other": b"kept"})
    line = "extract a.jsonl --field text -o 'out/{name}'"
    assert "out/d/2: the output exists" in inline(line, code=2).stderr
    assert contents("out") == before
    inline(f"{line} --force")
    assert contents("out") == {**dict.fromkeys(["d/1", "d/2", "e/3"], b"new"), "d/other": b"kept"}
    inline.jsonl("b", [{"text": "b"}])
    assert "also the input" in inline("extract b --field text -o '{text}' --force", code=2).stderr


@pytest.mark.parametrize(
    "output", ["{", "{}", "{n!r}", "{n:>99}", "{n:name}", "{n.real}", "out/", "{m}"]
)
def test_a_wrong_template_is_refused(inline, output):
    inline.jsonl("a.jsonl", [{"n": 1, "text": "x"}])
    inline("extract a.jsonl --field text -o", output, code=2)
    assert inline.names() == ["a.jsonl"]
