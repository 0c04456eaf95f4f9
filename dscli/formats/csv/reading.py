"""Reads CSV in two steps: blocks to Arrow columns, and those to rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import Batches, MixedBatches, rows_before_error
from dscli.batch.codec import VALUES
from dscli.batch.columns import LEAST_ROWS
from dscli.formats.base import FileHeader, OpenOptions, ReadContext
from dscli.formats.csv import declared
from dscli.formats.csv.batches import CsvBatch
from dscli.formats.csv.cells import Seen
from dscli.formats.csv.columns import STRING, Column, buffers_of, column_type, is_text, typed
from dscli.formats.csv.splitting import Positions, Records
from dscli.formats.csv.survey import survey
from dscli.formats.csv.table import Table, open_table
from dscli.formats.pieces import Piece, guessed_pieces, line_start
from dscli.kernel import IDENTITY, Fault
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.text import shortened
from dscli.schema.nodes import plain_node
from dscli.schema.types import BARE_NAME, LOOSE, Type, struct
from dscli.storage.source import Source


class Columns(NamedTuple):
    """The sound rows of a block. All but text is JSON text, so a number keeps its digits."""

    arrays: dict[str, pa.Array]
    types: dict[str, Type]
    lines: Positions
    error: TypeConflictError | None = None


def describe(source: Source, options: OpenOptions, delimiter: str) -> FileHeader:
    if options.schema:
        table = replace(
            declared.open_declared(source, options.schema, delimiter), cast=options.cast
        )
        schema = declared.records_type(options.schema, _parses(table))
        return FileHeader(VALUES, schema, detail=replace(table, is_surveyed=True))
    table = open_table(source, options.own, delimiter)
    if table.dialect.title:
        source.settings.reporter.left_out(f"{source.name}: {table.dialect.title}")
    if table.dialect.renamed:
        source.settings.note(f"{source.name}: {table.dialect.renamed}")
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
        if name not in table.unwanted and name not in table.dropped:
            # No complaint about its type should hide why a column is refused.
            is_refused = table.refusal and table.refusal.field == name
            fields[name] = LOOSE if is_refused else column_type(seen, table.cast.get(name))
    return fields[BARE_NAME] if table.dialect.is_bare else struct(fields)


def read(context: ReadContext) -> MixedBatches:
    header = context.header
    table: Table = (header.survey([header], False)[0] if header.survey else header).detail
    if context.span and context.span.start:
        table = replace(table, dialect=table.dialect._replace(skip=0))
    is_plain = not (table.declared or table.cast or table.dialect.is_bare)
    if not table.dialect.names:
        return
    (index, line), stays = context.before, table.is_surveyed and is_plain
    if stays and not table.refusal:  # no cell can fail to be typed
        wants = OpenOptions(fields=context.pushdown.fields).wants
        unwanted = (name for name in table.dialect.names if not wants(name))
        table = replace(table, unwanted=table.unwanted.union(unwanted))
    finish = declared.finisher(table.declared, _parses(table)) if table.declared else IDENTITY
    work = partial(_typed, table, _typings(table))
    with closing(table.each_block(work, context.chunks(), not table.source.live)) as batches:
        for block in batches:
            columns = block._replace(lines=block.lines + line)
            if table.refusal or (stays and len(columns.lines) >= LEAST_ROWS and columns.arrays):
                yield _to_batch(columns, table, context.number, index)
            else:
                for rows in _to_rows(columns, table, context.number, index):
                    yield from rows_before_error(finish, rows)
            if columns.error:
                raise columns.error
            index += len(columns.lines)


def pieces(context: ReadContext, count: int) -> list[Piece]:
    table: Table = context.header.detail
    is_ready = table.is_surveyed and table.encoding.startswith("utf-8") and not table.dialect.footer
    return guessed_pieces(context.source, count, line_start) if is_ready else []


Typing = Callable[[pa.Array], Column]


def _typings(table: Table) -> list[tuple[Typing, list[int]]]:
    """The positions of the columns that are typed alike, so that one call types them all."""
    stored = declared.columns_of(table.declared) if table.declared else {}
    alike: dict[tuple[Seen, Type | None, Type | None], list[int]] = defaultdict(list)
    for at, name in enumerate(table.dialect.names):
        if name not in table.unwanted and name not in table.dropped:
            seen = table.seen[at] if table.seen else Seen.NOTHING
            alike[seen, table.cast.get(name), stored.get(name)].append(at)

    def typing(seen: Seen, wanted: Type | None, leaf: Type | None, cells: pa.Array) -> Column:
        if table.declared and leaf:
            cells, holds = declared.restore(cells, leaf, table.declared)
            if not (wanted and holds == STRING and not is_text(wanted)):
                return Column(cells, holds)
        return typed(cells, seen, table.rules, wanted)

    return [(partial(typing, *key), positions) for key, positions in alike.items()]


def _all_typed(typing: Typing, columns: list[pa.Array]) -> list[Column]:
    first = typing(columns[0])
    if len(columns) == 1:
        return [first]
    if first.cells is columns[0] and first.holds.kind != "bytes":
        return [Column(each, first.holds) for each in columns]
    cells, holds, misfit = typing(pa.concat_arrays(columns))
    if misfit is not None:
        return list(map(typing, columns))
    count = len(columns[0])
    return [Column(cells.slice(at * count, count), holds) for at in range(len(columns))]


def _typed(
    table: Table, typings: Sequence[tuple[Typing, list[int]]], records: Records
) -> Columns | None:
    if not (cells := table.cells(records)):
        return None
    found: dict[int, Column] = {}
    for typing, positions in typings:
        columns = _all_typed(typing, [cells.columns[at] for at in positions])
        found.update(zip(positions, columns, strict=True))
    arrays, types, sound, error = {}, {}, len(cells.lines), None
    for at in sorted(found):
        name = table.dialect.names[at]
        arrays[name], types[name], misfit = found[at]
        if misfit is not None and misfit < sound:
            cell, sound = cells.columns[at][misfit].as_py(), misfit
            cause = f"{shortened(cell, 60)!r} is no {table.cast[name]}"
            error = TypeConflictError(
                cause + "; see --decimal" * ("," in cell),
                file=table.source.name,
                place=f"line {cells.lines[misfit]}",
                field=name,
            )
    return Columns(arrays, types, cells.lines[:sound], error)


def _to_batch(columns: Columns, table: Table, source: int, index: int) -> CsvBatch:
    origins = np.empty((count := len(columns.lines), 3), np.int64)
    origins[:, 0], origins[:, 1], origins[:, 2] = source, index + np.arange(count), columns.lines
    return CsvBatch(pa.record_batch(columns.arrays), columns.types, origins, table.refusal)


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
