"""Leaves fields out, in a way that the optimizer can see through."""

from collections.abc import Sequence

from dscli import kernel
from dscli.batch.columns import Batch, Columns
from dscli.batch.steps import ColumnStep, Step
from dscli.nodes.stream import PASSED_ON, Map, Paths, Stream
from dscli.schema.paths import choose


def projected(stream: Stream, paths: Sequence[str], *, keep: bool = True) -> Stream:
    """A stream of values, with only the fields at `paths`, or without those."""
    if not paths:
        return stream
    convert = (kernel.keep_fields if keep else kernel.drop_fields)(paths)
    before, schema = stream.schema, choose(stream.schema, paths, keep=keep)
    step: Step | ColumnStep = convert
    fields = Paths(paths) if keep else PASSED_ON
    if before.kind == "struct" and not before.open and not any("/" in n for n in before.fields):
        names = list(schema.fields)

        def on_columns(columns: Columns) -> Batch:
            return columns.selected(names) or convert(columns.rows(names))

        fields = fields if keep else Paths(names)
        if all(before.fields.get(name) == field for name, field in schema.children):
            step = ColumnStep(convert, on_columns)
    node = Map((stream,), step, only_narrows=True, fields=fields, one_to_one=True)
    return stream.derive(node, schema=schema, steady=stream.steady)
