"""What the benchmark runs. OUT is a folder on tmpfs, and inputs are in the data folder."""

from typing import NamedTuple

TABULAR = 4_000_000
START_UP = 10
"""The most that a `count` of a tiny file should take, in starts of bare Python."""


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
    Race("`count`, 4M small records", "count", "tabular", ("py_count", "tf_count"), 7, TABULAR),
    Race("`count`, 8,000 images", "count", "images", ("py_count", "tf_count"), 1.3, 8_000),
    Race("`count`, gzip", "count", "tabular_gz", ("tf_count",), 5, TABULAR),
    Race(
        "`inspect --all`",
        "inspect --all --json",
        "tabular",
        ("tf_decode", "bsl_decode"),
        5,
        TABULAR,
    ),
    Race("Copy 8 shards to one", "concat", "tabular", ("tf_copy",), 16, TABULAR, "tfrecord"),
    Race("TFRecord to JSONL", "concat", "tabular", ("bsl_to_jsonl",), 10, TABULAR, "jsonl"),
    Race(
        "JSONL to TFRecord",
        "concat",
        "tabular.jsonl",
        ("bsl_from_jsonl",),
        8,
        2_000_000,
        "tfrecord",
    ),
    Race("NPY to TFRecord", "concat", "vectors.npy", ("bsl_from_npy",), 7, 2_000_000, "tfrecord"),
    Race("`shuffle`", "shuffle", "tabular", ("tf_shuffle",), 18, TABULAR, "tfrecord"),
    Race(
        "`shuffle --memory 128MB`",
        "shuffle --memory 128MB --tmp OUT",
        "tabular",
        ("tf_shuffle",),
        15,
        TABULAR,
        "tfrecord",
    ),
    Race(
        "`group --by label --window 64 then count`",
        "group DATA --by label --window 64 then count",
        "tabular",
        ("tf_group",),
        18,
        None,
    ),
]


def _table(name: str, command: str, job: str, floor: float, suffix: str) -> Race:
    return Race(name, command, "prep", (f"polars:{job}", f"duckdb:{job}"), floor, None, suffix)


LOAD = "load.py rows.tfrecord OUT/cache"

# These run in the folder of prep_workloads.py, against prep_peers.py.
PREPARING = [
    _table("JSONL to Parquet", "concat table.jsonl", "jsonl_to_parquet", 1, "parquet"),
    _table("Parquet to JSONL", "concat table.parquet", "parquet_to_jsonl", 0.8, "jsonl"),
    _table("CSV to Parquet", "concat table.csv", "csv_to_parquet", 0.5, "parquet"),
    _table(
        "`filter`, Parquet",
        "filter table.parquet --where 'label < 5'",
        "filter_parquet",
        0.45,
        "parquet",
    ),
    _table("`shuffle`, Parquet", "shuffle table.parquet", "shuffle_parquet", 0.8, "parquet"),
    _table("`join`, Parquet", "join table.parquet targets.parquet --on id", "join", 0.5, "parquet"),
    _table("`filter`, JSONL", "filter table.jsonl --where 'label < 5'", "filter_jsonl", 2, "jsonl"),
    _table("`sort`, JSONL", "sort table.jsonl --by score", "sort_jsonl", 1.5, "jsonl"),
    _table("`dedup`, JSONL", "dedup table.jsonl --by user,label", "dedup_jsonl", 1.5, "jsonl"),
    Race("Photos to TFRecord", "concat photos", "prep", ("script:photos",), 0.7, 4000, "tfrecord"),
    Race("`resize`", "resize photos --size 256", "prep", ("script:resize",), 1, 4000, "tfrecord"),
    Race(
        "`tokenize`",
        "tokenize documents.jsonl --tokenizer tokenizer.json",
        "prep",
        ("datasets:tokenize",),
        1.7,
        None,
        "tfrecord",
    ),
    Race(
        "`dedup --near`",
        "dedup documents.jsonl --near text",
        "prep",
        ("datasketch:near",),
        10,
        None,
        "jsonl",
    ),
    Race(
        "`pack`", "pack tokens.tfrecord --length 2048", "prep", ("grain:pack",), 5, None, "tfrecord"
    ),
    Race(
        "`Loader`",
        LOAD,
        "prep",
        ("datasets:load", "grain:load"),
        4,
        200_000,
    ),
    Race("`Loader` over a `mix`", f"{LOAD} mix", "prep", (LOAD,), 0.5, 200_000),
    Race("`Loader` over a `mix` by tokens", f"{LOAD} mix tokens", "prep", (LOAD,), 0.5, 200_000),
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
    (
        "`batch then take --skip`",
        "dscli batch tabular --size 32 then take --skip 124999 then count",
        TABULAR,
        1,
    ),
    (
        "`take --skip then batch`",
        "dscli take tabular --skip 3999968 then batch --size 32 then count",
        TABULAR,
        1,
    ),
    ("`count`, Parquet", "dscli count prep/table.parquet", 3_000_000, 3_000_000),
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
