"""The pages that need torch, JAX, Keras, `datasets` or pandas, and their tables of calls."""

import json
import shutil

import datasets
import numpy as np
import pandas as pd
import pytest

import dscli

from support import manual

# test_fine_tuning.py runs that guide, and goes on from what it leaves.
PAGES = [page for page in manual.pages_for("judges") if page.name != "fine-tuning.md"]
SAME, ALIKE = "Calls that give the same records", "Calls that do the same job"
DATASETS, PANDAS = manual.DOCS / "from-datasets.md", manual.DOCS / "from-pandas.md"


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_a_page_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / ".keras"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    manual.check(page, tmp_path)


@pytest.fixture(autouse=True)
def samples(in_empty_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    shutil.copy(manual.ROOT / "sample_data/captions.jsonl", "a.jsonl")
    for name in ("sales.csv", "shops.csv", "tokenizer.json"):
        shutil.copy(manual.ROOT / "sample_data" / name, name)


def plain(records):
    return json.loads(json.dumps(list(records), default=lambda value: np.array(value).tolist()))


@pytest.mark.parametrize(("theirs", "ours"), manual.calls(DATASETS, SAME))
def test_datasets_gives_the_same_records(theirs, ours):
    with open("a.jsonl") as file:
        records = list(map(json.loads, file))
    both = {"records": records, "f": lambda record: {"odd": record["id"] % 2}}
    ds = datasets.Dataset.from_list(records)
    ds.save_to_disk("saved")
    names = ("Dataset", "concatenate_datasets", "load_dataset", "load_from_disk")
    expected = eval(
        theirs, {"ds": ds, "other": ds} | both | {n: getattr(datasets, n) for n in names}
    )
    ds = dscli.read("a.jsonl")
    assert (
        plain(eval(ours, {"dscli": dscli, "ds": ds, "other": ds} | both)) == plain(expected) != []
    )


@pytest.mark.parametrize(("theirs", "ours"), manual.calls(PANDAS, SAME))
def test_pandas_gives_the_same_records(theirs, ours):
    df = pd.read_csv("sales.csv", dtype={"zip": str})
    shops = pd.read_csv("shops.csv", dtype={"zip": str}, sep=";", decimal=",")
    expected = eval(theirs, {"pd": pd, "df": df, "shops": shops}).to_dict("records")
    names = {"dscli": dscli, "ds": dscli.read("sales.csv"), "shops": dscli.read("shops.csv")}
    assert plain(eval(ours, names)) == plain(expected) != []


@pytest.mark.parametrize(
    ("file", "call"),
    [("a.jsonl", ours) for _, ours in manual.calls(DATASETS, ALIKE)]
    + [("sales.csv", ours) for _, ours in manual.calls(PANDAS, ALIKE)],
)
def test_the_other_calls_give_something(file, call):
    ds = dscli.read(file)
    result = eval(call, {"dscli": dscli, "ds": ds, "other": ds})
    assert list(result) if isinstance(result, dscli.Dataset | dscli.Loader) else str(result)
