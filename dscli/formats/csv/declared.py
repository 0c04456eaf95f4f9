"""How a type lies in columns, and how a file is read back with the type in its sidecar."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dscli import kernel
from dscli.formats.csv.dialect import Dialect
from dscli.formats.csv.table import Table
from dscli.formats.text import count_lines
from dscli.kernel import Converter
from dscli.runtime.errors import MALFORMED, ExpectationError, TypeConflictError
from dscli.schema.conversions import iso_text_type
from dscli.schema.nodes import conformer
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, LOOSE, TEXT, Type
from dscli.storage.source import Source

GUARDED = "csv_guarded"
"""A hint on the whole type: formulas were written behind an apostrophe."""
FORMULA = r"'*[=+\-@\t\r]"
_BASE64 = '{"$b64":"'


def _has_columns(node: Type) -> bool:
    return node.kind == "struct" and bool(node.children)


def _walk(node: Type, path: str) -> Iterator[tuple[str, Type]]:
    if not _has_columns(node):
        yield path, node
    for name, child in node.fields.items():
        yield from _walk(child, join_path(path, name))


def columns_of(schema: Type) -> dict[str, Type]:
    """Nested fields are a/b, and anything else is one column."""
    columns: dict[str, Type] = {}
    for name, field in schema.as_record().children:
        for path, leaf in _walk(field, name):
            if path in columns:
                raise TypeConflictError("two fields would have this column's name", field=path)
            columns[path] = leaf
    return columns


def header_row(schema: Type, delimiter: str, guard: bool) -> bytes:
    if not (names := list(columns_of(schema))):
        return b""
    fields = [kernel.Node("string", name=str(at)) for at in range(len(names))]
    values = kernel.from_python([{str(at): name for at, name in enumerate(names)}])
    return kernel.print_csv(kernel.Node("struct", children=fields), delimiter, guard)(
        values
    ).to_list()[0]


def open_declared(source: Source, schema: Type, usual: str) -> Table:
    for delimiter in (usual, ",", "\t"):
        header = header_row(schema, delimiter, bool(schema.hint(GUARDED)))
        if source.head(len(header)).startswith(header):
            names, skip = tuple(columns_of(schema)), count_lines(header)
            dialect = Dialect(delimiter, '"', names, skip, blank_rows="keep")
            return Table(source, "utf-8", dialect, declared=schema)
    cause = "its header is not the one that its sidecar declares; --no-sidecar reads it without"
    raise ExpectationError(cause, file=source.name)


def records_type(schema: Type, parsed: Collection[str]) -> Type:
    """The text of the `parsed` columns becomes numbers, which keep their digits."""

    def typed(node: Type, path: str) -> Type:
        if _has_columns(node):
            return node.with_fields({k: typed(v, join_path(path, k)) for k, v in node.children})
        return LOOSE if path in parsed and node.kind in ("string", "float64") else node

    return typed(schema.with_hints(**{GUARDED: None}), BARE_NAME * schema.is_bare)


def finisher(schema: Type, parsed: Collection[str]) -> Converter:
    wanted = records_type(schema, parsed)
    return conformer(wanted, "adopt", source=iso_text_type(wanted))


def restore(column: pa.Array, leaf: Type, schema: Type) -> tuple[pa.Array, Type]:
    """The cells as they were before they were written, and whether they are text or JSON."""
    if leaf.kind not in TEXT:
        column = pc.if_else(pc.equal(column, ""), pa.scalar(None, column.type), column)
        if not leaf.is_time:
            return column, Type("json")
    if schema.hint(GUARDED):
        column = pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1", max_replacements=1)
    if leaf.kind != "bytes":
        return column, Type("string")
    if pc.any(pc.starts_with(column, _BASE64)).as_py():
        column = pa.array(map(_bytes, column.to_pylist()), pa.large_binary())
    return column, Type("bytes")


def _bytes(cell: str | None) -> str | bytes | None:
    if cell and cell.startswith(_BASE64):
        with suppress(*MALFORMED):
            return base64.b64decode(json.loads(cell)["$b64"], validate=True)
    return cell


def nested(
    schema: Type, arrays: Mapping[str, pa.Array], types: Mapping[str, Type]
) -> tuple[Type, list[pa.Array | None]]:
    """The type of the columns, and an array for each of its nodes, parents first.

    An object that may be null is so where all its cells are empty.
    """
    nodes: list[pa.Array | None] = []

    def build(node: Type, path: str, is_root: bool = False) -> Type:
        if not _has_columns(node):
            nodes.append(arrays[path])
            return types[path]
        filled = (arrays[name].is_valid() for name, _ in _walk(node, path))
        nodes.append(reduce(pc.or_, filled) if node.optional and not is_root else None)
        return node.with_fields({k: build(v, join_path(path, k)) for k, v in node.children})

    return build(schema, BARE_NAME * schema.is_bare, True), nodes
