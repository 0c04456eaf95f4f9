"""Absurd options are refused or harmless, and no text crashes a command."""

import pytest

from dscli.cli.options import all_parameters
from dscli.cli.registry import COMMANDS

HUGE = 2**63 - 1


@pytest.fixture(autouse=True)
def records(inline):
    inline.jsonl("a.jsonl", [{"a": 1, "t": [1, 2], "s": "x", "n": None}] * 2)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"shuffle a.jsonl --threads {HUGE} --buffer {HUGE}", 0),
        (f"concat a.jsonl --cycle-length {HUGE} --override-buffer-size {HUGE}", 0),
        (f"head a.jsonl --repeat-filenames --cycle-length {HUGE}", 2),
        (f"head a.jsonl --repeat-filenames --num-parallel-calls-for-interleave-files {HUGE}", 0),
        (f"batch a.jsonl --size {HUGE}", 0),
        (f"batch a.jsonl --size 2 --pad-to t={HUGE}", 2),
        ("batch a.jsonl --size 2 --pad-to t=999999999", 3),
        ("concat a.jsonl --cast n=int32[999999999] --fill n=0", 2),
        (f"concat a.jsonl --decode s=uint8[{'1,' * 70}1]", 2),
        (f"sort a.jsonl --memory {'9' * 5000}", 2),
        (f"select a.jsonl --set b{'/a' * 255}=1", 0),
        (f"select a.jsonl --set b{'/a' * 256}=1", 2),
        (f"select a.jsonl --rename a=b{'/a' * 300}", 2),
        (f"select a.jsonl --set b{'/a' * 255}=t", 3),
        (f"select a.jsonl --set b{'/a' * 255}=t -o a.tfrecord", 3),
    ],
    ids=lambda value: str(value)[:60],
)
def test_absurd_options(inline, line, code):
    inline(line, code=code)


def test_text_that_is_not_utf8_is_a_usage_error(inline):
    options = {each: name for name in COMMANDS for each in all_parameters(COMMANDS[name])}
    for each, command in options.items():
        if each.option.metavar not in (None, "PATH", "FILE", "DIR"):
            assert "UTF-8" in inline(command, "a.jsonl", each.flag, "a=\udcff", code=2).stderr
    inline("concat", "\udcff=a.jsonl", code=2)


def test_a_file_name_may_be_any_bytes(inline):
    inline("concat a.jsonl -o", "\udcff.tfrecord")
    assert inline("count", "\udcff.tfrecord").records == [2]
