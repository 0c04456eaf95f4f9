"""The paths of any number of files, in natural order and a few bytes each."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, starmap

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.sorting import sorted_by_key
from dscli.kernel import Rows
from dscli.runtime.settings import Settings

BLOCK = 256
ORDER = "\0order"
"""The field that holds a record's `order_key`. No column has such a name."""
Key = Callable[[bytes], bytes]
"""What a path sorts by. It ends with a zero and the path."""
_SORT_MEMORY = 4 << 20
_NUMBER = re.compile(rb"0*([0-9]+)")


def order_key(path: bytes) -> bytes:
    """Bytes that sort as `natural_key` does: a number's length comes before its digits."""
    parts = _NUMBER.split(path)
    parts[1::2] = [b"\0%c%s" % (min(len(digits), 255), digits) for digits in parts[1::2]]
    return b"".join((*parts, b"\0\0", path))


def sorted_by_path(
    batches: Iterable[tuple[Sequence[bytes], Rows]], key: Key, settings: Settings
) -> Batches:
    """Records in the order of the paths that come with them, whose keys become ORDER."""
    add_key = kernel.with_key(kernel.record_key([ORDER]))
    merge = kernel.merge_records([ORDER, ""])

    def keyed(paths: Sequence[bytes], records: Rows) -> Rows:
        keys = kernel.from_python([key(path) for path in paths], records)
        return add_key(merge(kernel.bundle_across([keys, records])))

    memory = min(settings.memory, _SORT_MEMORY)
    yield from map(kernel.strip_keys, sorted_by_key(starmap(keyed, batches), settings, memory))


def in_blocks(batches: Iterable[Rows]) -> Iterator[Rows]:
    """So that few rows are Python objects at once."""
    return (rows[at : at + BLOCK] for rows in batches for at in range(0, len(rows), BLOCK))


def path_of(key: bytes) -> bytes:
    return key.rpartition(b"\0")[2]


def keys_in(rows: Rows) -> list[bytes]:
    return [record[ORDER] for record in kernel.to_python(kernel.keep_fields([ORDER])(rows))]


class Listing:
    def __init__(self, paths: Iterable[str], settings: Settings, key: Key = order_key) -> None:
        self.count, self.key = 0, key
        self._blocks: list[bytes] = []
        blocks = _blocks(map(os.fsencode, paths))
        batches = ((names, kernel.from_python([{}] * len(names))) for names in blocks)
        in_order = in_blocks(sorted_by_path(batches, key, settings))
        keys = (each for rows in in_order for each in keys_in(rows))
        for names in _blocks(map(path_of, keys)):
            self._blocks.append(zlib.compress(b"\0".join(names), 1))
            self.count += len(names)

    def paths(self, positions: range) -> Iterator[str]:
        for first in range(positions.start - positions.start % BLOCK, positions.stop, BLOCK):
            names = os.fsdecode(zlib.decompress(self._blocks[first // BLOCK])).split("\0")
            yield from names[max(0, positions.start - first) : positions.stop - first]


def _blocks(names: Iterator[bytes]) -> Iterator[list[bytes]]:
    return iter(lambda: list(islice(names, BLOCK)), [])
