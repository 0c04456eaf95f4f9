"""Arrow IPC files and streams, and the lossless pipe between dscli processes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import PAUSE, MixedBatches, rows_before_error
from dscli.batch.codec import VALUES, Codec
from dscli.formats.arrow.batching import LARGE_BATCH_BYTES, Blocks, rows_within, sized_slices
from dscli.formats.arrow.columns import to_values
from dscli.formats.arrow.huggingface import FeatureBuilder, types_with_features
from dscli.formats.arrow.pandas_index import RangeIndex, named_range_index, with_index
from dscli.formats.arrow.projection import Detail, narrowed, project
from dscli.formats.arrow.schemas import Metadata, read_metadata
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext
from dscli.formats.jsonl import JSON
from dscli.formats.pieces import Piece, grouped_pieces
from dscli.formats.tfrecord.records import LOOSE_EXAMPLE, RAW, SEQUENCE
from dscli.kernel import IDENTITY, Fault, Rows, join_rows, offsets_of, rows_from_offsets
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, DscliError, UsageError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.nodes import conformer
from dscli.schema.types import Type
from dscli.storage.base import Output
from dscli.storage.seekable import OutputFile
from dscli.storage.source import ChunkFile, Source

_ROW_CODECS = {codec.name: codec for codec in (JSON, LOOSE_EXAMPLE, SEQUENCE, RAW, VALUES)}
_ROWS_SCHEMA = pa.schema([pa.field("record", pa.large_binary(), nullable=False)])
_END_KEY = b"dscli.records"
_SPARSE_BATCH_BYTES = 32 << 20
_CUT = "truncated: the Arrow stream stops before its end mark, so whatever wrote it failed"


@contextmanager
def naming_errors(source: Source, what: str) -> Iterator[None]:
    try:
        yield
    except DscliError as error:
        error.file = error.file or source.name
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = f"truncated or damaged {what} ({error})"
        if isinstance(error, pa.ArrowNotImplementedError):
            cause = f"pyarrow {pa.__version__} cannot read this {what} ({error})"
        elif "crypt" in str(error).lower():
            cause = f"this {what} is encrypted, which dscli does not read ({error})"
        raise DataError(cause, file=source.name) from None


def placing_errors(batches: MixedBatches, source: Source, what: str, index: int) -> MixedBatches:
    try:
        with naming_errors(source, what), closing(batches):
            for rows in batches:
                index += len(rows)
                yield rows
    except DataError as error:
        error.place = error.place or f"record {index}"
        raise


def header_of(
    stored: pa.Schema, options: OpenOptions, index: RangeIndex | None, count: int | None = None
) -> FileHeader:
    schema, columns, left_out = project(stored.append(index.field) if index else stored, options)
    if index and index.name in left_out:
        index = None
    elif index and columns:
        columns = columns[:-1]
    metadata = read_metadata(schema)
    ordered = bool(metadata and metadata.ordered)
    if metadata and metadata.rows and schema.types == _ROWS_SCHEMA.types:
        if metadata.rows not in _ROW_CODECS:
            raise DataError(f"its records have the unknown encoding '{metadata.rows}'")
        codec, detail = _ROW_CODECS[metadata.rows], Detail(None, None)
        return FileHeader(codec, metadata.schema, records=count, ordered=ordered, detail=detail)
    records_type, columns_type = types_with_features(schema)
    detail = Detail(columns_type, columns, range_index=index)
    header = FileHeader(VALUES, records_type, records=count, ordered=ordered, detail=detail)
    return header._replace(left_out=left_out, unlocked=(index.name,) if index else ())


def batch_size(context: ReadContext) -> int:
    return max(context.chunk_size, min(LARGE_BATCH_BYTES, context.room // 4))


def records_of(batches: Iterator[pa.RecordBatch], context: ReadContext, index: int) -> MixedBatches:
    header = context.header
    if header.detail.types:
        size = max(BATCH_BYTES, batch_size(context))
        yield from to_values(batches, header.detail.types, context.number, index, size)
        return
    check = kernel.validate_values() if header.codec == VALUES else IDENTITY
    for whole in batches:
        whole.validate(full=True)
        for batch, _ in sized_slices(whole):
            array = batch.column(0)
            _, offsets, data = array.buffers()
            bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
            rows = rows_from_offsets(
                np.frombuffer(data or b"", np.uint8).data, bounds.data, context.number, index
            )
            if header.codec == JSON and (sound := _json_lines(rows)) < len(rows):
                yield from filter(None, [rows[:sound]])
                raise DataError(
                    "damaged: it is not one line of JSON", place=f"record {index + sound}"
                )
            yield from rows_before_error(check, rows)
            index += len(rows)


def _json_lines(rows: Rows) -> int:
    """How many rows, from the first, are what JSONL's reader makes. Later stages trust that."""
    scanner = kernel.JsonScanner(0, rows.nbytes + 1, in_array=False)
    try:
        scanned = scanner.feed(kernel.end_line()(rows).joined(), last=True)
    except Fault as fault:
        scanned = fault.sound or PAUSE
    if len(scanned) == len(rows) and bytes(offsets_of(scanned)) == bytes(offsets_of(rows)):
        return len(rows)
    pairs = zip_longest(rows.to_list(), scanned.to_list())
    return min(len(rows) - 1, next(at for at, (row, line) in enumerate(pairs) if row != line))


def is_file(source: Source) -> bool:
    return source.head(6).startswith(b"ARROW1")


def _open_stream(file: ChunkFile) -> pa.RecordBatchReader:
    try:
        return pa.ipc.open_stream(pa.PythonFile(file, mode="r"))
    except (pa.ArrowException, OSError) as error:
        if file.at_end():
            raise DataError(_CUT, place="record 0") from error
        raise


def describe(source: Source, options: OpenOptions) -> FileHeader:
    with naming_errors(source, "Arrow data"):
        if not is_file(source):
            stream = _open_stream(ChunkFile(source.peek()))
            schema = stream.schema
            index = named_range_index(schema, lambda: sum(map(len, stream)))
        else:
            with source.open() as file:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
                schema = reader.schema
                index = named_range_index(schema, lambda: sum(map(len, batches)))
        return header_of(schema, options, index)._replace(variant=options.variant)


def read(context: ReadContext) -> MixedBatches:
    context = context._replace(header=narrowed(context.header, context.pushdown.fields))
    stored = _file_batches if is_file(context.source) else _stream_batches
    batches = with_index(stored(context), context.header.detail.range_index)
    first = context.before[0]
    return placing_errors(records_of(batches, context, first), context.source, "Arrow data", first)


def pieces(context: ReadContext, count: int) -> Iterable[Piece]:
    """A file's footer lists its batches, but not their lengths. A stream has no footer."""
    if not is_file(context.source) or context.header.detail.range_index:
        return ()
    with naming_errors(context.source, "Arrow data"), context.source.open() as file:
        lengths = [1] * pa.ipc.open_file(file).num_record_batches
    return (each._replace(records=None) for each in grouped_pieces(context.source, count, lengths))


def _file_batches(context: ReadContext) -> Iterator[pa.RecordBatch]:
    source, columns = context.source, context.header.detail.columns
    with source.open() as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=columns))
        for number in context.span or range(reader.num_record_batches):
            batch = reader.get_batch(number)
            # `nbytes` would follow offsets that are not yet validated.
            source.settings.reporter.advance(batch.get_total_buffer_size())
            yield batch.select([]) if columns == [] else batch  # to pyarrow, none means all


def _stream_batches(context: ReadContext) -> Iterator[pa.RecordBatch]:
    """Reads joined streams too. A stream that merely stops looks finished, hence the end mark."""
    columns, file = context.header.detail.columns, ChunkFile(context.chunks())
    first, total, index = None, 0, context.header.detail.range_index
    while not file.at_end():
        reader = _open_stream(file)
        first = reader.schema if first is None else first
        if not reader.schema.equals(first, check_metadata=True):
            raise DataError("a stream with another schema follows", place=f"record {total}")
        count, marked = 0, None
        while True:
            before = file.offset
            try:
                batch, extra = reader.read_next_batch_with_custom_metadata()
            except StopIteration:
                break
            except (pa.ArrowException, OSError) as error:
                if file.at_end():
                    raise DataError(_CUT, place=f"record {total + count}") from error
                raise
            count += batch.num_rows
            if index and total + count > len(index.labels):
                cause = "another stream follows one with a pandas index; name them as two inputs"
                raise DataError(cause, place=f"record {total}")
            marked = extra.get(_END_KEY) if extra else None
            yield batch if columns is None else batch.select(columns)
        total += count
        metadata = read_metadata(first)
        if metadata and metadata.marks_end and marked != str(count).encode():
            raise DataError(_CUT, place=f"record {total}")
        if file.offset == before and not context.header.variant:
            cause = (
                "the Arrow stream has no end mark, so it is probably truncated; "
                "if it is whole, --from arrow:unterminated reads it"
            )
            raise DataError(cause, place=f"record {total}")


def unsettled_encoding(stream: Stream, options: EncodeOptions) -> Encoding | None:
    if options.variant:
        raise UsageError(f"arrow:{options.variant} is only for reading")
    if not options.piped:
        return None
    schema = stream.schema
    # Columns cannot tell null from absent, nor hold every string of TensorFlow's,
    # and a column of raw payloads would be written as Examples.
    if (
        stream.codec != RAW
        and schema.is_declared
        and not any(
            node.optional or (node.kind == "string" and node.hint("tfds")) for node in schema.walk()
        )
    ):
        return encoding(stream, schema, options)
    codec: Codec = stream.codec if stream.codec in _ROW_CODECS.values() else VALUES
    convert = IDENTITY if codec == stream.codec else stream.codec.decoder()
    tagged = Metadata(schema, stream.ordered, codec.name, marks_end=True).attach(_ROWS_SCHEMA)
    return Encoding(convert, partial(_ArrowSink, tagged, _binary_batch, BATCH_BYTES, True))


def _binary_batch(rows: Rows) -> pa.RecordBatch:
    buffers = [None, pa.py_buffer(offsets_of(rows)), pa.py_buffer(rows.joined())]
    return pa.record_batch(
        [pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)], schema=_ROWS_SCHEMA
    )


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    builder = FeatureBuilder(schema)
    tagged = Metadata(schema, stream.ordered, marks_end=options.piped).attach(builder.schema)
    convert = stream.codec.decoder().then(conformer(schema, json_as_text=True))
    most_rows = rows_within(_SPARSE_BATCH_BYTES, schema)
    return Encoding(convert, partial(_ArrowSink, tagged, builder, most_rows, options.piped))


class _ArrowSink:
    def __init__(
        self,
        schema: pa.Schema,
        build: Callable[[Rows], pa.RecordBatch],
        most_rows: int,
        piped: bool,
        output: Output,
        count: int | None,
    ) -> None:
        file = pa.PythonFile(OutputFile(output), mode="w")
        self._writer = (pa.ipc.new_stream if piped else pa.ipc.new_file)(file, schema)
        self._build = build
        self._piped = piped
        self._blocks = Blocks(BATCH_BYTES, most_rows)
        self._count = 0

    def write(self, rows: Rows) -> None:
        self._count += len(rows)
        for block in self._blocks.add(rows):
            self._writer.write_batch(self._build(join_rows(block)))

    def finish(self) -> None:
        for block in self._blocks.flush():
            self._writer.write_batch(self._build(join_rows(block)))
        if self._piped:
            self._writer.write_batch(
                self._build(PAUSE), custom_metadata={_END_KEY: str(self._count)}
            )
        self._writer.close()
