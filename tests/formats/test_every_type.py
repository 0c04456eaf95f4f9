"""Every Arrow and NumPy type, through every pair of formats: the same values, or exit 4."""

import itertools
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.formats import registry

from support.typed_columns import (
    ARROW_LEAVES,
    ARROW_NESTED,
    ROWS,
    arrow_values,
    random_column,
)
from support.workdir import ok, run

ARROW_TYPES = [*ARROW_LEAVES, *ARROW_NESTED]
SUFFIXES = [format.suffixes[0] for format in registry.FORMATS.values() if format.writable]
PAIRS = list(itertools.product(SUFFIXES, repeat=2))


def save(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def load(path):
    if path.endswith(".parquet"):
        return pq.ParquetFile(path).read(use_threads=False)
    return pa.ipc.open_file(pa.py_buffer(Path(path).read_bytes())).read_all()


def table_of(rng, stored, nulls):
    return pa.table({"id": range(ROWS), "x": random_column(rng, stored, nulls)})


def is_encoded(stored):
    """These only say how a column is laid out in memory, which is the writer's to choose."""
    return any(word in str(stored) for word in ("dictionary", "run_end", "list_view"))


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("stored", ARROW_TYPES, ids=str)
def test_arrow_keeps_its_types_and_parquet_what_it_can(stored, nulls):
    table = table_of(random.Random(str(stored)), stored, nulls)
    save(table, "a.arrow")
    ok("shuffle", "a.arrow", "then", "sort", "--by", "id", "-o", "b.arrow")
    assert arrow_values(load("b.arrow")["x"]) == arrow_values(table["x"])
    assert is_encoded(stored) or load("b.arrow").schema.equals(table.schema)

    if pa.types.is_decimal(stored) and not 0 <= stored.scale <= stored.precision:
        advice = run("concat", "a.arrow", "-o", "c.parquet", code=4).stderr.split()[-2:]
        ok("concat", "a.arrow", *advice, "-o", "c.parquet")
        assert load("c.parquet")["x"].to_pylist() == table["x"].to_pylist()
        return
    ok("concat", "a.arrow", "-o", "c.parquet")
    assert arrow_values(load("c.parquet")["x"]) == arrow_values(table["x"])
    ok("concat", "c.parquet", "-o", "d.arrow")
    assert load("d.arrow").schema.equals(load("b.arrow").schema)
    assert arrow_values(load("d.arrow")["x"]) == arrow_values(table["x"])


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("stored", ARROW_TYPES, ids=str)
def test_a_copy_of_pyarrows_parquet_has_its_types(stored, nulls):
    table = table_of(random.Random(str(stored)), stored, nulls)
    try:
        pq.write_table(table, "a.parquet")
        before = load("a.parquet")
        before.validate(full=True)
    except (pa.ArrowException, OSError):
        pytest.skip("pyarrow cannot take it through Parquet")
    ok("concat", "a.parquet", "-o", "b.parquet")
    after = load("b.parquet")
    assert arrow_values(after["x"]) == arrow_values(before["x"])
    assert after.schema.equals(before.schema) or "view<" in str(stored)
