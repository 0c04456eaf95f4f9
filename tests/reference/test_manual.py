"""The pages that need TensorFlow, and their tables of calls."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import dscli

from support import manual

PAGE = manual.DOCS / "from-tf-data.md"
CONFTEST = str(Path(__file__).with_name("conftest.py"))  # it keeps TFDS off the network
COLUMNS = {"id": np.arange(30), "label": np.arange(30) % 4}


@pytest.mark.parametrize("page", manual.pages_for("reference"), ids=manual.name_of)
def test_a_page_prints_what_it_shows(page, tmp_path):
    manual.check(page, tmp_path, first=CONFTEST)


def plain(records):
    return json.loads(json.dumps(list(records), default=lambda value: value.tolist()))


def names(make):
    ds, other = make(COLUMNS), make({name: column[:20] + 100 for name, column in COLUMNS.items()})
    return {"ds": ds, "other": other, "batches": ds.batch(4), "f": lambda r: {"x": r["id"] * 2}}


@pytest.mark.parametrize(("theirs", "ours"), manual.calls(PAGE, "Calls that give the same records"))
def test_tf_data_gives_the_same_records(theirs, ours):
    expected = eval(
        theirs, names(tf.data.Dataset.from_tensor_slices) | {"Dataset": tf.data.Dataset}
    )
    assert plain(eval(ours, names(dscli.from_records))) == plain(expected.as_numpy_iterator()) != []


@pytest.mark.parametrize("call", [c for _, c in manual.calls(PAGE, "Calls that do the same job")])
def test_the_other_calls_give_something(call, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    dscli.read(manual.ROOT / "sample_data/shapes.tfrecord@2").write("train.tfrecord")
    ds = dscli.read("train.tfrecord")
    result = eval(call, {"dscli": dscli, "np": np, "ds": ds, "other": ds})
    assert list(result) if isinstance(result, dscli.Dataset | dscli.Loader) else result
