"""A name from another library gets ours in the AttributeError, and ours works."""

import copy
import pickle
import re
from pathlib import Path

import pytest

import dscli
from dscli.api.guesses import KEYWORDS, OF_DATASET, OF_MODULE

RECORDS = [
    {"id": i, "text": f"w{i % 2}", "label": i % 2, "tokens": [i, 1], "meta": {"source": "web"}}
    for i in range(10)
]
GUESSES = [(names, "ds") for names in OF_DATASET] + [(names, "dscli") for names in OF_MODULE]


@pytest.fixture
def scope(inline, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(inline / "cache"))
    path = inline.jsonl("folder/train.jsonl", RECORDS)
    inline.jsonl("folder/test.jsonl", RECORDS)
    return {
        "dscli": dscli,
        "path": path,
        "folder": path.parent,
        "images": Path(__file__).parents[2] / "sample_data/photos",
        "output": "out.jsonl",
        "ds": dscli.read(path),
        "other": dscli.from_records([{"id": i, "more": i} for i in range(10)]),
        "function": lambda record: record,
    }


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize(("names", "owner"), GUESSES, ids=lambda text: text.split()[0])
def test_what_is_offered_runs(scope, names, owner):
    assert not any(hasattr(scope[owner], name) for name in names.split())
    with pytest.raises(AttributeError, match=f"no attribute '{names.split()[0]}'; ") as raised:
        getattr(scope[owner], names.split()[0])
    for code in re.findall(r"`([^`]+)`", str(raised.value)):
        other = scope["other"].select("more") if ".zip(" in code else scope["other"]
        if isinstance(result := eval(code, {**scope, "other": other}), dscli.Dataset):
            assert list(result)


@pytest.mark.parametrize(
    ("function", "names"), [(key, names) for key, table in KEYWORDS.items() for names in table]
)
def test_what_is_offered_for_a_keyword_runs(inline, scope, function, names):
    (inline / "a.csv").write_text("id,x\n1,2\n")
    call = {"read": "list(dscli.read('a.csv', {}))", "write": "ds.write('out.parquet', {})"}[
        function
    ]
    with pytest.raises(TypeError, match="unexpected keyword") as raised:
        eval(call.format(f"{names.split()[0]}=1"), scope)
    assert eval(call.format(str(raised.value).split("`")[1]), scope)


def test_a_dataset_is_still_an_ordinary_object(scope):
    ds = scope["ds"]
    with pytest.raises(AttributeError, match=r"^'Dataset' object has no attribute 'nothing'$"):
        ds.nothing  # noqa: B018
    assert not hasattr(ds, "__len__") and getattr(ds, "shape", None) is None
    for twin in (copy.copy(ds), copy.deepcopy(ds), pickle.loads(pickle.dumps(ds))):
        assert twin.plan == ds.plan
    with pytest.raises(AttributeError, match="'_executor'"):  # a property's own error is kept
        object.__new__(dscli.Dataset).plan  # noqa: B018


def test_a_method_is_not_a_function_of_the_module():
    with pytest.raises(AttributeError, match=r"dscli.read\(path\).shuffle"):
        dscli.shuffle  # noqa: B018


@pytest.mark.parametrize(
    ("guess", "hint"),
    [
        ("dscli.Dataset.from_dict", "dscli.from_records"),
        ("dscli.Dataset('a.jsonl')", "dscli.read"),
        ("ds.select(range(3))", "by their positions"),
        ("ds.apply(function)", "map calls a function"),
        ("ds.split(0.8)", "train"),
    ],
)
def test_our_names_in_another_librarys_sense(scope, guess, hint):
    with pytest.raises((AttributeError, dscli.UsageError), match=hint):
        eval(guess, scope)
