"""Megatron's indexed datasets. A record is one sequence of tokens."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dscli import kernel
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, OpenOptions, ReadContext, Seeker
from dscli.formats.seeking import START_AND_NUMBER
from dscli.formats.tokens.fields import lone_field, number_encoder, with_dtype
from dscli.formats.tokens.pairs import MAGIC, open_index, pair_names, partner
from dscli.kernel import Node, Rows
from dscli.runtime.errors import DataError, StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import error_at, place_of
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.schema.paths import leaves
from dscli.schema.types import INTEGERS, Type, list_of
from dscli.schema.types import struct as struct_of
from dscli.storage.base import Entry, Output
from dscli.storage.source import ChunkFile, Source
from dscli.storage.spans import Index, Spans, placed, with_next
from dscli.stream.codec import VALUES
from dscli.stream.spool import ByteSpool
from dscli.stream.stream import Batches, Stream

Array = np.ndarray[Any, np.dtype[Any]]

_HEADER = struct.Struct("<9sQBQQ")
_VERSION = 1
_DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float64", "float32", "uint16")
"""Their codes count from 1."""
_DOCUMENT = "document"
_BLOCK = 1 << 15
"""Sequences whose entries in the index are read at once."""
_ROW_BOOKKEEPING = 64
_HOLDS = "Megatron holds one list of integers"


class _Index(NamedTuple):
    entry: Entry
    dtype: str
    sequences: int
    marks: int

    def damaged(self, problem: str, position: int) -> DataError:
        return DataError(problem, file=self.entry.path, place=f"byte {position}")


def _array(source: Source, position: int, count: int, dtype: str) -> Array:
    """The file is opened for each block, so that any number can be interleaved."""
    with source.open() as file:
        file.seek(position)
        data = file.read(count * np.dtype(dtype).itemsize)
    if len(data) != count * np.dtype(dtype).itemsize:
        raise StorageError("the file changed while it was being read", file=source.name)
    return np.frombuffer(data, dtype)


def describe(source: Source, options: OpenOptions) -> FileHeader:
    stored = open_index(_index_of(source), source.settings)
    index = _read_header(stored)
    fields = {"tokens": list_of(Type(index.dtype))}
    if any((np.diff(marks) > 1).any() for marks in _marks(stored, index)):
        fields[_DOCUMENT] = Type("int64")
    schema = struct_of(fields)
    return FileHeader(VALUES, schema, records=index.sequences, detail=index, survey=_alike)


def _alike(headers: Sequence[FileHeader], streamed: bool) -> Sequence[FileHeader]:
    """If a document spans sequences in one shard, the records of all have the field."""
    if not any(_DOCUMENT in header.schema.fields for header in headers):
        return headers
    document = {_DOCUMENT: Type("int64")}
    return [each._replace(schema=struct_of({**each.schema.fields, **document})) for each in headers]


def _index_of(source: Source) -> Entry:
    if source.live:
        raise UsageError("Megatron is two files, so a pipe cannot hold it; name either of them")
    tokens, index = pair_names(source.entry.path)
    if source.entry.path == tokens:
        if entry := partner(source.entry, ".idx"):
            return entry
        raise StorageError(f"its index {index} is missing", file=source.name)
    _read_header(source)
    if source.entry.path != index:
        cause = "this is a Megatron index; name it PREFIX.idx, with its tokens in PREFIX.bin"
        raise StorageError(cause, file=source.name)
    raise StorageError(f"its tokens are in {tokens}, which is missing", file=source.name)


def _read_header(source: Source) -> _Index:
    def damaged(problem: str, position: int) -> DataError:
        return DataError(problem, file=source.name, place=f"byte {position}")

    head = source.head(_HEADER.size)
    if not MAGIC.startswith(head[: len(MAGIC)]):
        raise damaged("not a Megatron index: its magic number is wrong", 0)
    if len(head) < _HEADER.size:
        raise damaged("truncated: the file ends inside the Megatron header", len(head))
    _, version, code, sequences, marks = _HEADER.unpack_from(head)
    if version != _VERSION:
        raise damaged(f"Megatron index version {version} is not supported", 9)
    if not 1 <= code <= len(_DTYPES):
        raise damaged(f"the dtype code {code} is unknown", 17)
    with source.open() as file:
        size = file.seek(0, 2)
    end = _HEADER.size + 12 * sequences + 8 * marks
    if size < end:
        raise damaged(f"truncated: the header promises an index of {end} bytes", size)
    if size > end:
        modes = ", as a multimodal dataset's modes would" * (size == end + sequences)
        raise damaged(f"data follows the end of the index{modes}", end)
    return _Index(source.entry, _DTYPES[code - 1], sequences, marks)


def _marks(source: Source, index: _Index) -> Iterator[Array]:
    """Where documents start, in blocks that each begin with the last mark of the one before."""
    start, last = _HEADER.size + 12 * index.sequences, 0
    for done in range(0, index.marks or 1, _BLOCK):
        count = min(_BLOCK, index.marks - done)
        marks = np.concatenate(([last], _array(source, start + 8 * done, count, "<i8")))
        last = int(marks[-1])
        is_wrong = (marks[1:] < marks[:-1]) | (marks[1:] > index.sequences)
        if count and not done:
            is_wrong[0] = marks[1] != 0
        if is_wrong.any() or (done + count == index.marks and last != index.sequences):
            at = done + (int(is_wrong.argmax()) if is_wrong.any() else max(0, count - 1))
            cause = f"the document marks do not rise from 0 to {index.sequences}"
            raise index.damaged(cause, start + 8 * at)
        yield marks


def _documents(source: Source, index: _Index) -> Iterator[bytes]:
    """Each sequence's document, as an int64."""
    passed = -2  # the first block starts with two zeros
    for marks in _marks(source, index):
        for start in range(int(marks[0]), int(marks[-1]), _BLOCK):
            numbers = np.arange(start, min(start + _BLOCK, int(marks[-1])))
            yield (passed + np.searchsorted(marks, numbers, "right")).astype("<i8").tobytes()
        passed += len(marks) - 1


def read(context: ReadContext) -> Batches:
    index: _Index = context.header.detail
    settings, number = context.source.settings, context.number
    stored, tokens = open_index(index.entry, settings), ChunkFile(context.chunks())
    spans = _DOCUMENT in context.header.schema.fields
    documents = ChunkFile(_documents(stored, index) if spans else ())
    dtype, done = Node(index.dtype), 0
    try:
        for lengths, ends in _batches(stored, index, context):
            start = tokens.offset
            data = tokens.read_view(int(ends[-1]) - start)
            if count := int(np.searchsorted(ends, tokens.offset, "right")):
                own = documents.read_view(8 * count)
                yield kernel.cut_sequences(
                    data, dtype, lengths[:count].data, own, number, done, start
                )
            done += count
            if count < len(ends):
                cause = "truncated: the file ends before this sequence does"
                raise error_at(
                    DataError, (number, done, int(ends[count - 1]) if count else start), cause
                )
        if not tokens.at_end():
            raise DataError(f"data follows the last sequence that {index.entry.path} lists")
    except DataError as error:
        error.file = error.file or context.source.name
        error.place = error.place or place_of((number, done, tokens.offset))
        raise
    documents.at_end()  # checks any marks that are left


def _batches(source: Source, index: _Index, context: ReadContext) -> Iterator[tuple[Array, Array]]:
    """The lengths of a batch's sequences, and the byte at which each ends."""
    width, limit = np.dtype(index.dtype).itemsize, source.settings.max_record_size
    offsets_start, position = _HEADER.size + 4 * index.sequences, 0
    for done in range(0, index.sequences, _BLOCK):
        count = min(_BLOCK, index.sequences - done)
        lengths = _array(source, _HEADER.size + 4 * done, count, "<i4")
        offsets = _array(source, offsets_start + 8 * done, count, "<i8")
        sizes = lengths.astype(np.int64) * width
        ends = position + np.cumsum(sizes)
        is_wrong = (sizes < 0) | (sizes > limit) | (offsets != ends - sizes)
        sound = int(is_wrong.argmax()) if is_wrong.any() else count
        costs = np.cumsum(sizes[:sound] + _ROW_BOOKKEEPING) // context.chunk_size
        cuts = [0, *(np.flatnonzero(np.diff(costs)) + 1).tolist(), sound]
        for first, stop in pairwise(cuts):
            if first < stop:
                yield lengths[first:stop], ends[first:stop]
        if sound < count:
            record, size, start = done + sound, sizes[sound], ends[sound] - sizes[sound]
            at = _HEADER.size + 4 * record
            if size < 0:
                cause = f"the length {lengths[sound]} is negative"
            elif size > limit:
                cause = f"its {size} bytes exceed the limit of {limit} bytes (--max-record-size)"
            else:
                cause = f"its offset is {offsets[sound]}, but the sequences before end at {start}"
                at = offsets_start + 8 * record
            raise DataError(cause, file=index.entry.path, place=f"record {record}, byte {at}")
        position = int(ends[-1])


def other_files(context: ReadContext) -> list[Entry]:
    return [context.header.detail.entry]


def seeker(context: ReadContext) -> Seeker | None:
    is_short = context.header.detail.marks < 2**32
    return _Sequences(context) if is_short and Spans.can_seek(context.source) else None


class _Sequences(Seeker):
    """Its index has each sequence's first byte and its document. No token is read for it."""

    item = START_AND_NUMBER

    def __init__(self, context: ReadContext) -> None:
        self._context, self._spans = context, Spans(context.source, context.number)
        self._dtype = context.header.detail.dtype

    def scan(self, write: Callable[[Array], None]) -> int | None:
        index: _Index = self._context.header.detail
        stored, end = open_index(index.entry, self._context.source.settings), 0
        documents = ChunkFile(_documents(stored, index))
        for _, ends in _batches(stored, index, self._context):
            items = np.empty(len(ends), self.item)
            items["start"], end = np.append(end, ends[:-1]), int(ends[-1])
            items["number"] = np.frombuffer(documents.read_view(8 * len(ends)), "<i8")
            write(items)
        write(np.array([(end, 0)], self.item))
        return index.sequences if end == self._context.source.plain_size else None

    def read(self, index: Index, records: Array) -> Rows:
        (items, following), number = with_next(index, records), self._context.number
        starts, stops = items["start"].copy(), following["start"].copy()
        tokens = self._spans.read(starts, stops, records, kernel.IDENTITY).joined()
        lengths = ((stops - starts) // np.dtype(self._dtype).itemsize).astype("<i4")
        spans = _DOCUMENT in self._context.header.schema.fields
        documents = items["number"].astype("<i8").tobytes() if spans else b""
        rows = kernel.cut_sequences(
            tokens, Node(self._dtype), lengths.data, documents, number, 0, 0
        )
        return placed(rows, number, records, starts)


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    document = schema.fields.get(_DOCUMENT)
    spans = bool(document and document.kind in INTEGERS and len(schema.fields) > 1)
    others = {name: field for name, field in schema.children if name != _DOCUMENT}
    tokens = schema.with_fields(others) if spans else schema
    dtype = "int32"
    if tokens.children or tokens.kind != "struct":  # no record may have told a field
        path, field = lone_field(tokens, _HOLDS)
        declared = dict(leaves(stream.schema.as_record())).get(path)
        kinds = (declared.element.kind, declared.element.hint("dtype")) if declared else ()
        is_kept = field.element.kind in _DTYPES and field.element.kind in kinds
        if len(field.shape) != 1 or not (is_kept or field.element.kind in INTEGERS):
            raise TypeConflictError(f"{_HOLDS}, and this is {field}", field=path)
        dtype = field.element.kind if is_kept else dtype
        tokens = with_dtype(tokens, dtype)
    if spans:
        tokens = tokens.with_fields({**tokens.fields, _DOCUMENT: Type("int64")})
    sink = partial(_MegatronSink, dtype, spans, stream.settings)
    return Encoding(number_encoder(stream, schema, tokens), sink)


class _MegatronSink:
    """If documents span sequences, each row ends with the int64 of its own."""

    def __init__(
        self, dtype: str, spans: bool, settings: Settings, output: Output, count: int | None
    ) -> None:
        self._dtype, self._spans, self._settings, self._output = dtype, spans, settings, output
        self._lengths, self._marks = ByteSpool(settings), ByteSpool(settings)
        self._count = self._documents = 0
        self._latest: int | None = None

    def write(self, rows: Rows) -> None:
        data = np.frombuffer(rows.joined(), np.uint8)
        offsets = np.frombuffer(kernel.offsets_of(rows), np.int64)
        starts = np.arange(len(rows))
        if self._spans:
            tails = offsets[1:, None] + np.arange(-8, 0)
            starts = self._document_starts(data[tails].view("<i8").ravel())
            data = np.delete(data, tails.ravel())
        lengths = (np.diff(offsets) - 8 * self._spans) // np.dtype(self._dtype).itemsize
        if lengths.max() >= 2**31:
            cause = "a Megatron sequence has at most 2^31-1 tokens"
            raise error_at(TypeConflictError, rows.origin(int(lengths.argmax())), cause)
        self._output.write(data.data)
        self._lengths.append(lengths.astype("<i4").data)
        self._marks.append((starts + self._count).astype("<i8").data)
        self._count += len(rows)
        self._documents += len(starts)

    def _document_starts(self, documents: Array) -> Array:
        is_new = np.append(int(documents[0]) != self._latest, documents[1:] != documents[:-1])
        starts = np.flatnonzero(is_new)
        self._latest = int(documents[-1])
        if (documents[starts] != self._documents + np.arange(len(starts))).any():
            self._settings.note(
                f"Megatron keeps only where '{_DOCUMENT}' changes, and each file counts from 0"
            )
        return starts

    def finish(self) -> Sequence[Iterator[bytes]]:
        return [self._index()]

    def _index(self) -> Iterator[bytes]:
        code, width = _DTYPES.index(self._dtype) + 1, np.dtype(self._dtype).itemsize
        yield _HEADER.pack(MAGIC, _VERSION, code, self._count, self._documents + 1)
        with closing(self._lengths), closing(self._marks):
            yield from _blocks(self._lengths)
            position = 0
            for block in _blocks(self._lengths):
                sizes = np.frombuffer(block, "<i4").astype("<i8") * width
                ends = position + np.cumsum(sizes)
                position = int(ends[-1])
                yield (ends - sizes).tobytes()
            yield from _blocks(self._marks)
        yield self._count.to_bytes(8, "little")


def _blocks(spool: ByteSpool) -> Iterator[bytes]:
    return (spool.read(start, BATCH_BYTES) for start in range(0, spool.size, BATCH_BYTES))
