"""The options of the output, and those that hold for a whole run."""

from typing import Annotated, Any

from dscli.cli.parsing import options_in
from dscli.runtime.settings import parse_size
from dscli.runtime.write_options import WriteOptions

_output = options_in("Output (on the last stage)")
_run = options_in("Whole run (on any stage)")


def write_options(
    output: Annotated[
        str | None,
        _output(
            "--output",
            "-o",
            metavar="PATH",
            help="The name tells the format and compression. Default: JSONL on stdout.",
        ),
    ] = None,
    to: Annotated[
        str | None,
        _output(
            "--to",
            metavar="FORMAT",
            help="tfrecord[:sequence|:raw], npy, npz, jsonl, arrow or parquet. "
            "On stdout, arrow is the lossless pipe.",
        ),
    ] = None,
    compress: Annotated[
        str | None, _output("--compress", metavar="CODEC", help="gzip, zlib, zstd or none.")
    ] = None,
    shards: Annotated[
        int | None, _output("--shards", metavar="N", help="Write N files of consecutive records.")
    ] = None,
    shard_size: Annotated[
        str | None,
        _output(
            "--shard-size",
            metavar="SIZE",
            help="Write files of at most this size, before compression.",
        ),
    ] = None,
    shard_records: Annotated[
        int | None,
        _output("--shard-records", metavar="N", help="Write files of at most N records."),
    ] = None,
    tfds: Annotated[
        str | None, _output("--tfds", metavar="NAME", help="Make -o a folder that TFDS loads.")
    ] = None,
    as_split: Annotated[
        str | None,
        _output("--as-split", metavar="NAME", help="The split that --tfds writes. Default: train."),
    ] = None,
    float32: Annotated[bool, _output("--float32", help="Round every float64 to float32.")] = False,
    force: Annotated[bool, _output("--force", help="Replace an existing output.")] = False,
) -> WriteOptions:
    return WriteOptions(
        output=output,
        to=to,
        compress=compress,
        shards=shards,
        shard_size=None if shard_size is None else parse_size(shard_size),
        shard_records=shard_records,
        tfds=tfds,
        as_split=as_split,
        float32=float32,
        force=force,
    )


def run_options(
    threads: Annotated[
        int | None, _run("--threads", metavar="N", help="Default: the usable cores.")
    ] = None,
    memory: Annotated[
        str | None,
        _run(
            "--memory",
            metavar="SIZE",
            help="What a stage holds before it spills to --tmp. Default: 1GiB.",
        ),
    ] = None,
    tmp: Annotated[
        str | None, _run("--tmp", metavar="DIR", help="The folder for temporary files.")
    ] = None,
    max_record_size: Annotated[
        str | None,
        _run(
            "--max-record-size",
            metavar="SIZE",
            help="Refuse a larger record or line. Default: 2GiB.",
        ),
    ] = None,
    no_sidecar: Annotated[
        bool, _run("--no-sidecar", help="Neither read nor write sidecars.")
    ] = False,
    strict: Annotated[
        bool, _run("--strict", help="A warning is exit 1, with no output kept.")
    ] = False,
    quiet: Annotated[bool, _run("--quiet", "-q", help="No notes, warnings or progress.")] = False,
    cluster: Annotated[
        str | None,
        _run(
            "--cluster",
            metavar="ADDRESS",
            help="Run on this Dask scheduler, or on one started here: local.",
        ),
    ] = None,
    plan: Annotated[
        bool, _run("--plan", help="Read no record; print the pieces that would be read.")
    ] = False,
) -> dict[str, Any]:
    """The ones that were given."""
    flags = {
        "threads": threads,
        "memory": None if memory is None else parse_size(memory),
        "tmp": tmp,
        "max_record_size": None if max_record_size is None else parse_size(max_record_size),
        "sidecar": False if no_sidecar else None,
        "strict": strict or None,
        "quiet": quiet or None,
        "cluster": cluster,
        "plan": plan or None,
    }
    return {name: value for name, value in flags.items() if value is not None}
