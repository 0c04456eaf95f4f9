import datetime
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

pytestmark = pytest.mark.usefixtures("no_new_processes")


def load(path):
    return pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).read_all()


def save(table, path, rows=2):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=rows)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=rows)


@pytest.fixture(params=["parquet", "arrow"])
def suffix(request):
    return request.param


def test_structs_lists_and_nulls_are_kept(cli, suffix):
    records = [
        {"id": 2**64 - 1, "m": {"x": [1.5, None], "ok": True}, "chat": [{"role": "a", "n": 1}]},
        {"id": 1, "m": None, "chat": [{"role": "é", "n": None}, None]},
        {"id": None, "m": {"x": [2.5, 3.0], "ok": False}, "chat": []},
    ]
    dscli.read(cli.jsonl("a.jsonl", records)).write(cli / f"t.{suffix}")
    assert load(cli / f"t.{suffix}").to_pylist() == records
    assert cli(f"concat t.{suffix}").records == records


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bool", "complex64", "<U2", "<M8[ms]"])
def test_tensors_come_back_with_their_shape_and_bits(cli, suffix, dtype):
    array = np.arange(24).reshape(4, 3, 2).astype(dtype)
    dscli.read(cli.npy("a.npy", array)).write(cli / f"t.{suffix}")
    column = load(cli / f"t.{suffix}").schema.field("value").type
    assert (column.list_size, column.value_type.list_size) == (3, 2)
    dscli.read(cli / f"t.{suffix}").write(cli / "b.npy")
    assert (cli / "b.npy").read_bytes() == (cli / "a.npy").read_bytes()


def test_other_programs_types_are_read_and_written_back(cli, suffix):
    when = datetime.datetime(2024, 1, 2, 3, 4, 5, tzinfo=datetime.timezone.utc)
    tensors = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    table = pa.table(
        {
            "when": pa.array([when, None, when], pa.timestamp("ms", "UTC")),
            "price": pa.array([decimal.Decimal("1.10"), None, decimal.Decimal("-2.00")]),
            "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
            "pairs": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
            "image": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
            "nothing": pa.nulls(3),
        }
    )
    save(table, cli / f"a.{suffix}")
    records = cli(f"concat a.{suffix}").records
    assert records[2] == {
        "when": "2024-01-02T03:04:05Z",
        "price": "-2.00",
        "kind": "a",
        "pairs": None,
        "image": [[8.0, 9.0], [10.0, 11.0]],
        "nothing": None,
    }
    assert records[0]["pairs"] == [{"key": "k", "value": 1}]
    cli(f"concat a.{suffix} -o b.{suffix}")
    assert (
        load(cli / f"b.{suffix}").select(["when", "price"]).equals(table.select(["when", "price"]))
    )
    assert cli(f"concat b.{suffix}").records == records


@pytest.mark.slow
def test_parquet_is_written_in_row_groups(cli):
    dscli.read(cli.npy("a.npy", np.zeros((3000, 10_000), np.uint8))).write(cli / "t.parquet")
    assert pq.ParquetFile(cli / "t.parquet").num_row_groups > 1
    assert dscli.read(cli / "t.parquet").count() == 3000


def test_a_cut_file_is_exit_3(cli, suffix):
    dscli.read(cli.jsonl("a.jsonl", [{"a": 1}])).write(cli / f"t.{suffix}")
    (cli / f"t.{suffix}").write_bytes((cli / f"t.{suffix}").read_bytes()[:-9])
    assert f"t.{suffix}: truncated" in cli(f"count t.{suffix}", code=3).stderr


def test_a_failed_run_does_not_end_its_parquet_stream(cli):
    cli.npy("a.npy", np.arange(100))
    (cli / "a.npy").write_bytes((cli / "a.npy").read_bytes()[:-4])
    assert not cli("concat a.npy --to parquet", code=3).stdout[4:].endswith(b"PAR1")
