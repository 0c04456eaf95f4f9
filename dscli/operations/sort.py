"""A stable sort of any size."""

from collections.abc import Sequence

from dscli.stream.fields import requiring_fields
from dscli.stream.sorting import keyed, sorted_rows
from dscli.stream.stream import Batches, Epoch, Stream


def sort(stream: Stream, by: Sequence[str] = (), *, reverse: bool = False) -> Stream:
    stream.require_finite("sort")
    stream = stream.reordered("sort")
    with_keys = keyed(requiring_fields(stream, by), by, reverse=reverse)

    def source(epoch: Epoch) -> Batches:
        with with_keys.open(epoch) as batches:
            yield from sorted_rows(batches, stream.settings)

    return stream.derive(source, count=stream.count)
