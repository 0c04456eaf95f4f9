"""What `diff` and `overlap` share: keys under which two streams' equal records are equal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from dscli import kernel
from dscli.batch.sorting import sorted_by_key
from dscli.kernel import IDENTITY, Converter, Origin, Rows, rows_from_list
from dscli.nodes.key_kinds import KindWatch
from dscli.nodes.keys import whole_key
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Epoch, Stream
from dscli.runtime.errors import DataError
from dscli.runtime.origins import translate_errors
from dscli.runtime.text import shortened
from dscli.schema.comparable import comparable
from dscli.schema.conversions import as_iso_text
from dscli.schema.paths import join_path, leaves
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.types import BARE_NAME

_SAMPLE = 1000
_PREVIEW = 200


class Comparer:
    """Where one stream has float32, both are compared at that width.

    For `overlap`, times that can never be equal are an error, and not a difference. A null field
    is then as an absent one, since a table has no other way to leave it out.
    """

    def __init__(
        self, left: Stream, right: Stream, paths: Sequence[str] = (), *, for_overlap: bool = False
    ) -> None:
        self.streams = (left, right)
        self.paths = paths
        self._for_overlap = for_overlap
        self.unwrap_lists = False
        narrow: set[str] = set()
        for stream in self.streams:
            seen = _sample(stream)
            wraps = stream.codec.wraps_scalars and stream.schema.is_loose
            self.unwrap_lists |= wraps or any(p.times("feature") for _, p in _walk(seen))
            narrow.update(path or BARE_NAME for path, p in _walk(seen) if p.times("float32"))
            narrow.update(
                path for path, leaf in leaves(stream.schema) if leaf.element.kind == "float32"
            )
        self._narrow = narrow
        names = [name_of(left), name_of(right)] * for_overlap
        self._comparable, self.meanings = comparable(
            [left.schema, right.schema], [(path, path) for path in paths], names
        )
        self.same_rows = left.codec == right.codec and self._comparable == (IDENTITY, IDENTITY)
        """Equal bytes are equal records."""

    def values(self, side: int, *, for_key: bool = False) -> Converter:
        narrow = kernel.narrow_to_float32(self._narrow, for_key) if self._narrow else IDENTITY
        return (
            self.streams[side].codec.decoder(self.paths).then(self._comparable[side]).then(narrow)
        )

    def key(self, side: int) -> Converter:
        key = whole_key(self.paths, unwrap_lists=self.unwrap_lists, skip_nulls=self._for_overlap)
        return self.values(side, for_key=True).then(key)

    def preview(self, side: int, row: bytes) -> str:
        """The start of a record's JSON, or of the fields that are compared."""
        chosen = kernel.keep_fields(self.paths) if self.paths else IDENTITY
        decoder = self.streams[side].codec.decoder()
        decoder = kernel.validate_values() if decoder is IDENTITY else decoder
        show = as_iso_text(self.streams[side].schema)
        printer = decoder.then(show).then(chosen).then(kernel.print_json())
        with translate_errors():
            return shortened(printer(rows_from_list([row])).to_list()[0].decode(), _PREVIEW)


def _sample(stream: Stream) -> Profile:
    """What only the records can tell. Damage is left for the comparison to report."""
    if not stream.schema.is_declared and stream.codec.sized_floats:
        with suppress(DataError), closing(stream.head(_SAMPLE)) as batches:
            return profile_rows(batches, stream.codec)
    return EMPTY_PROFILE


def _walk(seen: Profile, path: str = "") -> Iterator[tuple[str, Profile]]:
    yield path, seen
    if seen.item:
        yield from _walk(seen.item, path or BARE_NAME)
    for name, field in seen.fields.items():
        yield from _walk(field, join_path(path, name))


class Match(NamedTuple):
    """The records of two streams that have one value."""

    times: tuple[int, int]
    first: tuple[Origin | None, Origin | None]
    preview: str


class Matches(NamedTuple):
    """Each pair is for the left stream and the right."""

    records: tuple[int, int]
    surplus: tuple[int, int]
    """The records that have no partner on the other side."""
    in_shared: tuple[int, int]
    shared: int
    """The distinct values that both sides have."""
    surplus_examples: list[Match]
    shared_examples: list[Match]


def match_streams(comparer: Comparer, examples: int, watches: Sequence[KindWatch] = ()) -> Matches:
    """Sorts both streams together, so that equal records meet. Each side may have a watch."""
    sides = [
        stream.map(kernel.sided(comparer.key(side), side))
        for side, stream in enumerate(comparer.streams)
    ]
    if watches:
        sides = [watch.watching(side) for watch, side in zip(watches, sides, strict=True)]

    def match(times: tuple[int, int], first: Any, row: bytes) -> Match:
        return Match(times, first, comparer.preview(0 if times[0] else 1, row))

    if sides[0].shares:
        found = _found_on_cluster(sides, examples)
    else:
        with closing(rows for side in sides for rows in side.batches(Epoch())) as batches:
            found = _found(sorted_by_key(batches, sides[0].settings), examples)
    for name in ("surplus_examples", "shared_examples"):
        found[name] = [match(*example) for example in found[name]]
    return Matches(**found)


def _found(in_order: Iterable[Rows], examples: int) -> dict[str, Any]:
    matcher = kernel.Matcher(examples)
    for rows in in_order:
        matcher.add(rows)
    return matcher.finish()


def _found_on_cluster(sides: Sequence[Stream], examples: int) -> dict[str, Any]:
    """Equal records meet in one task, so the tasks' counts add up."""
    from dscli.nodes.exchanges import by_range
    from dscli.nodes.positions import chained
    from dscli.nodes.shares import cluster_of

    both = by_range(chained(sides), together=True)
    cluster = cluster_of(both)
    numbering = cluster.numbering(both)
    by_share = cluster.survey(
        both, lambda epoch: _found(map(numbering.outward_rows, both.batches(epoch)), examples), list
    )()

    def earliest(name: str, wanted: Callable[[tuple[int, int]], bool]) -> list[Any]:
        every = (each for found in by_share for each in found[name] if wanted(each[0]))
        return [
            (times, tuple(origin and numbering.inward(origin) for origin in first), row)
            for times, first, row in sorted(every, key=lambda one: one[1][not one[0][0]])[:examples]
        ]

    return {
        **{
            name: tuple(sum(found[name][side] for found in by_share) for side in (0, 1))
            for name in ("records", "surplus", "in_shared")
        },
        "shared": sum(found["shared"] for found in by_share),
        "surplus_examples": earliest("surplus_examples", lambda times: times[0] > times[1])
        + earliest("surplus_examples", lambda times: times[0] < times[1]),
        "shared_examples": earliest("shared_examples", all),
    }


def name_of(stream: Stream) -> str:
    """For messages."""
    paths = list(dict.fromkeys(file.path for file in stream.files))
    more = f" (and {len(paths) - 1} more)" * (len(paths) > 1)
    return paths[0] + more if paths else "the records"
