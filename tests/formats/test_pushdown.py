"""Readers leave out columns and row groups, and no answer or error changes."""

import random
from math import inf, nan
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli import kernel
from dscli.batch.batches import packed
from dscli.batch.pushdown import Pushdown
from dscli.expressions import compile_expression
from dscli.expressions.pushdown import predicate_of
from dscli.layouts.slices import FileSlice
from dscli.reading.config import ReadConfig
from dscli.reading.input_types import unify_inputs
from dscli.reading.pieces import measured, pieces_of, placed, read_piece
from dscli.reading.reader import open_inputs
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings

from support.generate import mutated
from support.workdir import ok, run

BIG, DAY = 2**53, 86_400 * 10**6
COLUMNS = {
    "i": (pa.int64(), [-(2**63), -BIG - 1, -1, 0, 1, 2, BIG, BIG + 1, BIG + 2, 2**63 - 1]),
    "u": (pa.uint64(), [0, 1, BIG + 1, 2**63 - 1, 2**63, 2**64 - 1]),
    "w": (pa.uint32(), [0, 1, 2**24 + 1, 2**31, 2**32 - 1]),
    "d": (pa.float64(), [-inf, -1.5, -0.0, 0.0, 0.1, 1.0, 2.0**53, 2.0**63, 1e23, inf, nan]),
    "f": (pa.float32(), [-inf, -0.0, 0.0, 0.1, 0.3, 1.0, 2.0**24, 3e38, nan]),
    "s": (pa.string(), ["", "A", "a", "ab", "a" * 300, "z", "é", "\uffff", "😀"]),
    "b": (pa.bool_(), [False, True]),
    "t": (pa.timestamp("us"), [-DAY, 0, 1, DAY, 2 * DAY]),
    "z": (pa.timestamp("ms", "Europe/Paris"), [-1, 0, 1, DAY // 1000]),
    "day": (pa.date32(), [-1, 0, 1, 2]),
}
NUMBERS = [0.1, 0.5, -0.0, True, 2.0**53, 2.0**63, 2.0**64, 2**24 + 1, BIG + 1, 10**23, 1e39]
TIMES = ["1970-01-01", "1970-01-02T00:00", "1970-01-01T01:00+01:00", "1970-01-01T00:00:00.0000005"]


def random_table(rng, groups):
    """Each group has a few neighbouring values of each column, so that its bounds are narrow."""

    def cells(values):
        start = rng.randrange(len(values))
        near = values[start : start + rng.randint(1, 3)]
        near += [None] * (rng.random() < 0.15) + values[-1:] * (rng.random() < 0.15)
        return rng.choices(near, k=3)

    columns = {
        name: pa.array([cell for _ in range(groups) for cell in cells(values)], kind)
        for name, (kind, values) in COLUMNS.items()
    }
    return pa.table({"n": range(3 * groups), **columns})


def random_test(rng, names, depth):
    name = rng.choice(names)

    def constant():
        others = TIMES if name in ("t", "z", "day") else [] if name == "s" else NUMBERS
        odd = [None, "a", True, [1]] if rng.random() < 0.05 else []
        value = rng.choice(odd or rng.choice([COLUMNS[name][1], others or COLUMNS[name][1]]))
        return repr(value).replace("inf", "1e999").replace("nan", "0")

    def link():
        return rng.choice(["<", "<=", ">", ">=", "==", "==", "!="])

    if depth and rng.random() < 0.6:
        a, b = (random_test(rng, names, depth - 1) for _ in range(2))
        return rng.choice([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
    test = rng.choice(
        [
            *[f"{name} {link()} {constant()}", f"{constant()} {link()} {name}"] * 3,
            f"{constant()} {link()} {name} {link()} {constant()}",
            f"{name} {rng.choice(['in', 'not in'])} [{constant()}, {constant()}]",
            f"{name} is {rng.choice(['', 'not '])}None",
            rng.choice([name, f"{name} in range(1, {BIG + 1})", "1 // (n - 7) < 1"]),
        ]
    )
    return f"({name} is not None and {test})" if rng.random() < 0.4 else f"({test})"


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_skipping_changes_no_answer_and_no_error(seeds, writer):
    for seed in seeds(8):
        rng = random.Random(f"{writer} {seed}")
        table = random_table(rng, 6)
        Path("plain").mkdir(exist_ok=True)
        pq.write_table(table, "plain/t.parquet", row_group_size=3, write_statistics=False)
        if writer == "polars":
            pl.from_arrow(table).write_parquet("t.parquet", row_group_size=3)
        else:
            pq.write_table(table, "t.parquet", row_group_size=3)
        for _ in range(12):
            names = rng.sample(list(COLUMNS), rng.randint(1, 2))
            tests = [random_test(rng, names, rng.randint(0, 2)) for _ in range(rng.randint(1, 2))]
            where = [word for test in tests for word in ("--where", test)]
            found, wanted = (run("filter", f"{at}t.parquet", *where) for at in ("", "plain/"))
            wanted.stderr = wanted.stderr.replace("plain/", "")
            assert found == wanted, (seed, tests)


def opened(path):
    files = list(open_inputs([path], ReadConfig(), ReadOptions(), Settings()).files.values())
    types = unify_inputs([file.input_type() for file in files], ReadOptions(), Settings())
    return [file.unified(types, ReadOptions()) for file in files] if files[1:] else files


def pushed(file, *tests, fields=None):
    predicates = (predicate_of(compile_expression(test), file.content.schema) for test in tests)
    return Pushdown(fields, tuple(filter(None, predicates)))


def read(file, pushdown, wanted=None, room=0):
    wanted = wanted or FileSlice(file.file)
    options = {"keep": False, "check": True, "capped": False, "room": room}
    return file.read(wanted, 1 << 20, pushdown=pushdown, **options)


def by_index(batches):
    return {
        rows.origin(at)[1]: record
        for rows in packed(batches)
        for at, record in enumerate(kernel.to_python(rows))
    }


GROUPS = pa.table(
    {
        "id": range(8),
        "gaps": [0, 1, 2, None, None, None, 6, 7],
        "big": pa.array([BIG + at for at in range(4)] + [2**63] * 4, pa.uint64()),
        "real": pa.array([0.1, 0.1, 0.2, nan, 0.3, 0.4, -0.0, 0.0], pa.float32()),
        "text": list("aabbzzéé"),
        "flag": [True, True, False, False] * 2,
        "when": pa.array([DAY * at for at in range(8)], pa.timestamp("us")),
        "day": pa.array(range(8), pa.date32()),
    }
)


@pytest.mark.parametrize("room", [0, 1 << 27])
@pytest.mark.parametrize(
    ("tests", "groups"),
    [
        (["2 <= id < 6"], [1, 2]),
        (["id in range(2, 4)"], [1]),
        (["id in (0, 7)"], [0, 3]),
        (["not (id < 6 or id > 7)"], [3]),
        (["id > 1", "id < 4"], [1]),
        (["id > 99"], []),
        (["gaps > 5"], [1, 2, 3]),
        (["gaps == 7"], [3]),
        (["gaps is None"], [1, 2]),
        (["gaps is not None and gaps > 5"], [3]),
        (["gaps >= 0", "id > 5"], [1, 2, 3]),
        (["id < 2 and len(text) > 1"], [0]),
        (["len(text) > 1 and id < 2"], [0, 1, 2, 3]),
        (["id == 'a'"], [0, 1, 2, 3]),
        ([f"big == {BIG + 2}"], [1]),
        ([f"big > {float(BIG)}", f"big < {2**63}"], [0, 1]),
        (["real == 0.1"], [0]),
        (["real > 0.35"], [2]),
        (["not real < 9"], [0, 1, 2, 3]),
        (["text > 'z'"], [3]),
        (["not flag"], [1, 3]),
        (["when >= '1970-01-07'"], [3]),
        (["when >= '1970-01-07T00:00Z'"], [0, 1, 2, 3]),
        (["day < '1970-01-03'"], [0]),
    ],
)
def test_the_row_groups_that_are_read(tests, groups, room):
    pq.write_table(GROUPS, "t.parquet", row_group_size=2)
    (file,) = opened("t.parquet")
    found = by_index(read(file, pushed(file, *tests, fields=("id",)), room=room))
    assert found == {at: {"id": at} for at in range(8) if at // 2 in groups}


def test_the_statistics_of_other_writers_are_used():
    table = pa.table({"id": range(4096), "text": [f"{at:04}" for at in range(4096)]})
    pl.from_arrow(table).write_parquet("polars.parquet", row_group_size=2048)
    duckdb.from_arrow(table).write_parquet("duckdb.parquet", row_group_size=2048)
    for (file,) in map(opened, ["polars.parquet", "duckdb.parquet"]):
        for test in ("id >= 3000", "text >= '3000'"):
            assert list(by_index(read(file, pushed(file, test)))) == list(range(2048, 4096))


def test_old_statistics_of_text_are_not_trusted():
    pq.write_table(GROUPS, "t.parquet", row_group_size=2)
    path, version = Path("t.parquet"), f"version {pa.cpp_version[:2]}.".encode()
    path.write_bytes(path.read_bytes().replace(version, b"version 10."))
    (file,) = opened("t.parquet")
    assert len(by_index(read(file, pushed(file, "text == 'a'")))) == 8
    assert len(by_index(read(file, pushed(file, "id == 0")))) == 2


def test_a_class_name_stands_for_its_id():
    label = '{"info": {"features": {"id": {"_type": "ClassLabel", "names": ["z", "y", "x"]}}}}'
    table = pa.table({"id": [0, 1, 2]}).replace_schema_metadata({"huggingface": label})
    pq.write_table(table, "t.parquet", row_group_size=1)
    (file,) = opened("t.parquet")
    assert list(by_index(read(file, pushed(file, "id == 'x'")))) == [2]


def test_a_pandas_index_counts_on_past_skipped_groups():
    index = '{"kind": "range", "name": "row", "start": 10, "stop": 26, "step": 2}'
    table = GROUPS.replace_schema_metadata({"pandas": f'{{"index_columns": [{index}]}}'})
    pq.write_table(table, "t.parquet", row_group_size=2)
    (file,) = opened("t.parquet")
    found = by_index(read(file, pushed(file, "id in (2, 7)", fields=("row",))))
    assert found == {at: {"row": 10 + 2 * at} for at in (2, 3, 6, 7)}


def test_a_slice_counts_every_record():
    pq.write_table(GROUPS, "t.parquet", row_group_size=2)
    (file,) = opened("t.parquet")
    found = by_index(read(file, pushed(file, "id > 5"), FileSlice(file.file, skip=3)))
    assert list(found) == [3, 4, 5, 6, 7]


def test_damage_after_skipped_groups_is_named_in_its_place():
    pq.write_table(GROUPS, "t.parquet", row_group_size=2, write_page_checksum=True)
    column = pq.read_metadata("t.parquet").row_group(3).column(0)
    data = bytearray(Path("t.parquet").read_bytes())
    data[column.dictionary_page_offset + column.total_compressed_size - 1] ^= 1
    Path("t.parquet").write_bytes(data)
    (file,) = opened("t.parquet")
    with pytest.raises(DataError) as raised:
        list(read(file, pushed(file, "id > 3")))
    assert raised.value.place == "record 6"
    assert run("count", "t.parquet").code == run("check", "t.parquet").code == 3


def test_a_damaged_footer_is_an_error_or_is_read(seeds):
    pq.write_table(GROUPS, "t.parquet", row_group_size=2, store_schema=False)
    whole = Path("t.parquet").read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    refused = 0
    for seed in seeds(100):
        footer = mutated(random.Random(seed), whole[start:-8], b"\0\x01\x02\x15\x18\x1c\xff")
        size = len(footer).to_bytes(4, "little")
        Path("t.parquet").write_bytes(whole[:start] + footer + size + b"PAR1")
        try:
            (file,) = opened("t.parquet")
            list(read(file, pushed(file, "id > 3 or real > 9 or text == 'a' or day < 0")))
        except DscliError:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.arrows", "t.csv"])
@pytest.mark.parametrize("fields", [(), ("b",), ("c", "a/x")])
def test_only_the_fields_are_read_of_a_file_or_its_pieces(name, fields):
    table = pa.table({"a": range(900), "b": [f"x{at}" for at in range(900)], "c": [0.5] * 900})
    pq.write_table(table, "t.parquet", row_group_size=300)
    for path, start in [("t.arrow", pa.ipc.new_file), ("t.arrows", pa.ipc.new_stream)]:
        with start(path, table.schema) as writer:
            writer.write_table(table, 300)
    pl.from_arrow(table).write_csv("t.csv")
    (file,) = opened(name)
    wanted = dict(enumerate(table.select(sorted(path[0] for path in fields)).to_pylist()))
    assert by_index(read(file, Pushdown(fields))) == wanted
    pieces = pieces_of(file, FileSlice(file.file), 3)
    assert len(pieces) == (0 if name == "t.arrows" else 3)
    for piece in placed(file, pieces, [measured(file, each) for each in pieces]):
        found = by_index(read_piece(file, piece, 1 << 20, None, Pushdown(fields)))
        assert found == {at: wanted[at] for at in range(piece.first, piece.first + piece.records)}


def test_a_piece_skips_row_groups():
    pq.write_table(GROUPS, "t.parquet", row_group_size=2)
    (file,) = opened("t.parquet")
    pieces = placed(file, pieces_of(file, FileSlice(file.file), 2), [(4, 0), (4, 0)])
    found = [read_piece(file, each, 1 << 20, None, pushed(file, "id > 5")) for each in pieces]
    assert [list(by_index(batches)) for batches in found] == [[], [6, 7]]


def test_a_bare_value_is_read_whole():
    ok("cat", "-o", "t.parquet", stdin=b"[1]\n[2]\n")
    (file,) = opened("t.parquet")
    assert by_index(read(file, Pushdown(()))) == {0: [1], 1: [2]}


@pytest.mark.parametrize("keys", [("en", "fr"), (1, 2)])
def test_partitions_are_narrowed_and_keep_their_keys(keys):
    for key in keys:
        Path(f"t/key={key}").mkdir(parents=True)
        pq.write_table(GROUPS, f"t/key={key}/a.parquet", row_group_size=2)
    for key, file in zip(keys, opened("t"), strict=True):
        found = by_index(read(file, pushed(file, "id > 5", fields=("id", "key"))))
        assert found == {at: {"id": at, "key": key} for at in (6, 7)}


def test_inputs_of_unequal_types_are_read_whole():
    pq.write_table(pa.table({"id": pa.array([1], pa.int32()), "x": [1]}), "a.parquet")
    pq.write_table(pa.table({"id": [2], "x": [1]}), "b.parquet")
    file = opened("?.parquet")[0]
    assert by_index(read(file, pushed(file, "id > 5", fields=()))) == {0: {"id": 1, "x": 1}}
