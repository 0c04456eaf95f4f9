"""Turns bundles of records into records of lists, for `batch` and `group`."""

from collections.abc import Sequence
from dataclasses import replace

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.nodes.stream import Stream, Task
from dscli.operations.lists.pad_marks import marks_of, with_marks
from dscli.schema.paths import lies_under
from dscli.schema.types import LOOSE, UNSETTLED, Type, list_of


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


def transposed_groups(bundles: Stream, by: Sequence[str]) -> Stream:
    """A large group may come in segments, and is joined on the way; the others on the pool."""
    transpose = kernel.transpose(by)

    def work(task: Task, bundles: Stream) -> Batches:
        large = kernel.LargeGroup(by)
        with bundles.open(task) as batches:
            for rows in batches:
                while (whole := kernel.count_whole(rows)) < len(rows):
                    if whole:
                        yield rows[:whole]
                    for record in rows_before_error(large.add, rows[whole : whole + 1]):
                        kernel.release_freed_memory()
                        yield record
                    if not (rows := rows[whole + 1 :]):
                        break
                else:
                    yield rows

    return bundles.per_partition(work).map(
        lambda rows: rows if kernel.is_large_record(rows) else transpose(rows),
        schema=listed_type(bundles.schema, UNSETTLED, by),
    )
