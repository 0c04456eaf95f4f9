"""Catches a misspelt field before it can pass for a missing one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeAlias

from dscli.batch.batches import MixedBatches, drained
from dscli.batch.columns import Batch, as_rows
from dscli.batch.steps import fields_of
from dscli.kernel import Fault, Rows, find_paths
from dscli.nodes.aggregate import Aggregate, total
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Node, Paths, Stream, Task
from dscli.runtime.errors import UsageError, suggestion
from dscli.schema.paths import leaves, type_at
from dscli.schema.types import LOOSE

_HOLD_BYTES = 32 << 20
_FROM_JSON = {"true": "True", "false": "False", "null": "None", "NaN": "isnan(x)"}


Advise: TypeAlias = Callable[[str, Iterable[str]], str]
"""From a field that is missing, and those that there are, the end of the message."""


def _unknown(path: str, known: Iterable[str], file: str | None, advise: Advise) -> UsageError:
    python = _FROM_JSON.get(path)
    advice = f"; in an expression, write {python}" if python else advise(path, known)
    return UsageError(f"no record has the field '{path}'{advice}", file=file)


def requiring_fields(
    stream: Stream,
    paths: Sequence[str],
    left_out: Callable[[], Iterable[str]] = tuple,
    file: str | None = None,
    advise: Advise = suggestion,
) -> Stream:
    """The same stream, which is a usage error if it has records and none has one of `paths`.

    Records are held back until every field has been seen, so that the error comes before any
    output. A pipe's records are let go after a while, and judged at its end. `left_out` names
    fields that were not read, for the message.
    """
    types = {path: type_at(stream.schema, path) for path in paths}
    is_open = any(node.open for node in stream.schema.walk())
    unsure = [
        path for path, found in types.items() if is_open or found is None or found.element == LOOSE
    ]
    if not unsure or stream.count == 0:
        return stream
    if (absent := [path for path in unsure if types[path] is None]) and stream.count:
        known = dict.fromkeys(chain(dict(leaves(stream.schema)), left_out()))
        raise _unknown(absent[0], known, file, advise)
    search = partial(FieldSearch, stream, unsure, left_out, file, advise)
    fields = Paths(None if absent else unsure, passes_on=True)  # a message lists the others
    needs = (total(stream, _require_seen),)
    return stream.derive(
        RequireFields((stream,), search, fields=fields, needs=needs, one_to_one=True)
    )


def requiring_keys(stream: Stream, by: Sequence[str]) -> Stream:
    """As `requiring_fields`, but it says which input lacks one."""
    return requiring_fields(stream, by, file=stream.files[0].path if stream.files else None)


@dataclass(eq=False)
class RequireFields(Node):
    search: Callable[[], "FieldSearch"]

    only_checks = True

    def look_ahead(self, start: MixedBatches) -> None:
        """Judges the stream without passing it on."""
        with closing(start):
            any(map((search := self.search()).finds_all, start))
        _require_seen([search.unseen()])

    def execute(self, task: Task) -> MixedBatches:
        stream, search, held, size = self.inputs[0], self.search(), list[Batch](), 0
        (unseen,) = self.needs
        assert isinstance(unseen, Aggregate)
        with closing(stream.mixed_batches(task)) as batches:
            for batch in batches:
                held.append(batch)
                size += batch.footprint
                if search.finds_all(batch) or size > _HOLD_BYTES:
                    break
            is_open = search.missing and size > _HOLD_BYTES
            if not is_open:
                unseen.offer(task, search.unseen())
            if not is_open or stream.live or stream.endless or stream.recordings:
                yield from drained(held)
                for batch in batches:
                    search.finds_all(batch)
                    yield batch
                unseen.offer(task, search.unseen())
                return
            held.clear()
            any(map(search.finds_all, batches))
            unseen.offer(task, search.unseen())
        yield from stream.mixed_batches(task)


def _require_seen(unseen: list[dict[str, UsageError] | None]) -> None:
    searched = [each for each in unseen if each is not None]
    for path, error in searched[0].items() if searched else ():
        if all(path in each for each in searched):
            raise error


@dataclass
class FieldSearch:
    _stream: Stream
    missing: list[str]
    _left_out: Callable[[], Iterable[str]]
    _file: str | None
    _advise: Advise
    _sample: Rows | None = None

    def finds_all(self, batch: Batch) -> bool:
        if self.missing and batch:
            self._sample = self._sample or as_rows(batch[:1000]).copy()
            rows, decoder = fields_of(batch, self.missing), self._stream.codec.decoder(self.missing)
            try:
                found = find_paths(rows, decoder, self.missing)
            except Fault:
                found = set(self.missing)  # the stage that decodes the record will report it
            self.missing = [path for path in self.missing if path not in found]
        return not self.missing

    def unseen(self) -> dict[str, UsageError] | None:
        """The error for each field that is still missing. None if there was no record."""
        if not (self.missing and self._sample):
            return {} if self._sample else None
        seen = profile_rows([self._sample], self._stream.codec).paths()
        declared = (path for path, _ in leaves(self._stream.schema) if path not in self.missing)
        known = dict.fromkeys(chain(seen, declared, self._left_out()))
        return {path: _unknown(path, known, self._file, self._advise) for path in self.missing}
