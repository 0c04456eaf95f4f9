"""Addressing the fields of a type by paths such as a/b. A name may hold slashes itself."""

import json
import keyword
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from dscli.schema.types import BARE_NAME, LOOSE, Type


def spelling(path: str) -> str:
    """The field, as an expression names it."""
    is_name = path.isidentifier() and not keyword.iskeyword(path)
    return path if is_name else f"field({json.dumps(path, ensure_ascii=False)})"


def join_path(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent else name


def lies_under(path: str, parent: str) -> bool:
    return path.startswith(parent + "/")


def lies_within(path: str, parents: Iterable[str]) -> bool:
    """Whether it is one of them, or lies under one."""
    return any(path == parent or lies_under(path, parent) for parent in parents)


def nested_fields(node: Type, parent: str = "") -> Iterator[tuple[str, Type]]:
    """Each field's path and type, parents first. It enters objects, but not lists."""
    for name, child in node.children:
        path = join_path(parent, name)
        yield path, child
        if child.kind == "struct":
            yield from nested_fields(child, path)


def require_utf8_names(schema: Type) -> None:
    """Raises ValueError for a lone surrogate, which JSON and Python literals can spell."""
    "".join(name for node in schema.walk() for name, _ in node.children).encode()


def leaves(schema: Type) -> Iterator[tuple[str, Type]]:
    """Each leaf's path and type, inside all the lists that lead to it."""

    def below(node: Type, path: str) -> Iterator[tuple[str, Type]]:
        if node.kind == "struct":
            for name, child in node.children:
                yield from below(child, join_path(path, name))
        elif node.element.kind == "struct":
            yield from ((name, node.with_item(leaf)) for name, leaf in below(node.item, path))
        else:
            yield path, node

    return below(schema.as_record(), "")


def type_at(schema: Type, path: str) -> Type | None:
    """The field's type; LOOSE if only the records can tell, and None if no record can have it."""

    def below(node: Type, path: str) -> Type | None:
        if node.kind in ("loose", "json"):
            return LOOSE
        if node.kind == "list":
            item = below(node.item, path)
            return item and node.with_item(item)
        if path in node.fields:
            return node.fields[path]
        for name, child in node.children:
            if lies_under(path, name) and (found := below(child, path[len(name) + 1 :])):
                return found
        is_parent = any(lies_under(name, path) for name in node.fields)
        return LOOSE if node.open or is_parent else None

    return below(schema.as_record(), path)


def with_type_at(schema: Type, path: str, change: Callable[[Type], Type]) -> Type:
    """Changes one field's type. A loose field that gains a type is added to its open struct."""

    def below(node: Type, path: str) -> Type:
        if node.kind == "list":
            return node.with_item(below(node.item, path))
        if path in node.fields:
            return node.with_fields({**node.fields, path: change(node.fields[path])})
        for name, child in node.children:
            if lies_under(path, name) and child.element.kind in ("struct", "loose"):
                return node.with_fields({**node.fields, name: below(child, path[len(name) + 1 :])})
        if (node.open or node.kind == "loose") and (changed := change(LOOSE)) != LOOSE:
            fields = {**node.fields, path: changed}
            return replace(node, kind="struct", open=True).with_fields(fields)
        return node

    if schema.is_bare:
        return below(schema.as_record(), path).fields[BARE_NAME]
    return below(replace(schema, optional=False), path) if type_at(schema, path) else schema


def choose(schema: Type, paths: Sequence[str], *, keep: bool = True) -> Type:
    """The type left after keeping, or dropping, the fields at `paths`."""

    def below(node: Type, paths: Sequence[str]) -> Type:
        if node.kind == "list":
            return node.with_item(below(node.item, paths))
        if node.kind != "struct":
            return node
        fields = {}
        for name, child in node.children:
            named = lies_within(name, paths)
            inner = [path[len(name) + 1 :] for path in paths if lies_under(path, name)]
            if inner and not named and child.element.kind in ("struct", "loose", "json"):
                fields[name] = below(child, inner)
            elif named == keep:
                fields[name] = child
        still_open = node.open and not (keep and all(path in fields for path in paths))
        return replace(node.with_fields(fields), open=still_open)

    if schema.kind == "loose":
        return schema
    chosen = below(schema.as_record(), paths)
    return chosen.fields.get(BARE_NAME, chosen) if schema.is_bare else chosen
