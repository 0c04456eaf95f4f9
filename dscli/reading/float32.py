"""Where float32 meets wider floats: what --float32 may round, and what widening would alter."""

from collections.abc import Iterator, Sequence

from dscli.runtime.settings import Settings
from dscli.runtime.text import first_field
from dscli.schema.nodes import ROUNDED
from dscli.schema.paths import join_path
from dscli.schema.settling import NARROWED
from dscli.schema.types import BARE_NAME, Type

_WIDER = ("float64", "float128", "complex128")


def rounding(schema: Type, allowed: bool) -> Type:
    """The type to conform values to. If `allowed`, wider floats are rounded to its float32."""

    def mark(node: Type) -> Type:
        is_narrow = node.kind in ("float32", "complex64")
        return node.with_hints(**{ROUNDED: "yes"}) if is_narrow else node

    return schema.map(mark) if allowed else schema


def _leaves(node: Type, path: str) -> Iterator[tuple[str, Type]]:
    if not node.children:
        yield path or BARE_NAME, node
    for name, child in node.children:
        yield from _leaves(child, join_path(path, name) if node.kind == "struct" else path)


def joined_narrowed(inputs: Sequence[tuple[str, Type]], joined: Type, settings: Settings) -> Type:
    """Carries the named inputs' NARROWED marks over to their type, or warns if that is wider."""
    narrowed = {
        path: name
        for name, schema in reversed(inputs)
        for path, leaf in _leaves(schema, "")
        if leaf.hint(NARROWED)
    }
    widened: list[str] = []

    def carry(node: Type, path: str) -> Type:
        if node.kind == "list":
            return node.with_item(carry(node.item, path))
        if node.kind == "struct":
            fields = {name: carry(child, join_path(path, name)) for name, child in node.children}
            return node.with_fields(fields)
        if (path := path or BARE_NAME) in narrowed and node.kind in _WIDER:
            widened.append(path)
        is_marked = path in narrowed and node.kind == "float32"
        return node.with_hints(**{NARROWED: "yes"}) if is_marked else node

    carried = carry(joined, "") if narrowed else joined
    if widened and not settings.float32:
        path = widened[0]
        settings.warn(
            f"{first_field(widened)} was narrowed to float32 when {narrowed[path]} was written, "
            "so widening it turns 0.1 into 0.10000000149011612; write that file again with "
            f"--cast {path}=float64, or round every input with --cast {path}=float32"
        )
    return carried
