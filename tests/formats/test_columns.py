"""Batches that stay columns give the bytes and the errors that rows give."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.formats.arrow import flat, parquet_writing
from dscli.formats.arrow.columns import to_values
from dscli.formats.arrow.huggingface import types_with_features
from dscli.formats.csv import survey
from dscli.reading.fetch import Fetcher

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
    "then count",
    "-o out/a.arrow",
    "",
]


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
    return result, files


def test_columns_and_rows_give_the_same(inline, seeds, monkeypatch):
    monkeypatch.setattr(parquet_writing, "_ROW_GROUP_BYTES", 50_000)
    Path("out").mkdir()
    codes = set()
    for seed in seeds(60):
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
        as_columns = outcome(inline, f"{line} --threads {rng.choice([1, 3])}")
        with monkeypatch.context() as patch:
            patch.delattr(Fetcher, "gives_columns")
            assert outcome(inline, line) == as_columns, (seed, line)
        codes.add(as_columns[0].code)
    assert {0, 2, 4} <= codes


def test_columns_know_the_size_of_their_rows(seeds):
    found = 0
    for seed in seeds(30):
        rng = random.Random(seed)
        (batch,) = random_table(rng, 600).slice(rng.randrange(20)).to_batches()
        columns_type = types_with_features(batch.schema)[1]
        (rows,), (columns,) = (to_values([batch], columns_type, 0, 9, on) for on in (False, True))
        if isinstance(columns, flat.FlatBatch):
            found += 1
            assert columns.sizes.tolist() == list(map(len, rows.to_list()))
            assert bytes(columns[3::2].rows().packed()) == bytes(rows[3::2].packed())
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


ODD_CELLS = ["", '""', '"1"', " 1", "01", "-", "1.", ".5", "1e3", "-0", "NA", "x", "1" * 19, "1,2"]
ODD_CELLS += ["1.5", "2", '"a""b"', 'a"b', '"a\r\nb"', "total", "\ufeff1", "1.5.2"]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_glance_at_csv_finds_what_splitting_it_finds(delimiter, seeds, monkeypatch):
    monkeypatch.setattr("dscli.formats.csv.table.BATCH_BYTES", 300)
    glance, helped = survey._at_a_glance, []
    usual = [["7", "-12"], ["0.25", "3"], ["word", f'"a{delimiter}b"'], ["", "4"]]

    def findings(look):
        monkeypatch.setattr(survey, "_at_a_glance", look)
        monkeypatch.setattr(survey, "_remembered", {})
        result = run("concat", "a.csv", "--delimiter", delimiter, "--threads", 1)
        return result, list(survey._remembered.values())

    for seed in seeds(15):
        rng = random.Random(seed)
        columns = rng.choices(usual, k=rng.randint(1, 4))
        rows = [[rng.choice(cells) for cells in columns] for _ in range(150)]
        for _ in range(rng.randint(1, 3)):
            rows[rng.choice([-1, rng.randrange(150)])][rng.randrange(len(columns))] = rng.choice(
                ODD_CELLS
            )
        lines = map(delimiter.join, [list("abcd"[: len(columns)]), *rows])
        Path("a.csv").write_bytes(rng.choice(["\n", "\r\n", "\r"]).join(lines).encode())
        with_glance = findings(lambda *given: helped.append(glance(*given)) or helped[-1])
        assert with_glance == findings(lambda *given: None), seed
    assert sum(map(bool, helped)) > 15
