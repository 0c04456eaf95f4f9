"""The subjects of `dscli help TOPIC`: what the commands share."""

from collections.abc import Sequence
from typing import NamedTuple

from dscli.cli.options import ConfigFile, Group, RunOptions
from dscli.formats.registry import option_groups
from dscli.reading.config import ReadConfig
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.write_options import WriteOptions


class Topic(NamedTuple):
    text: str
    """Written as a command's docstring is. A line of a table has two spaces between its cells."""
    groups: Sequence[Group] = ()
    """Those whose options it lists."""


_READING = """\
Options that say what to read. Every command takes them, on the stage that names the input.

An input is a file, a quoted glob, a folder, a shard set (t.tfrecord@4), a URL, or - for stdin,
which is the default. NAME=INPUT names one. Nested fields are written a/b.

Example:
    dscli head 'logs/*.jsonl' --fields id,text --cast id=string
"""
_WRITING = """\
Options that say where records go. They belong on the last stage of a command that makes records.

A write gives every file or none, and replaces nothing without --force. A size is written 64MB
(10^6) or 64MiB (2^20).

Example:
    dscli concat train.jsonl --shards 4 -o shards/train.tfrecord
"""
_EXPRESSIONS = """\
The language of filter --where, select --set, check --require and count --sum.

It has Python's syntax and meaning, and is never run by eval. A bare word is a field, so text needs
quotes of its own. A missing field is None, and a time compares with ISO text.

Forms:
    Fields  label, user.age, field("a b"); value for a bare record
    Comparisons  == != < <= > >=, in, not in, is None, is not None
    Logic  and, or, not, a if c else b
    Arithmetic  + - * / // % **
    Containers  [1, 2], {{"a": 1}}, {{1, 2}}, x[0], x[:128], [x for x in xs if x]
    Functions  {functions}
    Methods  {methods}
    Patterns  matches(pattern, text), findall(pattern, text) and sub(pattern, new, text), in RE2

Example:
    dscli filter train.tfrecord --where 'label in (3, 5) and len(tokens) <= 512'
    dscli filter docs.jsonl --where 'source == "web" and "http" not in text'
    dscli filter events.parquet --where 'created >= "2024-01-01"'
    dscli select train.jsonl --set 'tokens=tokens[:128]'
    dscli count corpus/ --sum 'len(tokens)'
"""
_RUNNING = """\
Chains of commands, and options that hold for the whole run. Any stage takes them.

After then, the stream so far is the first input, with its types intact. Data goes to stdout or -o,
and everything else to stderr. Every seed defaults to 0; random draws one and prints it.
dscli --install-completion teaches your shell the commands and options.

Example:
    dscli dedup docs.jsonl --by text then shuffle --memory 4GiB -o out.parquet
"""
_FORMATS = """\
The formats that dscli reads and writes, by their names for --from and --to.

An input's format and compression are found from its content, and an output's from its name. CSV is
known by its name, and text and raw need --from or --to. Compression is gzip, zlib, zstd,
xz or bzip2. The options of single formats are under dscli help reading and writing.

Formats, and what a record is:
    tfrecord  .tfrecord: an Example. Or tfrecord:sequence, tfrecord:raw.
    jsonl  .jsonl, .ndjson, .json: a JSON value, or an item of one array.
    csv, tsv  .csv, .tsv: a row.
    parquet, arrow  .parquet, .arrow: a row.
    npy, npz  .npy, .npz: a row of the first axis.
    webdataset  .tar: the members that share a name.
    arrayrecord  .array_record: as in a TFRecord.
    megatron  .idx beside .bin: a document's tokens.
    text  A line. Or text:file, a whole file.
    raw:TYPE  A value of that type, with no header.

A folder may hold shards, splits (train.csv, test/), partitions (day=1/), a TFDS dataset, or images
in a folder for each class. --from files makes a record of each file.

Example:
    dscli concat notes.txt --from text -o notes.jsonl.gz
"""
_READ_CONFIG = """\
Options that order, divide and fetch files. The names are those of TFDS's ReadConfig.

Example:
    dscli concat shards/ --shuffle-files --cycle-length 4 --worker 0/2
"""
_EXIT_CODES = """\
What the exit code of a command means.

Exit codes:
    0  Done, or the reader of stdout went away.
    1  An expectation failed: a count, lock, sidecar, length or difference; a warning with --strict.
    2  Wrong usage, or the ordering guard.
    3  Damaged or unreadable data, or past a limit.
    4  Types conflict, or a value would be lost.
    5  The system failed: a missing file, a permission, a full disk, the network.
    70  A bug in dscli.
    130, 143  Interrupted, after cleaning up.

In messages, records and bytes count from 0 and lines from 1. DSCLI_DEBUG=1 adds a traceback.
"""


def topics() -> dict[str, Topic]:
    return {
        "reading": Topic(_READING, [ReadOptions, *option_groups(writing=False)]),
        "writing": Topic(_WRITING, [WriteOptions, *option_groups(writing=True)]),
        "expressions": Topic(_expressions()),
        "running": Topic(_RUNNING, [Settings, RunOptions]),
        "formats": Topic(_FORMATS),
        "read-config": Topic(_READ_CONFIG, [ReadConfig, ConfigFile]),
        "exit-codes": Topic(_EXIT_CODES),
    }


def _expressions() -> str:
    from dscli.expressions.syntax import FUNCTIONS, METHODS

    functions, methods = " ".join(sorted(FUNCTIONS)), " ".join(sorted(METHODS))
    return _EXPRESSIONS.format(functions=functions, methods=methods)
