"""Turns groups into records, when a large one may come as several segments."""

from collections.abc import Sequence

from dscli.core.stream import Batches, Epoch, Stream, sound_rows
from dscli.core.types import UNSETTLED
from dscli.kernel import ordering, records
from dscli.kernel.rows import release_freed_memory
from dscli.transforms.listing import listed_type


def transposed_groups(bundles: Stream, by: Sequence[str]) -> Stream:
    """A large group becomes its record on the way, and the others on the pool."""
    transpose = records.transpose(by)

    def source(epoch: Epoch) -> Batches:
        large = ordering.LargeGroup(by)
        with bundles.open(epoch) as batches:
            for rows in batches:
                while (whole := ordering.count_whole(rows)) < len(rows):
                    if whole:
                        yield rows[:whole]
                    for record in sound_rows(large.add, rows[whole : whole + 1]):
                        release_freed_memory()
                        yield record
                    if not (rows := rows[whole + 1 :]):
                        break
                else:
                    yield rows

    return bundles.derive(source).map(
        lambda rows: rows if ordering.is_large_record(rows) else transpose(rows),
        schema=listed_type(bundles.schema, UNSETTLED, by),
    )
