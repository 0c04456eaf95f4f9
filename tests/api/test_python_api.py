import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import dscli

from support import wire


def test_a_chain_writes_what_the_command_line_does(cli):
    cli.npy("a.npy", np.arange(5))
    written = dscli.read(cli / "a.npy").batch(2).write(cli / "b.tfrecord")
    assert written == [str(cli / "b.tfrecord")]
    assert [each["value"] for each in wire.read_examples(written[0])] == [[0, 1], [2, 3], [4]]
    cli("batch a.npy --size 2 -o c.tfrecord")
    assert (cli / "b.tfrecord").read_bytes() == (cli / "c.tfrecord").read_bytes()


def test_records_are_numpy_values(cli):
    images = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    np.savez(cli / "a.npz", image=images, label=np.array([0.5, 1, 2], np.float16))
    first, *_ = dscli.read(cli / "a.npz")
    assert first["image"].dtype == np.uint8 and first["image"].tolist() == [[0, 1], [2, 3]]
    assert type(first["label"]) is np.float16
    (whole,) = dscli.read(f"{cli / 'a.npz'}:image").batch(3)
    assert whole.dtype == np.uint8 and np.array_equal(whole, images)


def test_loose_values_are_not_coerced(cli):
    cli.jsonl("a.jsonl", [{"mixed": [1, "a"], "big": 2**70, "floats": [0.1, 0.2], "none": None}])
    (record,) = dscli.read(cli / "a.jsonl")
    assert record["floats"].tolist() == [0.1, 0.2]
    assert (record["mixed"], record["big"], record["none"]) == ([1, "a"], 2**70, None)


def test_config_zip_and_concat(cli):
    for name, start in (("a", 0), ("b", 10)):
        cli.npy(f"{name}.npy", np.arange(start, start + 2))
    config = dscli.ReadConfig(interleave_cycle_length=2, interleave_block_length=1)
    assert list(dscli.read(f"{cli.path}/*.npy", config=config)) == [0, 10, 1, 11]
    a, b = dscli.read(cli / "a.npy"), dscli.read({"y": cli / "b.npy"})
    assert list(a.zip(b)) == [{"a": 0, "y": 10}, {"a": 1, "y": 11}]
    assert a.concat(a, a).count() == 6
    assert list(a.concat(b, union=True))[1:3] == [{"value": 1}, {"y": 10}]


def test_map_is_lazy_and_keeps_dtypes(cli):
    seen = []

    def change(row):
        seen.append(row)
        return {"twice": row * 2, "mean": 0.1, "name": np.array(["x"])}

    dataset = dscli.read(cli.npy("a.npy", np.ones((3, 2), np.int16))).map(change)
    assert not seen
    dataset.write(cli / "b.npz")
    loaded = np.load(cli / "b.npz")
    assert loaded["twice"].dtype == np.int16 and loaded["twice"].tolist() == [[2, 2]] * 3
    assert loaded["mean"].tolist() == [0.1] * 3 and loaded["name"].tolist() == [["x"]] * 3


def test_map_names_the_record_whose_result_is_wrong(cli):
    dataset = dscli.read(cli.jsonl("a.jsonl", [1, 2])).map(lambda n: object() if n == 2 else n)
    with pytest.raises(dscli.TypeConflictError, match=r"a\.jsonl: line 2"):
        dataset.count()


def test_polars_and_duckdb_take_a_dataset(cli):
    records = [{"id": 1, "tags": [1, 2], "m": {"x": 0.5}}, {"id": 2, "tags": [], "m": None}]
    dataset = dscli.read(cli.jsonl("a.jsonl", records))
    assert dataset.to_arrow().read_all().to_pylist() == pa.table(dataset).to_pylist() == records
    assert pl.DataFrame(dataset).to_dicts() == records
    assert duckdb.sql("select sum(id) from dataset").fetchall() == [(3,)]


def test_errors_are_typed_and_have_a_place(cli):
    with pytest.raises(dscli.StorageError):
        dscli.read(cli / "absent.npy")
    (cli / "cut.jsonl").write_text('{"a":1}\n{"a":')
    with pytest.raises(dscli.DataError) as raised:
        dscli.read(cli / "cut.jsonl").count()
    assert (raised.value.place, raised.value.exit_code) == ("line 2", 3)
    with pytest.raises(dscli.UsageError):
        dscli.read(cli / "cut.jsonl").batch(0)
    with pytest.warns(dscli.DscliWarning):
        dscli.read(cli / "cut.jsonl", dscli.ReadConfig(shuffle_seed=1))
