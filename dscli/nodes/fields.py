"""Catches a misspelt field before it can pass for a missing one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from dscli.batch.batches import Batches
from dscli.kernel import Fault, Rows, find_paths
from dscli.nodes.stream import Epoch, Stream
from dscli.runtime.errors import UsageError, suggestion
from dscli.schema.paths import leaves, type_at
from dscli.schema.types import LOOSE

_HOLD_BYTES = 32 << 20
_FROM_JSON = {"true": "True", "false": "False", "null": "None", "NaN": "isnan(x)"}


def _unknown(path: str, known: Iterable[str]) -> UsageError:
    if python := _FROM_JSON.get(path):
        return UsageError(f"no record has the field '{path}'; in an expression, write {python}")
    return UsageError(f"no record has the field '{path}'{suggestion(path, known)}")


def requiring_fields(
    stream: Stream,
    paths: Sequence[str],
    left_out: Callable[[], Iterable[str]] = tuple,
    file: str | None = None,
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
    if stream.count and (absent := [path for path in unsure if types[path] is None]):
        raise _unknown(absent[0], dict.fromkeys(chain(dict(leaves(stream.schema)), left_out())))

    def source(epoch: Epoch) -> Batches:
        search = FieldSearch(stream, unsure, left_out, file)
        if epoch.share:
            epoch.share.searches.append(search)
            yield from search.watch(stream.batches(epoch))
            return
        held: list[Rows] = []
        with stream.open(epoch) as batches:
            size = 0
            for rows in batches:
                held.append(rows)
                size += rows.footprint
                if search.finds_all(rows) or size > _HOLD_BYTES:
                    break
            else:
                search.conclude()
                search.missing = []
            if not search.missing or stream.live or stream.endless or stream.recordings:
                while held:
                    yield held.pop(0)
                yield from search.watch(batches)
                search.conclude()
                return
            held.clear()
            any(map(search.finds_all, batches))
            search.conclude()
        yield from stream.batches(epoch)

    return stream.derive(source, count=stream.count)


def requiring_keys(stream: Stream, by: Sequence[str]) -> Stream:
    """As `requiring_fields`, but it says which input lacks one."""
    file = stream.files[0].path if stream.files else None

    @contextmanager
    def naming() -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            error.file = error.file or file
            raise

    def source(epoch: Epoch) -> Batches:
        with naming():
            yield from checked.batches(epoch)

    with naming():
        checked = requiring_fields(stream, by, file=file)
    return stream if checked is stream else checked.derive(source, count=checked.count)


class FieldSearch:
    def __init__(
        self,
        stream: Stream,
        paths: list[str],
        left_out: Callable[[], Iterable[str]],
        file: str | None,
    ) -> None:
        self._left_out, self._file = left_out, file
        self.missing = paths
        self._stream = stream
        self._sample: Rows | None = None

    def watch(self, batches: Batches) -> Batches:
        for rows in batches:
            self.finds_all(rows)
            yield rows

    def finds_all(self, rows: Rows) -> bool:
        if self.missing and rows:
            self._sample = self._sample or rows[:1000].copy()
            try:
                found = find_paths(rows, self._stream.codec.decoder(self.missing), self.missing)
            except Fault:
                found = set(self.missing)  # the stage that decodes the record will report it
            self.missing = [path for path in self.missing if path not in found]
        return not self.missing

    def conclude(self) -> None:
        from dscli.nodes.profiling import profile_rows

        if self.missing and self._sample:
            seen = profile_rows([self._sample], self._stream.codec).paths()
            declared = (path for path, _ in leaves(self._stream.schema) if path not in self.missing)
            error = _unknown(
                self.missing[0], dict.fromkeys(chain(seen, declared, self._left_out()))
            )
            error.file = self._file
            raise error
