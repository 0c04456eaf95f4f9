"""Hugging Face's `datasets` loads what dscli writes, with its features."""

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from support.images import photo, write_files, write_photos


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


@pytest.mark.parametrize("output", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("metadata", [False, True])
def test_an_image_folder_is_what_imagefolder_makes_of_it(cli, output, metadata):
    files = write_photos("p/train", "Dog/1.png ant/1.jpg ant/2.jpg cat/1.jpg")
    if metadata:
        rows = "".join(f"{name},a {name},{at}\n" for at, name in enumerate(files))
        write_files("p/train", {"metadata.csv": "file_name,text,n\n" + rows})
    theirs = datasets.load_dataset("imagefolder", data_dir="p", split="train")
    cli("select p --drop path -o", output)
    ours = load(output)
    assert ours.features["image"] == datasets.Image()
    assert ours.features.get("label") == theirs.features.get("label")
    assert len(ours) == len(files) and ours.column_names == theirs.column_names
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.pop("image").tobytes() == other.pop("image").tobytes() and mine == other


def test_saved_folders_are_read_with_their_features(cli):
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["a", "b"])
    )
    rows = [{"image": photo(n), "label": n % 2} for n in range(6)]
    whole = datasets.Dataset.from_list(rows, features)
    saved = datasets.DatasetDict(train=whole.select([4, 1, 0, 3]), test=whole.select([5, 2]))
    saved.save_to_disk("d", num_shards={"train": 2, "test": 1})
    datasets.load_from_disk("d")["train"].map(lambda row: {"label": 0})  # leaves a cache file
    assert cli("count d").text == "6\n"
    for at, (line, wanted) in enumerate(
        [("d/test", saved["test"]), ("d --split train[1:]", saved["train"].skip(1))]
    ):
        cli(f"concat {line} -o {at}.parquet")
        assert load(f"{at}.parquet").features == features
        assert load(f"{at}.parquet").to_list() == wanted.to_list()
    cli("check d --images")
    cli("resize d --split test --size 6 -o small.parquet")
    assert load("small.parquet").features == features
    assert load("small.parquet")[0]["image"].size == (8, 6)
    cli("extract d --split test -o '{label:name}.png'")
    assert Image.open("b.png").tobytes() == photo(5).tobytes()
