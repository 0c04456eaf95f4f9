"""What the benchmark runs. OUT is a folder on tmpfs, and inputs are in the data folder."""

from typing import NamedTuple

TABULAR = 4_000_000


class Race(NamedTuple):
    name: str
    command: str
    data: str
    peers: tuple[str, ...]
    floor: float
    records: int | None
    """What both sides must count or write. None means that they must agree."""
    suffix: str = ""


RACES = [
    Race("`count`, 4M small records", "count", "tabular", ("py_count", "tf_count"), 4, TABULAR),
    Race("`count`, 8,000 images", "count", "images", ("py_count", "tf_count"), 1, 8_000),
    Race("`count`, gzip", "count", "tabular_gz", ("tf_count",), 4, TABULAR),
    Race(
        "`inspect --all`",
        "inspect --all --json",
        "tabular",
        ("tf_decode", "bsl_decode"),
        3,
        TABULAR,
    ),
    Race("Copy 8 shards to one", "concat", "tabular", ("tf_copy",), 15, TABULAR, "tfrecord"),
    Race("TFRecord to JSONL", "concat", "tabular", ("bsl_to_jsonl",), 5, TABULAR, "jsonl"),
    Race(
        "JSONL to TFRecord",
        "concat",
        "tabular.jsonl",
        ("bsl_from_jsonl",),
        5,
        2_000_000,
        "tfrecord",
    ),
    Race("NPY to TFRecord", "concat", "vectors.npy", ("bsl_from_npy",), 5, 2_000_000, "tfrecord"),
    Race("`shuffle`", "shuffle", "tabular", ("tf_shuffle",), 12, TABULAR, "tfrecord"),
    Race(
        "`shuffle --memory 128MB`",
        "shuffle --memory 128MB --tmp OUT",
        "tabular",
        ("tf_shuffle",),
        10,
        TABULAR,
        "tfrecord",
    ),
    Race(
        "`group --by label --window 64 then count`",
        "group DATA --by label --window 64 then count",
        "tabular",
        ("tf_group",),
        7,
        None,
    ),
]

# A name, a shell command, the records that it reads, and the count that it must print or write.
CLIFFS = [
    ("Token lists to JSONL", "dscli concat tokens -o OUT/out.jsonl", 400_000, 400_000),
    ("`batch --size 2`", "dscli batch tabular --size 2 then count", TABULAR, TABULAR // 2),
    (
        "Interleave, block 1",
        "dscli concat tabular --cycle-length 8 --block-length 1 -o OUT/out.tfrecord",
        TABULAR,
        TABULAR,
    ),
    (
        "`filter`",
        "dscli filter tabular --where 'label < 10 and score >= 0' then count",
        TABULAR,
        TABULAR,
    ),
    (
        "`zip` of two NPYs",
        "dscli zip vectors.npy labels.npy -o OUT/out.tfrecord",
        2_000_000,
        2_000_000,
    ),
    ("`--add-tfds-id`", "dscli concat tabular --add-tfds-id -o OUT/out.tfrecord", TABULAR, TABULAR),
    (
        "5,000 sparse keys to TFRecord",
        "dscli concat sparse.jsonl -o OUT/out.tfrecord",
        500_000,
        500_000,
    ),
    ("10,000 shards of 10 records", "dscli concat tiny -o OUT/out.tfrecord", 100_000, 100_000),
    ("gzip output", "dscli concat tabular -o OUT/out.tfrecord.gz", TABULAR, TABULAR),
    ("stdin to JSONL", "cat one.tfrecord | dscli concat -o OUT/out.jsonl", TABULAR, TABULAR),
    ("One big file to JSONL", "dscli concat one.tfrecord -o OUT/out.jsonl", TABULAR, TABULAR),
]

# Each runs on the tabular shards, and on the same named ten times.
STREAMING = [
    "count DATA",
    "concat DATA",
    "concat DATA --to tfrecord",
    "batch DATA --size 32 then count",
]
