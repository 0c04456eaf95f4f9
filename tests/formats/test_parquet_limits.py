"""Memory follows neither how well a Parquet file is compressed nor how sparse it is."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.formats.arrow.batching import sized_slices

from support.workdir import ok

LONG = "x" * 100_000
linux = pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def peak_mib(cli, line):
    return int(cli.shell(f"{sys.executable} -c '{PEAK}' dscli {line} --threads 2").text)


def repeated(count=4000):
    """Short values first, so that the start of the file tells nothing."""
    positions = pa.array([None] * 100 + [0] * count + [1] * count, pa.int32())
    return pa.DictionaryArray.from_arrays(positions, ["", LONG])


@pytest.mark.slow
@linux
def test_repeated_values_are_read_in_bounded_memory(cli):
    text = repeated()
    lists = pa.ListArray.from_arrays(np.maximum(0, np.arange(-200, len(text) - 199)), text)
    pq.write_table(pa.table({"t": text}), "plain.parquet", store_schema=False)
    pq.write_table(pa.table({"t": text}), "typed.parquet")
    pq.write_table(pa.table({"t": lists}), "lists.parquet", store_schema=False)
    zeros = pa.chunked_array([pa.array([np.zeros(50_000)] * 10)] * 80)
    pq.write_table(pa.table({"t": zeros}), "zeros.parquet")
    assert peak_mib(cli, "count plain.parquet typed.parquet") < 300  # each is 400 MB
    assert peak_mib(cli, "count lists.parquet") < 300
    assert peak_mib(cli, "head -n 1 zeros.parquet") < 300


@pytest.mark.slow
@linux
def test_sparse_columns_are_written_and_read_in_bounded_memory(cli):
    cli.jsonl("a.jsonl", [{f"f{i % 500}": i} for i in range(60_000)])  # 270 MB as columns
    assert peak_mib(cli, "concat a.jsonl -o a.parquet") < 350
    assert peak_mib(cli, "head a.parquet") < 200
    assert pq.read_table("a.parquet", columns=["f7"])["f7"].drop_null().to_pylist() == list(
        range(7, 60_000, 500)
    )


@pytest.mark.slow
def test_memory_bounds_a_row_group(inline):
    images = np.random.default_rng(0).integers(0, 256, (100, 128, 128, 3), np.uint8)
    inline.npy("a.npy", images)
    ok("concat", "a.npy", "-o", "whole.parquet")
    ok("concat", "a.npy", "-o", "a.parquet", "--memory", "16MB")
    groups = [pq.read_metadata(name).num_row_groups for name in ("whole.parquet", "a.parquet")]
    assert groups == [1, 3]
    ok("concat", "a.parquet", "-o", "b.npy")
    assert np.array_equal(np.load("b.npy"), images)


def shared_columns():
    text, count = repeated(100), 300
    view = pa.array([LONG], pa.string_view())
    views = pa.py_buffer(view.buffers()[1].to_pybytes() * count)
    yield text
    yield pa.StructArray.from_arrays([text], ["a"])
    yield pa.FixedSizeListArray.from_arrays(text, 1)
    yield pa.MapArray.from_arrays(range(count + 1), pa.array(range(count)), text)
    yield pa.RunEndEncodedArray.from_arrays([200, count], ["", LONG])
    yield pa.Array.from_buffers(view.type, count, [None, views, *view.buffers()[2:]])
    yield pa.ListViewArray.from_arrays([0] * count, [1] * count, pa.array([LONG]))


@pytest.mark.parametrize("column", list(shared_columns()), ids=lambda column: str(column.type)[:12])
def test_a_batch_is_cut_by_its_decoded_size(column):
    batch = pa.record_batch([column], ["c"]).slice(3)
    parts = [part for part, _ in sized_slices(batch)]
    assert pa.Table.from_batches(parts) == pa.Table.from_batches([batch])
    long_values = [sum(LONG in str(row) for row in part.to_pylist()) for part in parts]
    assert 8 <= max(long_values) <= 12


@pytest.mark.parametrize("store_schema", [True, False])
def test_dictionaries_that_differ_between_groups_and_overflow_their_page(store_schema):
    words = [None, *(f"word {i * i % 700}" for i in range(3000))]
    column = pa.array(words).dictionary_encode()
    table = pa.table({"w": column, "s": pa.StructArray.from_arrays([column], ["w"])})
    options = {"row_group_size": 1000, "dictionary_pagesize_limit": 500, "write_batch_size": 50}
    pq.write_table(table, "a.parquet", store_schema=store_schema, **options)
    assert ok("concat", "a.parquet").records == table.to_pylist()
