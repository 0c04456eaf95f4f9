"""Finds the records that two streams share."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dscli import kernel
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.fields import requiring_keys
from dscli.nodes.key_kinds import Kinds, KindWatch, require_comparable
from dscli.nodes.profiling import profile_rows
from dscli.nodes.projection import projected
from dscli.nodes.stream import Stream
from dscli.reports.comparing import Comparer, Matches, matching, name_of
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import describe_origin
from dscli.runtime.text import counted, printable, shortened
from dscli.schema.editing import renamed_type
from dscli.schema.paths import choose
from dscli.schema.types import BARE_NAME


class SharedRecord(NamedTuple):
    preview: str
    """The start of its JSON."""
    left: str
    """The file and place at which that side first has it."""
    right: str


@dataclass(frozen=True)
class OverlapReport:
    """What `Dataset.overlap` found. Each pair is for the first dataset and the second."""

    names: tuple[str, str]
    by: tuple[str, ...]
    shared: int
    """The distinct records, or keys, that both have."""
    records: tuple[int, int]
    overlapping: tuple[int, int]
    """The records that the other side has too, with their repeats."""
    examples: list[SharedRecord]
    ngrams: int | None = None
    """If texts were matched by runs of so many words. `shared` then counts the right's records."""

    def __repr__(self) -> str:
        return "\n".join([*self.lines(), printable(self.summary())])

    def lines(self) -> Iterator[str]:
        for preview, first, second in self.examples:
            yield from (printable(f"{first} and {second}"), f"  {printable(preview)}")

    def summary(self) -> str:
        noun = "value" if self.by else "record"
        what = counted(self.shared, f"distinct {noun}") if self.shared else f"no {noun}"
        of = f" of {','.join(self.by)}" if self.by else ""
        if self.ngrams:
            what, of = "runs" if self.shared else "no run", f" of {counted(self.ngrams, 'word')}"
        summary = f"{self.names[0]} and {self.names[1]} share {what}{of}"
        if not self.shared:
            return summary
        first, second = (
            f"{part} of {whole}" for part, whole in zip(self.overlapping, self.records, strict=True)
        )
        return f"{summary}: {first} records in the first, {second} in the second"

    def to_json(self) -> dict[str, Any]:
        """As `dscli overlap --json` prints it."""
        sides = zip(self.names, self.records, self.overlapping, strict=True)
        return {
            "shared": self.shared,
            "by": list(self.by) or None,
            **({"ngrams": self.ngrams} if self.ngrams else {}),
            "inputs": [
                dict(zip(("name", "records", "overlapping"), side, strict=True)) for side in sides
            ],
            "examples": [example._asdict() for example in self.examples],
        }


def overlap(
    left: Stream, right: Stream, by: Sequence[str], limit: int, ngrams: int | None = None
) -> Aggregate[OverlapReport]:
    left.require_finite("overlap")
    right.require_finite("overlap")
    pairs = [_pair(name, left) for name in by]

    def finish(report: OverlapReport) -> OverlapReport:
        if not all(report.records):
            empty = report.names[report.records.index(0)]
            left.settings.warn(f"{empty} has no records, so none can be shared")
        return replace(report, by=tuple(by))

    if ngrams is None:
        return _equal(left, right, pairs, limit).then(finish)
    return _by_ngrams(left, right, pairs, limit, ngrams).then(finish)


def _pair(name: str, left: Stream) -> tuple[str, str]:
    """A field may have = in its own name."""
    own, _, other = name.partition("=")
    if not (own and other) or any(
        name in profile_rows([rows], left.codec).paths() for rows in left.head(1000)
    ):
        return name, name
    return own, other


def _under_left_names(right: Stream, pairs: Sequence[tuple[str, str]]) -> Stream:
    paths = [other for _, other in pairs]
    renames = {other: own for own, other in pairs if own != other}
    if not renames:
        return right
    if len(set(paths)) < len(paths) or len(dict(pairs)) < len(pairs):
        raise UsageError("--by names a field twice")
    schema = renamed_type(choose(right.schema, paths), renames)
    kept = projected(requiring_keys(right, paths).values(paths), paths)
    renamed = kept.map(kernel.rename_fields(renames), schema=schema)
    wrapping = {trait: getattr(right.codec, trait) for trait in ("wraps_scalars", "sized_floats")}
    return replace(renamed, codec=replace(renamed.codec, **wrapping))


def _by_ngrams(
    left: Stream, right: Stream, pairs: Sequence[tuple[str, str]], limit: int, length: int
) -> Aggregate[OverlapReport]:
    from dscli.nodes.words import note_short_texts, require_ngrams, words_at
    from dscli.reports.leaks import Leaks, find_leaks

    require_ngrams(length, len(pairs), "--by")
    sides = [
        words_at(requiring_keys(stream, [path]), path)
        for stream, path in zip((left, right), pairs[0], strict=True)
    ]
    names = name_of(left), name_of(right)

    def report(found: Leaks) -> OverlapReport:
        note_short_texts(names[1], left.settings, [found.short_texts])
        examples = [
            SharedRecord(shortened(words, 200), *map(describe_origin, places))
            for words, *places in found.examples.values()
        ]
        records = found.left_records, found.right_records
        matched = found.left_matched, found.leaked
        return OverlapReport(names, (), found.leaked, records, matched, examples, length)

    return find_leaks(sides[0], sides[1], length, limit).then(report)


def _equal(
    left: Stream, right: Stream, pairs: Sequence[tuple[str, str]], limit: int
) -> Aggregate[OverlapReport]:
    by, right = [own for own, _ in pairs], _under_left_names(right, pairs)
    names = (name_of(left), name_of(right))
    left, right = requiring_keys(left, by), requiring_keys(right, by)
    watches = [KindWatch(left, by), KindWatch(right, by, fields=[other for _, other in pairs])]
    comparer = Comparer(left, right, by, for_overlap=True)

    def report(found: Matches) -> OverlapReport:
        kinds = [watch.kinds.value() for watch in watches]
        if all(side.keys for side in kinds):
            require_comparable(kinds[0], kinds[1], comparer.meanings)
            if not by:
                _require_same_fields(kinds, names)
        elif all(found.records):
            name = names[bool(kinds[0].keys)]
            cause = "no record has a key to compare; name other fields with --by"
            raise TypeConflictError(cause, file=name, field=",".join(by))
        examples = [
            SharedRecord(match.preview, *map(describe_origin, filter(None, match.first)))
            for match in found.shared_examples
        ]
        return OverlapReport(
            names, tuple(by), found.shared, found.records, found.in_shared, examples
        )

    return matching(comparer, limit, watches).then(report)


def _require_same_fields(kinds: Sequence[Kinds], names: Sequence[str]) -> None:
    """A test set without labels has no record of the labelled one, though it may have its texts."""
    paths = [dict.fromkeys(path for path, _ in side.first if "[]" not in path) for side in kinds]
    for has, lacks in (0, 1), (1, 0):
        for path in paths[has]:
            if path in kinds[has].always and path not in paths[lacks]:
                common = [name for name in paths[0] if name and name in paths[1]]
                texts = [name for name in common if (name, "text") in kinds[0].first]
                example = shlex.quote(next(iter(texts + common), "LEFT=RIGHT"))
                cause = (
                    f"every record of {names[has]} has it and none of {names[lacks]}, so no two "
                    f"can be equal; name the fields to compare, as in --by {example}"
                )
                raise TypeConflictError(cause, field=path or BARE_NAME)
