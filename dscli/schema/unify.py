"""The one type that holds two others without changing any value."""

from collections.abc import Sequence
from dataclasses import replace

from dscli.runtime.errors import TypeConflictError
from dscli.schema.features import require_same_meaning, with_shared_features
from dscli.schema.logical import ARROW_UNITS, NULL, Logical, common_logical
from dscli.schema.paths import join_path
from dscli.schema.types import (
    BARE_NAME,
    COMPLEX,
    FLOATS,
    NARROWED,
    SIGNED,
    TEXT,
    UNSETTLED,
    UNSIGNED,
    VARIES,
    Type,
)

_MANTISSA_BITS = {
    "float16": 11,
    "bfloat16": 8,
    "float32": 24,
    "float64": 53,
    "complex64": 24,
    "complex128": 53,
}


class MissingFieldError(TypeConflictError):
    """One input has a field that the other lacks."""

    problem = ""
    """The cause, without the advice."""


def missing_field(path: str, has: str, lacks: str) -> MissingFieldError:
    problem = f"{has} has it but {lacks} does not"
    error = MissingFieldError(f"{problem}; --union keeps all fields", field=path)
    error.problem = problem
    return error


def _bits(dtype: str) -> int:
    return int(dtype.lstrip("abcdefghijklmnopqrstuvwxyz"))


def _holds(wide: str, narrow: str) -> bool:
    for family in (SIGNED, UNSIGNED, FLOATS, COMPLEX):
        if wide in family and narrow in family:
            return wide == narrow or _bits(wide) > _bits(narrow)
    if narrow in UNSIGNED and wide in SIGNED:
        return _bits(wide) > _bits(narrow)
    if narrow in SIGNED + UNSIGNED:
        return _MANTISSA_BITS.get(wide, 0) >= _bits(narrow)
    return wide in COMPLEX and _MANTISSA_BITS[wide] >= _MANTISSA_BITS.get(narrow, 64)


def widen(dtypes: list[str]) -> str | None:
    """The narrowest dtype that holds every value of all these, if there is one."""
    if len(set(dtypes)) == 1:
        return dtypes[0]
    if all(dtype in TEXT for dtype in dtypes):
        return "bytes"
    for wide in UNSIGNED + SIGNED + FLOATS + COMPLEX:
        if all(_holds(wide, dtype) for dtype in dtypes):
            return wide
    return None


def _named(node: Type) -> str:
    dtype = node.hint("numpy") if node.is_time else None
    return f"{node} ({dtype[1:]})" if dtype else str(node)


def _choice(a: Logical, b: Logical) -> str:
    """A type to which both can be cast."""
    if not {a.name, b.name} <= {"timestamp", "date"}:
        return "string"
    units = [each.unit for each in (a, b) if each.unit in ARROW_UNITS]
    unit = max(units, key=ARROW_UNITS.index, default="us")
    return str(Logical("timestamp", unit, "UTC" if a.zone or b.zone else ""))


def different_meanings(a: Type, b: Type, names: Sequence[str], path: str) -> TypeConflictError:
    assert a.logical and b.logical
    cause = (
        f"it is {_named(a)} in {names[0]} but {_named(b)} in {names[1]}, which mean different "
        f"things; --cast {path}={_choice(a.logical, b.logical)} converts both"
    )
    return TypeConflictError(cause, field=path)


def with_first_types(stored: Type, new: Type) -> Type:
    """Gives the fields that have no type yet those of the `new` records."""
    if stored.logical == NULL:
        return replace(new, optional=stored.optional or new.optional)
    return stored.merge_children(new, with_first_types) if new.kind == stored.kind else stored


def unify(
    first: Type,
    second: Type,
    names: tuple[str, str],
    *,
    union: bool = False,
    filled: Sequence[str] = (),
) -> Type:
    """The type of two inputs' records together. A loose part takes what the other declares."""

    def join(a: Type, b: Type, path: str) -> Type:
        if a == b:
            return a
        require_same_meaning(a, b, names, path or BARE_NAME)
        if "loose" in (a.kind, b.kind):
            return b if a.kind == "loose" else a
        if NULL in (a.logical, b.logical):
            null, other = (a, b) if a.logical == NULL else (b, a)
            return replace(other, optional=other.optional or null.optional)
        shared = tuple(hint for hint in a.hints if hint in b.hints)
        joined = replace(a, optional=a.optional or b.optional, hints=shared)
        joined = with_shared_features(joined, a, b)
        if a.kind == b.kind == "struct":
            return join_fields(a, b, joined, path)
        if a.kind == b.kind == "list":
            varying = UNSETTLED if UNSETTLED in (a.length, b.length) else VARIES
            length = a.length if a.length == b.length else varying
            joined = replace(joined, length=length, even=a.even and b.even)
            return joined.with_item(join(a.item, b.item, path or BARE_NAME))
        if "json" in (a.kind, b.kind):
            return Type("json", optional=joined.optional)
        dtype = widen([a.kind, b.kind])
        if a.logical and b.logical:
            if dtype and (logical := common_logical(a.logical, b.logical)):
                return replace(joined, kind=dtype, logical=logical)
            raise different_meanings(a, b, names, path or BARE_NAME)
        if dtype:  # beside text, a decimal is its text
            narrowed = (a.hint(NARROWED) or b.hint(NARROWED)) if dtype == "float32" else None
            return replace(joined, kind=dtype, logical=None).with_hints(**{NARROWED: narrowed})
        raise TypeConflictError(
            f"it is {a} in {names[0]} but {b} in {names[1]}, and no type holds both exactly; "
            f"choose one with --cast {path or BARE_NAME}=TYPE",
            field=path or BARE_NAME,
        )

    def join_fields(a: Type, b: Type, joined: Type, path: str) -> Type:
        fields = {}
        for name in {**a.fields, **b.fields}:
            here = join_path(path, name)
            if name in a.fields and name in b.fields:
                fields[name] = join(a.fields[name], b.fields[name], here)
                continue
            has, lacks = (0, 1) if name in a.fields else (1, 0)
            if not union and here not in filled and not (a, b)[lacks].open:
                raise missing_field(here or BARE_NAME, names[has], names[lacks])
            field = (a, b)[has].fields[name]
            fields[name] = replace(field, optional=True) if union else field
        is_open = (a.open or b.open) if union else (a.open and b.open)
        return replace(joined, open=is_open).with_fields(fields)

    if union and "loose" in (first.kind, second.kind) and "struct" in (first.kind, second.kind):
        first, second = first.as_record(), second.as_record()
    if first.is_bare != second.is_bare and "struct" in (first.kind, second.kind):
        joined = join(first.as_record(), second.as_record(), "")
        only_value = list(joined.fields) == [BARE_NAME] and not joined.open
        return joined.fields[BARE_NAME] if only_value else joined
    return join(first, second, "")
