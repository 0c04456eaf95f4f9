"""The one field of numbers that a token file holds."""

from dataclasses import replace

from dscli import kernel
from dscli.kernel import Converter
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError
from dscli.schema.nodes import conformer
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, Type


def lone_field(schema: Type, holds: str) -> tuple[str, Type]:
    """Its path and type. `holds` says what the format can hold."""
    path = ""
    while schema.kind == "struct":
        if len(schema.children) != 1:
            names = ", ".join(join_path(path, name) for name in schema.fields)
            how = "--fields, or with then select --keep if a stage made it"
            advice = f"the records have {names}; choose it with {how}"
            raise TypeConflictError(f"{holds}, but {advice if names else 'the records have none'}")
        ((name, schema),) = schema.children
        path = join_path(path, name)
    return path or BARE_NAME, schema


def number_encoder(stream: Stream, settled: Type, stored: Type) -> Converter:
    """Rows to their numbers' bytes. Nothing may be missing, and no number may change."""
    settled, stored = (
        each.map(lambda node: replace(node, optional=False)) for each in (settled, stored)
    )
    convert = stream.codec.decoder().then(conformer(settled))
    if stored != settled:
        convert = convert.then(conformer(stored, "adopt"))
    return convert.then(kernel.flatten_numbers())


def with_dtype(schema: Type, dtype: str) -> Type:
    return schema.map(lambda node: node if node.children else replace(node, kind=dtype))
