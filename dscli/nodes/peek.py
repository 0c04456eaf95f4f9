"""A look at a stream's first records on their way through, for what its type does not tell."""

from collections.abc import Callable

from dscli.batch.batches import Batches, limited
from dscli.kernel import Rows
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Epoch, Stream
from dscli.runtime.errors import DscliError
from dscli.schema.profile import Profile

_SAMPLE = 1000
_HOLD_BYTES = 16 << 20


def with_peek(stream: Stream, look: Callable[[Profile], None]) -> Stream:
    """The same stream. `look` is called once, before a record goes on; a pipe is not waited for."""
    if stream.shares:
        from dscli.nodes.shares import cluster_of, whole_by_shares

        whole = whole_by_shares(stream.derive(stream.batches, count=stream.count))

        def first() -> Profile | None:
            with whole.open() as batches:
                return _profile(_hold(batches, _SAMPLE, False)[0], stream)

        cluster_of(stream).agreed(first, then=look)
        return whole
    has_looked = False

    def source(epoch: Epoch) -> Batches:
        nonlocal has_looked
        with stream.open(epoch) as batches:
            if not has_looked:
                held, error = _hold(batches, 1 if stream.endless else _SAMPLE, stream.live)
                has_looked = True
                if seen := _profile(held, stream):
                    look(seen)
                while held:
                    yield held.pop(0)
                if error:
                    raise error
            yield from batches

    return stream.derive(source, count=stream.count)


def _hold(batches: Batches, wanted: int, may_pause: bool) -> tuple[list[Rows], DscliError | None]:
    """An error waits for the sound records before it."""
    held: list[Rows] = []
    count = size = 0
    try:
        for rows in batches:
            if rows or (count and may_pause):
                held.append(rows)
            count, size = count + len(rows), size + rows.footprint * bool(rows)
            if count >= wanted or size >= _HOLD_BYTES or (held and not held[-1]):
                break
    except DscliError as error:
        return held, error
    return held, None


def _profile(held: list[Rows], stream: Stream) -> Profile | None:
    try:
        return profile_rows(limited(held, _SAMPLE), stream.codec) if held else None
    except DscliError:
        return None  # the stage that decodes the record will report it
