"""Refuses keys that can never be equal, where they may have been meant to be.

The kinds are bool, number, text, list and object. Values of two kinds are never equal. That is an
error if one could stand for the other, as "7" for a number, or if two inputs share no kind.
"""

import json
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import MixedBatches
from dscli.batch.columns import Batch
from dscli.batch.keyed import keys_in
from dscli.kernel import Rows
from dscli.nodes.aggregate import aggregate, total
from dscli.nodes.stream import NO_FIELDS, PASSED_ON, Node, Stream, Task
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import file_of, place_of
from dscli.runtime.text import shortened
from dscli.schema.paths import spelling, type_at
from dscli.schema.types import BARE_NAME, LOOSE, Type

_NOUNS = {"bool": "a bool", "number": "a number", "list": "a list", "object": "an object"}
_KIND_OF = {"numeral": "text", "truth": "text", "bit": "number"}
"""Of the values that could stand for another kind: "7", "true", and 0 or 1."""
_IN_ONE_INPUT = {"number": ["numeral"], "numeral": ["number"], "bool": ["truth"], "truth": ["bool"]}
_IN_TWO_INPUTS = {**_IN_ONE_INPUT, "bool": ["truth", "bit"], "bit": ["bool"]}


class Sighting(NamedTuple):
    """The first value of some sort at a path. A list's items are at PATH[]."""

    path: str
    """By the first input's names."""
    sort: str
    """A kind, or one of `_KIND_OF`."""
    text: str
    field: str
    """By its own input's names."""
    file: str
    place: str

    @property
    def kind(self) -> str:
        return _KIND_OF.get(self.sort, self.sort)


Sightings = dict[tuple[str, str], Sighting]
"""By path and sort, in the order of the records."""


class Kinds(NamedTuple):
    """What the keys of one input hold."""

    first: Sightings
    always: frozenset[str]
    """The paths at which every key has a value."""
    keys: int
    """How many there are, without those that are missing."""


class KindWatch:
    """Looks at the keys of `paths` as they pass, or those of whole records.

    `judge` gets each sighting, with those before it, and `conclude` all that a pass found.
    `fields` are the paths in this input's names.
    """

    def __init__(
        self,
        stream: Stream,
        paths: Sequence[str],
        judge: Callable[[Sighting, Sightings], None] = lambda new, earlier: None,
        conclude: Callable[[Kinds], None] = lambda kinds: None,
        *,
        fields: Sequence[str] = (),
        reverse: bool = False,
    ) -> None:
        self._paths, self._reverse = paths, reverse
        self._fields = dict(zip(paths, fields, strict=False))
        self._judge, self._conclude = judge, conclude
        self.kinds = total(stream, self._merged)
        """It has a value once a pass has ended."""

    def watching(self, keyed: Stream, *needs: Node) -> Stream:
        return keyed.per_partition(
            lambda task, keyed: self.over(task, keyed.mixed_batches(task)),
            fields=PASSED_ON,
            needs=[*needs, self.kinds],
            one_to_one=True,
        )

    def surveying(self, keyed: Stream) -> None:
        """For keys that only `over` will see: where that is not enough, they get a pass."""

        def survey(task: Task, keyed: Stream) -> Kinds:
            return self.kinds_in(keyed.mixed_batches(task))

        self.kinds = aggregate([keyed], survey, self._merged, fields=NO_FIELDS)

    def over(self, task: Task, keyed: MixedBatches) -> MixedBatches:
        kinds, first = kernel.KeyKinds(self._paths, self._reverse), Sightings()
        with closing(keyed):
            for batch in keyed:
                for index, new in self._sightings(kinds, keys_in(batch)):
                    try:
                        if not task.partition:  # a later one has not seen all that came before
                            self._judge(new, first)
                    except TypeConflictError:
                        yield from [batch[:index]] if index else ()
                        raise
                    first[new.path, new.sort] = new
                yield batch
        self.kinds.offer(task, Kinds(first, frozenset(kinds.always()), kinds.keys))

    def kinds_in(self, keyed: Iterable[Batch]) -> Kinds:
        kinds, first = kernel.KeyKinds(self._paths, self._reverse), Sightings()
        for batch in keyed:
            first |= {(n.path, n.sort): n for _, n in self._sightings(kinds, keys_in(batch))}
        return Kinds(first, frozenset(kinds.always()), kinds.keys)

    def _sightings(self, kinds: kernel.KeyKinds, keyed: Rows) -> list[tuple[int, Sighting]]:
        found = []
        for index, path, sort, text in kinds.add(keyed):
            origin, field = keyed.origin(index), self._fields.get(path, path or BARE_NAME)
            seen = Sighting(path, sort, text, field, file_of(origin[0]), place_of(origin))
            found.append((index, seen))
        return found

    def _merged(self, by_partition: list[Kinds]) -> Kinds:
        first = Sightings()
        for where, new in (item for each in by_partition for item in each.first.items()):
            if where not in first:
                self._judge(new, first)
                first[where] = new
        always = [each.always for each in by_partition if each.keys] or [frozenset()]
        keys = sum(each.keys for each in by_partition)
        found = Kinds(first, always[0].intersection(*always), keys)
        self._conclude(found)
        return found


def may_vary(schema: Type, path: str) -> bool:
    """Whether only the records can tell the field's kind."""
    field = type_at(schema, path) or LOOSE
    return any(node.kind in ("loose", "json") or node.open for node in field.walk())


def one_input_watch(
    stream: Stream, paths: Sequence[str], *, reverse: bool = False
) -> KindWatch | None:
    """It refuses a key field that holds both 7 and "8". None if the types rule that out."""
    settled = [path for path in paths if not may_vary(stream.schema, path)]
    if len(settled) == len(paths):
        return None

    def judge(new: Sighting, earlier: Sightings) -> None:
        for sort in () if new.path in settled else _IN_ONE_INPUT.get(new.sort, ()):
            if other := earlier.get((new.path, sort)):
                raise _never_equal(new, other)

    return KindWatch(stream, paths, judge, reverse=reverse)


def unambiguous(keyed: Stream, paths: Sequence[str], *, reverse: bool = False) -> Stream:
    """The same keyed rows, under `one_input_watch`."""
    watch = one_input_watch(keyed, paths, reverse=reverse)
    return watch.watching(keyed) if watch else keyed


def require_no_lookalike(own: Sighting, other: Kinds, meanings: Mapping[str, str]) -> None:
    """`meanings` are those of `schema/comparable.py`."""
    if _meaning(own.path, meanings) in (None, "class"):
        for sort in _IN_TWO_INPUTS.get(own.sort, ()):
            if theirs := other.first.get((own.path, sort)):
                raise _never_equal(own, theirs)


def require_common_kind(path: str, own: Kinds, other: Kinds, meanings: Mapping[str, str]) -> None:
    ours, theirs = (
        [side.first[path, kind] for kind in (*_NOUNS, "text") if (path, kind) in side.first]
        for side in (own, other)
    )
    meaning, is_shared = _meaning(path, meanings), any((path, s.kind) in other.first for s in ours)
    if ours and theirs and not is_shared and meaning in (None, "time"):
        raise _never_equal(ours[0], theirs[0], is_time=bool(meaning))


def require_comparable(left: Kinds, right: Kinds, meanings: Mapping[str, str]) -> None:
    for own in left.first.values():
        require_no_lookalike(own, right, meanings)
    for path in sorted(left.always | right.always):
        require_common_kind(path, left, right, meanings)


def _meaning(path: str, meanings: Mapping[str, str]) -> str | None:
    return meanings.get(path.replace("[]", "") or BARE_NAME)


def _never_equal(own: Sighting, other: Sighting, is_time: bool = False) -> TypeConflictError:
    def shown(seen: Sighting) -> str:
        if seen.kind == "text":
            return f"the text {shortened(json.dumps(seen.text, ensure_ascii=False), 60)}"
        return "a time" if is_time and seen.kind == "number" else _NOUNS[seen.kind]

    cure = "text equals a time in ISO 8601, with a zone if that has one"
    cause = (
        f"it is {shown(own)} here but {shown(other)} at {other.file} {other.place}, "
        f"which can never be equal; {cure if is_time else _cure(own, other)}"
    )
    return TypeConflictError(cause, file=own.file, place=own.place, field=own.field)


def _cure(*pair: Sighting) -> str:
    changed, kept = sorted(pair, key=lambda seen: seen.kind)
    conversions = {
        ("bool", "number"): "int({})",
        ("bool", "text"): "str({}).lower()",
        ("number", "text"): "str({})",
    }
    conversion = conversions.get((changed.kind, kept.kind))
    if not conversion or "[]" in changed.field:
        return "give it one type first, with select --set"
    name = spelling(changed.field)
    assignment = f"{changed.field}=None if {name} is None else {conversion.format(name)}"
    return f"convert it in {changed.file} first, with select --set {shlex.quote(assignment)}"
