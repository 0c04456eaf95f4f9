"""NPY files: a record is one row of the first axis."""

import math
import mmap
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.spool import ByteSpool
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext, Seeker
from dscli.formats.damage import Damage, OnDamage, SoundChunks
from dscli.formats.numpy.dtypes import (
    DType,
    array_codec,
    dtype_of,
    numpy_node,
    sidecar_type,
    type_of,
    was_structured,
    with_meanings,
    with_wide_times,
)
from dscli.formats.numpy.header import MAGIC, Header, header_bytes, read_header
from dscli.formats.pieces import Piece, fixed_pieces
from dscli.formats.seeking import FixedRows
from dscli.kernel import IDENTITY, Converter, Rows, rows_from_fixed
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, DscliError, TypeConflictError
from dscli.runtime.origins import error_at
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.schema.nodes import conformer
from dscli.schema.types import Type
from dscli.storage.base import Output
from dscli.storage.copies import Copy
from dscli.storage.source import ChunkFile, Source

_ROW_BOOKKEEPING = 32
_TRANSPOSE_BYTES = 16 << 20
_TRANSPOSE_BATCHES = 16


def describe(source: Source, options: OpenOptions) -> FileHeader:
    try:
        header = checked_header(ChunkFile(source.peek()), source.settings)
        schema = with_meanings(type_of(header.dtype, header.shape[1:]), options.schema)
    except DscliError as error:
        error.file = source.name
        raise
    codec = array_codec(header.dtype, header.shape[1:])
    return FileHeader(codec, schema, records=math.prod(header.shape[:1]), detail=header)


def checked_header(file: ChunkFile, settings: Settings) -> Header:
    header = read_header(file)
    if header.row_size > settings.max_record_size:
        raise DataError(
            f"a row of {header.row_size} bytes passes the limit of "
            f"{settings.max_record_size} bytes (--max-record-size)",
            place=f"record 0, byte {header.size}",
        )
    # Empty rows cost no bytes, so the file's size puts no bound on them.
    if not header.row_size and math.prod(filter(None, header.shape)) >= 2**31:
        raise DataError(f"the shape {header.shape} passes the limit for an array with no data")
    return header


def rows_per_batch(row_size: int, chunk_size: int) -> int:
    return max(1, chunk_size // (row_size + _ROW_BOOKKEEPING))


def read(context: ReadContext) -> Batches:
    return _after_header(ChunkFile(context.chunks()), context)


def seeker(context: ReadContext) -> Seeker | None:
    header = context.header.detail
    return None if header.fortran_order else FixedRows.of(context, header.size, header.row_size)


def pieces(context: ReadContext, count: int) -> list[Piece]:
    header, records = context.header.detail, context.header.records or 0
    if header.fortran_order or not header.shape:
        return []
    return fixed_pieces(context.source, count, header.size, records, header.row_size)


def salvage(context: ReadContext, lost: OnDamage) -> Batches:
    chunks = SoundChunks(context.chunks())
    file = ChunkFile(chunks)
    batches = _after_header(file, context)
    start = file.offset
    try:
        for rows in batches:
            start += rows.nbytes
            yield rows
    except DataError as error:
        while file.read_view(BATCH_BYTES):
            pass
        lost(Damage(error, start, chunks.size))
    if chunks.error:
        lost(Damage(chunks.error, chunks.size))


def _after_header(file: ChunkFile, context: ReadContext) -> Batches:
    header = context.header.detail
    if context.span:
        header = header._replace(shape=(len(context.span) // header.row_size, *header.shape[1:]))
    else:
        file.read_view(header.size)
    batch_rows = rows_per_batch(header.row_size, context.chunk_size)
    return read_rows(file, header, context.number, batch_rows, context.source.settings)


def read_rows(
    file: ChunkFile, header: Header, source: int, batch_rows: int, settings: Settings
) -> Batches:
    """The rows that follow a header, `batch_rows` at a time. The file must end with them."""
    count, width = math.prod(header.shape[:1]), header.row_size
    done = 0
    is_fortran = header.fortran_order and count * width
    data = ChunkFile(_transposed(file, header, batch_rows, settings)) if is_fortran else file
    try:
        while done < count:
            wanted = min(batch_rows, count - done)
            block = data.read_view(wanted * width)
            found = len(block) // width if width else wanted
            if found:
                yield rows_from_fixed(block, width, found, source, done, header.size + done * width)
            done += found
            if found < wanted:
                raise DataError(
                    f"truncated: the header promises {count} rows, but the data ends here"
                )
        if rest := file.read(len(MAGIC)):
            stray = "there is data after the end of the array"
            what = "a second array follows" if rest == MAGIC else stray
            raise DataError(f"{what}, which the header's shape {header.shape} leaves out")
    except DataError as error:
        raise error_at(DataError, (source, done, header.size + done * width), error.cause) from None


def _transposed(
    file: ChunkFile, header: Header, batch_rows: int, settings: Settings
) -> Iterator[bytes]:
    """Fortran-ordered data in C order. Rows are spread over the whole, so it is copied first."""
    size = header.shape[0] * header.row_size
    copy = Copy(file.views(size), settings)
    if copy.size < size:
        raise DataError(f"truncated: a Fortran-ordered array has {copy.size} of its {size} bytes")
    step = min(_TRANSPOSE_BATCHES * batch_rows, rows_per_batch(header.row_size, _TRANSPOSE_BYTES))
    item = np.dtype((np.void, header.dtype.itemsize))
    for start in range(0, header.shape[0], step):
        # Mapped anew each time, so that pages already used leave memory.
        with mmap.mmap(copy.file.fileno(), copy.start + size, access=mmap.ACCESS_READ) as mapped:
            rows = np.ndarray(header.shape, item, mapped, copy.start, order="F")
            block = rows[start : start + step].tobytes()
            del rows
        yield block


def unsettled_encoding(stream: Stream, options: EncodeOptions) -> Encoding | None:
    match stream.codec.name, stream.codec.row_type:
        case "array", (np.dtype() as dtype, tuple(shape)):
            return _encoding(stream, IDENTITY, dtype, shape)._replace(
                schema=sidecar_type(stream.schema)
            )
    return None


def row_encoder(stream: Stream, schema: Type, dtype: DType, shape: tuple[int, ...]) -> Converter:
    conformed = stream.codec.decoder().then(conformer(with_wide_times(schema)))
    return conformed.then(kernel.encode_numpy(numpy_node(dtype, shape)))


def checked_dtype(schema: Type) -> tuple[DType, tuple[int, ...]]:
    try:
        return dtype_of(with_wide_times(schema))
    except (ValueError, TypeError) as error:
        raise TypeConflictError(f"NumPy has no dtype for these records: {error}") from None


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    dtype, shape = checked_dtype(schema)
    convert = row_encoder(stream, schema, dtype, shape)
    if len(schema.fields) == 1 and not was_structured(schema):
        dtype, shape = checked_dtype(schema.children[0][1])
    return _encoding(stream, convert, dtype, shape)._replace(schema=sidecar_type(schema))


def _encoding(stream: Stream, convert: Converter, dtype: DType, shape: tuple[int, ...]) -> Encoding:
    sink = partial(_NpySink, dtype, shape, stream.settings)
    return Encoding(convert, sink, header_size=len(header_bytes(dtype, (0, *shape))))


class _NpySink:
    """The header holds the count: if that is not known, it is patched, or the rows wait on disk."""

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        settings: Settings,
        output: Output,
        count: int | None,
    ) -> None:
        self._dtype, self._shape = dtype, shape
        self._output = output
        self._promised = count
        self._count = 0
        self._spool = ByteSpool(settings) if count is None and not output.can_patch else None
        if not self._spool:
            output.write(self._header(count or 0))

    def _header(self, count: int) -> bytes:
        return header_bytes(self._dtype, (count, *self._shape))

    def write(self, rows: Rows) -> None:
        (self._spool.append if self._spool else self._output.write)(rows.joined())
        self._count += len(rows)

    def finish(self) -> None:
        if self._spool:
            self._output.write(self._header(self._count))
            with closing(self._spool):
                for block in self._spool.blocks():
                    self._output.write(block)
        elif self._promised is None:
            self._output.patch_start(self._header(self._count))
