"""NPZ archives: a record is one row of every member."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import IO, cast

import numpy as np

from dscli.batch.batches import Batches
from dscli.batch.spool import ByteSpool
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext
from dscli.formats.numpy.dtypes import (
    DType,
    array_codec,
    packed_dtype,
    sidecar_type,
    type_of,
    with_meanings,
)
from dscli.formats.numpy.header import MAGIC, Header, header_bytes
from dscli.formats.numpy.npy import (
    checked_dtype,
    checked_header,
    read_rows,
    row_encoder,
    rows_per_batch,
)
from dscli.kernel import Rows, join_rows_across
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DataError, DscliError, TypeConflictError, UsageError, suggestion
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.schema.types import Type, struct
from dscli.storage.base import Output
from dscli.storage.seekable import OutputFile
from dscli.storage.source import PEEK_BYTES, ChunkFile, Source

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
_DIRECTORY_ENTRY = b"PK\x01\x02"
_ENCRYPTED = 1
_OUTSIDE = re.compile(r"^([A-Za-z]:)?[/\\]|(^|[/\\])\.\.[/\\]")
_OTHER_ARCHIVES = {
    r"xl/workbook\.(xml|bin)": "an Excel workbook (xlsx); save the sheet as CSV",
    r"\[Content_Types]\.xml": "an Office document",
    r"META-INF/manifest\.xml": "an OpenDocument file; save a sheet as CSV",
    r"[^/]*/data\.pkl": "a PyTorch file, which holds a pickle that dscli never loads",
    r"model\.weights\.h5": "a Keras model",
}


def _field_name(member: str) -> str:
    return member.removesuffix(".npy")


@contextmanager
def _archive(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with source.open() as file:
            try:
                archive = zipfile.ZipFile(file)
            except _ZIP_ERRORS as error:
                raise DataError(f"truncated or damaged zip archive ({error})") from None
            with archive:
                _require_whole(archive.infolist(), archive.start_dir)
                yield archive
    except DscliError as error:
        error.file = source.name
        raise


def _require_whole(members: list[zipfile.ZipInfo], directory_offset: int) -> None:
    """zipfile passes over members in both these cases."""
    if any(_DIRECTORY_ENTRY in member.comment for member in members):
        raise DataError("damaged zip archive (an entry of its directory runs into the next)")
    if start := min((member.header_offset for member in members), default=directory_offset):
        cause = "the zip archive's directory leaves out all before this: it is damaged, or joined"
        raise DataError(f"{cause} to another", place=f"byte {max(0, start)}")


def _member_chunks(archive: zipfile.ZipFile, member: str, size: int) -> Iterator[bytes]:
    if archive.getinfo(member).flag_bits & _ENCRYPTED:
        raise DataError("an encrypted zip member is not supported; unpack it")
    try:
        with archive.open(member) as file:
            while chunk := file.read(size):
                yield chunk
    except NotImplementedError:
        raise DataError("this zip member's compression is not supported; unpack it") from None
    except (*_ZIP_ERRORS, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # bzip2's have none
            raise
        raise DataError(f"damaged zip member ({error or 'truncated'})") from None


def _is_array(archive: zipfile.ZipFile, member: str) -> bool:
    return ChunkFile(_member_chunks(archive, member, len(MAGIC))).read(len(MAGIC)) == MAGIC


@contextmanager
def _naming(member: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        error.field = _field_name(member)
        raise


def describe(source: Source, options: OpenOptions) -> FileHeader:
    header = _describe(source, options)
    return header._replace(schema=with_meanings(header.schema, options.schema, header.label))


def _describe(source: Source, options: OpenOptions) -> FileHeader:
    with _archive(source) as archive:
        stored = [name for name in archive.namelist() if not name.endswith("/")]
        for pattern, what in _OTHER_ARCHIVES.items():
            if any(re.fullmatch(pattern, name) for name in stored):
                raise DataError(f"not an NPZ file: it is {what}")
        members = {_field_name(member): member for member in stored}
        if len(members) < len(stored):
            raise DataError("two members of the archive have the same name")
        if options.member is not None:
            if _field_name(options.member) not in members:
                raise _no_member(options.member, members)
            return _header_of(archive, [members[_field_name(options.member)]], source, bare=True)
        if wanted := [member for name, member in members.items() if options.wants(name)]:
            left_out = tuple(name for name in members if not options.wants(name))
            return _header_of(archive, wanted, source)._replace(left_out=left_out)
        try:  # other inputs may have the fields, and then this one's records still count
            return _header_of(archive, stored, source)
        except DataError:
            if not options.fields:
                raise
            raise _no_member(options.fields[0], members) from None


def _no_member(name: str, names: Iterable[str]) -> UsageError:
    return UsageError(f"there is no member '{name}'{suggestion(name, names)}")


def _header_of(
    archive: zipfile.ZipFile, members: list[str], source: Source, bare: bool = False
) -> FileHeader:
    headers: dict[str, Header] = {}
    types = {}
    for member in members:
        with _naming(member):
            file = ChunkFile(_member_chunks(archive, member, PEEK_BYTES))
            if not member.endswith(".npy") and not _is_array(archive, member):
                raise DataError("a zip archive, but no NPZ: this member is no array; unpack it")
            header = headers[member] = checked_header(file, source.settings)
            types[_field_name(member)] = type_of(header.dtype, header.shape[1:])
    count = next((int(np.prod(header.shape[:1])) for header in headers.values()), 0)
    columns = {
        _field_name(name): (header.dtype, header.shape[1:]) for name, header in headers.items()
    }
    if bare:
        name, schema = types.popitem()
        codec = array_codec(*columns[name])
        return FileHeader(codec, schema, records=count, label=name, detail=headers)
    _require_columns(headers, source)
    codec = array_codec(packed_dtype(columns), (), "members")
    return FileHeader(codec, struct(types), records=count, is_empty=not headers, detail=headers)


def _require_columns(headers: dict[str, Header], source: Source) -> None:
    first = next(iter(headers), "")
    for member, header in headers.items():
        name = _field_name(member)
        if not header.shape:
            problem = "a 0-d member has no rows"
        elif header.shape[0] != headers[first].shape[0]:
            problem = (
                f"the members differ in length: {_field_name(first)} has "
                f"{headers[first].shape[0]} rows, {name} has {header.shape[0]}"
            )
        else:
            continue
        advice = f"read one member as {source.name}:{_field_name(first)}, or some with --fields"
        raise DataError(f"{problem}; {advice}", field=name)
    row_size = sum(header.row_size for header in headers.values())
    if row_size > min(source.settings.max_record_size, 2**31 - 1):
        raise DataError("a row of all the members passes the limit (--max-record-size)")


def read(context: ReadContext) -> Batches:
    source, headers = context.source, context.header.detail
    batch_rows = rows_per_batch(
        sum(header.row_size + 32 for header in headers.values()), context.chunk_size
    )

    def member_rows(archive: zipfile.ZipFile, member: str) -> Batches:
        header = headers[member]
        with _naming(member):
            chunk_size = min(BATCH_BYTES, max(PEEK_BYTES, batch_rows * header.row_size))
            file = ChunkFile(_member_chunks(archive, member, chunk_size))
            file.read_view(header.size)
            for rows in read_rows(file, header, context.number, batch_rows, source.settings):
                source.settings.reporter.advance(rows.nbytes)
                yield rows

    with _archive(source) as archive:
        readers = [member_rows(archive, member) for member in headers]
        # Every member is read to its end, where its checksum is verified.
        while batches := [rows for reader in readers if (rows := next(reader, None))]:
            shortest = min(map(len, batches))
            even = [rows[:shortest] for rows in batches]
            yield batches[0] if len(readers) == 1 else join_rows_across(even)


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    dtype, shape = checked_dtype(schema)
    convert = row_encoder(stream, schema, dtype, shape)
    members = packed_dtype({"value": (dtype, shape)}) if schema.is_bare else dtype
    if any("\0" in name for name in members.names or ()):
        raise TypeConflictError("the name of a member cannot hold a zero byte")
    for name in filter(_OUTSIDE.search, members.names or ()):
        cause = "a member of this name would lead out of the archive; use select --rename"
        raise TypeConflictError(cause, field=name)
    return Encoding(
        convert, partial(_NpzSink, members, stream.settings), schema=sidecar_type(schema)
    )


class _NpzSink:
    """Members lie one after another, so blocks of rows wait on disk, split into columns."""

    def __init__(self, dtype: DType, settings: Settings, output: Output, count: int | None) -> None:
        self._dtype = dtype
        self._output = output
        self._spool = ByteSpool(settings)
        self._block_rows = rows_per_batch(dtype.itemsize, 8 * BATCH_BYTES)
        self._pending = bytearray()
        self._count = 0
        self._columns = {name: dtype.fields[name][:2] for name in dtype.names or ()}  # type: ignore[index]

    def write(self, rows: Rows) -> None:
        if rows and not self._columns:
            raise TypeConflictError("NPZ cannot hold records that have no fields")
        self._pending += rows.joined()
        self._count += len(rows)
        while len(self._pending) >= self._block_rows * self._dtype.itemsize > 0:
            self._spill(self._block_rows * self._dtype.itemsize)

    def _spill(self, size: int) -> None:
        table = np.frombuffer(self._pending[:size], np.uint8).reshape(-1, self._dtype.itemsize)
        del self._pending[:size]
        for column, offset in self._columns.values():
            self._spool.append(table[:, offset : offset + column.itemsize].tobytes())

    def finish(self) -> None:
        if self._pending:
            self._spill(len(self._pending))
        row_size = sum(column.itemsize for column, _ in self._columns.values())
        before = 0
        file = cast(IO[bytes], OutputFile(self._output))
        with closing(self._spool), zipfile.ZipFile(file, "w") as archive:
            for name, (column, _) in self._columns.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    member.write(header_bytes(column.base, (self._count, *column.shape)))
                    for first in range(0, self._count, self._block_rows):
                        rows = min(self._block_rows, self._count - first)
                        start = first * row_size + rows * before
                        member.write(self._spool.read(start, rows * column.itemsize))
                before += column.itemsize
