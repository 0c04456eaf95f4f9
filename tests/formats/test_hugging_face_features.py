"""`datasets` itself judges these files in tests/judges."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

TEXT = {"dtype": "string", "_type": "Value"}
LABEL = {"names": ["cat", "dog"], "_type": "ClassLabel"}
FEATURES = {
    "image": {"mode": "RGB", "_type": "Image"},
    "label": LABEL,
    "text": TEXT,
    "tags": {"feature": LABEL, "_type": "List"},
    "meta": {"source": TEXT, "kind": LABEL},
}
RECORD = {
    "image": {"bytes": b"\x89PNG", "path": "a.png"},
    "label": 1,
    "text": "a",
    "tags": [0, 1],
    "meta": {"source": "b", "kind": 0},
}


def write(path, features=FEATURES):
    table = pa.Table.from_pylist([RECORD, dict.fromkeys(RECORD)])
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path)
    return pq.read_table(path)


def features_in(path):
    return json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"]["features"]


@pytest.mark.parametrize("between", ["b.arrow", "b.parquet"])
def test_features_and_their_arrow_types_survive(inline, between):
    table = write("a.parquet")
    inline(f"concat a.parquet a.parquet then head -n 2 -o {between}")
    inline(f"concat {between} -o c.parquet")
    assert features_in("c.parquet") == FEATURES
    assert pq.read_table("c.parquet").equals(table)
    assert dscli.read("a.parquet").to_arrow().read_all().equals(table)


def test_a_feature_follows_its_field_until_that_changes(inline):
    write("a.parquet")
    inline(
        "select a.parquet --rename label=class --set 'meta/kind=1' --drop image/path,text "
        "--cast tags=int32 -o b.parquet"
    )
    features = features_in("b.parquet")
    assert features["class"] == LABEL
    assert features["meta"] == {"source": TEXT, "kind": {"dtype": "int64", "_type": "Value"}}
    assert features["tags"]["feature"] == {"dtype": "int32", "_type": "Value"}
    assert list(features["image"]) == ["bytes"]


@pytest.mark.parametrize("features", [None, 3, {"label": []}, {"tags": {"_type": "List"}}])
def test_columns_read_beside_features_that_make_no_sense(inline, features):
    write("a.parquet", features)
    assert inline("head a.parquet --fields label,tags -n 1").records == [
        {"label": 1, "tags": [0, 1]}
    ]


def test_inspect_and_tfds_get_the_class_names(inline):
    write("a.parquet")
    fields = json.loads(inline("inspect a.parquet --json").text)["fields"]
    assert fields["label"]["names"] == fields["tags"]["names"] == ["cat", "dog"]
    assert [name for name, field in fields.items() if field.get("image")] == ["image/bytes"]
    inline("head a.parquet -n 1 --fields label,tags --tfds pets -o pets")
    assert (inline / "pets/label.labels.txt").read_text() == "cat\ndog\n"
    inline("concat pets -o b.parquet")
    assert features_in("b.parquet")["label"] == LABEL
