"""`join`, against a plain Python model."""

import json
import random

import pytest

import dscli
from dscli.operations.join.matching import Blocks

KEYS = [None, 0, 1, 1.0, 2, 2.5, "x1", "", "a", float("nan"), [1, 2], {"k": 1}]


def comparable(record, names):
    values = [record.get(name) for name in names]
    return None if any(value is None or value != value for value in values) else values


def model(left, right, names, how, many):
    """The records, and whether a refusal follows them."""
    results = []
    for record in left:
        key = comparable(record, names)
        matches = [other for other in right if key and comparable(other, names) == key]
        if how in ("semi", "anti"):
            results += [record] * (bool(matches) == (how == "semi"))
        elif (how == "strict" and not matches) or (len(matches) > 1 and not many):
            return results, True
        else:
            rests = [{k: v for k, v in other.items() if k not in names} for other in matches]
            results += [record | rest for rest in rests or [{}] * (how == "left")]
    return results, False


def drawn(draw, name, count, keys):
    records = [{"a": draw.choice(keys), "b": draw.randrange(2), name: n} for n in range(count)]
    for record in records[1:]:
        if draw.random() < 0.03:
            del record["a"]
    return records


@pytest.mark.parametrize("how", ["strict", "inner", "left", "semi", "anti"])
def test_it_is_the_model_in_memory_and_spilled(inline, seeds, how):
    for seed in seeds(12):
        draw = random.Random(seed)
        keys = [KEYS, range(400), range(3)][seed % 3]
        left = drawn(draw, "x", draw.choice([1, 30, 300]), keys)
        right = drawn(draw, "y", draw.choice([0, 8, 200]), keys)
        names = draw.choice([["a"], ["a", "b"]])
        for record in right:
            record.pop("b") if names == ["a"] else None
        many = how not in ("semi", "anti") and draw.random() < 0.6
        inline.jsonl("l.jsonl", left), inline.jsonl("r.jsonl", right)
        wanted, is_refused = model(left, right, names, how, many)
        line = f"join l.jsonl r.jsonl --on {','.join(names)} --how {how}" + " --many" * many
        runs = [
            inline(f"{line} {more}", code=int(is_refused))
            for more in ("", "--memory 2kB --override-buffer-size 500", "--memory 1 --threads 1")
        ]
        assert json.dumps(runs[0].records) == json.dumps(wanted), seed
        assert len({(run.stdout, run.stderr) for run in runs}) == 1, seed


def test_one_key_may_fill_many_blocks_on_both_sides(inline):
    inline.jsonl("l.jsonl", [{"k": n % 50 == 0, "x": n} for n in range(150)])
    inline.jsonl("r.jsonl", [{"k": n > 4, "y": "y" * 200 + str(n)} for n in range(900)])
    line = "join l.jsonl r.jsonl --on k --many"
    spilled = inline(f"{line} --memory 20kB")
    assert spilled.stdout == inline(line).stdout and len(spilled.records) == 3 * 895 + 147 * 5


@pytest.mark.parametrize(("how", "code"), [("semi", 0), ("anti", 0), ("inner", 1), ("left", 1)])
def test_the_blocks_of_a_repeated_key_are_not_read_again_and_again(inline, monkeypatch, how, code):
    inline.jsonl("l.jsonl", [{"k": 0, "x": "x" * 200}] * 3000)
    inline.jsonl("r.jsonl", [{"k": 0}] * 9000)
    read, table = [], Blocks._table
    monkeypatch.setattr(Blocks, "_table", lambda *given: read.append(given[1]) or table(*given))
    run = inline(f"join l.jsonl r.jsonl --on k --how {how} --memory 20kB", code=code)
    assert len(run.records) == 3000 * (how == "semi")
    assert ("line 1: k 0 matches 9000 records" in run.stderr) == bool(code)
    later = [number for number in read if number]
    assert read and len(later) == len(set(later))


@pytest.fixture
def pair(inline):
    inline.jsonl("l.jsonl", [{"id": 7, "x": "a"}, {"id": 8, "x": "b"}])
    inline.jsonl("r.jsonl", [{"id": 8, "y": 0.5}, {"id": 7, "y": 1.5}])
    return [{"id": 7, "x": "a", "y": 1.5}, {"id": 8, "x": "b", "y": 0.5}]


@pytest.mark.parametrize("suffix", ["tfrecord", "parquet", "npz", "arrow"])
def test_every_format_joins_with_any_other(inline, pair, suffix):
    inline(f"concat l.jsonl -o l.{suffix}"), inline(f"concat r.jsonl -o r.{suffix}")
    for left, right in (("jsonl", suffix), (suffix, "jsonl"), (suffix, suffix)):
        inline(f"join l.{left} r.{right} --on id --force -o out.parquet")
        assert inline("concat out.parquet").records == pair


def test_a_key_is_cast_before_joining_and_other_fields_after(inline, pair):
    inline.jsonl("f.jsonl", [{"id": 0.10000000001}])
    inline.jsonl("g.jsonl", [{"id": 0.1, "y": 1, "z": 2}])
    cast = inline(
        "join f.jsonl n=g.jsonl --on id --cast id=float32 --cast n/y=float32 --fields n/y"
    )
    assert cast.text == '{"n":{"y":1.0}}\n'


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_clash_of_names_advises_a_name_that_works(inline, pair, suffix):
    inline(f"concat l.jsonl -o m.{suffix}")
    assert "NAME=INPUT" in inline(f"join m.{suffix} m.{suffix} --on id", code=4).stderr
    named = inline(f"join m.{suffix} r=m.{suffix} --on id").records
    assert named[0] == {"id": 7, "x": "a", "r": {"x": "a"}}


def test_unmatched_records_are_counted_and_left_gives_nulls_in_a_table(inline, pair):
    inline("head r.jsonl -n 1 -o one.parquet")
    run = inline("join l.jsonl one.parquet --on id --how left --strict -o out.parquet")
    assert "1 of 2 records had no match in one.parquet" in run.stderr
    assert [record["y"] for record in inline("concat out.parquet").records] == [None, 0.5]


def test_a_join_in_which_no_record_has_a_match_warns(inline, pair):
    inline.jsonl("t.jsonl", [{"id": 9, "y": 0}])
    line = "join l.jsonl t.jsonl --on id --strict --how"
    assert "2 of 2 records had no match" in inline(f"{line} inner", code=1).stderr
    assert len(inline(f"{line} anti").records) == 2


def test_semi_keeps_bytes_and_takes_bare_keys(inline):
    (inline / "l.jsonl").write_text('{"id": 1.0,  "x": 1e0}\n{"id":2}\n')
    inline.jsonl("ids.jsonl", [1, 1, 3])
    assert (
        inline("join l.jsonl ids.jsonl --on id=value --how semi").text == '{"id": 1.0,  "x": 1e0}\n'
    )


def test_it_follows_then_and_shares_out_only_the_first_input(inline, pair):
    assert inline("concat l.jsonl then join r.jsonl --on id").records == pair
    assert (
        inline("concat l.jsonl then repeat then join r.jsonl --on id then head -n 4").records
        == pair * 2
    )
    assert inline("join l.jsonl - --on id -o o.npz", stdin=(inline / "r.jsonl").read_bytes())
    inline("concat l.jsonl --shards 2 -o s/l.jsonl")
    assert inline("join s r.jsonl --on id --worker 1/2").records == pair[1:]
    assert (
        inline("join s r.jsonl --on id then count --workers 2").text == "1\tworker 0\n1\tworker 1\n"
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("l.jsonl --on id", "two inputs, not 1"),
        ("l.jsonl r.jsonl --on x", "r.jsonl: no record has the field 'x'"),
        ("l.jsonl r.jsonl --on id=", "left=right"),
        ("l.jsonl r.jsonl --on id --how semi --many", "leave out --many"),
        ("l.jsonl r.jsonl --on id --how outer", "strict, inner, left, semi or anti"),
    ],
)
def test_wrong_usage(inline, pair, words, said):
    assert said in inline(f"join {words} -o o.jsonl", code=2).stderr
    assert "o.jsonl" not in inline.names()


def test_in_python(pair):
    joined = dscli.read("l.jsonl").join(dscli.read("r.jsonl"), on={"id": "id"})
    assert list(joined) == pair
