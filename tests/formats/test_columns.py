"""Batches that stay columns give the bytes and the errors that rows give."""

import random
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.formats.arrow import flat, flat_store, parquet_writing
from dscli.formats.arrow.columns import to_values
from dscli.formats.arrow.huggingface import types_with_features
from dscli.formats.arrow.taking import Taker
from dscli.formats.arrow.validation import validate_batch
from dscli.formats.csv.batches import CsvBatch
from dscli.kernel import print_json_line
from dscli.reading.fetch import Fetcher

from support.workdir import ok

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
    monkeypatch.setattr(flat, "_LEAST_BYTES", 0)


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
        patch.delattr(Fetcher, "gives_columns")
        assert outcome(inline, line) == as_columns, line
    return as_columns[0].code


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
            with pa.ipc.new_file(name, table.schema) as writer:
                writer.write_table(table, size)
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


def test_a_join_of_columns_is_that_of_rows(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    monkeypatch.setattr(flat_store, "_WINDOW", 700)
    Path("out").mkdir()
    codes, joined = set(), counting(monkeypatch, flat.FlatBatch, "beside")
    for seed in seeds(60):
        rng = random.Random(seed)
        pq.write_table(random_table(rng), "a.parquet", row_group_size=1403)
        keys = rng.sample(range(3100), 3100)
        strangers = rng.choice([[None], range(-(10**9), 0), range(-(10**9), 0)])
        for _ in range(rng.choice([0, 0, 0, 1, 400])):
            keys[rng.randrange(len(keys))] = rng.choice(strangers)
        keys[-1] = rng.choice([keys[-1]] * 5 + [keys[0]])
        key = pa.array(keys).cast(rng.choice(["int64", "int64", "float64", "float64", "string"]))
        others = {f"r{at}": random_column(rng, len(keys)) for at in range(rng.randrange(5))}
        pq.write_table(pa.table({"n": key, **others}), "b.parquet", row_group_size=1000)
        how = rng.choice(["strict", "inner", "left", "inner --many", "left --memory 200kB", "anti"])
        line = f"join a.parquet b.parquet --on n --how {how} {rng.choice(OUTPUTS)}"
        codes.add(code_either_way(inline, line, rng, monkeypatch))
    assert {0, 1, 4} <= codes and len(joined) > 30


CELLS = {
    "whole": ["0", "-0", "7", "-12", "123456789012345", "9007199254740993", "1234567890123456789"],
    "real": ["0.5", "-0.0", "3", "499.99", "1e3", "0.1234567890123456789", "123456789012.125"],
    "huge": ["1.5", "1e999", "9007199254740993", "18446744073709551615"],
    "text": ["a", '"b,c"', '"d""e"', '""', "é", '"f\ng"', "h" * 70, 'i"j'],
    "bool": ["true", "False"],
}


def test_csv_as_columns_is_csv_as_rows(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    monkeypatch.setattr("dscli.writing.writer.BATCH_BYTES", 2)
    monkeypatch.setattr("dscli.nodes.stream.BATCH_BYTES", 1 << 14)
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
    kept = counting(monkeypatch, flat_store.FlatStore, "kept")
    ok("shuffle", "a.parquet", "-o", "b.parquet")
    assert all(kept) and sum(map(len, kept)) == 5100
    assert table != (shuffled := pq.read_table("b.parquet")) and shuffled.sort_by("n") == table


def test_cells_are_taken_as_pyarrow_takes_them(seeds):
    for seed in seeds(60):
        rng = random.Random(seed)
        (whole,) = random_table(rng, 900).to_batches()
        cuts = sorted(rng.choices(range(900), k=rng.randint(2, 6)))
        chunks = [whole[start:stop] for start, stop in pairwise([*cuts, 900])]
        positions = np.array(rng.choices(range(900 - cuts[0]), k=rng.choice([0, 1, 500])), "i8")
        taken, wanted = Taker(chunks)(positions.data), whole.take(positions + cuts[0])
        taken.validate(full=True)
        for own, other in zip(taken.columns, wanted.columns, strict=True):
            bits = f"uint{own.type.bit_width}" if pa.types.is_floating(own.type) else own.type
            assert own.view(bits) == other.view(bits)
        with pytest.raises(ValueError, match="out of range"):
            Taker(chunks)(np.array([900 - cuts[0]]).data)


def test_columns_know_the_size_of_their_rows(seeds):
    found = 0
    for seed in seeds(30):
        rng = random.Random(seed)
        (batch,) = random_table(rng, 600).slice(rng.randrange(20)).to_batches()
        columns_type = types_with_features(batch.schema)[1]
        (rows,), (columns,) = (to_values([batch], columns_type, 0, 9, on) for on in (False, True))
        if isinstance(columns, flat.FlatBatch):
            found += 1
            assert columns.labels["size"].tolist() == list(map(len, rows.to_list()))
            assert bytes(columns[3::2].rows().packed()) == bytes(rows[3::2].packed())
            assert bytes(columns.json_lines().packed()) == bytes(print_json_line()(rows).packed())
            assert columns.count_within(9000, 32) == rows.count_within(9000, 32)
    assert found > 20


def test_a_filter_packs_only_the_fields_that_it_names(monkeypatch):
    table = pa.table({"n": np.arange(5000), "text": ["words"] * 5000})
    pq.write_table(table, "a.parquet")
    asked, packed = [], flat.FlatTable.packed
    monkeypatch.setattr(
        flat.FlatTable, "packed", lambda *given: asked.append(given[-1]) or packed(*given)
    )
    ok("filter", "a.parquet", "--where", "n >= 1000", "-o", "b.parquet")
    assert ok("count", "b.parquet").text == "4000\n"
    assert set(asked) == {("n",)}
    assert pq.read_table("b.parquet") == table.slice(1000)
    assert next(iter(dscli.read("a.parquet").filter("n > 6"))) == {"n": 7, "text": "words"}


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
