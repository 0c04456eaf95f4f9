"""Every Arrow and NumPy type, through every pair of formats: the same values, or exit 4."""

import random
import re
from collections import defaultdict
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli.formats import registry

from support.typed_columns import (
    ARROW_LEAVES,
    ARROW_NESTED,
    NUMPY_DTYPES,
    ROWS,
    arrow_values,
    random_array,
    random_column,
)
from support.workdir import ok, run

ARROW_TYPES = [*ARROW_LEAVES, *ARROW_NESTED]
LIBRARIES = {"arrayrecord": "array_record"}
FORMATS = [
    format
    for format in registry.FORMATS.values()
    if format.writable and format.suffixes and find_spec(LIBRARIES.get(format.name, "dscli"))
]
SUFFIXES = [format.suffixes[0] for format in FORMATS if not format.one_field]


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


@pytest.mark.mostly_slow(every=7)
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


@pytest.mark.mostly_slow(every=7)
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
    if nulls and re.search("fixed_size_list|fixed_shape", str(stored)):
        # These are stored as plain lists, for older pyarrow's sake, and dscli restores their size.
        ok("concat", "a.parquet", "-o", "a.arrow")
        ok("concat", "b.parquet", "-o", "b.arrow")
        before, after = load("a.arrow"), load("b.arrow")
    assert after.schema.equals(before.schema) or "view<" in str(stored)


class ArrowColumns:
    suffix, types, make = ".arrow", ARROW_TYPES, staticmethod(random_column)

    def save(self, columns, path):
        save(pa.table(columns), path)

    def load(self, path):
        """A tensor's axes are one list in Arrow, and several after a format without tensors."""
        table = load(path)
        found = {name: repr(arrow_values(table[name])) for name in table.column_names}
        tensors = {
            name: re.sub(r"[][]", "", text) for name, text in found.items() if "tensor" in name
        }
        return {**found, **tensors}


class NumpyColumns:
    suffix, types, make = ".npz", NUMPY_DTYPES, staticmethod(random_array)

    def save(self, columns, path):
        np.savez(path, **columns)

    def load(self, path):
        with np.load(path) as archive:
            return {
                name: (each.dtype, each.shape, each.tobytes()) for name, each in archive.items()
            }


def accepted(kind, columns, suffix):
    """The names of the columns that a format takes. It must refuse the others with exit 4."""
    columns = dict(columns)
    while columns:
        kind.save(columns, "few" + kind.suffix)
        result = run("concat", "few" + kind.suffix, "-o", "out" + suffix, "--force")
        if not result.code:
            break
        assert result.code == 4 and "field '" in result.stderr, (suffix, result.stderr)
        del columns[re.search(r"field '(\w+)", result.stderr)[1]]
    return list(columns)


def convert(source, output, schema):
    """JSON has no types, so it is read with those that its records had at first."""
    ok("concat", source, *["--schema", schema] * source.endswith(".jsonl"), "-o", output, "--force")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ArrowColumns(), NumpyColumns()], ids=["arrow", "numpy"])
def test_every_pair_of_formats(kind, seeds):
    for seed in seeds(1):
        rng = random.Random(seed)
        columns = {
            re.sub(r"\W+", "_", f"{each}_{at}") + "_nulls" * nulls: kind.make(rng, each, nulls)
            for at, each in enumerate(kind.types)
            for nulls in (False, True)
        }
        items = list(columns.items())
        taken = {
            suffix: {
                name
                for at in range(0, len(items), 12)
                for name in accepted(kind, items[at : at + 12], suffix)
            }
            for suffix in SUFFIXES
        }
        assert all(len(names) > len(columns) / 2 for names in taken.values())

        routes = defaultdict(list)
        for first, second in product(SUFFIXES, repeat=2):
            both = taken[first] & taken[second]
            routes[tuple(sorted(n for n in both if n + "_nulls" not in both))].append(
                (first, second)
            )
        for names, pairs in routes.items():
            send(kind, {name: columns[name] for name in names}, pairs)


def send(kind, columns, pairs):
    source, back = "source" + kind.suffix, "back" + kind.suffix
    kind.save(columns, source)
    expected = kind.load(source)
    Path("schema.json").write_bytes(ok("inspect", source, "--json").stdout)
    for first in {first for first, _ in pairs}:
        convert(source, "first" + first, "schema.json")
    for first, second in pairs:
        convert("first" + first, "second" + second, "schema.json")
        convert("second" + second, back, "schema.json")
        found, wanted = kind.load(back), expected
        if {first, second} & {".csv", ".tsv"}:
            found, wanted = map(without_empty_objects, (found, wanted))
        assert found == wanted, (first, second)


def without_empty_objects(columns):
    """In CSV an object whose fields are all null is the same cells as a null."""
    return {
        name: re.sub(r"\{('\w+': None(, )?)+\}", "None", str(each))
        for name, each in columns.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "format", [each for each in FORMATS if each.one_field], ids=lambda each: each.name
)
def test_a_format_of_one_list_keeps_its_numbers_or_refuses(format):
    """It has no place for a type, so a time is its count."""
    rng, output, kept = random.Random(0), "b" + format.suffixes[0], 0
    for stored in ARROW_LEAVES:
        items = random_column(rng, stored, nulls=False)
        save(pa.table({"tokens": pa.ListArray.from_arrays([0, 2, ROWS], items)}), "a.arrow")
        if not (code := run("concat", "a.arrow", "-o", output, "--force").code):
            counts = ["--cast", "tokens=int64"] * pa.types.is_temporal(stored)
            assert ok("concat", output).text == ok("concat", "a.arrow", *counts).text, stored
            kept += 1
        assert code in (0, 4), stored
    assert kept
