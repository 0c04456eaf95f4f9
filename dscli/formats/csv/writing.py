"""Writes CSV, and finds whether it needs a sidecar to be read back as it was."""

import codecs
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.formats.base import EncodeOptions, Encoding, PlainSink
from dscli.formats.csv.cells import Rules, Seen, kind_of, observe
from dscli.formats.csv.declared import FORMULA, GUARDED, columns_of, header_row
from dscli.formats.csv.dialect import HEAD_BYTES, Dialect, find_dialect, head_lines
from dscli.formats.csv.options import CsvReading
from dscli.formats.csv.splitting import Block, split
from dscli.formats.jsonl import is_json_text
from dscli.kernel import Converter, Rows
from dscli.runtime.errors import DscliError, TypeConflictError
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.schema.conversions import as_iso_text, iso_text_type
from dscli.schema.logical import NULL
from dscli.schema.nodes import conformer, plain_node
from dscli.schema.types import CELLS, LOOSE, Type
from dscli.storage.base import Output
from dscli.stream.stream import Stream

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
    seen = options.joins.detail.seen if options.joins else ()  # with --append, the stored cells
    return Encoding(
        stream.codec.decoder().then(convert),
        partial(_CsvSink, stream.settings, header, dialect, kinds, guard, seen),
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
    """Reads back as much of its own file as it takes to know that it would give the same."""

    def __init__(
        self,
        settings: Settings,
        header: bytes,
        dialect: Dialect,
        kinds: list[str] | None,
        guard: bool,
        seen: Sequence[Seen],
        output: Output,
        count: int | None,
    ) -> None:
        super().__init__(output, count)
        self._dialect, self._kinds, self._guard = dialect, kinds, guard
        self._seen = list(seen) or [Seen.NOTHING] * len(dialect.names)
        self._head, self._header_size = bytearray(), len(header)
        self._settings, self._guarded = settings, 0
        self._blank_row = re.compile(rb"\n[ \t%b]*\r\n" % dialect.delimiter.encode())
        self._put(header)

    def write(self, rows: Rows) -> None:
        if rows and not self._dialect.names:
            raise TypeConflictError("CSV cannot hold records that have no fields")
        data = bytes(rows.joined())
        self._put(data)
        if self._kinds and self._blank_row.search(b"\n" + data):
            self._kinds = None
        if self._kinds and rows and not all(map(_is_certain, self._kinds, self._seen)):
            bounds = np.frombuffer(kernel.offsets_of(rows), np.int64)
            block = Block(np.frombuffer(data, np.uint8), bounds, bounds[1:])
            self._seen = observe(split(block, self._dialect).columns, self._seen, self._rules)

    @property
    def _rules(self) -> Rules:
        return Rules(commas_may_be_decimal=self._dialect.delimiter != ",")

    def _put(self, data: bytes) -> None:
        self._output.write(data)
        self._guarded += len(_GUARDED_CELL.findall(data)) if self._guard else 0
        if len(self._head) < self._header_size + HEAD_BYTES:
            self._head += data

    @property
    def summary(self) -> Summary:
        if self._kinds is None:
            return Summary(self._guarded, False)
        pairs = zip(self._kinds, self._seen, strict=True)
        agree = all(kind_of(seen) in (kind, None) for kind, seen in pairs)
        return Summary(self._guarded, agree and self._has_plain_header())

    def _has_plain_header(self) -> bool:
        dialect, head = self._dialect, bytes(self._head)
        try:
            found = find_dialect(
                head_lines([head], self._settings), CsvReading(), dialect.delimiter
            )
        except DscliError:
            return False
        is_json = len(dialect.names) == 1 and is_json_text([head])
        is_same = found[:3] == dialect[:3] and not found.notes and not found.is_bare
        return is_same and not is_json and not head.startswith(codecs.BOM_UTF8)


def _is_certain(kind: str, seen: Seen) -> bool:
    """Nothing that is written later can change what the column reads as."""
    return Seen.TEXT in seen if kind == "text" else kind_of(seen) == kind
