"""On a cluster: only keys travel, and what is decided about a record comes back as its mark."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches
from dscli.kernel import Rows
from dscli.nodes.exchanges import by_hash, sent_home
from dscli.nodes.positions import Starts, positioned
from dscli.nodes.shares import number_of
from dscli.nodes.stream import Epoch, Stream

Indexes = np.ndarray[Any, np.dtype[np.int64]]


def blanks(count: int) -> Rows:
    return kernel.rows_from_fixed(b"", 0, count, 0, 0, 0)


def keys_by_hash(keyed: Stream, starts: Starts, seed: int) -> Stream:
    """Numbered rows with nothing after their positions. Equal keys meet, in their order."""

    def number(rows: Rows, position: int) -> Rows:
        bare = kernel.key_by_rows(blanks(len(rows)), kernel.keys_of(rows, 0))
        return kernel.number_rows(bare, seed, position)

    return by_hash(positioned(keyed, starts, number))[0]


def marked(
    stream: Stream,
    starts: Starts,
    marks: Stream,
    apply: Callable[[Rows, Indexes, Rows], Rows],
    *,
    one_each: bool = True,
) -> Stream:
    """`marks` are keyed by position. `apply` gets a batch, its marks' indexes, and those marks.

    It gives a row for each mark, if `one_each`.
    """
    home = sent_home(marks, starts)

    def source(epoch: Epoch) -> Batches:
        position = starts()[number_of(epoch)]
        with stream.open(epoch) as batches, home.open(epoch) as upcoming:
            held, places = PAUSE, np.zeros(0, np.int64)
            for rows in filter(None, batches):
                end = position + len(rows)
                while (not held or places[-1] < end) and (more := next(upcoming, None)):
                    numbers = np.frombuffer(kernel.keys_of(more, 0).joined(), ">i8")
                    held = kernel.join_rows([held.copy(), more])
                    places = np.concatenate([places, numbers])
                count = int(places.searchsorted(end))
                if made := apply(rows, places[:count] - position, held[:count]):
                    yield made
                held, places, position = held[count:], places[count:], end

    return stream.derive(source, share_counts=home.share_counts if one_each else None)
