"""Batches that stay columns give the bytes and the errors that rows give."""

import json
import random
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.batch.batches import packed
from dscli.batch.columns import Columns, as_rows
from dscli.formats.arrow import columns as arrow_columns
from dscli.formats.arrow import parquet_writing
from dscli.formats.arrow.columns import ArrowBatch, Layout, to_values
from dscli.formats.arrow.huggingface import types_with_features
from dscli.formats.arrow.taking import Taker
from dscli.formats.arrow.validation import validate_batch
from dscli.formats.csv.batches import CsvBatch
from dscli.kernel import keep_fields, print_json_line, to_python
from dscli.reading.fetch import Fetcher

from support import typed_columns
from support.workdir import ok, run

NUMBERS = ["int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
TEXTS = ["string", "large_string", "binary", "large_binary"]
TIMES = [pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("s"), pa.date32()]
TIMES += [pa.time64("us"), pa.duration("ms")]
TESTS = [
    "n % 3",
    "n % 50 == 0",
    "n < 0",
    "True",
    "c0 is None",
    "n % 2 and c0 is not None",
    "1 / (n - 2111) != 5",  # a fault, after sound records
    "n % 2 and n % (n - 1501) > -1",
    'matches("1.*7", str(n))',
    "nn > 0",
]
OUTPUTS = [
    "-o out/a.parquet",
    "-o out/a.parquet",
    "-o out/a.parquet --shard-size 60kB",
    "-o out/a.parquet --shard-records 777",
    "-o out/a.parquet --shards 3",
    "-o out/a.parquet --float32",
    "then take 1000 -o out/a.parquet",
    "then sort --by c0 -o out/a.parquet",
    "then sort --by c0,n --reverse then filter --where n%7 -o out/a.parquet --shard-size 60kB",
    "then sort --by c0 --memory 300kB",
    "then shuffle --seed -3 -o out/a.parquet --shard-size 60kB",
    "then shuffle then filter --where '1 / (n - 700)' -o out/a.parquet",
    "then shuffle then repeat --times 2 then shuffle --memory 500kB -o out/a.arrow",
    "then shuffle then sort --by c0",
    "then shuffle then dedup --by c0 -o out/a.parquet",
    "then dedup --by n,c0 --memory 100kB -o out/a.parquet",
    "then count",
    "-o out/a.arrow",
    "",
]


@pytest.fixture(autouse=True)
def small_columns(monkeypatch):
    monkeypatch.setattr(arrow_columns, "_LEAST_BYTES", 0)


def random_column(rng, count):
    numbers = np.random.default_rng(rng.getrandbits(32))
    mask = numbers.random(count) < rng.choice([0, 0, 0.1, 0.9])
    kind = rng.choice([*NUMBERS, *TEXTS, *TEXTS, *TIMES, "bool"])
    if kind in TEXTS:
        letters = rng.choice(["ab", "aé\0😀"])
        longest = rng.choice([3, 70, 200])
        texts = ["".join(rng.choices(letters, k=rng.randrange(longest))) for _ in range(300)]
        return pa.array(rng.choices(texts, k=count), kind, mask=mask)
    if kind == "bool":
        return pa.array(numbers.random(count) < 0.5, mask=mask)
    if kind in TIMES:
        return pa.array(numbers.integers(0, 9999, count, f"i{kind.byte_width}"), mask=mask).view(
            kind
        )
    bits = rng.randbytes(count * np.dtype(kind).itemsize)  # every NaN too
    return pa.array(np.frombuffer(bits, kind), mask=mask)


def random_nested(rng, count, depth=3):
    """Any level may be a slice, and have nulls with values under them."""
    skip = rng.choice([0, 0, 3])
    count += skip
    numbers = np.random.default_rng(rng.getrandbits(32))
    gaps = numbers.random(count) < rng.choice([0, 0, 0.02, 0.5])
    valid = pa.array(~gaps).buffers()[1]
    kind = rng.choice(["leaf", "any", *["struct", "list", "list", "fixed"] * bool(depth)])
    if kind == "leaf":
        return random_column(rng, count)[skip:]
    if kind == "any":
        stored = rng.choice(rng.choice([typed_columns.ARROW_LEAVES, typed_columns.ARROW_NESTED]))
        few = typed_columns.random_column(rng, stored, gaps.any(), 23)
        return pa.concat_arrays([few] * (count // 23 + 1))[skip:count]
    if kind == "struct":
        parts = [random_nested(rng, count, depth - 1) for _ in range(rng.randint(1, 3))]
        stored = pa.struct(random_field(rng, "é" * at + "k", of) for at, of in enumerate(parts))
        return pa.Array.from_buffers(stored, count, [valid], children=parts)[skip:]
    size = rng.randint(1, 3)
    lengths = numbers.integers(0, 4, count) if kind == "list" else np.full(count, size)
    if kind == "list" and rng.random() < 0.7:
        lengths[gaps] = 0
    items = random_nested(rng, int(lengths.sum()), depth - 1)
    item, ends = random_field(rng, "item", items), np.append(0, lengths).cumsum()
    stored, buffers = pa.list_(item, size), [valid]
    if kind == "list":
        stored, width = rng.choice([(pa.list_(item), "i4"), (pa.large_list(item), "i8")])
        buffers.append(pa.py_buffer(ends.astype(width)))
    return pa.Array.from_buffers(stored, count, buffers, children=[items])[skip:]


def random_field(rng, name, array):
    may_be_null = array.null_count or pa.types.is_null(array.type) or "run_end" in str(array.type)
    return pa.field(name, array.type, bool(may_be_null) or rng.random() < 0.8)


def nested_table(rng, count):
    arrays = {f"c{at}": random_nested(rng, count) for at in range(rng.randint(1, 2))}
    return pa.table({**arrays, "n": np.arange(count)})


def write_arrow(table, name, size):
    with pa.ipc.new_file(name, table.schema) as writer:
        writer.write_table(table, size)


def random_table(rng, count=3000):
    columns = {f"c{at}": random_column(rng, count) for at in range(rng.randint(1, 4))}
    columns["é" * rng.choice([1, 13, 14, 40])] = random_column(rng, count)
    table = pa.table({**columns, "n": np.arange(count)})
    fields = [
        field.with_nullable(bool(column.null_count) or rng.random() < 0.7)
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    return pa.table(table.columns, pa.schema(fields))


def outcome(inline, line):
    result = inline(line, code=None)
    files = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    for name in files:
        Path("out", name).unlink()
    if result.code:  # how far earlier stages got, and so what they noted, depends on the threads
        result = replace(result, stderr=result.stderr[result.stderr.index("dscli: error") :])
    return result, files


def code_either_way(inline, line, rng, monkeypatch):
    as_columns = outcome(inline, f"{line} --threads {rng.choice([1, 3])}")
    with monkeypatch.context() as patch:
        patch.setattr(Fetcher, "_read", lambda *given, read=Fetcher._read: packed(read(*given)))
        assert outcome(inline, line) == as_columns, line
    return as_columns[0].code


@pytest.mark.slow
def test_columns_and_rows_give_the_same(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    Path("out").mkdir()
    codes = set()
    for seed in seeds(120):
        rng = random.Random(seed)
        table, name, size = random_table(rng), rng.choice(["a.parquet", "a.arrow"]), 1403
        if name == "a.parquet":
            pq.write_table(table, name, row_group_size=size)
        else:
            write_arrow(table, name, size)
        tests = " ".join(f"--where '{test}'" for test in rng.sample(TESTS, rng.randint(0, 2)))
        inputs = rng.choice([name, name, f"{name} {name}", f"{name} {name} --cycle-length 2"])
        line = f"{'filter' if tests else 'concat'} {inputs} {tests} {rng.choice(OUTPUTS)}"
        codes.add(code_either_way(inline, line, rng, monkeypatch))
    assert {0, 2, 4} <= codes


def counting(monkeypatch, owner, name):
    """Gives the results of a method, as they come."""
    results, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: results.append(method(*given)) or results[-1])
    return results


@pytest.mark.slow
def test_nested_columns_and_rows_give_the_same(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    monkeypatch.setattr(parquet_writing, "_SAMPLE", 16)
    monkeypatch.setattr(arrow_columns, "_WINDOW", 700)
    Path("out").mkdir()
    converted = counting(monkeypatch, parquet_writing, "_converted")
    for seed in seeds(80):
        rng = random.Random(seed)
        write_arrow(nested_table(rng, 1600), name := "a.arrow", 500)
        if rng.random() < 0.5 and not inline("concat a.arrow -o a.parquet --force", code=None).code:
            name = "a.parquet"
            if rng.random() < 0.5:  # as another program would write it
                pq.write_table(pq.read_table(name).replace_schema_metadata(), name, 700)
        command = rng.choice([f"concat {name}", f"filter {name} --where '{rng.choice(TESTS)}'"])
        code_either_way(inline, f"{command} {rng.choice(OUTPUTS)}", rng, monkeypatch)
    assert sum(isinstance(each, Columns) for each in converted) > len(converted) / 2


def corpus(count):
    """With the features that `datasets` would give it."""
    rng = random.Random(0)
    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pictures = [{"bytes": rng.randbytes(40_000), "path": f"{n}.jpg"} for n in range(count)]
    arrays = {
        "n": np.arange(count),
        "image": pa.array([None, *pictures[1:]], image),
        "tokens": [list(range(rng.randrange(99))) for _ in range(count)],
        "chat": [[{"role": "user", "content": "é" * n}] * (n % 3) for n in range(count)],
        "source": pa.array(rng.choices("ab", k=count)).dictionary_encode(),
    }
    features = {"info": {"features": {"image": {"_type": "Image"}}}}
    return pa.table(arrays, metadata={"huggingface": json.dumps(features)})


@pytest.mark.parametrize(
    "command", ["shuffle a.parquet", "sort a.parquet --by source", "filter a.parquet --where n%3"]
)
def test_a_corpus_of_few_large_records_is_never_packed_whole(inline, monkeypatch, command):
    monkeypatch.setattr(arrow_columns, "_LEAST_BYTES", 1 << 14)
    pq.write_table(table := corpus(60), "a.parquet", row_group_size=20)
    Path("out").mkdir()
    line = f"{command} -o out/a.parquet --shard-size 1MB"
    assert code_either_way(inline, line, random.Random(0), monkeypatch) == 0
    packed = counting(monkeypatch, Layout, "pack")
    inline(f"{command} -o b.parquet")
    assert sum(rows.nbytes for rows in packed) < 4000
    written = pq.read_table("b.parquet").sort_by("n")
    assert len(written) >= 40 and written.to_pylist() == table.take(written["n"]).to_pylist()


@pytest.mark.parametrize("damage", ["json", "unit", "length"])
def test_a_column_that_cannot_be_packed_fails_though_no_step_reads_it(inline, damage):
    record, cast, last = {
        "json": ([1, "a"], "json", "{"),
        "unit": ("2020-01-01T00:00:00", "timestamp[s]", 1),
        "length": ([1, 2], "int64[2]", [1]),
    }[damage]
    Path("a.jsonl").write_text(f"{json.dumps({'x': record})}\n" * 500)
    inline(f"concat a.jsonl --cast x={cast} -o a.parquet")
    tags = pq.read_metadata("a.parquet").metadata
    column = pq.read_table("a.parquet")["x"].combine_chunks()
    column = column.cast(pa.large_list(pa.int64())) if damage == "length" else column
    table = pa.table({"x": pa.concat_arrays([column, pa.array([last], column.type)])})
    with pq.ParquetWriter("b.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(tags)
    assert "b.parquet: record " in inline("filter b.parquet --where False", code=3).stderr


def test_an_enum_that_is_no_text_fails_though_no_step_reads_it(inline):
    words = pa.array([b"word"] * 500 + [b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"x": words}), "a.parquet", store_schema=False)
    # In the footer, the converted type UTF8 and the logical type STRING become ENUM.
    text, enum = b"\x01x\x25\x00\x4c\x1c", b"\x01x\x25\x08\x4c\x4c"
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(text, enum))
    assert pq.read_metadata("a.parquet").schema.column(0).logical_type.type == "ENUM"
    assert "UTF8" in inline("filter a.parquet --where False", code=3).stderr


@pytest.mark.slow
def test_a_join_of_columns_is_that_of_rows(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    monkeypatch.setattr(arrow_columns, "_WINDOW", 700)
    Path("out").mkdir()
    codes, joined = set(), counting(monkeypatch, ArrowBatch, "beside")
    for seed in seeds(60):
        rng = random.Random(seed)
        pq.write_table(random_table(rng), "a.parquet", row_group_size=1403)
        keys = rng.sample(range(3100), 3100)
        strangers = rng.choice([[None], range(-(10**9), 0), range(-(10**9), 0)])
        for _ in range(rng.choice([0, 0, 0, 1, 400])):
            keys[rng.randrange(len(keys))] = rng.choice(strangers)
        keys[-1] = rng.choice([keys[-1]] * 5 + [keys[0]])
        key = pa.array(keys).cast(rng.choice(["int64", "int64", "float64", "float64", "string"]))
        make = rng.choice([random_column, random_column, random_nested])
        others = {f"r{at}": make(rng, len(keys)) for at in range(rng.randrange(5))}
        write_arrow(pa.table({"n": key, **others}), "b.arrow", 1000)
        how = rng.choice(["strict", "inner", "left", "inner --many", "left --memory 200kB", "anti"])
        line = f"join a.parquet b.arrow --on n --how {how} {rng.choice(OUTPUTS)}"
        codes.add(code_either_way(inline, line, rng, monkeypatch))
    assert {0, 1, 4} <= codes and len(joined) > 30


def test_a_join_on_a_nested_key_keeps_the_rest_of_its_struct(inline):
    ids = range(600)
    pq.write_table(pa.table({"id": ids, "text": [f"t{n}" for n in ids]}), "a.parquet")
    pq.write_table(pa.table({"m": [{"id": n, "score": -n} for n in reversed(ids)]}), "b.parquet")
    inline("join a.parquet b.parquet --on id=m/id -o c.parquet")
    expected = [{"id": n, "text": f"t{n}", "m": {"score": -n}} for n in ids]
    assert pq.read_table("c.parquet").to_pylist() == expected


CELLS = {
    "whole": ["0", "-0", "7", "-12", "123456789012345", "9007199254740993", "1234567890123456789"],
    "real": ["0.5", "-0.0", "3", "499.99", "1e3", "0.1234567890123456789", "123456789012.125"],
    "huge": ["1.5", "1e999", "9007199254740993", "18446744073709551615"],
    "text": ["a", '"b,c"', '"d""e"', '""', "é", '"f\ng"', "h" * 70, 'i"j'],
    "bool": ["true", "False"],
}


@pytest.mark.slow
def test_csv_as_columns_is_csv_as_rows(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    monkeypatch.setattr("dscli.writing.writer.BATCH_BYTES", 2)
    monkeypatch.setattr("dscli.runtime.settings.BATCH_BYTES", 1 << 14)
    Path("out").mkdir()
    built = counting(monkeypatch, CsvBatch, "built")
    for seed in seeds(50):
        rng = random.Random(seed)
        kinds = rng.choices(list(CELLS), [3, 3, 1, 3, 0.5], k=rng.randint(1, 3))
        columns = [rng.sample(CELLS[kind], 2) + [""] * rng.randrange(2) for kind in kinds]
        rows = [[*map(rng.choice, columns), str(n)] for n in range(3000)]
        rows[rng.randrange(3000)][0] = rng.choice([*CELLS[kinds[0]], "", "0.5", "1,2"])
        names = [*(f"c{at}" for at in range(len(kinds))), "n"]
        Path("a.csv").write_text("\n".join(map(",".join, [names, *rows])))
        command = rng.choice(["concat a.csv"] * 2 + [f"filter a.csv --where '{rng.choice(TESTS)}'"])
        output = rng.choice(OUTPUTS[:6] * 4 + OUTPUTS)
        code_either_way(inline, f"{command} {output}", rng, monkeypatch)
    assert sum(map(bool, built)) > 30 and not all(built)


def test_a_shuffle_holds_columns_and_a_few_short_batches(monkeypatch):
    table = pa.table({"n": np.arange(5100), "text": list(map(str, range(5100)))})
    pq.write_table(table, "a.parquet", row_group_size=1000)
    kept = counting(monkeypatch, arrow_columns.ArrowStore, "kept")
    ok("shuffle", "a.parquet", "-o", "b.parquet")
    assert all(kept) and sum(map(len, kept)) == 5100
    assert table != (shuffled := pq.read_table("b.parquet")) and shuffled.sort_by("n") == table


def test_cells_are_taken_as_pyarrow_takes_them(seeds):
    for seed in seeds(100):
        rng = random.Random(seed)
        (batch,) = rng.choice([random_table, nested_table])(rng, 900).to_batches()
        layout = Layout(types_with_features(batch.schema)[1])
        whole, cuts = layout.plain(batch), sorted(rng.choices(range(900), k=rng.randint(2, 6)))
        spans = [slice(*ends) for ends in pairwise([*cuts, 900])]
        take = Taker([[array[span] for span in spans] for array in whole.columns])
        positions = np.array(rng.choices(range(900 - cuts[0]), k=rng.choice([0, 1, 500])), "i8")
        taken, wanted = layout.batch(take(positions)), whole.take(positions + cuts[0])
        taken.validate(full=True)
        assert taken.schema.types == wanted.schema.types
        assert layout.pack(taken, 0, 0).packed() == layout.pack(wanted, 0, 0).packed()  # with NaN
        with pytest.raises(ValueError, match="out of range"):
            take(np.array([900 - cuts[0]]))


@pytest.mark.slow
def test_columns_stand_for_their_rows(seeds):
    for seed in seeds(200):
        rng = random.Random(seed)
        make = rng.choice([random_table, nested_table, nested_table])
        (batch,) = make(rng, 90).slice(rng.randrange(20)).to_batches()
        columns_type = types_with_features(batch.schema)[1]
        (columns,), layout = to_values([batch], columns_type, 0, 9), Layout(columns_type)
        rows = layout.pack(layout.plain(batch), 0, 9)
        where = slice(rng.randrange(9), rng.randrange(50, 90), rng.choice([1, 1, 2]))
        rows, columns = rows[where], columns[where]
        assert columns.measured().labels["size"].tolist() == list(map(len, rows.to_list()))
        assert columns.count_within(900, 32) == rows.count_within(900, 32)
        assert columns.rows().packed() == rows.packed()
        assert columns.json_lines().packed() == print_json_line()(rows).packed()
        assert columns.chosen(rows[1::3]).rows().packed() == rows[1::3].packed()
        names = rng.sample(batch.schema.names, rng.randrange(3))
        assert as_rows(columns.selected(names)).packed() == keep_fields(names)(rows).packed()
        assert to_python(columns.rows(())) == [{}] * len(rows)


def test_a_filter_packs_only_the_fields_that_it_names(monkeypatch):
    table = pa.table({"n": np.arange(5000), "text": ["words"] * 5000})
    pq.write_table(table, "a.parquet")
    packed = counting(monkeypatch, Layout, "pack")
    ok("filter", "a.parquet", "--where", "n >= 1000", "-o", "b.parquet")
    assert ok("count", "b.parquet").text == "4000\n"
    assert {tuple(to_python(rows[:1])[0]) for rows in packed} == {("n",)}
    assert pq.read_table("b.parquet") == table.slice(1000)
    assert next(iter(dscli.read("a.parquet").filter("n > 6"))) == {"n": 7, "text": "words"}


@pytest.mark.parametrize(
    "test, is_hollow",
    [
        ("c is not None and len(c) > 1", False),
        ("n % 7 and len(c) == 2", True),
        ("n % 7 and len(c) > 1 and c[0]['role'] == '1'", False),
        ("n % 7 and len(t) > len(c)", True),
        ("len(c) >= 0", True),  # a fault, after sound records
    ],
)
def test_a_list_that_is_only_counted_is_not_packed(inline, monkeypatch, test, is_hollow):
    chats = [[{"role": str(n % 2)}] * (n % 4) if n % 7 or not n else None for n in range(3000)]
    tokens = [[0] * (n % 3) for n in range(3000)]
    pq.write_table(pa.table({"n": range(3000), "c": chats, "t": tokens}), "a.parquet")
    ok("concat", "a.parquet", "-o", "a.jsonl")
    hollow = counting(monkeypatch, arrow_columns, "hollow")
    columns, rows = (
        run("take", name, "--skip", 1, "then", "filter", "--where", test)
        for name in ("a.parquet", "a.jsonl")
    )
    assert columns.records and (columns.code, columns.stdout) == (rows.code, rows.stdout)
    assert bool(hollow) == is_hollow


def test_long_columns_are_refused_as_pyarrow_refuses_them():
    def verdict(validate, batch):
        try:
            validate(batch)
        except pa.ArrowInvalid as error:
            return str(error)

    rng, refused = random.Random(0), 0
    for _ in range(300):
        kind, count = rng.choice(TEXTS), 1100
        offsets = np.arange(0, 3 * count + 1, 3, dtype="i8" if "large" in kind else "i4")
        data, valid = bytearray(b"abc" * count), bytearray(b"\xfe" + b"\xff" * (count // 8))
        buffers = list(map(pa.py_buffer, [valid, offsets, data]))
        array = pa.Array.from_buffers(pa.type_for_alias(kind), count, buffers, 1)
        batch, at = pa.record_batch({"x": array[rng.choice([0, 9]) :]}), rng.randrange(1, count)
        if (damage := rng.randrange(4)) == 1:
            offsets[at] = rng.choice([-1, 0, 9999])
        elif damage == 2:
            data[3 * at : 3 * at + 2] = rng.choice([b"\xff\xff", "é".encode()])
        elif damage == 3:
            valid[at // 8] = 0
        wanted = verdict(lambda batch: batch.validate(full=True), batch)
        assert verdict(validate_batch, batch) == wanted
        refused += wanted is not None
    assert 80 < refused < 200
