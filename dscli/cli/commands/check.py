import json
from typing import Annotated

from dscli.cli.stage import Stage
from dscli.cli.terminal import print_line
from dscli.nodes.stream import Node, Stream
from dscli.reports.check.check import drift_check
from dscli.reports.check.scanning import scanning
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_number


def run(
    stage: Stage,
    require: Annotated[
        tuple[str, ...],
        option(
            "--require EXPR", "Every record must pass this, as in filter. Repeatable.", repeats=True
        ),
    ] = (),
    images: Annotated[
        bool, option("--images", "Decode every image, and list those that are cut or damaged.")
    ] = False,
    lock: Annotated[
        str | None,
        option("--lock FILE", "Hold the files to the counts, checksums and fields in this lock."),
    ] = None,
    write_lock: Annotated[
        str | None, option("--write-lock FILE", "Write or renew a lock, if there is no fault.")
    ] = None,
    force: Annotated[
        bool, option("--force", "Let --write-lock replace a file that is not a lock.")
    ] = False,
    drift: Annotated[
        str | None,
        option("--drift FILE", "Hold each field to the statistics of inspect --write-stats."),
    ] = None,
    max_drift: Annotated[
        float | None,
        option(
            "--max-drift D",
            "The distance, of at most 1, that passes. Default: 0.2.",
            parse=parse_number,
        ),
    ] = None,
    as_json: Annotated[bool, option("--json", "Print the report as JSON.")] = False,
) -> None:
    """Verifies checksums, shard sets, counts and one kind for each field.

    It goes on after a fault, lists them all, and exits with the gravest code:
    3 (damage), 5 (missing), 4 (types), 1 (lock, count, --require or --drift). After
    then, it tests kinds, --require and --drift on the stream so far.

    The kinds are integer, float, complex, text, bool, list and object, and --cast F=json exempts a
    field. JSON may mix 2 and 2.5, unless the floats are at most 1% of a field's numbers.

    After damage it reads on in TFRecord and JSONL, where a damaged stretch takes one record number,
    and leaves the rest of any other file. With --split, it checks that split's files whole.
    --images decodes the fields that are declared as images, or hold any in the first 100 records.

    Example:
        dscli check shards/ --lock data.lock --require 'label < 10'

    Memory: streams.
    """
    held = drift_check(drift, max_drift)
    held = held and held.of_fields(stage.read.options.fields)
    if stage.before is None:
        found = stage.executor().check_files(require, lock, write_lock, force, held, images)
    elif lock is not None or write_lock is not None or force:
        raise UsageError(
            "a lock describes files as they are stored, so check must be the only stage"
        )
    else:
        found = stage.with_every_split().executor().check(require, held, images)
    stage.reporter.stop_drawing()
    if as_json:
        print_line(json.dumps(found.to_json()))
    elif found.ok:
        print_line(found.summary())
    else:
        for fault in found.causes:
            stage.reporter.say("error", str(fault))
    if found.lock_written:
        stage.reporter.note(f"wrote {found.lock_written}")
    if found.gravest:
        raise found.gravest(found.summary() + "; no lock was written" * bool(write_lock))


def report(stream: Stream, require: tuple[str, ...] = (), **others: object) -> Node:
    return scanning(stream, require, None, images=False)
