"""Hugging Face's `datasets` loads what dscli writes, with its features."""

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image


def load(path):
    return datasets.Dataset.from_parquet(path) if "parquet" in path else _from_arrow(path)


def _from_arrow(path):
    return datasets.load_dataset("arrow", data_files=path, split="train")


@pytest.mark.parametrize("output", ["b.parquet", "b.arrow"])
def test_features_survive(cli, output):
    label = datasets.ClassLabel(names=["cat", "dog"])
    columns = {
        "image": (datasets.Image(), Image.new("RGB", (3, 2), "red")),
        "images": (datasets.List(datasets.Image()), [Image.new("L", (1, 1))]),
        "label": (label, 1),
        "tags": (datasets.List(label), [0, 1]),
        "text": (datasets.Value("string"), "a"),
        "long": (datasets.LargeList(datasets.Value("large_string")), ["a"]),
        "score": (datasets.Value("float32"), 0.5),
        "time": (datasets.Value("timestamp[us, tz=UTC]"), 5),
        "grid": (datasets.Array2D((2, 2), "int16"), np.eye(2, dtype="int16")),
        "boxes": (datasets.List({"kind": label, "name": datasets.Value("string")}), []),
        "pair": (datasets.Translation(["de", "en"]), {"de": "ja", "en": "yes"}),
    }
    features = datasets.Features({name: feature for name, (feature, _) in columns.items()})
    record = {name: value for name, (_, value) in columns.items()}
    original = datasets.Dataset.from_list([record] * 2, features)
    pq.write_table(original.data.table, "a.parquet")
    cli("shuffle a.parquet -o", output)
    loaded = load(output)
    assert loaded.features == features
    assert loaded[0] == original[0]
