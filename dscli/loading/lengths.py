"""The length of one list in each record. One pass finds them, and the cache keeps them."""

from collections.abc import Iterator

import numpy as np

from dscli import kernel
from dscli.loading.cache import Facts, Writer
from dscli.loading.source import IndexedSource
from dscli.nodes.fields import requiring_keys
from dscli.nodes.stream import Stream
from dscli.plan.digests import digest
from dscli.storage.spans import Array

_ITEM = "<u4"


class Lengths:
    def __init__(self, source: IndexedSource, path: str, option: str) -> None:
        """`option` is what asks for them."""
        source.require_no_code(f"the lengths for {option}")
        self.path, self._source, self._option = path, source, option
        self._kind = f"lengths-{digest(path)}"
        facts = source.using_entry(self._kind, self._write, lambda entry: entry.facts)
        self.total: int = facts["total"]
        self.longest: int = facts["longest"]

    def __call__(self, positions: Array) -> Array:
        return self._source.using_entry(
            self._kind,
            self._write,
            lambda entry: entry.array(entry.facts["place"], _ITEM)[positions].astype(np.int64),
        )

    def _write(self, writer: Writer, values: Stream) -> Facts:
        total = longest = 0
        with writer.section() as place:
            for lengths in lengths_in(values, self.path, self._option):
                writer.add_index(lengths.astype(_ITEM))
                total, longest = total + int(lengths.sum()), int(lengths.max(initial=longest))
        return {"place": place, "total": total, "longest": longest}


def lengths_in(stream: Stream, path: str, option: str) -> Iterator[Array]:
    values = requiring_keys(stream, [path]).values([path])
    for rows in values.reduce_batches(kernel.list_length(path, option)):
        yield np.frombuffer(rows.joined(), np.int64)
