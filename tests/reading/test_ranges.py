"""Inputs such as x-{000..127}.tar."""

import json

import pytest

import dscli
from dscli.storage.ranges import expand_ranges


@pytest.fixture(autouse=True)
def files(inline):
    for number in (8, 9, 10, 12):
        inline.jsonl(f"x-{number:02}.jsonl", [number])


@pytest.mark.parametrize(
    "text", ["a{8..11}", "{08..10}.b", "{1..003}", "{0..10}", "{3..1}", "{0..1}/{00..1}{x}{1..}"]
)
def test_as_a_shell_expands_them(cli, text):
    assert list(expand_ranges(text)) == cli.shell(f"echo {text}").text.split()


def test_any_input_may_have_one(inline):
    assert inline("cat x-{10..08}.jsonl").records == [10, 9, 8]
    assert inline("cat n=x-{08..09}.*").records == [{"n": 8}, {"n": 9}]
    assert list(dscli.read("x-{08..10}.jsonl")) == [8, 9, 10]


def test_a_url(inline, s3):
    for number in (8, 9):
        inline(f"cat x-0{number}.jsonl -o", f"{s3.url}/x-{number}.jsonl")
    assert inline("cat", s3.url + "/x-{8..9}.jsonl").records == [8, 9]


def test_a_missing_file(inline):
    assert "x-11.jsonl: no such file" in inline("cat x-{08..12}.jsonl", code=5).stderr
    result = inline("cat x-{08..13}.jsonl --allow-missing")
    assert result.records == [8, 9, 10, 12] and "2 missing, such as x-11.jsonl" in result.stderr
    assert json.loads(inline("check x-{08..12}.jsonl --json", code=5).text)["records"] == 4
    inline("cat y-{0..3}.jsonl --allow-missing", code=5)


def test_a_file_of_that_very_name_comes_first(inline):
    inline.jsonl("x-{08..09}.jsonl", [1])
    assert inline("cat x-{08..09}.jsonl").records == [1]
    assert inline("cat n=x-{08..09}.jsonl").records == [{"n": 1}]


def test_the_limit(inline):
    assert "1,000,000" in inline("cat {0..9999}-{0..9999}", code=2).stderr
