"""What `diff` and `overlap` share: keys under which two streams' equal records are equal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from dscli import kernel
from dscli.kernel import IDENTITY, Converter, Origin, rows_from_list
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.exchange import by, exchanged
from dscli.nodes.key_kinds import KindWatch
from dscli.nodes.keys import whole_key
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Paths, Stream, Task
from dscli.nodes.unions import concatenated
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


def matching(
    comparer: Comparer, examples: int, watches: Sequence[KindWatch] = ()
) -> Aggregate[Matches]:
    """Sorts both streams together, so that equal records meet. Each side may have a watch."""
    sides = [
        stream.map(kernel.sided(comparer.key(side), side), Paths(comparer.paths or None))
        for side, stream in enumerate(comparer.streams)
    ]
    if watches:
        sides = [watch.watching(side) for watch, side in zip(watches, sides, strict=True)]
    both = concatenated(sides)

    def match(task: Task, in_order: Stream) -> dict[str, Any]:
        matcher = kernel.Matcher(examples)
        for rows in in_order.batches(task):
            matcher.add(rows)
        return matcher.finish()

    def add_up(found: list[dict[str, Any]]) -> Matches:
        def summed(name: str) -> tuple[int, int]:
            return sum(each[name][0] for each in found), sum(each[name][1] for each in found)

        def earliest(name: str, wanted: Callable[[tuple[int, int]], bool]) -> list[Match]:
            every = (one for each in found for one in each[name] if wanted(one[0]))
            first = sorted(every, key=lambda one: one[1][not one[0][0]])[:examples]
            return [Match(n, at, comparer.preview(0 if n[0] else 1, row)) for n, at, row in first]

        return Matches(
            summed("records"),
            summed("surplus"),
            summed("in_shared"),
            sum(each["shared"] for each in found),
            earliest("surplus_examples", lambda times: times[0] > times[1])
            + earliest("surplus_examples", lambda times: times[0] < times[1]),
            earliest("shared_examples", all),
        )

    return aggregate([exchanged(both, by("key", both))], match, add_up)


def name_of(stream: Stream) -> str:
    """For messages."""
    paths = list(dict.fromkeys(file.path for file in stream.files))
    more = f" (and {len(paths) - 1} more)" * (len(paths) > 1)
    return paths[0] + more if paths else "the records"
