"""No value or structure changes on the way, and an error's advice works."""

import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli


def test_integers_beside_floats_print_back(inline):
    rng = random.Random(0)
    numbers = [2**24, 2**30, 123456792, 123456790, -(2**31), 10**10]
    numbers += [int(np.float32(rng.randrange(2**24, 2**40))) for _ in range(20)]
    records = [{f"f{at}": 0.5 for at in range(len(numbers))}] * 2
    records.append({f"f{at}": number for at, number in enumerate(numbers)})
    inline.jsonl("a.jsonl", records)
    assert inline("concat a.jsonl -o a.tfrecord").stderr.count("\n") == 1
    assert inline("concat a.tfrecord").records == records
    inline("concat a.jsonl --tfds d -o d")
    assert inline("concat d --split train").records == records


def test_a_late_integer_keeps_its_field_wide(inline):
    inline.jsonl("a.jsonl", [{"n": 0.5}] * 60_000 + [{"n": 2**30}])
    inline("concat a.jsonl -o a.tfrecord")
    assert inline("take a.tfrecord --skip 60000").records == [{"n": 2**30}]


def test_an_integer_does_not_adopt_a_float32_that_prints_otherwise(inline):
    inline.npy("a.npy", np.float32([0.5]))
    inline.jsonl("b.jsonl", [2**30])
    inline("concat a.npy b.jsonl", code=4)
    assert inline("concat a.npy b.jsonl --cast value=float64").records == [0.5, 2**30]


@pytest.fixture
def shards(inline):
    inline.jsonl("a.jsonl", [{"p": 0.1}])
    inline.jsonl("b.jsonl", [{"p": 2.123456789}])
    for name in "ab":
        inline(f"concat {name}.jsonl -o {name}.tfrecord")
    return inline


@pytest.mark.parametrize(
    "line",
    [
        "concat a.tfrecord b.tfrecord",
        "concat n=b.tfrecord n=a.tfrecord",
        "mix a.tfrecord b.tfrecord",
        "zip a.tfrecord b.tfrecord --stack 0",
        "concat a.tfrecord --cast p=float64",
        "concat a.tfrecord a.jsonl then concat b.tfrecord",
    ],
)
def test_a_chosen_float32_widens_as_it_prints(shards, line):
    assert set(re.findall(r"[\d.]+", shards(line).text)) - {"2.123456789"} == {"0.1"}


def test_inputs_can_be_given_one_width(shards):
    shards("concat a.tfrecord b.tfrecord --strict --cast p=float32")
    shards("concat a.tfrecord b.tfrecord --strict --float32")
    shards("concat a.jsonl --cast p=float64 -o a.tfrecord --force")
    joined = shards("concat a.tfrecord b.tfrecord --strict")
    assert joined.records == [{"p": 0.1}, {"p": 2.123456789}]


@pytest.mark.parametrize("asked", ["--float32", "--cast p=float32"])
def test_widening_a_float32_that_was_asked_for_is_quiet(shards, asked):
    shards(f"concat a.jsonl {asked} -o a.tfrecord --force")
    shards("concat a.tfrecord b.tfrecord --strict")


@pytest.mark.parametrize(
    "line",
    [
        "concat a.tfrecord b.jsonl",
        "mix a.tfrecord b.jsonl",
        "concat a.tfrecord b.jsonl then sort",
        "zip a.tfrecord b.jsonl --stack 0",
        "concat b.jsonl --schema s.json",
        "concat a.tfrecord c.jsonl --fill p=2.123456789",
    ],
)
def test_float32_applies_before_a_misfit_is_judged(shards, line):
    shards.jsonl("c.jsonl", [{"p": None}])
    (shards / "s.json").write_text(shards("inspect a.tfrecord --json").text)
    shards(line, code=4)
    assert "2.1234567" in re.findall(r"[\d.]+", shards(line, "--float32").text)


def test_float32_applies_first_in_python_too(shards):
    dscli.read(["a.tfrecord", "b.jsonl"]).write("c.tfrecord", float32=True)
    assert shards("concat c.tfrecord").records == [{"p": 0.1}, {"p": 2.1234567}]


@pytest.mark.parametrize("name", ["a.tfrecord", "a.parquet"])
@pytest.mark.parametrize("stage", ["batch --size 2", "group --by g"])
@pytest.mark.parametrize("count", [4, 1500])
def test_an_object_that_is_ever_missing_is_always_listed_whole(inline, name, stage, count):
    records = [{"g": i // 2, "m": {"k": i}} for i in range(count - 1)] + [{"g": count // 2 - 1}]
    inline.jsonl("a.jsonl", records)
    inline(f"concat a.jsonl -o {name}")
    assert inline(stage, name).records == inline(stage, "a.jsonl").records
    restored = inline(stage, name, "then", "unbatch").records
    assert restored == [{"m": None, **record} for record in records]


def test_an_object_that_is_never_missing_is_listed_by_its_fields(inline):
    pq.write_table(pa.table({"m": [{"k": 1}, {"k": 2}]}), "a.parquet")
    assert inline("batch a.parquet --size 2").records == [{"m": {"k": [1, 2]}}]


def test_an_object_that_goes_missing_late_in_a_chain_is_refused(inline):
    pq.write_table(pa.table({"m": [{"k": 1}] * 1001 + [None]}), "a.parquet")
    assert "--fill m=" in inline("take a.parquet then batch --size 2", code=4).stderr
    filled = inline("""take a.parquet then batch --size 2 --fill 'm={"k":0}'""")
    assert filled.records[-1] == {"m": {"k": [1, 0]}}
    whole = inline("take a.parquet then batch --size 2 --cast m=json")
    assert whole.records[-1] == {"m": [{"k": 1}, None]}


def test_keep_leaves_no_emptied_parent(inline):
    inline.jsonl("a.jsonl", [{"k": 1, "p": {"a": [1, 2], "b": 2}}])
    assert inline("select a.jsonl --rename p/a=a --keep a").records == [{"a": [1, 2]}]


SEQUENCE = {"context": {"id": ["v"], "n": [1]}, "feature_lists": {"x": [[0.5, 1.0], [2.0]]}}


@pytest.fixture
def sequence(inline):
    inline.jsonl("s.jsonl", [SEQUENCE])
    inline("concat s.jsonl --to tfrecord:sequence -o s.tfrecord")
    return inline


@pytest.mark.parametrize(
    "line",
    [
        "select s.tfrecord --rename feature_lists/x=feature_lists/y --drop context/n",
        "select s.tfrecord --drop context/id,context/n",
        "concat s.tfrecord --cast context/n=float32",
        "concat s.tfrecord --fields context/id,feature_lists",
        "concat s.tfrecord s.jsonl",
    ],
)
def test_a_sequence_example_stays_one(sequence, line):
    sequence(line, "-o", "b.tfrecord")
    assert sequence("concat b.tfrecord --no-sidecar").records == sequence(line).records
    assert "parse_single_sequence_example" in sequence("inspect b.tfrecord --tf-spec").text
    chained = sequence(line + " then inspect --tf-spec", code=2 * ("--cast" in line))
    assert chained.code or "parse_single_sequence_example" in chained.text


def test_a_sequence_example_crosses_the_pipe(sequence):
    piped = sequence("select s.tfrecord --drop context/n --to arrow").stdout
    sequence("concat -o b.tfrecord", stdin=piped)
    assert sequence("concat b.tfrecord --no-sidecar").records[0].keys() == SEQUENCE.keys()


def test_records_that_no_sequence_holds_become_examples(sequence):
    line = "select s.tfrecord --set label=1"
    assert "as Examples" in sequence(line, "-o", "b.tfrecord").stderr
    assert sequence("concat b.tfrecord").records == [{**SEQUENCE, "label": 1}]
    sequence("unbatch s.tfrecord -o c.tfrecord")
    assert sequence("concat c.tfrecord").records == sequence("unbatch s.tfrecord").records


UNFIT = {
    "kinds": [{"c": 1, "d": 1}, {"c": "a", "d": 1}],
    "signs": [{"c": -1, "d": 1}, {"c": 2**64 - 1, "d": 1}],
    "huge": [{"c": 2**70, "d": 1}],
    "null": [{"c": 1}, {"c": None}],
    "null in a list": [{"c": [1, None]}],
    "one key": [{"c": {"k": 1}, "c/k": 2}],
}


@pytest.mark.parametrize("output", ["o.tfrecord", "o.parquet", "o.npy", "o.npz", "o --tfds d"])
@pytest.mark.parametrize("case", UNFIT)
def test_advice_works_when_followed(inline, case, output):
    inline.jsonl("a.jsonl", UNFIT[case])
    first = inline(f"concat a.jsonl -o {output}", code=None)
    if first.code:
        advice = re.search(r"select --drop \w+|--(cast|fill) \w+=\w+", first.stderr)[0]
        advice = advice.replace("VALUE", "0").replace("select", "then select")
        inline(f"concat a.jsonl {advice} -o {output}")


def test_json_has_no_numpy_dtype(inline):
    inline.jsonl("a.jsonl", UNFIT["kinds"])
    assert "--drop c" in inline("concat a.jsonl --cast c=json -o a.npz", code=4).stderr


def test_advice_on_a_field_that_select_made_names_a_further_stage(inline):
    inline.jsonl("a.jsonl", UNFIT["kinds"])
    assert "then concat" in inline("select a.jsonl --rename c=e -o a.tfrecord", code=4).stderr
    inline("select a.jsonl --rename c=e then concat --cast e=json -o a.tfrecord")


def test_json_holds_more_fields_than_the_limit(inline):
    records = [{"m": {f"k{i}": 1 for i in range(100_001)}}]
    inline.jsonl("a.jsonl", records)
    assert "=json" in inline("concat a.jsonl -o a.tfrecord", code=3).stderr
    inline("concat a.jsonl --cast m=json -o a.tfrecord")
    assert inline("concat a.tfrecord").records == records
