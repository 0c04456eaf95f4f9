"""Reads CSV in two steps: blocks to Arrow columns, and those to rows."""

from bisect import bisect_left
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.formats.base import FileHeader, OpenOptions, ReadContext
from dscli.formats.csv import declared
from dscli.formats.csv.batches import CsvBatch
from dscli.formats.csv.cells import Seen, kind_of, observe
from dscli.formats.csv.columns import STRING, buffers_of, column_type, is_text, typed
from dscli.formats.csv.remarks import remark_on_types
from dscli.formats.csv.splitting import Cells, Positions
from dscli.formats.csv.survey import survey
from dscli.formats.csv.table import Table, open_table
from dscli.formats.pieces import Piece, guessed_pieces, line_start
from dscli.kernel import IDENTITY, Fault
from dscli.runtime.dataclasses import replace
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.text import counted, shortened
from dscli.schema.nodes import plain_node
from dscli.schema.types import BARE_NAME, LOOSE, Type, struct
from dscli.storage.source import Source
from dscli.stream.codec import VALUES
from dscli.stream.columns import LEAST_ROWS, in_place_of_rows
from dscli.stream.stream import Batches, rows_before_error


class Columns(NamedTuple):
    """The sound rows of a block. All but text is JSON text, so a number keeps its digits."""

    arrays: dict[str, pa.Array]
    types: dict[str, Type]
    lines: Positions
    blank: Positions
    error: TypeConflictError | None = None


def describe(source: Source, options: OpenOptions, delimiter: str) -> FileHeader:
    if options.schema:
        table = replace(
            declared.open_declared(source, options.schema, delimiter), cast=options.cast
        )
        schema = declared.records_type(options.schema, _parses(table))
        return FileHeader(VALUES, schema, detail=replace(table, is_surveyed=True))
    table = open_table(source, options.own, delimiter)
    for note in table.dialect.notes:
        source.settings.note(f"{source.name}: {note}")
    if table.dialect.is_bare:
        table = replace(table, dialect=table.dialect._replace(names=(BARE_NAME,)))
    unwanted = (
        () if table.dialect.is_bare else [n for n in table.dialect.names if not options.wants(n)]
    )
    table = replace(table, cast=options.cast, unwanted=frozenset(unwanted))
    return FileHeader(
        VALUES,
        LOOSE,
        is_empty=not table.dialect.names,
        detail=table,
        left_out=tuple(unwanted),
        survey=_survey,
    )


def _survey(headers: Sequence[FileHeader], streamed: bool) -> list[FileHeader]:
    surveyed = survey([header.detail for header in headers], streamed)
    return [
        header._replace(schema=_schema(table), records=records, detail=table, survey=None)
        for header, (table, records) in zip(headers, surveyed, strict=True)
    ]


def _parses(table: Table) -> set[str]:
    return {name for name, wanted in table.cast.items() if not is_text(wanted)}


def _schema(table: Table) -> Type:
    fields = {}
    for name, seen in zip(table.dialect.names, table.seen, strict=True):
        seen = seen if table.is_surveyed else seen | Seen.NULL
        if name not in table.unwanted:
            fields[name] = column_type(seen, table.cast.get(name))
    return fields[BARE_NAME] if table.dialect.is_bare else struct(fields)


def read(context: ReadContext) -> Batches:
    header = context.header
    table: Table = (header.survey([header], False)[0] if header.survey else header).detail
    if context.span and context.span.start:
        table = replace(table, dialect=table.dialect._replace(skip=0))
    index, blank, first_blank = 0, 0, 0
    finish = declared.finisher(table.declared, _parses(table)) if table.declared else IDENTITY
    is_plain = not (table.declared or table.cast or table.dialect.is_bare)
    stays = context.columns and table.is_surveyed and is_plain
    with closing(column_batches(table, context)) as batches:
        for columns in batches:
            if stays and len(columns.lines) >= LEAST_ROWS and columns.arrays:
                yield in_place_of_rows(_to_batch(columns, context.number, index))
            else:
                for rows in _to_rows(columns, table, context.number, index):
                    yield from rows_before_error(finish, rows)
            if columns.error:
                raise columns.error
            index += len(columns.lines)
            first_blank = first_blank or next(iter(columns.blank), 0)
            blank += len(columns.blank)
    if blank and context.span:
        raise DataError("blank rows are counted by a read of the whole file")
    if blank:
        where = f"{'from ' * (blank > 1)}line {first_blank}"
        table.source.settings.note(
            f"{table.source.name}: left out {counted(blank, 'blank row')} ({where})"
        )


def pieces(context: ReadContext, count: int) -> list[Piece]:
    table: Table = context.header.detail
    is_ready = table.is_surveyed and table.encoding.startswith("utf-8")
    return guessed_pieces(context.source, count, line_start) if is_ready else []


def column_batches(table: Table, context: ReadContext) -> Generator[Columns, None, None]:
    seen = list(table.seen)

    def work(cells: Cells) -> Columns:
        if table.is_surveyed:
            return _typed(table, cells, seen)
        sound, error = _contradiction(table, cells, seen)
        cells = _head(cells, sound)
        before, seen[:] = list(seen), observe(cells.columns, seen, table.rules)
        remark_on_types(table, seen, before)
        columns = _typed(table, cells, seen)
        return columns._replace(error=columns.error or error)

    if table.dialect.names:
        parallel = table.is_surveyed and not table.source.live
        yield from table.each_block(context.chunks(), work, parallel=parallel)


def _head(cells: Cells, count: int) -> Cells:
    columns = [column[:count] for column in cells.columns]
    return cells._replace(columns=columns, lines=cells.lines[:count])


def _contradiction(
    table: Table, cells: Cells, seen: Sequence[Seen]
) -> tuple[int, TypeConflictError | None]:
    """How many rows agree with the types that the rows above them were given."""
    names = table.dialect.names
    kinds = [
        None if name in table.cast else kind_of(each)
        for name, each in zip(names, seen, strict=True)
    ]

    def changed(count: int) -> list[int]:
        found = map(kind_of, observe(_head(cells, count).columns, seen, table.rules))
        return [at for at, kind in enumerate(found) if kinds[at] not in (None, kind)]

    if not changed(count := len(cells.lines)):
        return count, None
    sound = bisect_left(range(count), True, key=lambda at: bool(changed(at + 1)))
    at = changed(sound + 1)[0]
    was = {"text": "text", "bool": "booleans"}.get(str(kinds[at]), "numbers")
    dtype = "float64" if was == "text" else "string"
    cause = (
        f"changes a column whose first rows went out as {was}; "
        f"declare it, as with --cast {names[at]}={dtype}, or write to a file with -o"
    )
    return sound, _cell_error(table, cells, at, sound, cause)


def _cell_error(table: Table, cells: Cells, at: int, row: int, cause: str) -> TypeConflictError:
    return TypeConflictError(
        f"{shortened(cells.columns[at][row].as_py(), 60)!r} {cause}",
        file=table.source.name,
        place=f"line {cells.lines[row]}",
        field=table.dialect.names[at],
    )


def _typed(table: Table, cells: Cells, seen: Sequence[Seen]) -> Columns:
    arrays, types, sound, error = {}, {}, len(cells.lines), None
    stored = declared.columns_of(table.declared) if table.declared else {}
    for at, (name, column) in enumerate(zip(table.dialect.names, cells.columns, strict=True)):
        if name in table.unwanted:
            continue
        wanted = table.cast.get(name)
        if table.declared:
            column, leaf = declared.restore(column, stored[name], table.declared)
            if not (wanted and leaf == STRING and not is_text(wanted)):
                arrays[name], types[name] = column, leaf
                continue
        found = seen[at] if seen else Seen.NOTHING
        arrays[name], types[name], misfit = typed(column, found, table.rules, wanted)
        if misfit is not None and misfit < sound:
            advice = "; see --decimal" * ("," in column[misfit].as_py())
            sound, error = misfit, _cell_error(table, cells, at, misfit, f"is no {wanted}{advice}")
    return Columns(arrays, types, cells.lines[:sound], cells.blank, error)


def _to_batch(columns: Columns, source: int, index: int) -> CsvBatch:
    origins = np.empty((count := len(columns.lines), 3), np.int64)
    origins[:, 0], origins[:, 1], origins[:, 2] = source, index + np.arange(count), columns.lines
    return CsvBatch(pa.record_batch(columns.arrays), columns.types, origins)


def _to_rows(columns: Columns, table: Table, source: int, index: int) -> Batches:
    if table.declared:
        columns_type, nodes = declared.nested(table.declared, columns.arrays, columns.types)
    elif table.dialect.is_bare:
        columns_type, nodes = columns.types[BARE_NAME], list(columns.arrays.values())
    else:
        columns_type, nodes = struct(columns.types), [None, *columns.arrays.values()]
    node, lines = plain_node(columns_type), columns.lines.data
    try:
        rows = kernel.from_columns(list(map(buffers_of, nodes)), node, len(lines), source, index)
    except Fault as fault:
        if fault.sound:
            yield kernel.at_lines(fault.sound, lines)
        fault.origin = (*fault.origin[:2], int(columns.lines[len(fault.sound)]))
        raise
    if rows:
        yield kernel.at_lines(rows, lines)
