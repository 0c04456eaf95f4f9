"""Little-endian numbers end to end, such as nanoGPT's train.bin."""

import math

from dscli.batch.batches import Batches
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext, Seeker
from dscli.formats.numpy.dtypes import array_codec
from dscli.formats.numpy.npy import rows_per_batch
from dscli.formats.pieces import Piece, fixed_pieces
from dscli.formats.seeking import FixedRows
from dscli.formats.tokens.fields import lone_field, number_encoder, with_dtype
from dscli.kernel import rows_from_fixed
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, TypeConflictError, UsageError
from dscli.runtime.origins import error_at, place_of
from dscli.runtime.text import counted
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.schema.types import NUMERIC, VARIES, Type, parse_type, tensor, type_text
from dscli.storage.source import Source

_HOLDS = "raw holds one field of numbers"


def describe(source: Source, options: OpenOptions) -> FileHeader:
    leaf, given = parse_type(options.variant or "bytes")
    dtype, shape = leaf.kind, given or ()
    if leaf != Type(dtype) or dtype not in NUMERIC or min(shape, default=1) < 1:
        raise UsageError(
            "a raw file does not say what it holds, so give a numeric dtype and any row's fixed "
            "shape: --from raw:uint16, or --from 'raw:uint16[1024]'"
        )
    width, limit = numeric_dtype(dtype).itemsize * math.prod(shape), source.settings.max_record_size
    if width > limit:
        cause = f"a row of {width} bytes passes the limit of {limit} bytes (--max-record-size)"
        raise DataError(cause, file=source.name, place="record 0, byte 0")
    size = source.plain_size
    return FileHeader(
        array_codec(numeric_dtype(dtype), shape),
        tensor(Type(dtype), shape),
        type_text(dtype, shape),
        records=None if size is None or size % width else size // width,
        detail=width,
    )


def pieces(context: ReadContext, count: int) -> list[Piece]:
    header = context.header
    return fixed_pieces(context.source, count, 0, header.records or 0, header.detail)


def read(context: ReadContext) -> Batches:
    width, done, rest = context.header.detail, 0, b""
    most = rows_per_batch(width, context.chunk_size) * width
    try:
        for chunk in context.chunks():
            if len(rest) + len(chunk) < width:
                rest += chunk
                continue
            data = memoryview(rest + chunk)
            whole = len(data) - len(data) % width
            for start in range(0, whole, most):
                block = data[start : min(start + most, whole)]
                count = len(block) // width
                yield rows_from_fixed(block, width, count, context.number, done, done * width)
                done += count
            rest = bytes(data[whole:])
    except DataError as error:
        error.place = place_of((context.number, done, done * width))
        raise
    if rest:
        cause = (
            f"{counted(len(rest), 'byte')} left over after the last whole row of "
            f"{context.header.variant}, which takes {width}"
        )
        raise error_at(DataError, (context.number, done, done * width), cause)


def seeker(context: ReadContext) -> Seeker | None:
    return FixedRows.of(context, 0, context.header.detail)


def unsettled_encoding(stream: Stream, options: EncodeOptions) -> None:
    _told_dtype(options)  # before settling reads anything


def _told_dtype(options: EncodeOptions) -> str | None:
    if options.variant and options.variant not in NUMERIC:
        raise UsageError(
            f"--to raw: takes a numeric dtype, such as uint16, not '{options.variant}'"
        )
    return options.variant or None


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    if schema.kind == "struct" and not schema.children:  # no record tells a field
        return Encoding(number_encoder(stream, schema, schema))
    path, field = lone_field(schema, _HOLDS)
    if field.element.kind not in NUMERIC:
        raise TypeConflictError(f"{_HOLDS}, and this is {field}", field=path)
    dtype = _told_dtype(options) or field.element.kind
    is_even = VARIES not in field.shape and 0 not in field.shape
    again = type_text(dtype, field.shape if is_even else ())
    note = f"the raw values are little-endian {dtype}"
    note += "" if is_even else ", and nothing marks where a record ends"
    return Encoding(
        number_encoder(stream, schema, with_dtype(schema, dtype)),
        notes=(f"{note}; --from 'raw:{again}' reads them",),
    )
