"""`--explain` shows what the optimizer's rules make of a plan, and runs nothing."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.cli.registry import COMMANDS

from support import manual

EVERY = "id, source, text, tokens"


@pytest.fixture(autouse=True)
def web(own_folder):
    ids = range(3000)
    columns = {
        "id": ids,
        "source": ["ab"[n % 2] for n in ids],
        "text": [f"text {n}" for n in ids],
        "tokens": [[n] * 3 for n in ids],
    }
    pq.write_table(pa.table(columns), "web.parquet", row_group_size=500)


def scans(inline, line):
    return re.findall(r"Scan: web.parquet; fields: (.*)", inline(f"{line} --explain").text)


def test_the_manuals_example_writes_nothing(inline):
    line = manual.command(manual.DOCS / "architecture.md", "--explain")
    assert inline(line.removeprefix("dscli ")).text.startswith("Write: out.parquet")
    assert inline.names() == ["web.parquet"]


@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("count web.parquet", [EVERY]),
        ("count web.parquet --by source", ["source"]),
        ("select web.parquet --keep id", ["id"]),
        ("select web.parquet --drop text,tokens", ["id, source"]),
        ("select web.parquet --set n=len(text) then count --by n", ["text"]),
        ("select web.parquet --rename source=s then select --keep s", ["source"]),
        ("sort web.parquet --by text then head then select --keep id", ["id, text"]),
        ("dedup web.parquet --by source then shuffle then count", ["source"]),
        ("dedup web.parquet then count", [EVERY]),
        ("batch web.parquet --size 2 then select --keep id", [EVERY]),
        ("select web.parquet --keep id then check", [EVERY]),
        ("overlap web.parquet web.parquet --by text", ["text", "text"]),
        ("join web.parquet web.parquet --on id --how semi then count", ["id", "id"]),
    ],
)
def test_a_scan_reads_the_fields_that_are_needed(inline, line, read):
    assert scans(inline, line) == read


@pytest.mark.parametrize(
    ("line", "pushed"),
    [
        ("filter web.parquet --where id<9 --where id!=3", "(id<9) and (id!=3)"),
        ("select web.parquet --keep id then filter --where id<9", "(id<9)"),
        ("filter web.parquet --fields id --where id<9", "(id<9)"),
        # What comes before the filter could raise an error, or counts the records.
        ("filter web.parquet --where tokens[5] --where id<9", ""),
        ("select web.parquet --set id=id-1 then filter --where id<9", ""),
        ("take web.parquet --step 2 then filter --where id<9", ""),
        ("filter web.parquet web.parquet --cycle-length 2 --where id<9", ""),
        ("filter web.parquet --where id<9 then check", ""),
    ],
)
def test_a_predicate_reaches_a_scan_only_past_what_cannot_tell(inline, line, pushed):
    assert scans(inline, line)[0].partition("; predicate: ")[2] == pushed


def test_a_dataset_that_is_used_twice_keeps_what_either_use_needs():
    ds = dscli.read("web.parquet")
    few = ds.filter("id < 2").select("id").repeat()
    pairs = list(ds.select("text").zip(few, shortest=True))
    assert (len(pairs), pairs[-1]) == (3000, {"text": "text 2999", "id": 1})


@pytest.mark.parametrize("name", [name for name, each in COMMANDS.items() if each.parallel])
def test_each_report_is_an_aggregate(inline, name):
    inputs = "web.parquet " * (1 + COMMANDS[name].apart)
    assert inline(f"{name} {inputs} --explain").text.startswith(f"Aggregate: {name}\n")


def test_nothing_runs(inline):
    Path("f.py").write_text("def f(record):\n    open('called', 'w')\n    return record\n")
    line = "map web.parquet --function f.py:f then sort --by id then concat --fill x=1"
    assert "PerPartition: map" in inline(f"{line} -o a.jsonl --explain").text
    assert inline("replay web.parquet --batch 2 --step 0 --cache c --explain").text
    assert inline("extract web.parquet --field text -o x/{id}.txt --explain").text
    assert inline.names() == ["f.py", "web.parquet"]


def test_python_prints_the_same_nodes(inline, capsys):
    dscli.read("web.parquet").filter("id < 9").map(pytest.fail).explain()
    dscli.read("web.parquet").filter("id < 9").select("text").explain()
    printed = capsys.readouterr().out.splitlines()[-3:]
    told = inline("filter web.parquet --where 'id < 9' then select --keep text --explain").text
    assert printed == [line[2:] for line in told.splitlines()[1:]]
