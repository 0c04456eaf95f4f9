"""The type of records from whose lists some items may have been left out."""

from collections.abc import Sequence
from dataclasses import replace

from dscli.schema.paths import join_path, lies_under, lies_within
from dscli.schema.types import VARIES, Type


def shortened(node: Type, paths: Sequence[str], path: str = "") -> Type:
    """The outermost list on each path may have any length, and a lone value may be null."""
    is_named = lies_within(path, paths)
    if not (is_named or not path or any(lies_under(each, path) for each in paths)):
        return node
    if node.kind == "struct":
        children = node.children
        return node.with_fields({n: shortened(t, paths, join_path(path, n)) for n, t in children})
    if node.kind == "list" and (is_named or (path and node.element.kind == "struct")):
        return replace(node, length=VARIES)
    return replace(node, optional=True) if is_named else node
