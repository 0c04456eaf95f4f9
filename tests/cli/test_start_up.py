"""Every command loads only what it uses."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq

from dscli.cli.registry import COMMANDS

HEAVY = {
    *("numpy", "pyarrow", "pandas", "rich", "typer", "isal", "PIL", "simplejpeg", "tokenizers"),
    *("obstore", "distributed", "tensorflow", "array_record", "multiprocessing", "asyncio"),
    *("http.client", "ssl", "tarfile", "zipfile", "subprocess"),
    *("dscli.loading", "dscli.execution.cluster"),
}
# In one process, since each would otherwise pay for a start.
LIGHT = [
    "count a.jsonl --by x",
    "concat a.jsonl -o a.tfrecord",
    "concat a.tfrecord -o b.jsonl",
    "concat a.jsonl -o a.tar",
    "zip l=a.jsonl r=a.jsonl",
    "mix a.jsonl b.jsonl",
    "batch a.jsonl --size 2 --pad then unbatch",
    "group a.jsonl --by x",
    "select a.jsonl --keep x",
    "pack a.jsonl --field tokens --length 4",
    "head a.jsonl then take --skip 1 then repeat --times 2",
    "filter a.jsonl --where x>0",
    "sample a.jsonl -n 1",
    "dedup a.jsonl --by x",
    "shuffle a.jsonl",
    "sort a.jsonl --by x",
    "inspect a.jsonl --json",
    "check a.jsonl",
    "diff a.jsonl a.jsonl",
    "repair a.jsonl",
    "index a.tfrecord",
]


def imported_by(cli, *arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, cwd=cli.path, capture_output=True, text=True)
    assert done.returncode == 0, [line for line in done.stderr.splitlines() if "|" not in line]
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_count_loads_no_other_command(cli):
    cli.tfrecord("t.tfrecord", [{"a": 1}])
    imported = imported_by(cli, "-m", "dscli", "count", "t.tfrecord")
    assert "dscli.kernel" in imported
    assert not imported & {*HEAVY, "dscli.api", "dscli.writing.writer", "dscli.expressions"}
    assert "dscli.layouts.registry" not in imported
    operations = {name for name in imported if name.startswith("dscli.operations.")}
    assert operations == {"dscli.operations.base", "dscli.operations.read"}


def test_a_command_loads_no_library_before_it_runs(cli):
    modules = {command.target.partition(":")[0] for command in COMMANDS.values()}
    assert not imported_by(cli, "-c", f"import {', '.join(modules)}") & HEAVY


def test_commands_on_plain_records_load_no_library(cli):
    cli.jsonl("a.jsonl", [{"x": x, "text": "ab", "tokens": [1, 2]} for x in range(3)])
    code = f"from dscli.cli.main import run; assert not any(run(x.split()) for x in {LIGHT})"
    assert not imported_by(cli, "-c", code) & HEAVY


def test_lists_and_nulls_in_parquet_need_neither_pandas_nor_compute(cli):
    """pyarrow tries pandas for some calls, which shows here even if it is not installed."""
    columns = {"x": [1, None] * 9000, "flag": [True, None] * 9000, "ids": [[1], [2, 3]] * 9000}
    pq.write_table(pa.table(columns), cli.path / "a.parquet")
    command = "filter", "a.parquet", "--where", "len(ids) > 1 or flag", "-o", "b.parquet"
    assert not imported_by(cli, "-m", "dscli", *command) & {"pandas", "pyarrow.compute"}
