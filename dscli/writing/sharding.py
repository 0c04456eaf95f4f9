"""Deals one part's encoded rows into its files."""

from collections.abc import Callable

from dscli.formats.base import Encoding, Sink
from dscli.kernel import Rows
from dscli.runtime.settings import Settings
from dscli.runtime.write_options import WriteOptions
from dscli.storage.compression import CompressedOutput
from dscli.storage.store import Output
from dscli.stream.spool import RowSpool
from dscli.writing.destination import Destination, WrittenFile

_UNLIMITED = 2**63


def shard_lengths(count: int, shards: int) -> list[int]:
    """Consecutive runs, the first ones longer by one."""
    return [count // shards + (number < count % shards) for number in range(shards)]


class ShardFile:
    """One file being written."""

    def __init__(
        self, output: Output, destination: Destination, encoding: Encoding, count: int | None
    ) -> None:
        self.output = output
        self.records = self.size = 0
        self._first_checksum: int | None = None
        self._is_tfrecord = destination.format.name == "tfrecord"
        self._bytes: Output | None = (
            CompressedOutput(output, destination.compression) if destination.compression else output
        )
        self._sink: Sink | None = encoding.open_sink(self._bytes, count)

    def write(self, rows: Rows) -> None:
        assert self._sink
        if self._is_tfrecord and not self.records:
            self._first_checksum = int.from_bytes(rows[:1].joined()[-4:], "little")
        self._sink.write(rows)
        self.records += len(rows)
        self.size += rows.nbytes

    def close(self) -> None:
        assert self._sink and self._bytes
        self._sink.finish()
        self._bytes.close()
        self._sink = self._bytes = None  # thousands of shards must not each keep a compressor

    def written(self, path: str) -> WrittenFile:
        return WrittenFile(path, self.records, self.size, self._first_checksum)


class PartWriter:
    def __init__(
        self,
        part: int,
        count: int | None,
        create: Callable[[str, bool], Output],
        destination: Destination,
        encoding: Encoding,
        options: WriteOptions,
        settings: Settings,
    ) -> None:
        """`create` opens an output, given a path and whether that is its final name."""
        self._part = part
        self._create = create
        self._destination = destination
        self._encoding = encoding
        self._options = options
        self._files: list[ShardFile] = []
        self._open: ShardFile | None = None
        self._lengths: list[int] | None = None
        self._waiting: RowSpool | None = None
        self._waiting_count = 0
        if options.shards and count is None:
            self._waiting = RowSpool(settings)
        elif count is not None and not options.shard_size:
            self._lengths = self._planned_lengths(count)
        if not options.is_sharded:
            self._start()

    def _planned_lengths(self, count: int) -> list[int] | None:
        if most := self._options.shard_records:
            # A header may promise any count, so the plan must not grow with it.
            return (
                [min(most, count - at) for at in range(0, count or 1, most)]
                if count <= most << 20
                else None
            )
        return shard_lengths(count, self._options.shards or 1)

    def _start(self) -> ShardFile:
        number, lengths = len(self._files), self._lengths
        is_final = bool(lengths) or not self._options.is_sharded
        path = self._destination.path(self._part, number, len(lengths) if lengths else number + 1)
        count = lengths[number] if lengths else None
        self._open = ShardFile(
            self._create(path, is_final), self._destination, self._encoding, count
        )
        self._files.append(self._open)
        return self._open

    def _close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None

    def _room(self, file: ShardFile, rows: Rows) -> int:
        most = (
            self._lengths[len(self._files) - 1]
            if self._lengths
            else self._options.shard_records or _UNLIMITED
        )
        room = min(len(rows), most - file.records)
        if limit := self._options.shard_size:
            fitting = rows.count_within(max(0, limit - self._encoding.header_size - file.size))
            room = min(room, fitting if file.records else max(1, fitting))
        return room

    def write(self, rows: Rows) -> None:
        if self._waiting:
            self._waiting.append(rows)
            self._waiting_count += len(rows)
            return
        while rows:
            file = self._open or self._start()
            if room := self._room(file, rows):
                file.write(rows[:room])
                rows = rows[room:]
            else:
                self._close()

    def finish(self) -> dict[WrittenFile, Output]:
        if waiting := self._waiting:
            self._waiting, self._lengths = None, self._planned_lengths(self._waiting_count)
            for rows in waiting.read():
                self.write(rows)
            waiting.close()
        self._close()
        while len(self._files) < len(self._lengths or [0]):
            self._start()
            self._close()
        total = len(self._files)
        return {
            file.written(self._destination.path(self._part, number, total)): file.output
            for number, file in enumerate(self._files)
        }
