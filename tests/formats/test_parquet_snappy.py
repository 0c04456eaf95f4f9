"""Row groups that dscli decompresses for pyarrow give what pyarrow alone gives."""

import random

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.formats.arrow import snappy

from support.workdir import ok, run

COUNT = 4000
IDS = np.arange(COUNT)
TABLE = pa.table(
    {
        "id": IDS,
        "text": pa.array([f"text {at * at} " * (at % 9) for at in IDS], mask=IDS % 7 == 0),
        "noise": np.random.default_rng(0).random(COUNT),
        "label": pa.array([f"label {at % 3}" for at in IDS]),
        "lists": [None if at % 5 == 0 else [at] * (at % 4) for at in range(COUNT)],
        "nulls": pa.nulls(COUNT, pa.int32()),
    }
)


def by_pyarrow(**options):
    options = {"data_page_size": 3000, "write_batch_size": 100, **options}
    return lambda: pq.write_table(TABLE, "a.parquet", 2000, **options)


WRITERS = {
    "checksums": by_pyarrow(write_page_checksum=True),
    "version 2": by_pyarrow(data_page_version="2.0", write_page_checksum=True),
    "plain": by_pyarrow(use_dictionary=False, write_page_index=True),
    "polars": lambda: pl.from_arrow(TABLE).write_parquet("a.parquet", compression="snappy"),
    "duckdb": lambda: duckdb.from_arrow(TABLE).write_parquet("a.parquet"),
}


@pytest.fixture
def taken(monkeypatch):
    """For each row group that is read, whether it was decompressed ahead."""
    found, decompressed = [], snappy.decompressed

    def spy(*arguments):
        found.append((file := decompressed(*arguments)) is not None)
        return file

    monkeypatch.setattr(snappy, "decompressed", spy)
    monkeypatch.setattr(snappy, "_LEAST_CHUNK", 0)
    monkeypatch.setattr(snappy, "_LEAST_FOOTERS", 0)
    return found


@pytest.mark.parametrize("writer", WRITERS)
def test_the_records_are_pyarrows(inline, taken, writer):
    WRITERS[writer]()
    assert ok("concat", "a.parquet").records == TABLE.to_pylist()
    some = ok("select", "a.parquet", "--keep", "text,lists").records
    assert some == TABLE.select(["text", "lists"]).to_pylist()
    assert taken and all(taken)


def test_a_null_in_a_list_of_fixed_size_is_read(inline, taken):
    table = pa.table({"pair": pa.array([[1, 2], None] * 50, pa.list_(pa.int64(), 2))})
    pq.write_table(table, "a.parquet")
    assert ok("concat", "a.parquet").records == table.to_pylist()
    assert taken == [True]


def test_another_codec_is_left_to_pyarrow(inline, taken):
    by_pyarrow(
        compression={name: "zstd" if name == "id" else "snappy" for name in ("id", "text")}
    )()
    assert ok("concat", "a.parquet").records == TABLE.to_pylist()
    assert taken == [False, False]


@pytest.mark.parametrize("writer", ["checksums", "version 2", "plain"])
def test_damage_has_the_same_outcome(inline, taken, seeds, monkeypatch, writer):
    WRITERS[writer]()
    whole, codes = (inline / "a.parquet").read_bytes(), set()
    metadata = pq.read_metadata("a.parquet")
    headers = [metadata.row_group(1).column(at).data_page_offset for at in range(6)]
    for seed in seeds(6):
        rng, damaged = random.Random(seed), bytearray(whole)
        places = [
            rng.randrange(len(whole)),
            rng.choice(headers) + rng.randrange(20),
            len(whole) - rng.randrange(metadata.serialized_size),
        ]
        damaged[places[seed % 3] - 1] ^= 1 << rng.choice([0, rng.randrange(8)])
        (inline / "b.parquet").write_bytes(damaged)
        ours = run("concat", "b.parquet")
        with monkeypatch.context() as patch:
            patch.setattr(snappy, "decompressed", lambda *_: None)
            theirs = run("concat", "b.parquet")
        assert (ours.code, ours.stdout) == (theirs.code, theirs.stdout)
        codes.add(ours.code)
    assert 3 in codes
