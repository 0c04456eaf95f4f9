"""Every batch has the same fields, dtypes and kinds, on every rank."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli import Loader

pytestmark = pytest.mark.usefixtures("own_cache")
TOKENIZER = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"
ABSENT = object()


def shown(value):
    """An array is its dtype and its items."""
    if isinstance(value, dict):
        return {name: shown(field) for name, field in value.items()}
    if isinstance(value, list):
        return list(map(shown, value))
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.tolist()
    return value.item() if isinstance(value, np.generic) else value


def ints(*items):
    return "int64", list(items)


def floats(*items):
    return "float64", list(items)


def loose(inline, values):
    inline.jsonl("a.jsonl", [{} if x is ABSENT else {"x": x} for x in values])
    return dscli.read("a.jsonl")


def by_rank(dataset, **options):
    """The two halves of a first batch of 4."""
    loaders = (Loader(dataset, 4, rank=n, world_size=2, shuffle=False, **options) for n in (0, 1))
    return [shown(loader.batch_at(0)) for loader in loaders]


CASES = [
    ([1, 2, 1, 2.5], floats(1, 2), floats(1, 2.5)),
    ([1, 2, 3, 2**63], ("uint64", [1, 2]), ("uint64", [3, 2**63])),
    ([ABSENT, ABSENT, 1, 2], [None, None], [1, 2]),
    ([1, 2, None, 4], [1, 2], [None, 4]),
    ([1, 2, "a", 4], [1, 2], ["a", 4]),
    ([True, False, 1, 0], [True, False], [1, 0]),
    (["a", "bb", ABSENT, ABSENT], ["a", "bb"], [None, None]),
    ([[1, 2], [3, 4], [5, 6], [7, 0.5]], floats([1, 2], [3, 4]), floats([5, 6], [7, 0.5])),
    ([[1, 2], [3, 4], [], [6]], [ints(1, 2), ints(3, 4)], [ints(), ints(6)]),
    ([{"k": 1}, {"k": 2}, ABSENT, ABSENT], [{"k": 1}, {"k": 2}], [None, None]),
]


@pytest.mark.parametrize(("values", "first", "second"), CASES)
def test_loose_json(inline, values, first, second):
    inline.jsonl("a.jsonl", [{"i": 0} | ({} if x is ABSENT else {"x": x}) for x in values])
    dataset = dscli.read("a.jsonl")
    wanted = [{"i": ints(0, 0), "x": first}, {"i": ints(0, 0), "x": second}]
    source = dataset.indexed()
    assert by_rank(dataset) == by_rank(dataset.map(dict)) == wanted
    assert (
        list(map(shown, dataset.batch(2))) == list(map(shown, dataset.batch(2).take(2))) == wanted
    )
    assert [shown(source.batch(each)) for each in ([0, 1], [2, 3])] == wanted


@pytest.mark.parametrize(
    ("values", "options", "first", "second", "lengths"),
    [
        ([[1], [2], [], [0.5]], {}, floats([1], [2]), floats([0], [0.5]), [1, 1, 0, 1]),
        ([[], [], [], []], {}, [[], []], [[], []], [0, 0, 0, 0]),
        ([[], [], ["a"], []], {}, [[""], [""]], [["a"], [""]], [0, 0, 1, 0]),
        (
            [ABSENT, None, [0.5], [1, 2]],
            {"pad_to": {"x": 2}, "pad_value": -1},
            floats([-1, -1], [-1, -1]),
            floats([0.5, -1], [1, 2]),
            [0, 0, 1, 2],
        ),
        ([[1], [2], [None], []], {}, [ints(1), ints(2)], [[None], ints(0)], [1, 1, 1, 0]),
    ],
)
def test_padding(inline, values, options, first, second, lengths):
    assert by_rank(loose(inline, values), pad=True, **options) == [
        {"x": first, "x_length": ints(*lengths[:2])},
        {"x": second, "x_length": ints(*lengths[2:])},
    ]


def test_a_padded_field_that_a_whole_batch_lacks(inline):
    source = loose(inline, [ABSENT, ABSENT, [0.5]]).indexed()
    assert shown(source.batch([0, 1], pad=True)) == {"x": floats([], []), "x_length": ints(0, 0)}


def test_declared_fields_that_may_be_null_or_ragged():
    columns = {
        "even": [[1, 2]] * 4,
        "ragged": [[1], [2], [3], [4, 5]],
        "full": [1, 2, 3, 4],
        "holed": [1, 2, 3, None],
        "inner": [{"k": 1}] * 4,
        "lost": [{"k": 1}] * 3 + [None],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert by_rank(dscli.read("a.parquet"))[0] == {
        "even": ints([1, 2], [1, 2]),
        "ragged": [ints(1), ints(2)],
        "full": ints(1, 2),
        "holed": [1, 2],
        "inner": {"k": ints(1, 1)},
        "lost": [{"k": 1}] * 2,
    }


def test_examples_without_a_schema(inline):
    records = [{"id": [n], "v": [n] * (1 + n // 3)} for n in range(4)]
    inline.tfrecord("a.tfrecord", [*records[:3], {**records[3], "w": [7]}])
    assert by_rank(dscli.read("a.tfrecord")) == [
        {"id": ints([0], [1]), "v": [ints(0), ints(1)], "w": [None, None]},
        {"id": ints([2], [3]), "v": [ints(2), ints(3, 3)], "w": [None, ints(7)]},
    ]


def test_bare_values(inline):
    inline.jsonl("a.jsonl", [1, 2, 3, 0.5])
    assert by_rank(dscli.read("a.jsonl")) == [floats(1, 2), floats(3, 0.5)]
    inline.jsonl("a.jsonl", [1, 2, 3, "a"])
    assert by_rank(dscli.read("a.jsonl")) == [[1, 2], [3, "a"]]
    inline.jsonl("a.jsonl", [{"x": 1}, 2, 3, 4])
    with pytest.raises(dscli.TypeConflictError, match="line 2: other records are objects"):
        by_rank(dscli.read("a.jsonl"))
    inline.npy("a.npy", np.array([0, 1, 2, "NaT"], "datetime64[s]"))
    assert list(map(type, by_rank(dscli.read("a.npy")))) == [list, list]


def rare(inline):
    records = [{"text": "a b", "score": 1} for _ in range(3000)]
    records[1501], records[2002] = {"text": "a", "score": 0.5}, {**records[0], "note": "n"}
    inline.jsonl("a.jsonl", records)
    return dscli.read("a.jsonl")


@pytest.mark.parametrize(
    "chain",
    [
        lambda ds: ds,
        lambda ds: ds.map(dict).shuffle(),
        lambda ds: ds.tokenize(TOKENIZER),
        lambda ds: ds.map(dict).mix(ds.take(9).map(dict)),
    ],
)
def test_a_rare_value_counts_from_the_first_batch(inline, chain):
    batches = list(Loader(chain(rare(inline)), 100))
    assert {batch["score"].dtype.name for batch in batches} == {"float64"}
    assert {len(batch["note"]) for batch in batches} == {100}


def test_a_function_runs_on_few_records_for_the_form_and_not_again_in_a_copy(inline):
    calls = []
    Loader(rare(inline).map(lambda record: calls.append(1) or record), 10)
    assert 100 <= len(calls) < 110
    loader = pickle.loads(pickle.dumps(Loader(rare(inline).map(dict), 2, shuffle=False)))
    assert shown(loader.batch_at(0)["score"]) == floats(1, 1)


@pytest.mark.parametrize(
    ("odd", "field", "problem"),
    [
        ({"x": [0.5]}, "x", "0.5 does not fit int64"),
        ({"x": [1, 2]}, "x", r"is no int64\[1\]"),
        ({"x": None}, "x", "a value is missing, .*"),
        ({}, "x", "a value is missing, .*"),
        ({"x": [1], "y": 1}, "y", "not expected"),
    ],
)
def test_the_results_of_a_function_are_held_to_one_form(inline, odd, field, problem):
    dataset = loose(inline, range(1000)).map(lambda r: odd if r["x"] == 503 else {"x": [1]})
    loader = Loader(dataset, 1, shuffle=False)
    with pytest.raises(dscli.TypeConflictError, match=f"{problem}; all batches have one") as raised:
        list(loader)
    assert (loader.step, raised.value.field) == (503, field)


def test_a_records_error_waits_for_its_step(inline):
    loader = Loader(loose(inline, range(500)).select(set={"y": "1 // (x - 7)"}), 2, shuffle=False)
    with pytest.raises(dscli.DscliError, match="line 8"):
        list(loader)
    assert loader.step == 3


def test_iteration_widens_the_form_for_a_late_batch(inline):
    inline.jsonl("a.jsonl", [{"x": 1}] * 2)
    inline.jsonl("b.jsonl", [{"x": 1, "y": "y" * 2**20}, {"x": 0.5}, {"x": 2}, {"x": 3}])
    *_, last = dscli.read(["a.jsonl", "b.jsonl"], union=True).batch(2)
    assert shown(last) == {"x": floats(2, 3), "y": [None, None]}


@pytest.mark.parametrize("odd", [1, 63, 64, 998])
def test_one_record_in_any_part_of_the_survey_decides_the_form(inline, monkeypatch, odd):
    monkeypatch.setattr("dscli.loading.survey._PART", 64)
    data = loose(inline, [2.5 if at == odd else 1 for at in range(1000)])
    assert shown(data.indexed().batch([0])) == {"x": floats(1)}
