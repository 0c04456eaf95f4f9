"""Every odd or damaged file of support/cases.py gives its expected outcome, or the alternative."""

import json
import re
import struct

import pytest

from support import cases
from support.values import canonical, printed_bytes
from support.workdir import run

GROUPS = ("damaged_tfrecords", "unusual_framing", "unusual_examples", "arrays", "json_lines")
CASES = {info["file"]: (data, info) for name in GROUPS for data, info in getattr(cases, name)()}
# The cases give a cause's meaning; these are our words for it, where they differ.
WORDING = {
    "length exceeds the rest of the file": "bytes) exceeds the",
    "not a TFRecord file: Git LFS pointer": "Git LFS pointer",
    "not a TFRecord file: HTML": "HTML page",
    "object dtype needs pickle": "pickle",
    "truncated zip archive": "truncated or damaged zip archive",
}


def as_printed(value):
    """Features as lists, with floats at the width of a float list."""
    if isinstance(value, dict) and list(value) in (["int64"], ["float"], ["bytes"]):
        ((kind, values),) = value.items()
        return list(map(printed_bytes if kind == "bytes" else narrowed, values))
    if isinstance(value, dict):
        return {
            key: as_printed(item) if item or key == "context" else nothing(item)
            for key, item in value.items()
        }
    return list(map(as_printed, value))


def nothing(empty):
    return None if empty == {} else empty


def narrowed(value):
    if isinstance(value, list):
        return list(map(narrowed, value))
    if isinstance(value, dict):
        return {key: narrowed(item) for key, item in value.items()}
    return struct.unpack("f", struct.pack("f", value))[0] if isinstance(value, float) else value


def meets(result, outcome, name, shown_name):
    if error := outcome.get("error"):
        places = {"record": "record {}", "offset": "byte {}", "line": "line {}", "field": "'{}'"}
        words = [shown_name, WORDING.get(error["cause"], error["cause"])]
        words += [text.format(error[key]) for key, text in places.items() if key in error]
        named = (re.search(re.escape(word) + r"(?!\d)", result.stderr) for word in words)
        return result.code == 3 and all(named)
    if result.code or len(result.records) != outcome["ok"]:
        return False
    if "values" not in outcome:
        return True
    if name.startswith(("np", "js")):
        return canonical(result.records) == canonical(outcome["values"])
    return canonical(narrowed(result.records)) == canonical(as_printed(outcome["values"]))


def test_there_are_88_cases():
    assert len(CASES) == 88


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("way", ["file", "tiny buffer", "stdin"])
def test_case(name, way, tmp_path):
    data, info = CASES[name]
    (tmp_path / name).write_bytes(data)
    if way == "stdin":
        result = run("cat", stdin=data)
    else:
        result = run("cat", name, *["--override-buffer-size", "7"] * (way == "tiny buffer"))
    outcomes = filter(None, [info["expect"], info.get("alternative")])
    shown = "<stdin>" if way == "stdin" else name
    assert any(meets(result, outcome, name, shown) for outcome in outcomes), result


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize("name", [name for name in CASES if "values" in CASES[name][1]["expect"]])
def test_a_case_written_as_tfrecord_is_kept_or_refused(name, tmp_path):
    (tmp_path / name).write_bytes(CASES[name][0])
    before, written = run("cat", name), run("cat", name, "-o", "out/t.tfrecord")
    if written.code:
        assert written.code in (3, 4) and name in written.stderr
        assert not (tmp_path / "out").exists()
    else:
        after = run("cat", "out/t.tfrecord").records
        assert json.loads(canonical(after), parse_constant=str) == json.loads(
            canonical(before.records), parse_constant=str
        )
