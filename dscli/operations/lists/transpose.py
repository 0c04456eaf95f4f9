"""Turns bundles of records into records of lists, for `batch` and `group`."""

from collections.abc import Sequence
from dataclasses import replace

from dscli import kernel
from dscli.nodes.stream import Stream
from dscli.operations.lists.pad_marks import marks_of, with_marks
from dscli.schema.paths import lies_under
from dscli.schema.types import LOOSE, Type, list_of


def listed_type(schema: Type, length: int, single: Sequence[str] = ()) -> Type:
    """Every field but the `single` ones gains a leading axis."""

    def listed(node: Type, single: Sequence[str]) -> Type:
        if node.kind == "loose" or (node.kind == "struct" and (node.open or node.optional)):
            return LOOSE  # whether it is descended into depends on the values
        if node.kind == "struct":
            return fields_listed(node, single)
        # A field that every record of a bundle lacks is absent from the result.
        return replace(list_of(node, length), optional=node.optional)

    def fields_listed(node: Type, single: Sequence[str]) -> Type:
        fields = {
            name: child
            if name in single
            else listed(child, [path[len(name) + 1 :] for path in single if lies_under(path, name)])
            for name, child in node.children
            # Such a field may lie inside a loose object, which is listed whole.
            if not (node.open and "/" in name)
        }
        return replace(node, hints=()).with_fields(fields)

    if schema.kind == "struct":
        return fields_listed(schema, single)
    if schema.kind == "loose" or single:
        return schema
    return list_of(schema, length)


def transposed(bundles: Stream, length: int, single: Sequence[str] = ()) -> Stream:
    """`bundles` still has the schema of the records inside them."""
    schema = listed_type(bundles.schema, length, single)
    schema = with_marks(schema, [*marks_of(bundles.schema), None])
    return bundles.map(kernel.transpose(single), schema=schema)
