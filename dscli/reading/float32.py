"""--float32, where a float32 meets wider floats."""

from dscli.schema.nodes import rounded
from dscli.schema.types import Type


def rounding(schema: Type, allowed: bool) -> Type:
    """The type to conform values to. If `allowed`, wider floats are rounded to its float32."""
    return schema.map(rounded) if allowed else schema
