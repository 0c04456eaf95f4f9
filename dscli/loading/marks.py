"""A mark is a row whose origin has a record's id in place of its position."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches, MixedBatches
from dscli.batch.codec import VALUES
from dscli.kernel import Rows
from dscli.nodes.store import Store
from dscli.nodes.stream import NO_FIELDS, Node, Stream, Task
from dscli.plan.optimizer import rewritten
from dscli.runtime.origins import source_name, source_number
from dscli.schema.types import LOOSE
from dscli.storage.spans import Array, origins_of, placed

_NULL = bytes(kernel.from_python([None]).joined())
_MOST_MARKS = 1 << 15


def marked(batches: Iterable[Rows], first: int) -> Batches:
    for rows in batches:
        origins = origins_of(rows)
        yield placed(
            rows, origins[:, 0], origins[:, 1], np.arange(first, first := first + len(rows))
        )


def told_by_number(marks: Rows) -> Rows:
    """A message about one then gives its record's number, and not its id as a byte or a line."""
    sources = marks.count_by_source()
    plain = {each: source_number(source_name(each)._replace(unit="record")) for each in sources}
    return kernel.with_sources(marks, plain)


def ids_of(marks: Rows) -> Array:
    return origins_of(marks)[:, 2]


def blanks(first: int, count: int) -> Batches:
    """Marks that hold nothing, for operations that go by position alone."""
    for start in range(first, first + count, _MOST_MARKS):
        yield _blanks(start, min(_MOST_MARKS, first + count - start))


def _blanks(first: int, count: int) -> Rows:
    return kernel.validate_values()(kernel.rows_from_fixed(_NULL * count, 1, count, 0, 0, first))


def blanked(marks: Stream) -> Stream:
    def blank(rows: Rows) -> Rows:
        return kernel.with_origins(_blanks(0, len(rows)), kernel.origins_of(rows))

    return marks.map(blank, NO_FIELDS, codec=VALUES, schema=LOOSE, recordings=())


def blank_stream(like: Stream, source: Callable[[Task], MixedBatches], **changes: Any) -> Stream:
    return like.with_source(source, codec=VALUES, schema=LOOSE, recordings=(), **changes)


def substituted(stream: Stream, others: Mapping[object, Node]) -> Stream:
    """With `others` in place of the nodes that have their keys, and nothing kept from before."""

    def change(old: Node, node: Node) -> Node:
        fresh = replace(node, kept={}) if isinstance(node, Store) else node
        return others.get(node.key, fresh)

    return replace(stream, node=rewritten(stream.node, change))
