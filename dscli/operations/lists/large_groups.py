"""Turns groups into records, when a large one may come as several segments."""

from collections.abc import Sequence

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.kernel import release_freed_memory
from dscli.nodes.stream import Stream, Task
from dscli.operations.lists.transpose import listed_type
from dscli.schema.types import UNSETTLED


def transposed_groups(bundles: Stream, by: Sequence[str]) -> Stream:
    """A large group becomes its record on the way, and the others on the pool."""
    transpose = kernel.transpose(by)

    def work(task: Task, bundles: Stream) -> Batches:
        large = kernel.LargeGroup(by)
        with bundles.open(task) as batches:
            for rows in batches:
                while (whole := kernel.count_whole(rows)) < len(rows):
                    if whole:
                        yield rows[:whole]
                    for record in rows_before_error(large.add, rows[whole : whole + 1]):
                        release_freed_memory()
                        yield record
                    if not (rows := rows[whole + 1 :]):
                        break
                else:
                    yield rows

    return bundles.per_partition(work).map(
        lambda rows: rows if kernel.is_large_record(rows) else transpose(rows),
        schema=listed_type(bundles.schema, UNSETTLED, by),
    )
