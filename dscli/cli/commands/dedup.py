from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from dscli.cli.stage import Stage
from dscli.operations.dedup import Dedup
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.plan.reads import together
from dscli.reading.locate import options_for
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names, parse_number
from dscli.schema.paths import lies_within


def run(
    stage: Stage,
    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]", "The fields to compare. Default: the whole record.", parse=parse_names
        ),
    ] = (),
    near: Annotated[
        str | None, option("--near F", "Drop near duplicates of this text field.")
    ] = None,
    threshold: Annotated[
        float | None,
        option(
            "--threshold J", "The least similarity for --near. Default: 0.8.", parse=parse_number
        ),
    ] = None,
    against: Annotated[
        tuple[str, ...],
        option(
            "--against OLD",
            "Records that count as earlier ones, and are not written. Quote a glob.",
            repeats=True,
            names_input=True,
        ),
    ] = (),
    report: Annotated[
        str | None,
        option("--report FILE", "With --near, list each dropped record beside the kept one."),
    ] = None,
) -> Plan:
    """Keeps the first of equal records, in their order.

    Records are compared by value, never by a hash alone: 1 equals 1.0, and the order
    of keys is free. A record whose --by field is missing, null or NaN is always kept.

    With --near, texts are linked if their runs of five words have a Jaccard similarity of
    at least --threshold, and the first record of each linked cluster is kept.

    --against gives what deduplicating those records and then the input would, without those
    records.

    Example:
        dscli dedup pages.jsonl --by text -o unique.jsonl
        dscli dedup today.jsonl --near text --against kept/ -o new.jsonl

    Memory: streams while the distinct keys fit in --memory, then spills to --tmp. --near
    reads the input twice, and keeps the texts' words in --tmp.
    """
    dedup = Dedup(by, near, threshold, report, bool(against))
    if not against:
        return stage.plan().then(dedup)
    both = replace(stage.read, paths=(*stage.read.paths, *against))
    if both.stdin_count > 1:
        raise UsageError("stdin can be an input only once")
    new, old = (_side(both, paths) for paths in (stage.read.paths, against))
    return Plan(
        dedup, (together(new, stage.before), Plan(_of_keys(old.whole(), dedup.fields or ())))
    )


def _side(both: Read, paths: tuple[str, ...]) -> Read:
    """Each side gets the options that are meant for any of its inputs."""
    if not paths:
        options = replace(both.options.without_files(), even_split=both.options.even_split)
        return replace(both, paths=(), options=options)
    each = [options_for(path, both.paths, both.options) for path in paths]
    split = next((own.split for own in each if own.split is not None), None)
    beside = tuple({path: None for own in each for path in own.beside if path not in paths})
    return replace(both, paths=paths).with_options(split=split, beside=beside)


def _of_keys(old: Read, keys: Sequence[str]) -> Read:
    """It needs no other field, so options for those do not apply to it."""
    by_field = {
        name: {path: v for path, v in getattr(old.options, name).items() if lies_within(path, keys)}
        for name in ("cast", "decode", "fill")
    }
    return old.with_options(repeat=1, fields=(), schema=None, **by_field)
