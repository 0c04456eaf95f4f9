"""Puts a stream's records in another order: as columns while those fit, and else as keyed rows."""

from collections.abc import Callable, Sequence
from contextlib import closing

from dscli.batch.batches import Batches, Step
from dscli.batch.columns import Columns, as_rows
from dscli.batch.holding import HeldColumns
from dscli.batch.sorting import INDEX_BYTES, map_positioned, sorted_rows, sorted_run
from dscli.kernel import Buffer, Rows
from dscli.nodes.stream import Epoch, Stream, giving_columns
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map


def reordered(
    stream: Stream,
    add_keys: Callable[[Epoch, Rows, int], Rows],
    order: Callable[[Epoch, HeldColumns], Buffer | None],
) -> Stream:
    """`add_keys` is given the position of its first row. `order` tells the int64 positions of the
    held records in the order of those same keys, unless that takes too much memory.
    """
    settings = stream.settings

    def source(epoch: Epoch) -> Batches:
        def taken(portion: Callable[[], Columns]) -> Rows:
            return (portion()) if epoch.columns else portion().rows()

        def keyed(batch: Rows, position: int) -> Rows:
            return add_keys(epoch, as_rows(batch), position)

        held = HeldColumns(settings)
        with closing(stream.batches(epoch, columns=stream.has_columns)) as batches:
            if held.fill(batches) and (positions := order(epoch, held)) is not None:
                yield from ordered_map(taken, held.portions()(positions), settings.threads)
            else:
                with closing(map_positioned(keyed, held.released(batches), settings)) as rows:
                    yield from sorted_rows(rows, settings)

    return stream.derive(
        giving_columns(source) if stream.has_columns else source, count=stream.count
    )


def key_order(
    held: HeldColumns, add_keys: Step, paths: Sequence[str], settings: Settings
) -> Buffer | None:
    """For keys that are made of the fields at `paths`."""
    keyed, size = [], held.size
    with closing(held.keyed(add_keys, paths)) as batches:
        for rows in batches:
            keyed.append(rows)
            if (size := size + rows.footprint + INDEX_BYTES * len(rows)) > settings.memory:
                return None
    return sorted_run(keyed, settings).order()
