"""The bytes, requests and connections that a read takes."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.storage import read_ahead
from dscli.storage.base import Entry

ROWS = 250_000
NAMES = ["one-group.parquet", "groups.parquet", "a.npz", "a.arrow"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Files of 24 columns and 48 MB."""
    folder, draw = tmp_path_factory.mktemp("wide"), np.random.default_rng(0)
    columns = {f"c{number}": draw.integers(2**62, size=ROWS) for number in range(24)}
    table = pa.table(columns)
    np.savez(folder / "a.npz", **columns)
    pq.write_table(table, folder / "one-group.parquet")
    pq.write_table(table, folder / "groups.parquet", row_group_size=10_000, use_dictionary=False)
    with pa.ipc.new_file(folder / "a.arrow", table.schema) as writer:
        writer.write_table(table, 10_000)
    return folder, table


@pytest.mark.slow
@pytest.mark.parametrize("fields", [None, "c7"])
@pytest.mark.parametrize(("store", "name"), [*(("web", name) for name in NAMES), ("s3", NAMES[0])])
def test_a_wide_file_is_fetched_once_and_only_as_far_as_needed(
    inline, wide, request, monkeypatch, store, name, fields
):
    monkeypatch.setattr(read_ahead, "_CACHE_BYTES", 32 << 20)  # the file must not fit
    data, place = (wide[0] / name).read_bytes(), request.getfixturevalue(store)
    (place.put if store == "s3" else place.files.__setitem__)(name, data)
    server = place.proxy if store == "s3" else place
    inline(f"concat {place.url}/{name} -o out.arrow" + f" --fields {fields}" * bool(fields))
    expected = wide[1].select([fields]) if fields else wide[1]
    found = pa.ipc.open_file(inline / "out.arrow").read_all()
    assert all(found[name].equals(expected[name]) for name in expected.column_names)
    share, requests = sum(server.sent) / len(data), len(server.requests)
    print(f"{store} {name} {fields}: {share:.3f} of the file, {requests} requests")
    assert share < (0.2 if fields else 1.3)
    assert requests <= (70 if fields else 500 if "npz" in name else 150)
    # Connections are kept, but how many obstore opens varies from run to run.
    assert len(server.connections) <= (8 if store == "s3" else 4)


def test_any_reads_give_the_right_bytes_and_waste_little(seeds, monkeypatch):
    monkeypatch.setattr(read_ahead, "_CACHE_BYTES", 1 << 20)
    data = random.Random(0).randbytes(4 << 20)
    for seed in seeds(20):
        draw, fetched, read = random.Random(seed), [], 0

        def fetch(start, stop, fetched=fetched):
            fetched.append(stop - start)
            return data[start:stop]

        entry, cache = Entry("a", "file", len(data)), read_ahead.BlockCache()
        reader = read_ahead.RangeReader(entry, fetch, cache)
        offsets = [draw.randrange(len(data)) for _ in range(draw.randint(1, 40))]
        for _ in range(500):
            run, size = draw.randrange(len(offsets)), 2 ** draw.randrange(17)
            part = reader.read_at(offsets[run], size)
            assert 0 < len(part) <= size and data.startswith(part, offsets[run])
            read += len(part)
            offsets[run] = (offsets[run] + len(part) + draw.choice([0, 0, 0, 9999])) % len(data)
        assert sum(fetched) <= 1.2 * read + 200_000
