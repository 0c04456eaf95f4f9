"""Puts a stream's records in another order: as columns while those fit, and else as keyed rows."""

from collections.abc import Callable, Sequence
from contextlib import closing

from dscli.batch.batches import MixedBatches
from dscli.batch.holding import HeldColumns
from dscli.batch.keyed import keys_in
from dscli.batch.sorting import INDEX_BYTES, sorted_run
from dscli.kernel import Buffer
from dscli.nodes.exchange import adaptive, by, exchanged, run_here
from dscli.nodes.store import rest_of
from dscli.nodes.stream import Paths, Stream, Task
from dscli.runtime.threads import ordered_map


def reordered(
    stream: Stream,
    with_keys: Callable[[Stream], Stream],
    paths: Sequence[str] | None,
    partitioning: str,
    order: Callable[[Task, int], Buffer] | None = None,
) -> Stream:
    """By the keys that `with_keys` makes of the fields at `paths`.

    If those depend on positions alone, `order` tells the int64 positions of so many in key order.
    """
    settings = stream.settings

    def exchanges(stream: Stream) -> Stream:
        keyed = with_keys(stream)
        return exchanged(keyed, by(partitioning, keyed), strips=True)

    def key_order(task: Task, stream: Stream, held: HeldColumns) -> Buffer | None:
        """None if the keys take too much memory."""
        keyed, size = [], held.size
        fields = stream.with_source(lambda task: held.keyed(lambda rows: rows, paths or ()))
        with closing(with_keys(fields).mixed_batches(task)) as batches:
            for rows in map(keys_in, batches):
                keyed.append(rows)
                if (size := size + rows.footprint + INDEX_BYTES * len(rows)) > settings.memory:
                    return None
        return sorted_run(keyed, settings).order()

    def in_memory(task: Task, stream: Stream) -> MixedBatches:
        held, positions = HeldColumns(settings), None
        with closing(stream.mixed_batches(task)) as batches:
            if held.fill(batches):
                positions = order(task, held.count) if order else key_order(task, stream, held)
            if positions is None:
                rest = rest_of(stream, held.released(batches))
                yield from run_here(exchanges(rest), task)
            else:
                portions = held.portions()(positions)
                yield from ordered_map(lambda take: take(), portions, settings.threads)

    shortcut = None if paths is None else in_memory
    return adaptive([stream], exchanges, shortcut, Paths(paths, True), count=stream.count)
