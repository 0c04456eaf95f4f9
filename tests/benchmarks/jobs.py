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


class Contest(NamedTuple):
    name: str
    command: str
    job: str
    """In corpus_peers.py."""
    floor: float
    suffix: str = "parquet"


LOAD = "load.py rows.tfrecord OUT/cache"
WEB, TOKENS, CHATS = (f"corpus/{name}.parquet" for name in ("web", "tokens", "chats"))
TABLE, LINES = "prep/table.parquet", "prep/table.jsonl"

# These are against polars and DuckDB.
CORPORA = [
    Contest("Web: `count --by source`", f"count {WEB} --by source", "count_by", 0.5, "jsonl"),
    Contest("Web: `filter` by a score", f"filter {WEB} --where 'score > 0.9'", "filter_web", 0.8),
    Contest(
        "Web: `filter` by a pattern",
        f"""filter {WEB} --where 'not matches("TODO|FIXME", text)'""",
        "regex_web",
        0.9,
    ),
    Contest("Web: `dedup --by text`", f"dedup {WEB} --by text", "dedup_web", 0.9),
    Contest(
        "Tokens: `filter` by length",
        f"filter {TOKENS} --where 'len(input_ids) > 256'",
        "filter_tokens",
        0.9,
    ),
    Contest("Tokens: `shuffle`", f"shuffle {TOKENS}", "shuffle_tokens", 0.9),
    Contest(
        "Chats: `filter` by length",
        f"filter {CHATS} --where 'len(messages) > 2'",
        "filter_chats",
        0.9,
    ),
    Contest("Chats: to JSONL", f"concat {CHATS}", "chats_to_jsonl", 0.9, "jsonl"),
    Contest("Pictures: `shuffle`", "shuffle corpus/pictures.parquet", "shuffle_pictures", 0.9),
    Contest("Table: `filter`", f"filter {TABLE} --where 'label < 5'", "filter_table", 0.7),
    Contest("Table: `join`", f"join {TABLE} prep/targets.parquet --on id", "join", 0.8),
    Contest("Table: `shuffle`", f"shuffle {TABLE}", "shuffle_table", 0.9),
    Contest("Table: from CSV", "concat prep/table.csv", "from_csv", 0.8),
    Contest("Table: from JSONL", f"concat {LINES}", "from_jsonl", 1.1),
    Contest("Table: to JSONL", f"concat {TABLE}", "to_jsonl", 0.9, "jsonl"),
    Contest("JSONL: `filter`", f"filter {LINES} --where 'label < 5'", "filter_jsonl", 2, "jsonl"),
    Contest("JSONL: `sort`", f"sort {LINES} --by score", "sort_jsonl", 1.5, "jsonl"),
    Contest("JSONL: `dedup`", f"dedup {LINES} --by user,label", "dedup_jsonl", 1.5, "jsonl"),
]

# Every side of this one is in image_peers.py.
AUGMENTING = Race("A Loader's epoch of random crops", "", "prep", ("tf", "pillow"), 1, 4000)

# These run in the folder of prep_workloads.py, against prep_peers.py.
PREPARING = [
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
    *(
        (
            f"Parquet of 4M cells in {width:,} columns, copied",
            f"dscli concat corpus/wide{width}.parquet -o OUT/out.parquet",
            4_000_000 // width,
            4_000_000 // width,
        )
        for width in (200, 20_000)
    ),
    ("10,000 shards of 10 records", "dscli concat tiny -o OUT/out.tfrecord", 100_000, 100_000),
    ("gzip output", "dscli concat tabular -o OUT/out.tfrecord.gz", TABULAR, TABULAR),
    ("stdin to JSONL", "cat one.tfrecord | dscli concat -o OUT/out.jsonl", TABULAR, TABULAR),
    ("One big file to JSONL", "dscli concat one.tfrecord -o OUT/out.jsonl", TABULAR, TABULAR),
]

# Each runs on its data, and on the same named ten times.
STREAMING = [
    ("count DATA", "tabular"),
    ("concat DATA", "tabular"),
    ("concat DATA --to tfrecord", "tabular"),
    ("batch DATA --size 32 then count", "tabular"),
    ("filter DATA --where 'score > 0.9' -o OUT/out.parquet", WEB),
    ("concat DATA --to jsonl", CHATS),
    ("shuffle DATA --memory 256MB -o OUT/out.parquet", TOKENS),
]

SCALING = (
    f"filter {WEB} --where 'score > 0.5' then tokenize --tokenizer prep/tokenizer.json "
    "then shuffle --shards 4 -o OUT/out.parquet"
)
"""It runs on one Dask worker of one thread, and on two."""
