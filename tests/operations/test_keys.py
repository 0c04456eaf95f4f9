"""A key means the same in every command, and keys that can never be equal get no answer."""

import json
import re
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

NAN = float("nan")
HOWS = ["strict", "inner", "left", "semi", "anti"]
TWO_INPUTS = [*(f"join A B --on k --how {how}" for how in HOWS), "overlap A B --by k"]
ONE_INPUT = [
    "dedup --by k",
    "dedup --by n,k --memory 1",
    "group --by k",
    "count --by k",
    "sort --by k",
    "sort --by n,k --reverse",
    "sample --count 1 --stratify k",
    "split --into a=1,b=1 --by k -o {split}.jsonl",
    "split --into a=1,b=1 --stratify k -o {split}.jsonl",
]


def records(inline, name, keys):
    inline.jsonl(name, [{"k": key} for key in keys])


def table(name, **columns):
    pq.write_table(pa.table(columns), name)


def between(line, left="a.jsonl", right="b.jsonl"):
    return line.replace("A B", f"{left} {right}")


def keys_of(result):
    return [record["k"] for record in result.records]


def shared(inline, words):
    return json.loads(inline(f"overlap {words} --json", code=None).text)["shared"]


@pytest.mark.parametrize("line", TWO_INPUTS)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([1, 2], ["A17", "2"]),
        ([1, 2], [1, "002"]),
        ([1, 2], ["a", "b"]),
        ([True], [1, 0]),
        ([True, "x"], ["True", "x"]),
        ([[1]], [1]),
        ([[1, 2]], [["1", "2"]]),
        ([{"id": 1}], [{"id": "a"}]),
    ],
)
def test_two_inputs_whose_keys_can_never_be_equal(inline, line, left, right):
    for first, second in (left, right), (right, left):
        records(inline, "a.jsonl", first), records(inline, "b.jsonl", second)
        error = inline(between(line) + " -o o.jsonl" * ("join" in line), code=4).stderr
        assert re.search(r"a\.jsonl: line \d: field 'k.*b\.jsonl line \d", error)
        assert inline.names() == ["a.jsonl", "b.jsonl"]


@pytest.mark.parametrize("line", [*TWO_INPUTS[1:], "join A B --on k --how anti --memory 9kB"])
def test_a_mismatch_may_begin_late(inline, line):
    records(inline, "a.jsonl", range(3000)), records(inline, "b.jsonl", [*range(2999), "2999"])
    for sides in ("a.jsonl", "b.jsonl"), ("b.jsonl", "a.jsonl"):
        error = inline(between(line, *sides), "--override-buffer-size", 2000, code=4).stderr
        assert "line 3000" in error and 'the text "2999"' in error


def test_columns_are_refused_before_a_record_goes_on(inline):
    table("a.parquet", k=["u1", "u2"], x=[1, 2]), table("b.parquet", k=[1, 2], y=[1, 2])
    assert inline("join a.parquet b.parquet --on k --how left then head -n 1", code=4).text == ""


@pytest.mark.parametrize(
    ("left", "right"), [([7, None], ["7", "None"]), ([True], [1]), ([False], ["false"])]
)
def test_the_advice_works(inline, left, right):
    records(inline, "a.jsonl", left), records(inline, "b.jsonl", right)
    advice = re.search("select --set .*", inline("join a.jsonl b.jsonl --on k", code=4).stderr)[0]
    assert keys_of(inline(f"{advice} a.jsonl then join b.jsonl --on k --how semi")) == right[:1]


@pytest.mark.parametrize("line", ONE_INPUT)
def test_one_field_that_holds_numbers_and_their_text(inline, line):
    keys = [-(2**70), "a\0b", None, *range(50), "7"]
    inline.jsonl("in.jsonl", [{"n": [-(2**70), {"a": "b"}], "k": key} for key in keys])
    error = inline(f"{line} in.jsonl", code=4).stderr
    assert "line 54: field 'k': it is the text \"7\" here but a number at in.jsonl line 1" in error
    assert inline.names() == ["in.jsonl"]
    inline(f"take in.jsonl -n 53 then {line}")


def test_numbers_beside_words_have_one_reading(inline):
    records(inline, "a.jsonl", ["A17", 1, 2, "B"]), records(inline, "b.jsonl", [2, "B"])
    records(inline, "c.jsonl", [2, 3])
    assert keys_of(inline("join a.jsonl b.jsonl --on k --how anti")) == ["A17", 1]
    assert keys_of(inline("join a.jsonl c.jsonl --on k --how semi")) == [2]
    assert shared(inline, "a.jsonl b.jsonl") == 2 and shared(inline, "c.jsonl a.jsonl --by k") == 1


def test_a_feature_is_a_value_or_a_list_of_one(inline):
    inline.tfrecord("b.tfrecord", [{"k": [7]}])
    for keys in [7, 8], [[7], [8]]:
        records(inline, "a.jsonl", keys)
        assert keys_of(inline("join a.jsonl b.tfrecord --on k --how semi")) == keys[:1]


def test_text_that_is_no_time(inline):
    table("a.parquet", k=[datetime(2024, 1, 2)]), records(inline, "b.jsonl", ["01/02/2024"])
    for line in TWO_INPUTS:
        assert "ISO 8601" in inline(between(line, "a.parquet"), code=4).stderr


@pytest.mark.parametrize("options", ["", "--memory 1 --override-buffer-size 20"])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_missing_and_nan_keys_equal_nothing(inline, suffix, options):
    keys = [1.5, None, NAN, 1.5, None, NAN, 2.5] * 2
    inline.jsonl("in.jsonl", [{"k": key, "c": 0, "n": n} for n, key in enumerate(keys)])
    inline(f"concat in.jsonl -o a.{suffix}"), inline(f"head in.jsonl -n 3 -o b.{suffix}")

    def kept(line):
        return [record["n"] for record in inline(f"{line} {options}").records]

    for by in "k", "c,k":
        assert kept(f"dedup a.{suffix} --by {by}") == [0, 1, 2, 4, 5, 6, 8, 9, 11, 12]
        assert kept(f"join a.{suffix} b.{suffix} --on {by} --how semi") == [0, 3, 7, 10]
        report = inline(f"overlap a.{suffix} b.{suffix} --by {by} --json {options}", code=1)
        counts = [
            (side["records"], side["overlapping"]) for side in json.loads(report.text)["inputs"]
        ]
        assert counts == [(14, 4), (3, 1)]


def test_a_whole_record_may_hold_null(inline):
    inline.jsonl("a.jsonl", [None, {"k": None}, {"k": NAN}] * 2)
    assert inline("dedup a.jsonl then count").text == "3\n"


def test_overlap_finds_sparse_records_in_their_table(inline):
    inline.jsonl("a.jsonl", [{"text": "x"}, {"text": "y", "note": "z"}])
    inline("concat a.jsonl -o b.parquet")
    assert shared(inline, "a.jsonl b.parquet") == 2


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ([{"n": 1, "t": "x", "label": 1}], "--by t"),
        ([{"n": 1, "t": None}], "--by n"),
        ([{"u": "x"}], "--by LEFT=RIGHT"),
        ([{"n": "1", "t": "x"}], "n=None if n is None else str(n)"),
        (["x"], "an object"),
    ],
)
def test_overlap_of_records_that_can_never_be_equal(inline, right, words):
    inline.jsonl("a.jsonl", [{"n": 1, "t": "x"}]), inline.jsonl("b.jsonl", right)
    assert words in inline("overlap a.jsonl b.jsonl", code=4).stderr


@pytest.mark.parametrize(
    ("right", "code", "words"), [([], 0, "has no records"), ([None], 4, "no record has a key")]
)
def test_overlap_with_nothing_to_compare(inline, right, code, words):
    records(inline, "a.jsonl", [1, None]), records(inline, "b.jsonl", right)
    assert words in inline("overlap a.jsonl b.jsonl --by k", code=code).stderr


def classes(name, names, ids):
    """As Hugging Face's datasets writes them."""
    info = {"info": {"features": {"k": {"names": names, "_type": "ClassLabel"}}}}
    pq.write_table(pa.table({"k": ids}, metadata={"huggingface": json.dumps(info)}), name)


def test_a_class_equals_its_name_and_its_id(inline):
    classes("a.parquet", ["cat", "dog", "eel"], [0, 1, 2, -1])
    classes("other.parquet", ["dog", "fox"], [0, 1])
    (inline / "names.csv").write_text("k,legs\ndog,4\nfox,4\n")
    records(inline, "ids.jsonl", [1, 9])
    for other in "other.parquet", "names.csv", "ids.jsonl":
        assert keys_of(inline(f"join a.parquet {other} --on k --how anti")) == [0, 2, -1]
        assert len(inline(f"join {other} a.parquet --on k --how semi").records) == 1
        assert shared(inline, f"a.parquet {other} --by k") == 1
    assert inline("join a.parquet names.csv --on k --how inner").records == [{"k": 1, "legs": 4}]


def test_diff_compares_classes_by_their_names(inline):
    classes("a.parquet", ["cat", "dog"], [0, 1]), records(inline, "b.jsonl", ["cat", "dog"])
    classes("c.parquet", ["dog", "cat"], [1, 0]), classes("d.parquet", ["dog", "cat"], [0, 1])
    inline("diff a.parquet b.jsonl"), inline("diff a.parquet c.parquet")
    assert 'k: "cat" != "dog"' in inline("diff a.parquet d.parquet", code=1).text


def test_in_python():
    numbers, texts = (dscli.from_records([{"k": key}]) for key in (7, "7"))
    for ask in (
        lambda: list(numbers.join(texts, "k", how="anti")),
        lambda: numbers.overlap(texts, by="k"),
        lambda: dscli.from_records([{"k": 7}, {"k": "7"}]).dedup("k").indexed()[0],
    ):
        with pytest.raises(dscli.TypeConflictError, match="never be equal"):
            ask()
