"""Plain text, by line and by file."""

import bz2
import io
import lzma
import random
from pathlib import Path

import pytest

import dscli

from support.workdir import ok, run

LINES = ["<b>one</b>", "", ' {"two": 2}\t', "thrée\x0c\u2028"]
TEXT = "".join(f"{line}\n" for line in LINES)


def lines(content, *options, code=0):
    Path("a.txt").write_bytes(content)
    result = run("concat", "a.txt", "--from", "text", *options, code=code)
    return [each["text"] for each in read_back(result)], result.stderr


def read_back(result):
    Path("out.jsonl").write_bytes(result.stdout)
    return list(dscli.read("out.jsonl"))


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        *(TEXT.replace("\n", each).encode() for each in ("\r\n", "\r")),
        *(each.compress(TEXT.encode()) for each in (lzma, bz2)),
        TEXT[:-1].encode(),
    ],
    ids=range(9),
)
def test_a_record_is_a_line_without_its_end(content):
    assert lines(content) == lines(content, "--override-buffer-size", 3) == (LINES, "")


def test_lines_are_python_s_at_any_buffer_size(seeds):
    for seed in seeds(30):
        rng = random.Random(seed)
        text = "".join(rng.choices(["a", "é", "😀", *rng.choice([["\n", "\r\n"], ["\r"]])], k=12))
        expected = [line.rstrip("\n") for line in io.StringIO(text, newline=None)]
        assert lines(text.encode(), "--override-buffer-size", rng.randint(1, 5))[0] == expected


def test_a_stray_cr_among_lfs_is_text():
    for size in (2, 99):
        found = lines(b"a\nb\rc\r\nd\r\r\n", "--override-buffer-size", size)
        assert found == (["a", "b\rc", "d"], "")


def test_faults_come_after_the_sound_lines():
    found, said = lines(b"a\nb\n\xe9\n", code=3)
    assert found == ["a", "b"] and "a.txt: line 3: not valid UTF-8" in said and "cp1252" in said
    assert lines(b"\xe9\n", "--encoding", "cp1252")[0] == ["é"]
    found, said = lines(b"a\n" + b"b" * 99 + b"\n", "--max-record-size", 50, code=3)
    assert found == ["a"] and "line 2: the line is larger than" in said


@pytest.mark.parametrize("start", ["Once upon", "1984 was", '"Hello," he', "[Intro] la", "true to"])
def test_text_that_is_not_json_names_both_ways_to_read_it(start):
    Path("a.txt").write_text(f"{start} a time\n")
    said = run("count", "a.txt", code=3).stderr
    assert "--from text reads" in said and "--from text:file" in said


def test_a_file_is_one_record():
    Path("a.txt").write_bytes("é\r\nb".encode("utf-16"))
    Path("b.txt").touch()
    expected = [{"path": "a.txt", "text": "é\r\nb"}, {"path": "b.txt", "text": ""}]
    assert ok("concat", "*.txt", "--from", "text:file").records == expected
    assert list(dscli.read("a.txt", format="text:file")) == expected[:1]
    assert ok("concat", "--from", "text:file", stdin=b"x\n").records[0]["text"] == "x\n"


def test_one_text_field_is_written_a_line_each(inline):
    inline.jsonl("in.jsonl", [{"id": at, "t": line} for at, line in enumerate(LINES)])
    assert inline("concat in.jsonl --fields t --to text").text == TEXT
    inline("concat in.jsonl --fields t --to text -o a.txt.xz")
    assert lzma.decompress(Path("a.txt.xz").read_bytes()).decode() == TEXT
    assert "choose one with --fields" in inline("concat in.jsonl --to text", code=4).stderr
    assert "is not text" in inline("concat in.jsonl --fields id --to text", code=4).stderr
    for value in ("a\nb", "a\r"):
        inline.jsonl("in.jsonl", [{"t": value}])
        assert "line end" in inline("concat in.jsonl --to text -o b.txt", code=4).stderr
        assert not Path("b.txt").exists()


def test_a_folder_is_taken_whole_at_any_depth(inline):
    files = {
        "README.md": b"read\n",
        "a/2.txt": "é".encode("utf-16"),
        "a/10.txt.xz": lzma.compress("\ufeffü".encode()),
        "b/c/d": b"",
        ".git/x": b"\xff",
    }
    for path, content in files.items():
        Path("d", path).parent.mkdir(parents=True, exist_ok=True)
        Path("d", path).write_bytes(content)
    pairs = zip(files, ["read\n", "é", "ü", ""], strict=False)
    expected = [{"path": path, "text": text} for path, text in pairs]
    assert inline("concat d --from text:file").records == expected
    assert list(dscli.read("d", format="text:file")) == expected
    assert inline("concat d --from text:file --worker 1/2").records == expected[1::2]
    Path("d/b/e.txt").write_bytes(b"x\n\xe9")
    result = inline("concat d --from text:file", code=3)
    assert result.records == expected and "d/b/e.txt: line 2: not valid UTF-8" in result.stderr
    assert inline("concat d --from text:file --encoding cp1252").records[-1]["text"] == "x\né"
    assert inline("concat d --from text:file --fields path").records[-1] == {"path": "b/e.txt"}
