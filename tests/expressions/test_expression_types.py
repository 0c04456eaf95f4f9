"""Expressions over a stream: times, decimals, loose features and limits."""

import json
import random
import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NOON = datetime(2024, 1, 1, 12, 30, 45)
COLUMNS = {
    "t": (NOON, pa.timestamp("ms")),
    "fine": (NOON + timedelta(microseconds=5), pa.timestamp("ns")),
    "utc": (NOON, pa.timestamp("us", "UTC")),
    "paris": (NOON, pa.timestamp("ms", "Europe/Paris")),
    "day": (NOON.date(), pa.date32()),
    "clock": (NOON.time(), pa.time64("us")),
    "wait": (timedelta(minutes=90), pa.duration("ms")),
    "price": (Decimal("9.50"), pa.decimal128(10, 2)),
    "cost": (Decimal("10.125"), pa.decimal128(10, 3)),
    "visits": ([{"at": NOON}], pa.list_(pa.struct([("at", pa.timestamp("us"))]))),
    "never": (None, pa.timestamp("ms")),
}


@pytest.fixture
def typed(inline):
    table = pa.table({name: pa.array([value], kind) for name, (value, kind) in COLUMNS.items()})
    pq.write_table(table, inline / "a.parquet")
    return inline


@pytest.mark.parametrize(
    "text",
    [
        't >= "2023-06-01" and t == "2024-01-01T12:30:45" and "2024-01-01 12:31" > t',
        't < fine and t != fine and day < t and day in ["2024-01-01"] and clock > "12:30"',
        'utc == paris == "2024-01-01T13:30:45+01:00" and utc == "2024-01-01T12:30:45"',
        't + wait == "2024-01-01T14:00:45" and t - day > "PT12H" and wait == "PT1H30M"',
        'wait / "PT1H" == 1.5 and t - "P1D" < day and -wait < wait and max(t, fine) == fine',
        "t == 1704112245000 and t + 1 == 1704112245001 and day > 19000 and int(wait) == 5400000",
        'str(t).startswith("2024-01-01T12:30:45") and str(day)[:4] == "2024"',
        "visits[0].at == t and t in visits.at and all(v.at < fine for v in visits)",
        "never is None and (never or t) == t and never != t",
        'price < cost and price == "9.50" and price == 9.5 and price < 10 and price < "10"',
        'price + cost == "19.625" and price * 3 == 28.5 and round(cost, 2) == 10.12',
        'int(price) == 9 and round(price) == 10 and float(cost) == 10.125 and str(price) == "9.50"',
    ],
)
def test_times_and_decimals_compare_by_value(typed, text):
    assert typed("filter a.parquet --where", text, "then", "count").text == "1\n"


@pytest.mark.parametrize(
    ("text", "value", "kind"),
    [
        ("t + wait", NOON + timedelta(minutes=90), pa.timestamp("ms")),
        ("fine - t", timedelta(microseconds=5), pa.duration("ns")),
        ('day + "P31D"', date(2024, 2, 1), pa.date32()),
        ('utc - "PT45S"', NOON.replace(second=0, tzinfo=timezone.utc), pa.timestamp("us", "UTC")),
        ('clock - "12:00"', timedelta(minutes=30, seconds=45), pa.duration("us")),
        ("never or fine", NOON + timedelta(microseconds=5), pa.timestamp("ns")),
        ('t if price > 10 else "2020-01-01"', datetime(2020, 1, 1), pa.timestamp("ms")),
        ("clock if price else None", time(12, 30, 45), pa.time64("us")),
        ("[v.at for v in visits]", [NOON], pa.large_list(pa.timestamp("us"))),
        ("visits[0] if price > 10 else None", None, pa.struct([("at", pa.timestamp("us"))])),
        ('{"value": t}', {"value": NOON}, pa.struct([("value", pa.timestamp("ms"))])),
        ("price * cost", Decimal("96.1875"), pa.decimal128(38, 5)),
        ("price - 10", Decimal("-0.5"), pa.decimal128(38, 2)),
        ("price / 2", 4.75, pa.float64()),
        ("t + 1", 1704112245001, pa.int64()),
    ],
)
def test_a_result_keeps_its_meaning(typed, text, value, kind):
    typed("select a.parquet --keep x -o b.parquet --set", f"x={text}")
    column = pq.read_table(typed / "b.parquet")["x"]
    assert column.type == kind
    assert column == pa.chunked_array([[value]], kind)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('t > "31/01/2024"', "not ISO 8601"),
        ('paris > "2024-01-01"', "add an offset"),
        ("t < utc", "has no zone"),
        ("t + fine", "cannot apply +"),
        ("t < wait", "cannot order"),
        ("t == wait", "never equal"),
        ('price != "free"', "never equal"),
        ('t + "P1M"', "no fixed length"),
        ("never > t", "is not None"),
    ],
)
def test_what_has_no_one_meaning_is_refused(typed, text, complaint):
    assert complaint in typed("filter a.parquet --where", text, code=4).stderr


def test_times_and_decimals_compute_as_in_python(inline):
    rng = random.Random(0)
    kinds = {"s": pa.timestamp("ms"), "t": pa.timestamp("us"), "d": pa.duration("us")}
    kinds |= {"p": pa.decimal128(12, 2), "q": pa.decimal128(12, 4)}
    records = [
        {
            "s": NOON + timedelta(milliseconds=rng.randrange(-(10**13), 10**13)),
            "t": NOON + timedelta(microseconds=rng.randrange(-(10**16), 10**16)),
            "d": timedelta(microseconds=rng.randrange(-(10**13), 10**13)),
            "p": Decimal(rng.randrange(-(10**5), 10**5)).scaleb(-2),
            "q": Decimal(rng.randrange(-(10**7), 10**7)).scaleb(-4),
        }
        for _ in range(300)
    ]
    pq.write_table(pa.Table.from_pylist(records, pa.schema(kinds)), inline / "a.parquet")
    texts = ["s - t", "s + d", "s < t", "(s - t) // d", "(s - t) % d", "abs(d)", "min(s, t)"]
    texts += ["p + q", "p * q - 3", "p < q", "round(q, 3)", "round(p)", "int(q)", "sum([p, q])"]
    sets = [word for at, text in enumerate(texts) for word in ("--set", f"x{at}={text}")]
    inline("select a.parquet -o b.parquet", *sets)
    for record, found in zip(records, pq.read_table(inline / "b.parquet").to_pylist(), strict=True):
        assert found == record | {f"x{at}": eval(text, {**record}) for at, text in enumerate(texts)}


def test_a_text_feature_is_a_list_in_every_record_or_in_none(inline):
    inline.tfrecord("a.tfrecord", [{"c": ["cattle"]}, {"c": ["cattle", "dog"]}, {"c": ["cat"]}])
    inline.tfrecord("b.tfrecord", [{"c": ["cattle"]}, {"c": ["dog"]}])
    assert inline("""filter a.tfrecord --where '"cat" in c'""").records == [{"c": ["cat"]}]
    assert inline("select a.tfrecord --set n=len(c) --drop c").records == [
        {"n": n} for n in (1, 2, 1)
    ]
    assert inline("""filter b.tfrecord --where '"cat" in c' then count""").text == "1\n"
    piped = inline(
        "filter --where 'len(c) > 1' then count", stdin=(inline / "a.tfrecord").read_bytes()
    )
    assert piped.text == "1\n"
    assert inline("select a.tfrecord --set 'c=str(c)'").records[0] == {"c": "['cattle']"}
    inline("check a.tfrecord --require 'len(c) <= 2'")


@pytest.mark.slow
def test_a_cluster_decides_from_the_start_of_the_whole_stream(inline, cluster):
    inline.tfrecord("a-0.tfrecord", [{"c": ["cat", "dog"]}])
    inline.tfrecord("a-1.tfrecord", [{"c": ["cattle"]}, {"c": ["cat"]}])
    files, on = inline / "a-*.tfrecord", f"--cluster {cluster.scheduler.address}"
    where = """'"cat" in c and matches("^c", c[0])'"""
    assert inline(f"filter {files} --where {where} then count {on}").text == "2\n"
    inline(f"check {files} --require 'len(c) <= 2' {on}")


def test_a_later_list_is_refused_with_advice_that_works(inline):
    inline.tfrecord("a.tfrecord", [{"c": ["cat"]}] * 1000 + [{"c": ["cat", "dog"]}])
    line = "filter a.tfrecord --where 'len(c) > 1'"
    message = inline(f"{line} -o b.tfrecord", code=4).stderr
    assert "record 1000" in message
    assert inline.names() == ["a.tfrecord"]
    advice = re.search(r"--cast '.*'", message)[0]
    assert inline(f"{line} {advice}").records == [{"c": ["cat", "dog"]}]


def test_relabelling_keeps_one_type(inline):
    inline.tfrecord("a.tfrecord", [{"id": n, "label": 5} for n in range(2)])
    found = inline("select a.tfrecord --keep label --set 'label=0 if id == 1 else label'").records
    assert found == [{"label": 5}, {"label": 0}]
    pq.write_table(
        pa.table({"id": [0, 1], "label": pa.array([5, 5], "int8")}), inline / "a.parquet"
    )
    inline("select a.parquet --set 'label=0 if id == 1 else label' -o b.parquet")
    assert pq.read_table(inline / "b.parquet")["label"] == pa.chunked_array([[5, 0]], "int8")


@pytest.fixture
def pets(inline):
    def classes(*names):
        return {"names": names, "_type": "ClassLabel"}

    both = classes("cat", "dog")
    features = {"label": both, "seen": {"feature": both, "_type": "List"}}
    features["guess"] = classes("dog", "cat")
    columns = {"id": [0, 1], "label": [0, 1], "guess": [1, 0], "seen": [[1], [0, 0]]}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=about), inline / "a.parquet")
    return inline


@pytest.mark.parametrize(
    "text",
    [
        *('label == "dog"', '"cat" != label', 'label in ("dog",)', 'label not in ["cat"]'),
        *('guess == "dog"', '"cat" in seen', 'any(each == "cat" for each in seen)', "label == 1"),
        *('seen.count("cat") == 2', '{"cat": 0, "dog": 1}[label]', '{"dog": 1}.get(label)'),
        'seen == ["cat", "cat"]',
    ],
)
def test_a_class_equals_its_name(pets, text):
    assert [each["id"] for each in pets("filter a.parquet --where", text).records] == [1]


def test_a_class_is_set_by_its_name(pets):
    line = """select a.parquet --keep label --set 'label="dog" if id == 0 else label'"""
    assert pets(line).records == [{"label": 1}, {"label": 1}]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('label == "dogs"', "did you mean 'dog'"),
        ("label == guess", "different classes"),
        ('id == "dog"', "never equal"),
    ],
)
def test_what_is_no_class_is_refused(pets, text, complaint):
    assert complaint in pets("filter a.parquet --where", text, code=4).stderr


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        *((text, "float64") for text in ("n / 3", "x * 3", "-x", "round(x, 2)", "[n / 3]")),
        *((text, "float64") for text in ("n / 3 if n % 3 else 0", "max(n / 7, 0)", "sqrt(n)")),
        ("0.5 if n % 3 else 1", "float32"),
        ("0.5", "float32"),
    ],
)
def test_a_computed_float_has_one_type_whatever_the_values(inline, text, dtype):
    for name, n, x in (("a", 0, 0.5), ("b", 1, 0.1)):
        inline.tfrecord(f"{name}.tfrecord", [{"n": n, "x": x}])
        inline(f"select {name}.tfrecord --keep y -o {name}2.tfrecord --set", f"y={text}")
        report = json.loads(inline(f"inspect {name}2.tfrecord --json").text)
        assert report["fields"]["y"]["dtype"] == dtype


def test_a_field_can_be_set_again(inline):
    line = "select --set 't=t.strip()' --set n=len(t) --set 't=t.lower()'"
    assert inline(line, stdin='{"t":" Ab "}').records == [{"t": "ab", "n": 2}]


def test_patterns_run_over_many_batches_and_leave_the_bytes(inline):
    lines = [json.dumps({"text": f"{'x' * 300} Generated by {n}"}) + "\n" for n in range(10_000)]
    (inline / "a.jsonl").write_text("".join(lines))
    found = inline("""filter a.jsonl --where 'matches("(?i)generated by .*77$", text)'""")
    assert found.text == "".join(lines[77::100])
    found = inline(r"""select a.jsonl --set 'text=int(sub(r"\D", "", text))'""")
    assert found.records == [{"text": n} for n in range(10_000)]


def test_made_values_keep_the_limits_of_read_ones(inline):
    inline.jsonl("a.jsonl", [{"s": "x" * 400}])
    small = "select a.jsonl --max-record-size 1000 -o b.jsonl"
    assert "line 1" in inline(f"{small} --set 'a=s * 3'", code=3).stderr
    assert "--max-record-size" in inline(f"{small} --set a=s --set b=s", code=3).stderr
    inline(f"select a.jsonl --set b{'/a' * 300}=1", code=2)
    deeper = f"--set 's={'[' * 100}s{']' * 100}' "
    assert (
        "256 levels"
        in inline(f"select a.jsonl {f'{deeper} then select ' * 2}{deeper}", code=3).stderr
    )
    assert inline.names() == ["a.jsonl"]


@pytest.mark.parametrize("key", ["id", "user id", "class"])
def test_the_advice_of_join_works(inline, key):
    inline.jsonl("a.jsonl", [{key: 7, "x": 1}])
    inline.jsonl("b.jsonl", [{key: "7", "y": 2}])
    message = inline("join a.jsonl b.jsonl --on", key, code=4).stderr
    advice = re.search(r"select --set '.*'", message)[0]
    found = inline(f"{advice} a.jsonl then join b.jsonl --on", key)
    assert found.records == [{key: "7", "x": 1, "y": 2}]
