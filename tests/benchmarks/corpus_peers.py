"""polars and DuckDB on the table and the corpora. The whole process is timed.

Usage: corpus_peers.py PEER:JOB OUT, in the data folder.
"""

import sys

(peer, job), out = sys.argv[1].split(":"), sys.argv[2]
csv, jsonl, table = (f"prep/table.{suffix}" for suffix in ("csv", "jsonl", "parquet"))
targets = "prep/targets.parquet"
web, tokens, chats, pictures = (
    f"corpus/{name}.parquet" for name in ("web", "tokens", "chats", "pictures")
)


def with_duckdb():
    import duckdb

    query = {
        "count_by": f"select source, count(*) from '{web}' group by source",
        "filter_web": f"from '{web}' where score > 0.9",
        "regex_web": f"from '{web}' where not regexp_matches(text, 'TODO|FIXME')",
        "dedup_web": f"select distinct on (text) * from '{web}'",
        "filter_tokens": f"from '{tokens}' where len(input_ids) > 256",
        "shuffle_tokens": f"from '{tokens}' order by random()",
        "filter_chats": f"from '{chats}' where len(messages) > 2",
        "chats_to_jsonl": f"from '{chats}'",
        "shuffle_pictures": f"from '{pictures}' order by random()",
        "filter_table": f"from '{table}' where label < 5",
        "shuffle_table": f"from '{table}' order by random()",
        "join": f"from '{table}' join '{targets}' using (id)",
        "from_csv": f"from '{csv}'",
        "from_jsonl": f"from '{jsonl}'",
        "to_jsonl": f"from '{table}'",
        "filter_jsonl": f"from '{jsonl}' where label < 5",
        "sort_jsonl": f"from '{jsonl}' order by score",
        "dedup_jsonl": f"select distinct on (user, label) * from '{jsonl}'",
    }[job]
    form = "parquet" if out.endswith(".parquet") else "json"
    duckdb.sql(f"copy ({query}) to '{out}' (format {form})")


def with_polars():
    import polars as pl

    scan, lines, col = pl.scan_parquet, pl.scan_ndjson, pl.col
    firsts = {"keep": "first", "maintain_order": True}

    def shuffled(path):
        return pl.read_parquet(path).sample(fraction=1, shuffle=True)

    frame = {
        "count_by": lambda: scan(web).group_by("source").len(),
        "filter_web": lambda: scan(web).filter(col("score") > 0.9),
        "regex_web": lambda: scan(web).filter(~col("text").str.contains("TODO|FIXME")),
        "dedup_web": lambda: scan(web).unique("text", **firsts),
        "filter_tokens": lambda: scan(tokens).filter(col("input_ids").list.len() > 256),
        "shuffle_tokens": lambda: shuffled(tokens),
        "filter_chats": lambda: scan(chats).filter(col("messages").list.len() > 2),
        "chats_to_jsonl": lambda: scan(chats),
        "shuffle_pictures": lambda: shuffled(pictures),
        "filter_table": lambda: scan(table).filter(col("label") < 5),
        "shuffle_table": lambda: shuffled(table),
        "join": lambda: scan(table).join(scan(targets), on="id", maintain_order="left"),
        "from_csv": lambda: pl.scan_csv(csv),
        "from_jsonl": lambda: lines(jsonl),
        "to_jsonl": lambda: scan(table),
        "filter_jsonl": lambda: lines(jsonl).filter(col("label") < 5),
        "sort_jsonl": lambda: lines(jsonl).sort("score", maintain_order=True),
        "dedup_jsonl": lambda: lines(jsonl).unique(["user", "label"], **firsts),
    }[job]()
    if not out.endswith(".parquet"):
        frame.sink_ndjson(out)
    elif isinstance(frame, pl.LazyFrame):
        frame.sink_parquet(out, compression="snappy")
    else:
        frame.write_parquet(out, compression="snappy")


if __name__ == "__main__":
    globals()[f"with_{peer}"]()
