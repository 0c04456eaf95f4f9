"""The kernel's splitter agrees with pyarrow's, and its glance with the patterns in Python."""

import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
import pytest

from dscli.formats.csv.cells import Rules, Seen, kind_of, observe
from dscli.formats.csv.dialect import Dialect
from dscli.formats.csv.findings import look
from dscli.formats.csv.splitting import Block, Records, sound_head, split
from dscli.kernel import csv_rows

CELLS = ["", '""', '"1"', " 1", "01", "-", "1.", ".5", "1e3", "1e-07", "2.5e+10", "-0", "NA", "x"]
CELLS += ["1" * 19, "1.5", "1.500", "2", '"a""b"', 'a"b', '"a\r\nb"', "1.5.2", "true", "é"]
CELLS += ["y" * 15, "y" * 16, f'"{"y" * 40}"']


def random_block(rng):
    dialect = Dialect(rng.choice(",;\t"), '"', names=tuple("abcd"[: rng.randint(2, 4)]))
    columns = [rng.sample(CELLS, 2) for _ in dialect.names]
    rows = [list(map(rng.choice, columns)) for _ in range(rng.choice([1, 2, 3, 70]))]
    ends = ["\n", "\r\n", "\r"]
    return dialect, [dialect.delimiter.join(row) + rng.choice(ends) for row in rows]


def block_of(lines, dialect):
    text = "".join(lines).encode()
    bounds, numbers = (
        np.frombuffer(each, "i8") for each in csv_rows(text, 1, dialect.marks, True)[:2]
    )
    return Block(np.frombuffer(text, np.uint8), bounds, numbers[:-1])


def test_rows_are_split_as_pyarrow_splits_them(seeds):
    for seed in seeds(300):
        dialect, lines = random_block(rng := random.Random(seed))
        wanted = pa_csv.read_csv(
            io.BytesIO("".join(lines).encode()),
            pa_csv.ReadOptions(column_names=dialect.names, use_threads=False),
            pa_csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
            pa_csv.ConvertOptions(
                column_types=dict.fromkeys(dialect.names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        assert split(block_of(lines, dialect), dialect) == [c.combine_chunks() for c in wanted]
        lines.insert(
            at := rng.randrange(len(lines)), rng.choice(["a", dialect.delimiter * 4]) + "\n"
        )
        ragged = block_of(lines, dialect)
        assert split(ragged, dialect) is None and len(sound_head(ragged, dialect)[0].lines) == at


@pytest.mark.slow
def test_a_glance_finds_what_the_patterns_find(seeds):
    for seed in seeds(150):
        dialect, lines = random_block(rng := random.Random(seed))
        block, width = block_of(lines, dialect), len(dialect.names)
        rules = Rules(rng.choice([None, None, ".", ","]), dialect.delimiter != ",")
        records = Records(block, block.lines[:0], block.lines[:0])
        found = map(Seen, look(records, dialect, rules, np.zeros(width, "i8")).seen.tolist())
        wanted = observe(split(block, dialect), [Seen.NOTHING] * width, rules)
        assert [(kind_of(s), s & Seen.NULL) for s in found] == [
            (kind_of(s), s & Seen.NULL) for s in wanted
        ], lines
