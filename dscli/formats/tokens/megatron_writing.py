"""Writes Megatron's indexed datasets."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from dscli import kernel
from dscli.batch.spool import ByteSpool
from dscli.formats.base import EncodeOptions, Encoding
from dscli.formats.tokens.documents import DOCUMENT, Runs, Summary, require_whole
from dscli.formats.tokens.fields import lone_field, number_encoder, with_dtype
from dscli.formats.tokens.megatron import DTYPES, HEADER, VERSION
from dscli.formats.tokens.pairs import MAGIC
from dscli.kernel import Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import error_at
from dscli.runtime.settings import Settings
from dscli.schema.features import tokenizer_of
from dscli.schema.paths import leaves
from dscli.schema.types import INTEGERS, Type
from dscli.storage.base import Output
from dscli.storage.spans import Array

_HOLDS = "Megatron holds one list of integers"


def encoding(stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
    if options.variant:
        raise UsageError(f"megatron:{options.variant} is only for reading")
    document = schema.fields.get(DOCUMENT)
    spans = bool(document and document.kind in INTEGERS and len(schema.fields) > 1)
    others = {name: field for name, field in schema.children if name != DOCUMENT}
    tokens = schema.with_fields(others) if spans else schema
    dtype = "int32"
    if tokens.children or tokens.kind != "struct":  # no record may have told a field
        path, field = lone_field(tokens, _HOLDS)
        declared = dict(leaves(stream.schema.as_record())).get(path)
        kinds = (declared.element.kind, declared.element.hint("dtype")) if declared else ()
        is_kept = field.element.kind in DTYPES and field.element.kind in kinds
        if len(field.shape) != 1 or not (is_kept or field.element.kind in INTEGERS):
            raise TypeConflictError(f"{_HOLDS}, and this is {field}", field=path)
        dtype = field.element.kind if is_kept else dtype
        tokens = with_dtype(tokens, dtype)
    if spans:
        tokens = tokens.with_fields({**tokens.fields, DOCUMENT: Type("int64")})
    sink = partial(_MegatronSink, dtype, spans, stream.settings)
    return Encoding(
        number_encoder(stream, schema, tokens),
        sink,
        schema=tokens if any(map(tokenizer_of, tokens.walk())) else None,
        conclude=require_whole if spans else None,
    )


class _MegatronSink:
    """If documents span sequences, each row ends with the int64 of its own."""

    def __init__(
        self, dtype: str, spans: bool, settings: Settings, output: Output, count: int | None
    ) -> None:
        self._dtype, self._spans, self._settings, self._output = dtype, spans, settings, output
        self._lengths, self._marks = ByteSpool(settings), ByteSpool(settings)
        self._count = self._documents = 0
        self._runs = Runs()

    @property
    def summary(self) -> Summary:
        return self._runs.summary

    def continuing(self, rows: Rows) -> int:
        """How many of these rows go on with its last document."""
        return self._runs.continuing(rows, _split_documents(rows)[1]) if self._spans else 0

    def write(self, rows: Rows) -> None:
        data = np.frombuffer(rows.joined(), np.uint8)
        offsets = np.frombuffer(kernel.offsets_of(rows), np.int64)
        starts = np.arange(len(rows))
        if self._spans:
            data, documents = _split_documents(rows)
            starts = self._document_starts(rows, documents)
        lengths = (np.diff(offsets) - 8 * self._spans) // np.dtype(self._dtype).itemsize
        if lengths.max() >= 2**31:
            cause = "a Megatron sequence has at most 2^31-1 tokens"
            raise error_at(TypeConflictError, rows.origin(int(lengths.argmax())), cause)
        self._output.write(data.data)
        self._lengths.append(lengths.astype("<i4").data)
        self._marks.append((starts + self._count).astype("<i8").data)
        self._count += len(rows)
        self._documents += len(starts)

    def _document_starts(self, rows: Rows, documents: Array) -> Array:
        starts = self._runs.add(rows, documents)
        if (documents[starts] != self._documents + np.arange(len(starts))).any():
            self._settings.note(
                f"Megatron keeps only where '{DOCUMENT}' changes, and each file counts from 0"
            )
        return starts

    def finish(self) -> Sequence[Iterator[bytes]]:
        return [self._index()]

    def _index(self) -> Iterator[bytes]:
        code, width = DTYPES.index(self._dtype) + 1, np.dtype(self._dtype).itemsize
        yield HEADER.pack(MAGIC, VERSION, code, self._count, self._documents + 1)
        with closing(self._lengths), closing(self._marks):
            yield from self._lengths.blocks()
            position = 0
            for block in self._lengths.blocks():
                sizes = np.frombuffer(block, "<i4").astype("<i8") * width
                ends = position + np.cumsum(sizes)
                position = int(ends[-1])
                yield (ends - sizes).tobytes()
            yield from self._marks.blocks()
        yield self._count.to_bytes(8, "little")


def _split_documents(rows: Rows) -> tuple[Array, Array]:
    """The bytes of the tokens, and each row's document."""
    data = np.frombuffer(rows.joined(), np.uint8)
    tails = np.frombuffer(kernel.offsets_of(rows), np.int64)[1:, None] + np.arange(-8, 0)
    return np.delete(data, tails.ravel()), data[tails].view("<i8").ravel()
