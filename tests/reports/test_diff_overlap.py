import json
import random
from collections import Counter

import numpy as np
import pytest

from dscli import DataError, Settings, read

pytestmark = pytest.mark.usefixtures("no_new_processes")

RECORDS = [
    {
        "id": i,
        "big": 2**60 + i,
        "name": f"é{i}",
        "short": 0.1 * i if i % 2 else 1,
        "narrow": 0.1,
        "exact": float(np.float32(0.1) * i),
        "whole": 2**30 if i else 0.5,
        "flag": i % 2 == 0,
        "tokens": list(range(i % 3)),
        "nested": {"x": i, "y": [[1], [2, 3]]},
        **({"maybe": None if i % 4 else "a"} if i % 2 == 0 else {}),
    }
    for i in range(12)
]


def equal(left, right):
    """By all three comparisons, which must agree."""
    first, second = read(left), read(right)
    shared = first.overlap(second)
    answers = {
        first.diff(second).equal,
        second.diff(first, unordered=True).equal,
        shared.overlapping == shared.records,
    }
    assert len(answers) == 1
    return answers.pop()


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ('{"a":1,"b":{"x":1,"y":2}}', '{"b":{"y":2,"x":1}, "a":1}', True),
        ("1", "1.0", True),
        ('"é"', '"\\u00e9"', True),
        ("NaN", "NaN", True),
        ("9007199254740993", "9007199254740992", False),
        ("0.1", "0.10000000149011612", False),
    ],
)
def test_equal_means_by_value(cli, left, right, expected):
    (cli / "a.jsonl").write_text(left + "\n")
    (cli / "b.jsonl").write_text(right + "\n")
    assert equal(cli / "a.jsonl", cli / "b.jsonl") == expected


@pytest.mark.parametrize(
    ("left", "right", "overlap"),
    [("true", "1", 4), ('"1"', "1", 4), ('{"a":[1]}', '{"a":1}', 4), ('{"a":null}', "{}", 1)],
)
def test_what_differs_may_yet_be_a_leak(inline, left, right, overlap):
    (inline / "a.jsonl").write_text(left + "\n")
    for options, code in ("diff", 1), ("diff --unordered", 1), ("overlap", overlap):
        inline(f"{options} a.jsonl -", stdin=right, code=code)


def test_a_tfrecord_equals_the_jsonl_it_was_made_from_and_its_own(cli):
    read(cli.jsonl("a.jsonl", RECORDS)).write(cli / "a.tfrecord")
    read(cli / "a.tfrecord").write(cli / "own.jsonl")
    assert equal(cli / "a.jsonl", cli / "a.tfrecord")
    assert equal(cli / "own.jsonl", cli / "a.tfrecord")


def test_a_tfrecord_without_a_sidecar_does_too(cli):
    names = ("id", "big", "name", "narrow", "exact", "tokens")
    records = [{name: record[name] for name in names} for record in RECORDS]
    cli.jsonl("a.jsonl", records)
    read(cli.tfrecord("a.tfrecord", records)).write(cli / "own.jsonl")
    assert equal(cli / "a.jsonl", cli / "a.tfrecord")
    assert equal(cli / "own.jsonl", cli / "a.tfrecord")
    assert cli("diff a.tfrecord a.jsonl").text == ""
    records[5]["narrow"] = 0.1000001
    assert not equal(cli.jsonl("a.jsonl", records), cli / "a.tfrecord")


def test_arrays_compare_across_widths(cli):
    values = np.arange(12).reshape(4, 3) / 10
    wide, narrow = cli.npy("wide.npy", values), cli.npy("narrow.npy", values.astype(np.float32))
    assert equal(wide, narrow) and equal(wide, cli.jsonl("a.jsonl", values.tolist()))
    assert not equal(wide, cli.npy("other.npy", values + 1e-12))


def test_diff_names_the_record_the_field_and_both_values(cli):
    same = {"id": 0, "text": "a" * 300 + "b", "m": {"v": [1, 2, 3]}}
    cli.jsonl("a.jsonl", [same, {**same, "old": 1}])
    changed = {"id": 0, "text": "a" * 300 + "c", "m": {"v": [1, 5, 3]}}
    cli.jsonl("b.jsonl", [same, changed, {"id": "\x9b"}])
    result = cli("diff a.jsonl b.jsonl", code=1)
    assert result.text.splitlines() == [
        "record 1 differs: a.jsonl line 2 and b.jsonl line 2",
        '  text[byte 300:]: "b" != "c"',
        "  m/v[1]: 2 != 5",
        "  old: 1 != absent",
        "from record 2 on, only in the second: b.jsonl line 3",
        '  {"id":"\\x9b"}',
    ]
    assert "1 of 2 records changed; they hold 2 and 3 records" in result.stderr


def test_diff_counts_past_its_limit_and_across_batches(cli):
    values = np.arange(200_000)
    left = read(cli.npy("a.npy", values))
    right = read(cli.jsonl("b.jsonl", np.where(values % 9000 == 8999, -1, values).tolist()[:-5]))
    report = left.diff(right, limit=3)
    assert (report.changed, report.unmatched, report.records) == (22, (5, 0), (200_000, 199_995))
    assert [each.what for each in report.differences[:3]] == [
        f"record {index} differs" for index in (8999, 17999, 26999)
    ]


def test_unordered_ignores_order_but_not_repeats(cli):
    cli.jsonl("a.jsonl", [1, 2, 2, 3])
    cli("diff a.jsonl - --unordered", stdin="2\n3\n1\n2\n")
    text = cli("diff a.jsonl - --unordered", stdin="3\n2\n1\n4\n", code=1).text
    assert "2 times in the first, 1 in the second: a.jsonl line 2 and <stdin> line 2" in text
    assert "only in the second: <stdin> line 4\n  4" in text


@pytest.mark.parametrize("memory", [2**30, 20_000])
def test_matching_agrees_with_counters_whatever_the_memory(cli, memory):
    chance = random.Random(1)
    keys = [[chance.randrange(60_000) for _ in range(size)] for size in (70_000, 30_000)]
    paths = [cli.jsonl(f"{side}.jsonl", [{"k": key} for key in keys[side]]) for side in (0, 1)]
    left, right = (read(path, settings=Settings(memory=memory)) for path in paths)
    first, second = map(Counter, keys)
    surplus = ((first - second).total(), (second - first).total())
    assert left.diff(right, unordered=True).unmatched == surplus
    report = left.overlap(right, limit=3)
    assert report.shared == len(first & second)
    assert report.overlapping[0] == sum(first[key] for key in second)
    earliest = list(dict.fromkeys(key for key in keys[0] if key in second))[:3]
    assert [json.loads(each.preview)["k"] for each in report.examples] == earliest


def test_overlap_by_fields_across_formats(cli):
    cli.tfrecord("train.tfrecord", [{"id": i, "text": text} for i, text in enumerate("abbc")])
    cli.jsonl("test.jsonl", [{"text": text, "id": 9} for text in "bcd"])
    assert "share no record" in cli("overlap train.tfrecord test.jsonl").text
    result = cli("overlap train.tfrecord test.jsonl --by text", code=1)
    assert "train.tfrecord record 1" in result.text and '{"text":["b"]}' in result.text
    report = json.loads(cli("overlap train.tfrecord test.jsonl --by text --json", code=1).text)
    assert report["shared"] == 2
    assert [side["overlapping"] for side in report["inputs"]] == [3, 2]
    assert "'text'" in cli("overlap train.tfrecord test.jsonl --by txet", code=2).stderr


def test_the_stream_so_far_is_the_first_input(cli):
    cli.jsonl("a.jsonl", [{"n": 1}, {"n": 2}])
    cli.jsonl("b.jsonl", [{"n": [1, 2]}])
    cli("batch a.jsonl --size 2 then diff b.jsonl")
    assert "two inputs" in cli("diff a.jsonl", code=2).stderr
    assert "endless" in cli("overlap a.jsonl b.jsonl --repeat-filenames", code=2).stderr


@pytest.mark.parametrize("unordered", [False, True])
def test_damage_is_an_error_and_no_difference(cli, unordered):
    good = cli.tfrecord("a.tfrecord", [{"id": i} for i in range(5)])
    (cli / "b.tfrecord").write_bytes(good.read_bytes()[:-2])
    with pytest.raises(DataError, match=r"b\.tfrecord: record 4"):
        read(good).diff(read(cli / "b.tfrecord"), unordered=unordered)
