"""Reads Megatron's indexed datasets, and fairseq's. A record is one sequence of tokens."""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.formats.base import FileHeader, OpenOptions, ReadContext, Seeker
from dscli.formats.seeking import START_AND_NUMBER
from dscli.formats.tokens.documents import DOCUMENT
from dscli.formats.tokens.pairs import MAGIC, open_index, pair_names, partner
from dscli.kernel import Node, Rows
from dscli.runtime.errors import DataError, StorageError, UsageError
from dscli.runtime.origins import error_at, place_of
from dscli.schema.features import tokenizer_of, with_tokenizer
from dscli.schema.types import Type, list_of
from dscli.schema.types import struct as struct_of
from dscli.storage.base import Entry
from dscli.storage.source import ChunkFile, Source
from dscli.storage.spans import Array, Index, Spans, placed, with_next

HEADER = struct.Struct("<9sQBQQ")
_FAIRSEQ_HEADER = struct.Struct("<9sQBQ")
"""It counts no document marks, and none follow."""
VERSION = 1
DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float64", "float32", "uint16")
"""Their codes count from 1."""
_READ_DTYPES = (*DTYPES, "uint32", "uint64")
"""fairseq and forks of Megatron have two more, which Megatron itself could not read."""
_BLOCK = 1 << 15
"""Sequences whose entries in the index are read at once."""
_ROW_BOOKKEEPING = 64


class _Index(NamedTuple):
    entry: Entry
    dtype: str
    sequences: int
    marks: int | None
    """None if each sequence is a document."""
    start: int = HEADER.size
    """Where its lengths start."""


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
    index = index._replace(marks=None) if options.variant else index
    declared = options.schema.walk() if options.schema else ()
    made_by = next(filter(None, map(tokenizer_of, declared)), None)
    fields = {"tokens": list_of(with_tokenizer(Type(index.dtype), made_by))}
    if any((np.diff(marks) > 1).any() for marks in _marks(stored, index)):
        fields[DOCUMENT] = Type("int64")
    schema = struct_of(fields)
    survey = None if options.variant else _alike
    return FileHeader(VALUES, schema, options.variant, index.sequences, detail=index, survey=survey)


def foreign_form(header: FileHeader) -> str | None:
    index: _Index = header.detail
    if index.start != HEADER.size:
        return "a fairseq index"
    return None if index.dtype in DTYPES else f"an index of {index.dtype}"


def _alike(headers: Sequence[FileHeader], streamed: bool) -> Sequence[FileHeader]:
    """If a document spans sequences in one shard, the records of all have the field."""
    if not any(DOCUMENT in header.schema.fields for header in headers):
        return headers
    document = {DOCUMENT: Type("int64")}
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

    head = source.head(HEADER.size)
    if not MAGIC.startswith(head[: len(MAGIC)]):
        raise damaged("not a Megatron index: its magic number is wrong", 0)
    with source.open() as file:
        size = file.seek(0, 2)
    is_fairseq = size == _FAIRSEQ_HEADER.size + 12 * int.from_bytes(head[18:26], "little")
    if len(head) < HEADER.size and not is_fairseq:
        raise damaged("truncated: the file ends inside the Megatron header", len(head))
    _, version, code, sequences = _FAIRSEQ_HEADER.unpack_from(head)
    if version != VERSION:
        raise damaged(f"Megatron index version {version} is not supported", 9)
    if not 1 <= code <= len(_READ_DTYPES):
        raise damaged(f"the dtype code {code} is unknown", 17)
    dtype = _READ_DTYPES[code - 1]
    if is_fairseq:
        return _Index(source.entry, dtype, sequences, None, _FAIRSEQ_HEADER.size)
    marks = HEADER.unpack_from(head)[-1]
    end = HEADER.size + 12 * sequences + 8 * marks
    if size < end:
        raise damaged(f"truncated: the header promises an index of {end} bytes", size)
    if size > end:
        modes = ", as a multimodal dataset's modes would" * (size == end + sequences)
        raise damaged(f"data follows the end of the index{modes}", end)
    return _Index(source.entry, dtype, sequences, marks)


def _marks(source: Source, index: _Index) -> Iterator[Array]:
    """Where documents start, in blocks that each begin with the last mark of the one before."""
    if index.marks is None:
        for done in range(0, index.sequences or 1, _BLOCK):
            marks = np.arange(done - 1, min(done + _BLOCK, index.sequences) + 1).clip(0)
            yield marks[bool(done) :]
        return
    start, last = index.start + 12 * index.sequences, 0
    for done in range(0, index.marks or 1, _BLOCK):
        count = min(_BLOCK, index.marks - done)
        marks = np.concatenate(([last], _array(source, start + 8 * done, count, "<i8")))
        last = int(marks[-1])
        is_wrong = (marks[1:] < marks[:-1]) | (marks[1:] > index.sequences)
        if count and not done:
            is_wrong[0] = marks[1] != 0
        if is_wrong.any() or (done + count == index.marks and last != index.sequences):
            at = done + (int(is_wrong.argmax()) if is_wrong.any() else max(0, count - 1))
            cause = (
                f"the document marks do not rise from 0 to {index.sequences}; "
                "--from megatron:sequences reads the tokens without them"
            )
            raise DataError(cause, file=index.entry.path, place=f"byte {start + 8 * at}")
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
    spans = DOCUMENT in context.header.schema.fields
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
                position = int(ends[count - 1]) if count else start
                raise error_at(DataError, (number, done, position), cause)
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
    offsets_start, position = index.start + 4 * index.sequences, 0
    for done in range(0, index.sequences, _BLOCK):
        count = min(_BLOCK, index.sequences - done)
        lengths = _array(source, index.start + 4 * done, count, "<i4")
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
            at = index.start + 4 * record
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
    index: _Index = context.header.detail
    is_short = (index.marks or index.sequences) < 2**32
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
        spans = DOCUMENT in self._context.header.schema.fields
        documents = items["number"].astype("<i8").tobytes() if spans else b""
        rows = kernel.cut_sequences(
            tokens, Node(self._dtype), lengths.data, documents, number, 0, 0
        )
        return placed(rows, number, records, starts)
