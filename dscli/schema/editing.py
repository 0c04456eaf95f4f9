"""What setting and renaming do to a type. `kernel/records/select.hpp` does it to values."""

from collections.abc import Mapping
from dataclasses import replace

from dscli.runtime.errors import TypeConflictError
from dscli.schema.paths import lies_under, type_at
from dscli.schema.types import BARE_NAME, LOOSE, LOOSE_RECORD, Type


def _old_name(path: str, rename: Mapping[str, str]) -> str | None:
    return next((old for old in rename if path == old or lies_under(path, old)), None)


def moved_path(path: str, rename: Mapping[str, str]) -> str:
    old = _old_name(path, rename)
    return path if old is None else rename[old] + path[len(old) :]


def type_of_field(schema: Type, path: str) -> Type:
    """The type of a field once it stands alone: it may be missing if a parent may be."""
    field = type_at(schema, path) or LOOSE
    parents = (type_at(schema, path[:end]) for end, letter in enumerate(path) if letter == "/")
    if any(parent and parent.optional and parent.kind != "loose" for parent in parents):
        return replace(field, optional=True)
    return field


def with_field(schema: Type, path: str, field: Type) -> Type:
    if schema.is_bare and path == BARE_NAME:
        return field
    return _put(schema.as_record() if schema.is_bare else schema, path, field)


def _put(node: Type, path: str, field: Type) -> Type:
    if node.kind != "struct":
        return node
    if path in node.fields:
        return node.with_fields({**node.fields, path: field})
    for name, child in node.children:
        if lies_under(path, name) and child.kind in ("struct", "loose", "json"):
            inner = _put(child, path[len(name) + 1 :], field)
            # A loose parent may turn out to be no object, and the field then stands beside it.
            opened = replace(node, open=node.open or child.kind != "struct")
            return opened.with_fields({**node.fields, name: inner})
    head, _, rest = path.partition("/")
    if node.open:
        fields = {name: child for name, child in node.children if not lies_under(name, path)}
        if field != LOOSE:
            fields[path] = replace(field, optional=True) if rest else field
        return node.with_fields(fields)
    if head and rest and not any(name == head or lies_under(name, head) for name in node.fields):
        path, field = head, _new_parent(rest, field)
    return node.with_fields({**node.fields, path: field})


def _new_parent(path: str, field: Type) -> Type:
    head, _, rest = path.partition("/")
    if head and rest:
        return LOOSE_RECORD.with_fields({head: _new_parent(rest, field)})
    return _put(LOOSE_RECORD, path, field)


def _parent(path: str) -> str:
    return path[: path.rfind("/") + 1]


def renamed_type(schema: Type, rename: Mapping[str, str]) -> Type:
    if schema.kind == "loose":
        return schema
    declared = set()
    moved: dict[str, Type] = {}

    def below(node: Type, above: str) -> Type:
        if node.kind == "list":
            return node.with_item(below(node.item, above))
        fields = {}
        for name, child in node.children:
            path = above + name
            if (old := _old_name(path, rename)) is None:
                child = below(child, path + "/")
            else:
                declared.add(old)
                if _parent(rename[old]) not in (_parent(old), above):
                    moved[moved_path(path, rename)] = type_of_field(schema, path)
                    continue
                name = moved_path(path, rename)[len(above) :]
            if name in fields:
                raise _taken(above + name)
            fields[name] = child
        return node.with_fields(fields)

    result = below(schema.as_record(), "")
    for old, new in rename.items():
        if old not in declared and type_at(schema, old):
            moved[new] = LOOSE
    for path, field in moved.items():
        if (type_at(result, path) or LOOSE).element.kind != "loose":
            raise _taken(path)
        result = _put(result, path, field)
    return result


def _taken(path: str) -> TypeConflictError:
    cause = "--rename would overwrite this field; --drop it if that is meant"
    return TypeConflictError(cause, field=path)
