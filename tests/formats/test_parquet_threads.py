"""Row groups are decoded and encoded on threads, which changes neither bytes nor errors."""

import io
import json
import random
import struct
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.formats.arrow import parquet, thrift
from dscli.formats.arrow.chunks import Chunks
from dscli.formats.arrow.row_groups import RowGroups

from support.workdir import ok, run

COUNT = 120_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    ids = np.arange(COUNT)
    tokens = pa.array(rng.integers(0, 500, 2 * COUNT, np.int32))
    return pa.table(
        {
            "id": ids,
            "label": pa.array(ids % 7, mask=ids % 11 == 0),
            "score": pa.array(rng.random(COUNT), mask=ids % 5 == 0),
            "name": pa.array([f"name {at}" for at in ids], mask=ids % 3 == 0),
            "city": [f"city {at % 100}" for at in ids],
            "tokens": pa.ListArray.from_arrays(np.arange(0, 2 * COUNT + 1, 2), tokens),
        }
    )


@pytest.mark.parametrize("memory", ["8MB", "64MB"])
def test_stitched_groups_are_one_sound_file(inline, table, memory):
    pq.write_table(table, "a.parquet")
    for threads in (1, 3):
        inline(f"concat a.parquet -o {threads}.parquet --threads {threads} --memory {memory}")
    assert (inline / "1.parquet").read_bytes() == (inline / "3.parquet").read_bytes()
    file = pq.ParquetFile("3.parquet", page_checksum_verification=True)
    assert file.read() == table and file.metadata.num_rows == COUNT
    assert file.num_row_groups > (15 if memory == "8MB" else 2)  # Thrift's long and short lists
    assert pq.read_table("3.parquet", filters=[("id", "==", 100_001)]) == table.slice(100_001, 1)
    end = 4
    for group in file.metadata.to_dict()["row_groups"]:
        for column in group["columns"]:
            assert (column["dictionary_page_offset"] or column["data_page_offset"]) == end
            end += column["total_compressed_size"]


def test_only_columns_of_few_values_get_a_dictionary(table):
    pq.write_table(table, "a.parquet")
    ok("concat", "a.parquet", "-o", "b.parquet")
    columns = pq.read_metadata("b.parquet").row_group(0).to_dict()["columns"]
    found = [each["path_in_schema"] for each in columns if each["has_dictionary_page"]]
    assert found == ["label", "city", "tokens.list.element"]


@pytest.mark.parametrize("run_bytes", [1 << 15, 1 << 17])
def test_damage_is_met_at_the_same_record_whatever_the_threads(
    inline, table, seeds, monkeypatch, run_bytes
):
    monkeypatch.setattr(parquet, "_RUN_BYTES", run_bytes)
    table = table.slice(0, 3000)
    pq.write_table(table, "a.parquet", row_group_size=300, write_page_checksum=True)
    assert ok("concat", "a.parquet", "--threads", 3).records == table.to_pylist()
    whole = (inline / "a.parquet").read_bytes()
    pages = len(whole) - pq.read_metadata("a.parquet").serialized_size - 8
    codes = set()
    for seed in seeds(8):
        damaged = bytearray(whole)
        damaged[random.Random(seed).randrange(4, pages)] ^= 0x55
        (inline / "b.parquet").write_bytes(damaged)
        alone, together = (run("concat", "b.parquet", "--threads", count) for count in (1, 3))
        assert alone == together
        codes.add(alone.code)
    assert 3 in codes


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
@pytest.mark.parametrize("checksums", [False, True])
def test_the_longest_entry_of_a_dictionary_bounds_a_batch(compression, checksums):
    texts = pa.DictionaryArray.from_arrays([0] * 9999 + [1], ["short", "x" * 100_000])
    options = {"compression": compression, "write_page_checksum": checksums}
    pq.write_table(pa.table({"t": texts}), "a.parquet", **options)
    with open("a.parquet", "rb") as file:
        groups = RowGroups(file, Chunks(pq.read_metadata(file)))
        assert groups.batch_rows(0, [0], 1 << 20) == (4 << 20) // 100_000


ABANDONED = """
import atexit
import dscli
from dscli.runtime import threads

@atexit.register
def report():
    print(sum(pool.unfinished for key, pool in threads._shared.items() if key[0] != "compute"))

records = iter(dscli.read("a.parquet").filter("id % 1000 == 0"))
while next(records)["id"] < 500_000:
    pass
"""


@pytest.mark.slow
def test_python_exits_only_once_no_thread_is_decoding():
    ids = np.arange(4_000_000)
    pq.write_table(pa.table({"id": ids, "x": ids}), "a.parquet", 400_000, use_dictionary=False)
    done = subprocess.run([sys.executable, "-c", ABANDONED], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "0\n", "")


def test_a_float64_prints_as_python_prints_it(seeds):
    for seed in seeds(2):
        rng = random.Random(seed)
        short = [
            float(f"{rng.randrange(10 ** rng.randint(1, 17))}e{rng.randint(-30, 8)}")
            for _ in range(20_000)
        ]
        edges = [
            float(f"{digits}e{power}") for digits in (1, 10**15 - 1) for power in range(-30, 20)
        ]
        edges += [2.0**power for power in range(-40, 60)]
        noise = struct.unpack("2000d", rng.randbytes(16_000))
        numbers = [*short, *edges, *noise, *np.nextafter(short + edges, 0).tolist()]
        pq.write_table(pa.table({"x": numbers}), "a.parquet")
        expected = [json.dumps({"x": number}, separators=(",", ":")) for number in numbers]
        assert ok("concat", "a.parquet").text.splitlines() == expected


def test_long_texts_that_differ_come_in_full_batches():
    """Their first megabyte is a dictionary, whose longest entry might have stood in every row."""
    rng = random.Random(0)
    texts = [rng.randbytes(100_000 if at == 3 else 1000) for at in range(3000)]
    pq.write_table(pa.table({"t": texts}), "a.parquet")
    with open("a.parquet", "rb") as file:
        groups = RowGroups(file, Chunks(pq.read_metadata(file)))
        assert groups.batch_rows(0, [0], 1 << 20) > 500


def test_a_damaged_footer_is_passed_over_or_refused(table, seeds):
    pq.write_table(table.slice(0, 50), file := io.BytesIO(), row_group_size=20)
    footer = file.getvalue()[-8 - pq.read_metadata(file).serialized_size : -8]
    (whole := thrift.Reader(footer)).skip(thrift.STRUCT, {4: {3: "rows"}})
    assert (whole.at, [mark.value for mark in whole.marks]) == (len(footer), [20, 20, 10])
    for rng in map(random.Random, seeds(300)):
        with pytest.raises(IndexError):
            thrift.Reader(footer[: rng.randrange(len(footer))]).skip(thrift.STRUCT)
        at = rng.randrange(len(footer))
        reader = thrift.Reader(footer[:at] + rng.randbytes(3) + footer[at + 3 :])
        with suppress(IndexError, ValueError):
            reader.skip(thrift.STRUCT)
            assert reader.at <= len(footer) + 2
