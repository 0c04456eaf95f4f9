"""--float32, where a float32 meets wider floats."""

from dscli.schema.nodes import ROUNDED
from dscli.schema.types import Type


def rounding(schema: Type, allowed: bool) -> Type:
    """The type to conform values to. If `allowed`, wider floats are rounded to its float32."""

    def mark(node: Type) -> Type:
        is_narrow = node.kind in ("float32", "complex64")
        return node.with_hints(**{ROUNDED: "yes"}) if is_narrow else node

    return schema.map(mark) if allowed else schema
