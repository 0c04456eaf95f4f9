"""A command that cannot do what was plainly meant says so, once."""

import numpy as np
import pytest


@pytest.mark.parametrize("keys", [20, 300, 3000])
def test_a_first_split_is_quiet(inline, keys):
    inline.jsonl("u.jsonl", [{"u": i % keys} for i in range(3000)])
    for seed in range(10):
        inline(
            f"split u.jsonl --into a=1,b=1 --by u --seed {seed} --strict --force -o {{split}}.jsonl"
        )


def test_overlap_is_quiet_if_records_could_match(inline):
    inline.jsonl("a.jsonl", [{"t": "x", "n": 1}])
    inline.jsonl("b.jsonl", [{"t": "y", "n": 0.5, "extra": 1}, {"t": "z", "n": 2}])
    inline.tfrecord("c.tfrecord", [{"t": [b"y"], "n": [2]}])
    for other in ("b.jsonl", "c.tfrecord", "b.jsonl --by t"):
        inline(f"overlap a.jsonl {other} --strict")


def test_skipping_everything_is_noted(inline):
    inline.jsonl("a.jsonl", [1, 2, 3])
    assert "has 3 records" in inline("take a.jsonl --skip 3 --strict").stderr
    assert not inline("take a.jsonl --skip 2").stderr


def test_mix_notes_how_often_it_repeated_each_input(inline):
    inline.jsonl("a.jsonl", ["a"] * 4)
    inline.jsonl("b.jsonl", ["b"] * 1000)
    mixed = inline("mix a.jsonl b.jsonl --count 100 --strict")
    drawn = mixed.records.count("a")
    assert f"(a.jsonl) {drawn / 4:.2f} times ({drawn} records from 4)" in mixed.stderr
    assert "b.jsonl" not in mixed.stderr


def test_one_cause_is_one_line(inline):
    for size in range(1, 6):
        inline.jsonl(f"in/{size}.jsonl", [{"a": 1, "new": 1}] * 40 * size)
    inline.jsonl("a.jsonl", [{"a": 1}])
    (inline / "s.json").write_text(inline("inspect a.jsonl --json").text)
    fault, _ = inline("check in --schema s.json", code=4).stderr.splitlines()
    assert "the first of 600 faults in this field, in 5 files" in fault
    (dry,) = inline("mix", *inline.path.glob("in/*")).stderr.splitlines()
    assert "and 3 more ran dry" in dry
    (empty,) = inline("split a.jsonl --into a=1,b=1,c=1 -o p{split}.jsonl").stderr.splitlines()
    assert "2 parts are empty" in empty


def test_a_list_of_choices_is_whole(inline):
    names = [f"member{i}" for i in range(20)]
    np.savez("a.npz", **dict.fromkeys(names, np.arange(2)))
    for line in ("concat a.npz:zzz", "sort a.npz --by zzz"):
        assert ", ".join(names) in inline(line, code=2).stderr
