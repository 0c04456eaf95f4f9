"""What is known ahead about a stream's records."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dscli.runtime.errors import UsageError, suggestion
from dscli.schema.logical import TIMES, Logical, of_hints, split_logical, stored_logical

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float16", "bfloat16", "float32", "float64", "float128")
COMPLEX = ("complex64", "complex128")
NUMERIC = ("bool", *INTEGERS, *FLOATS, *COMPLEX)
TEXT = ("string", "bytes")
DTYPES = (*NUMERIC, *TEXT, "json")

BARE_NAME = "value"
VARIES = -1
UNSETTLED = -2
"""A length that becomes fixed if it turns out never to change."""
LOOSE_DTYPE = "dtype"
"""A hint on a loose type: its dtype is declared, and only its shape is left to settle."""
NARROWED = "narrowed"
"""A hint on a float32 that nobody declared. It stands for the number that it prints as."""
REQUIRED = "arrow_required"
"""A hint: Arrow declares that it is never null."""
CELLS = "cells"
"""A hint, never stored: untyped cells, as CSV has, that are text because not all are numbers."""


@dataclass(frozen=True)
class Type:
    """A tree of structs and lists with dtypes at its leaves. Any part of it may be loose."""

    kind: str
    """A dtype, "list", "struct" or "loose"."""
    children: tuple[tuple[str, "Type"], ...] = ()
    """A struct's fields, or a list's one nameless item."""
    length: int = VARIES
    even: bool = False
    """Within a record, this list is as long as its siblings, as a tensor's rows are."""
    open: bool = False
    """This struct may have further, loose fields."""
    optional: bool = False
    """The value may be null or absent."""
    hints: tuple[tuple[str, str], ...] = ()
    """What one format needs to write the value as it was read; the others pass it on."""
    logical: Logical | None = None
    """What a leaf's values mean, if they are times or decimals, or have no type yet."""

    @property
    def item(self) -> "Type":
        return self.children[0][1]

    @cached_property
    def fields(self) -> Mapping[str, "Type"]:
        return dict(self.children) if self.kind == "struct" else {}

    @property
    def element(self) -> "Type":
        """What is left below all directly nested lists."""
        return self.item.element if self.kind == "list" else self

    @property
    def lists(self) -> list["Type"]:
        """Those directly nested lists, outermost first."""
        return [self, *self.item.lists] if self.kind == "list" else []

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(max(each.length, VARIES) for each in self.lists)

    @property
    def is_bare(self) -> bool:
        return self.kind not in ("struct", "loose")

    @property
    def is_time(self) -> bool:
        return bool(self.logical and self.logical.is_time)

    @property
    def stores_nat(self) -> bool:
        """It may be null though it is not optional, and encoders then store NaT."""
        return self.is_time and self.kind == "int64" and not (self.optional or self.hint(REQUIRED))

    @property
    def is_loose(self) -> bool:
        """Nothing at all is declared."""
        return self.kind == "loose" or (self.open and not self.children)

    @property
    def is_declared(self) -> bool:
        """Nothing at all is left to settle."""
        return not any(
            node.kind == "loose" or node.open or node.length == UNSETTLED for node in self.walk()
        )

    def walk(self) -> Iterator["Type"]:
        yield self
        for _, child in self.children:
            yield from child.walk()

    def map(self, change: Callable[["Type"], "Type"]) -> "Type":
        """Applies `change` to every node, children first."""
        if not self.children:
            return change(self)
        children = tuple((name, child.map(change)) for name, child in self.children)
        return change(replace(self, children=children))

    def merge_children(self, other: "Type", merge: Callable[["Type", "Type"], "Type"]) -> "Type":
        """Applies `merge` to each child that `other` has too, and to its namesake there."""
        known = dict(other.children)
        children = (
            (name, merge(child, known[name]) if name in known else child)
            for name, child in self.children
        )
        return replace(self, children=tuple(children))

    def hint(self, name: str) -> str | None:
        return dict(self.hints).get(name) if self.hints else None

    def with_hints(self, **hints: str | None) -> "Type":
        merged = {**dict(self.hints), **hints}
        kept = sorted((name, hint) for name, hint in merged.items() if hint is not None)
        return self if tuple(kept) == self.hints else replace(self, hints=tuple(kept))

    def with_item(self, item: "Type") -> "Type":
        return replace(self, children=(("", item),))

    def with_fields(self, fields: Mapping[str, "Type"]) -> "Type":
        return replace(self, children=tuple(fields.items()))

    def as_record(self) -> "Type":
        """A struct, in which a bare value is the field `value`."""
        if self.kind == "loose":
            return LOOSE_RECORD
        return struct({BARE_NAME: self}) if self.is_bare else self

    def __str__(self) -> str:
        kind = str(self.element.logical or self.element.kind)
        return type_text("object" if kind == "struct" else kind, self.shape)

    def to_json(self) -> dict[str, Any]:
        """The form that sidecars and Arrow metadata store."""
        plain: dict[str, Any] = {"kind": self.kind}
        if self.kind == "list":
            plain.update(length=self.length, item=self.item.to_json())
        if self.kind == "struct":
            plain["fields"] = [{"name": name, **child.to_json()} for name, child in self.children]
        plain.update({flag: True for flag in ("even", "open", "optional") if getattr(self, flag)})
        if self.logical:
            plain["logical"] = str(self.logical)
        if hints := {name: hint for name, hint in self.hints if name != CELLS}:
            plain["hints"] = hints
        return plain

    @staticmethod
    def from_json(plain: Any) -> "Type":
        """Raises KeyError, TypeError or ValueError if `plain` is malformed."""
        kind, length = plain["kind"], plain["length"] if plain["kind"] == "list" else VARIES
        if kind not in (*DTYPES, "list", "struct", "loose"):
            raise ValueError(f"unknown type {kind!r}")
        if type(length) is not int or not UNSETTLED <= length < 2**32 - 1:
            raise ValueError(f"bad length {length!r}")
        children = {"": Type.from_json(plain["item"])} if kind == "list" else {}
        if kind == "struct":
            children = {str(field["name"]): Type.from_json(field) for field in plain["fields"]}
        hints = {name: str(hint) for name, hint in dict(plain.get("hints", {})).items()}
        text = plain.get("logical")
        logical = stored_logical(text, kind) if text else of_hints(kind, hints)
        even, is_open, optional = (bool(plain.get(flag)) for flag in ("even", "open", "optional"))
        node = Type(kind, tuple(children.items()), length, even, is_open, optional, (), logical)
        # Arrow metadata keeps `rounded`, which was meant only for the run that wrote it.
        return node.with_hints(**{**hints, "arrow": None, "rounded": None})


LOOSE = Type("loose", optional=True)
LOOSE_RECORD = Type("struct", open=True)


def struct(fields: Mapping[str, Type], *, open: bool = False) -> Type:
    return Type("struct", tuple(fields.items()), open=open)


def list_of(item: Type, length: int = VARIES, *, even: bool = False) -> Type:
    return Type("list", (("", item),), length, even and length < 0)


def tensor(element: Type, shape: Iterable[int]) -> Type:
    """A rectangular array. With several varying sizes it is taken to be ragged."""
    sizes = list(shape)
    for axis in reversed(range(len(sizes))):
        element = list_of(element, sizes[axis], even=axis > 0 and sizes.count(VARIES) == 1)
    return element


def type_text(dtype: str, shape: Sequence[int]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]" if shape else dtype


def parse_type(text: str) -> tuple[Type, tuple[int, ...] | None]:
    """Reads `uint8[28,28]` as a leaf and a shape, which is None if it was left out."""
    logical, rest = split_logical(text.replace(" ", ""))
    match = re.fullmatch(
        r"(\w+)(\[(?:(?:-1|\d{1,9})(?:,(?:-1|\d{1,9}))*)?\])?",
        logical.dtype + rest if logical else rest,
    )
    if not match:
        raise UsageError(f"'{text}' is not a type; write it as int32, int64[] or float32[-1,4]")
    dtype, shape = match.groups()
    if dtype not in DTYPES:
        known = (*DTYPES, *TIMES, "decimal")
        raise UsageError(f"'{dtype}' is not a dtype{suggestion(dtype, known)}")
    sizes = None if shape is None else tuple(map(int, re.findall(r"-?\d+", shape)))
    return Type(dtype, logical=logical), sizes
