"""Writes CSV, and finds whether it needs a sidecar to be read back as it was."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.formats.base import EncodeOptions, Encoding, PlainSink
from dscli.formats.csv.declared import FORMULA, GUARDED, columns_of, header_row
from dscli.formats.csv.dialect import Dialect
from dscli.formats.csv.reading_back import ReadingBack
from dscli.kernel import Converter, Rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.schema.conversions import as_iso_text, iso_text_type
from dscli.schema.logical import NULL
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.types import CELLS, LOOSE, Type
from dscli.storage.base import Output

# Within a cell every quote is doubled, so a single one before an apostrophe opens a cell.
_GUARDED_CELL = re.compile(rf"""\"'(?<!""'){FORMULA}""".encode())
_KINDS = {"string": "text", "bool": "bool", "int64": "number", "float64": "number"}
"""The types that come back by themselves."""


class Summary(NamedTuple):
    guarded: int
    reads_back: bool


def encoding(stream: Stream, schema: Type, options: EncodeOptions, delimiter: str) -> Encoding:
    guard = options.own.formulas == "guard"
    header = header_row(schema, delimiter, guard)

    def printer(schema: Type) -> Converter:
        printed = iso_text_type(schema).map(lambda node: Type("float64") if node.logical else node)
        print_row = kernel.print_csv(plain_node(printed), delimiter, guard)
        return conformer(schema).then(as_iso_text(schema)).then(print_row)

    convert = printer(schema)
    if not stream.codec.wraps_scalars and (loose := _as_written(schema, stream.schema)) != schema:
        convert = kernel.either(printer(loose), convert)
    dialect = Dialect(delimiter, '"', tuple(columns_of(schema)))
    kinds = None if options.piped or not stream.settings.sidecar else _kinds(schema)
    stored = options.joins.detail if options.joins else None
    reader = None if kinds is None else partial(ReadingBack, header, dialect, kinds, stored)
    return Encoding(
        stream.codec.decoder().then(convert),
        partial(_CsvSink, stream.settings, header, guard, reader),
        schema=schema.with_hints(**{GUARDED: "yes" if guard else None}),
        header_size=len(header),
        conclude=partial(_conclude, stream.settings),
    )


def _as_written(settled: Type, declared: Type) -> Type:
    """Columns that only settling made floats are loose again, so that 20 and 1.50 stay so."""
    if settled.kind == "float64" and declared == LOOSE:
        return Type("loose", optional=settled.optional)
    if settled.kind != "struct" or declared.kind not in ("struct", "loose"):
        return settled
    own = declared.fields
    return settled.with_fields(
        {name: _as_written(field, own.get(name, LOOSE)) for name, field in settled.children}
    )


def _kinds(schema: Type) -> list[str] | None:
    """What each column must read back as. None if a sidecar is needed in any case."""
    leaves = schema.fields.values()
    if schema.is_bare or any(
        leaf.kind not in _KINDS
        or leaf.logical not in (None, NULL)
        or not all(name == CELLS or name.startswith("arrow_") for name, _ in leaf.hints)
        for leaf in leaves
    ):
        return None
    return [_KINDS[leaf.kind] for leaf in leaves]


def _conclude(settings: Settings, encoding: Encoding, summaries: Sequence[Summary]) -> Encoding:
    if guarded := sum(each.guarded for each in summaries):
        settings.warn(
            f"put a ' before {counted(guarded, 'cell')} that a spreadsheet would run as a formula; "
            "--formulas keep writes text as it is"
        )
    reads_back = not guarded and all(each.reads_back for each in summaries)
    return encoding._replace(schema=None) if reads_back else encoding


class _CsvSink(PlainSink):
    def __init__(
        self,
        settings: Settings,
        header: bytes,
        guard: bool,
        reader: Callable[[], ReadingBack] | None,
        output: Output,
        count: int | None,
    ) -> None:
        """Without a `reader`, it needs a sidecar in any case or can have none."""
        super().__init__(output, count)
        self._settings, self._has_fields = settings, bool(header)
        self._guard, self._guarded = guard, 0
        self._reader = reader() if reader else None
        self._put(header)

    def write(self, rows: Rows) -> None:
        if rows and not self._has_fields:
            raise TypeConflictError("CSV cannot hold records that have no fields")
        self._put(data := bytes(rows.joined()))
        if self._reader and rows:
            self._reader.add(data, np.frombuffer(kernel.offsets_of(rows), np.int64))

    def _put(self, data: bytes) -> None:
        self._output.write(data)
        self._guarded += len(_GUARDED_CELL.findall(data)) if self._guard else 0

    @property
    def summary(self) -> Summary:
        return Summary(self._guarded, bool(self._reader and self._reader.is_same(self._settings)))
