"""A type as the flat table of fields that `inspect --json` prints and a lock stores."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from dscli.schema.logical import NULL, Logical, of_numpy, stored_logical
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.types import BARE_NAME, DTYPES, VARIES, Type, list_of, struct


class Field(NamedTuple):
    """One leaf of a settled type."""

    path: str
    leaf: Type
    levels: tuple[tuple[str, Type], ...]
    """The named nodes from the top-level field down to the leaf's own."""
    seen: Profile
    """Of the leaf's own node, with its lists."""
    present: int
    """The records in which it is neither null nor absent."""


def fields_of(schema: Type, profile: Profile) -> Iterator[Field]:
    def below(
        name: str,
        node: Type,
        seen: Profile,
        above: tuple[tuple[str, Type], ...],
        present: int | None,
    ) -> Iterator[Field]:
        """`present` is fixed at the outermost list."""
        levels = (*above, (name, node))
        own = seen.count - seen.times("null") if present is None else present
        if node.element.kind != "struct":
            yield Field("/".join(name for name, _ in levels), node.element, levels, seen, own)
            return
        for _ in node.shape:
            seen, present = seen.item or EMPTY_PROFILE, own
        for key, child in node.element.children:
            yield from below(key, child, seen.fields.get(key, EMPTY_PROFILE), levels, present)

    if schema.is_bare:
        yield from below(BARE_NAME, schema, profile, (), None)
    for name, child in schema.fields.items():
        yield from below(name, child, profile.fields.get(name, EMPTY_PROFILE), (), None)


def unique_paths(fields: Iterable[Field]) -> list[str]:
    """The table's keys. A field named a/b shares its path with a field b inside a."""
    paths = [field.path for field in fields]
    taken, keys = set(paths), {}
    for path in paths:
        key = path
        while key in keys or (key != path and key in taken):
            key += "'"
        keys[key] = path
    return list(keys)


def table_entry(field: Field, is_bare: bool, key: str) -> dict[str, Any]:
    """`dtype` and `shape`, and whatever else `schema_of_table` needs to restore the type."""
    nodes = [node for _, node in field.levels]
    lists = [each for node in nodes for each in node.lists]
    entry: dict[str, Any] = {
        "dtype": field.leaf.kind,
        "shape": [max(VARIES, each.length) for each in lists],
    }
    if field.leaf.logical:
        entry["logical"] = str(field.leaf.logical)
    if key != field.path:
        entry["path"] = field.path
    if len(nodes) > 1:
        entry["nesting"] = [
            {"name": name, "rank": len(node.shape)} for name, node in field.levels[:-1]
        ]
    if any(node.optional for node in [*nodes, *lists, *(node.element for node in nodes)]):
        entry["optional"] = True
    if any(each.even for each in lists):
        entry["rectangular"] = True
    if is_bare:
        entry["bare"] = True
    if layout := {name: hint for name, hint in field.leaf.hints if name in _LAYOUT_HINTS}:
        entry["layout"] = layout
    return entry


_LAYOUT_HINTS = ("encoding", "cell_rank", "with_shape", "numpy")


def logical_of(entry: Mapping[str, Any]) -> Logical | None:
    """That a sample had no value in a field says nothing of other data, so null is left out."""
    text, dtype = entry.get("logical"), entry["dtype"]
    if text is None:
        return of_numpy(str(entry.get("layout", {}).get("numpy"))) if dtype == "int64" else None
    return None if text == str(NULL) else stored_logical(text, dtype)


def schema_of_table(table: Mapping[str, Any]) -> Type:
    """Raises KeyError, TypeError, ValueError or AttributeError if the table is malformed."""
    root: dict[str, Any] = {}
    for key, entry in table.items():
        path, shape = str(entry.get("path", key)), list(entry["shape"])
        if entry["dtype"] not in DTYPES or any(
            type(size) is not int or not -1 <= size < 2**32 - 1 for size in shape
        ):
            raise ValueError(f"field {path!r} has a bad dtype or shape")
        siblings, optional = root, bool(entry.get("optional"))
        for level in entry.get("nesting", ()):
            own, shape = shape[: level["rank"]], shape[level["rank"] :]
            siblings = siblings.setdefault(level["name"], (own, {}))[1]
            path = path.removeprefix(level["name"] + "/")
        hints = entry.get("layout", {}).items()
        leaf = Type(entry["dtype"], optional=optional, logical=logical_of(entry))
        leaf = leaf.with_hints(**{name: str(hint) for name, hint in hints if name in _LAYOUT_HINTS})
        siblings[path] = _inside_lists(leaf, shape, bool(entry.get("rectangular")))
    schema = _struct_of(root)
    if any(entry.get("bare") for entry in table.values()):
        return schema.fields[BARE_NAME]
    return replace(schema, optional=False)


def _inside_lists(element: Type, shape: list[int], even: bool = False) -> Type:
    for size in reversed(shape):
        element = replace(list_of(element, size, even=even), optional=element.optional)
    return element


def _struct_of(tree: dict[str, Any]) -> Type:
    fields = {
        name: node if isinstance(node, Type) else _inside_lists(_struct_of(node[1]), node[0])
        for name, node in tree.items()
    }
    return replace(struct(fields), optional=all(field.optional for field in fields.values()))
