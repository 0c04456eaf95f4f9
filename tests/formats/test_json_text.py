"""JSON as people save it gives the clean file's records."""

import gzip
import json
from pathlib import Path

import pytest

from support.values import lines
from support.workdir import ok, run

RECORDS = [{"id": 1, "text": "é \U0001f600", "l": [1, {"x": None}]}, {"id": 2, "text": "a\u2028b"}]
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
LAYOUTS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\n"),
    "no last newline": CLEAN[:-1],
    "joined without newlines": CLEAN.replace("\n", ""),
    "indented": "".join(json.dumps(record, indent=2) + "\r\n" for record in RECORDS),
    "indented array": json.dumps(RECORDS, indent="\t"),
    "array of lines": "[" + ",\n".join(map(json.dumps, RECORDS)) + "]\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["plain", "bom"])
def test_layouts_and_encodings(layout, mark):
    for encoding in ["utf-8", *["utf-16-le", "utf-16-be", "utf-32-le"] * bool(mark)]:
        data = (mark + LAYOUTS[layout]).encode(encoding)
        Path("in.jsonl").write_bytes(data)
        assert ok("cat", "in.jsonl", "--override-buffer-size", 3).records == RECORDS, encoding
        assert ok("cat", stdin=gzip.compress(data)).records == RECORDS, encoding


def test_an_array_on_one_line_is_records_only_in_a_json_file():
    for name in ("in.json", "in.jsonl"):
        Path(name).write_text(json.dumps(RECORDS))
    assert ok("cat", "in.json").records == RECORDS
    assert ok("cat", "in.jsonl").records == [RECORDS]
    assert ok("cat", "in.jsonl", "--from", "jsonl:array").records == RECORDS


@pytest.mark.parametrize("records", [[[1], [2]], [[], []], [{"a": 1}]])
def test_a_json_file_that_dscli_wrote_reads_back(records):
    ok("cat", "--from", "jsonl:values", "-o", "out.json", stdin=lines(records))
    assert ok("cat", "out.json").records == records


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_a_lone_list_in_a_json_file_is_refused(inline, name):
    assert "name it .jsonl" in inline(f"cat -o {name}", stdin="[1,2]", code=2).stderr
    assert not inline.names()
    inline("cat -o out.jsonl", stdin="[1,2]")
    assert inline("cat out.jsonl").records == [[1, 2]]


def test_joined_files_keep_their_marks():
    assert ok("cat", stdin=CLEAN.encode("utf-8-sig") * 2).records == RECORDS * 2


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (b'{"a":1}\n{"a":"caf\xe9"}\n', "line 2", "UTF-8"),
        (b'{"a":1}\n{"a":[2, ]}\n', "line 2", "a comma before the closing bracket"),
        (b'[\n{"a":1},\n]\n', "line 3", "a comma before the closing bracket"),
        (b'// export\n{"a":1}\n', "line 1", "a comment"),
        (b'```json\n{"a":1}\n```\n', "line 1", "Markdown"),
        (b'{"a":1},\n{"a":2}\n', "line 1", "more text follows"),
        (b'{"a":1}\n{"a":\n{"a":3}\n{"a":4}\n', "line 2", "not valid JSON"),
        (b"{\"a\":1}\n{'a':2}\n", "line 2", "double quotes"),
        (b'{"a":1}\n' + bytes(64), "line 2", "not valid JSON"),
        (b'[\n{"a":1},\n{"a":2}\n', "line 4", "never closes"),
        (b'[\n{"a":1}\n]\n[\n{"a":2}\n]\n', "line 4", "jsonl:values"),
        ('{"a":1}\n{"a":2}\n'.encode("utf-16")[:-1], "line 2", "UTF-16"),
    ],
)
def test_broken_text_is_refused_with_its_line(text, place, cause):
    Path("in.jsonl").write_bytes(text)
    result = run("count", "in.jsonl")
    assert result.code == 3 and f"in.jsonl: {place}:" in result.stderr and cause in result.stderr
