"""Deals one part's encoded rows into its files."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Protocol, cast

from dscli.batch.batches import rows_before_error
from dscli.batch.columns import Batch, as_rows
from dscli.batch.spool import RowSpool
from dscli.formats.base import Encoding, Sink
from dscli.kernel import Rows
from dscli.layouts.destination import Destination, WrittenFile
from dscli.nodes.stream import Stream
from dscli.runtime.errors import UsageError
from dscli.runtime.settings import Settings
from dscli.runtime.write_options import WriteOptions
from dscli.storage.base import Output
from dscli.storage.compression import CompressedOutput

_UNLIMITED = 2**63
_MOST_FILES = 1_000_000


def _too_many(files: str) -> UsageError:
    return UsageError(f"{files}, and the limit is {_MOST_FILES:,}; choose fewer or larger shards")


def require_few_files(stream: Stream, options: WriteOptions) -> None:
    """As far as that can be told before writing."""
    total = (options.shards or 1) * (len(stream.parts) or 1)
    if options.shard_records and stream.count:
        total = -(-stream.count // options.shard_records)
    if total > _MOST_FILES:
        raise _too_many(f"the output would be {total:,} files")


def require_another_file(files: int) -> None:
    if files == _MOST_FILES:
        raise _too_many("the output needs yet more files")


def rows_that_fit(
    limit: int,
    encoding: Encoding,
    records: int,
    size: int,
    count_within: Callable[[int], int],
    size_of_first: Callable[[int], int],
) -> int:
    """Into a shard that has so many `records` and bytes. An empty one takes at least one."""
    fitting = count_within(max(0, limit - encoding.header_size - size))
    if size_of := encoding.file_size:
        fitting = bisect_right(
            range(1, fitting + 1),
            limit,
            key=lambda n: size_of(records + n, size + size_of_first(n)),
        )
    return fitting if records else max(1, fitting)


def shard_lengths(count: int, shards: int) -> list[int]:
    """Consecutive runs, the first ones longer by one."""
    return [count // shards + (number < count % shards) for number in range(shards)]


def shard_plan(count: int, options: WriteOptions) -> list[int]:
    """The length of each shard, where their size in bytes does not matter."""
    if most := options.shard_records:
        if count > most * _MOST_FILES:
            raise _too_many(f"the output would be {-(-count // most):,} files")
        return [min(most, count - at) for at in range(0, count or 1, most)]
    return shard_lengths(count, options.shards or 1)


def plan_ahead(count: int | None, options: WriteOptions) -> list[int] | None:
    """None if only the writing can tell."""
    return None if count is None or options.shard_size else shard_plan(count, options)


class _BatchSink(Sink, Protocol):
    """A sink takes whatever its encoding's `convert` gives, which for some is `Columns`."""

    def write(self, rows: Batch) -> None: ...


class _ShardFile:
    """One shard being written. `create` opens its file, and any others that its format has."""

    def __init__(
        self,
        create: Callable[[], Output],
        destination: Destination,
        encoding: Encoding,
        count: int | None,
    ) -> None:
        self.outputs: list[Output] = []
        self.records = self.size = 0
        self._create, self._compression = create, destination.compression
        self._format = destination.format
        self._first_checksum: int | None = None
        self._summary = None
        self._bytes: Output | None = self._next_output()
        self._sink: _BatchSink | None = cast(_BatchSink, encoding.open_sink(self._bytes, count))

    def _next_output(self) -> Output:
        self.outputs.append(output := self._create())
        return CompressedOutput(output, self._compression) if self._compression else output

    def write(self, rows: Batch) -> None:
        assert self._sink
        if not self.records and isinstance(rows, Rows):
            self._first_checksum = self._format.first_checksum(rows)
        self._sink.write(rows)
        self.records += len(rows)
        self.size += rows.nbytes

    def continuing(self, rows: Batch) -> int:
        """How many of these belong with its last row, as the sequences of a document do."""
        return int(getattr(self._sink, "continuing", lambda rows: 0)(rows))

    def close(self) -> None:
        assert self._sink and self._bytes
        others = self._sink.finish() or ()
        self._summary = getattr(self._sink, "summary", None)
        self._bytes.close()
        for chunks in others:
            output = self._next_output()
            for chunk in chunks:
                output.write(chunk)
            output.close()
        self._sink = self._bytes = None  # thousands of shards must not each keep a compressor

    def written(self) -> WrittenFile:
        return WrittenFile("", self.records, self.size, self._first_checksum, self._summary)


class PartWriter:
    def __init__(
        self,
        lengths: list[int] | None,
        create: Callable[[int, int | None], Output],
        destination: Destination,
        encoding: Encoding,
        settings: Settings,
        first_record: int = 0,
    ) -> None:
        """`create` opens a shard, given its number and, if that is known, how many there are."""
        self._lengths = lengths
        self._create = create
        self._destination = destination
        self._encoding = encoding
        self._options = destination.options
        self._frame = encoding.open_framer and encoding.open_framer(first_record)
        self._files: list[_ShardFile] = []
        self._open: _ShardFile | None = None
        self._waiting = RowSpool(settings) if self._options.shards and not lengths else None
        self._waiting_count = 0
        self._ahead = 0
        """How many rows the closed shards took beyond their `lengths`."""
        if not self._options.is_sharded:
            self._start()

    def _start(self) -> _ShardFile:
        number, lengths = len(self._files), self._lengths
        require_another_file(number)
        total = len(lengths) if lengths else None if self._options.is_sharded else 1
        count = lengths[number] if lengths else None
        self._open = _ShardFile(
            partial(self._create, number, total), self._destination, self._encoding, count
        )
        self._files.append(self._open)
        return self._open

    def _close(self) -> None:
        if self._open:
            if self._lengths:
                self._ahead += self._open.records - self._lengths[len(self._files) - 1]
            self._open.close()
            self._open = None

    def _room(self, file: _ShardFile, rows: Batch) -> int:
        most = (
            self._lengths[len(self._files) - 1] - self._ahead
            if self._lengths
            else self._options.shard_records or _UNLIMITED
        )
        if self._options.shards and file.records >= most:
            return file.continuing(rows)
        room = min(len(rows), most - file.records)
        if limit := self._options.shard_size:
            fitting = rows_that_fit(
                limit,
                self._encoding,
                file.records,
                file.size,
                rows.count_within,
                lambda count: rows[:count].nbytes,
            )
            room = min(room, fitting)
        return room

    def write(self, rows: Batch) -> None:
        for framed in rows_before_error(self._frame, as_rows(rows)) if self._frame else [rows]:
            self._deal(framed)

    def _deal(self, rows: Batch) -> None:
        if self._waiting:
            self._waiting.append(as_rows(rows))
            self._waiting_count += len(rows)
            return
        while rows:
            file = self._open or self._start()
            if room := self._room(file, rows):
                file.write(rows[:room])
                rows = rows[room:]
            else:
                self._close()

    def finish(self) -> list[tuple[WrittenFile, list[Output]]]:
        """The shards, which have no paths yet."""
        if waiting := self._waiting:
            self._waiting, self._lengths = None, shard_plan(self._waiting_count, self._options)
            for rows in waiting.read():
                self._deal(rows)
            waiting.close()
        self._close()
        while len(self._files) < len(self._lengths or [0]):
            self._start()
            self._close()
        return [(file.written(), file.outputs) for file in self._files]
