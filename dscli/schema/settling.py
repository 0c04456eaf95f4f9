"""Fixes the dtype and shape of loose fields, from the values that were seen.

A typed writer first tries the type settled from its first batch. That is safe because a value
fits a settled type exactly (`kernel/value/conform.hpp`) only if it would not have changed it.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.origins import describe_origin, error_at
from dscli.schema.logical import NULL
from dscli.schema.paths import join_path, lies_under
from dscli.schema.profile import EMPTY_PROFILE, Observation, Profile
from dscli.schema.types import (
    BARE_NAME,
    CELLS,
    COMPLEX,
    FLOATS,
    INTEGERS,
    LOOSE,
    LOOSE_DTYPE,
    NARROWED,
    NUMERIC,
    TEXT,
    UNSETTLED,
    VARIES,
    Type,
    list_of,
    struct,
)
from dscli.schema.unify import widen

MAX_DEPTH = 256
_FLOAT32_DIGITS = 9
MESSAGE = "message"
"""A hint on a record's type: the kind of message that it was read from."""

FAMILIES = {
    **dict.fromkeys((*INTEGERS, *FLOATS, *COMPLEX, "number"), "number"),
    **dict.fromkeys(TEXT, "text"),
    **{kind: kind for kind in ("bool", "list", "object")},
}


@dataclass(frozen=True)
class FormatLimits:
    """What a typed format can hold."""

    name: str
    missing: Literal["nowhere", "outside lists", "anywhere"] = "anywhere"
    narrow_floats: bool = False
    """JSON floats become float32 if that loses nothing."""
    rectangular: bool = False
    """Every list has one length, and every string a greatest width."""
    empty_objects: bool = False
    """An object may have no fields at all."""
    lenient: bool = False
    """Conflicts settle as json, because the type is only to be shown."""
    prefer: "Callable[[Type, Profile], Type | None] | None" = None
    """Settles records with a MESSAGE hint as that message, if it can hold them."""


class _NoOneType(Exception):
    """Inside a list, this makes the outermost list json."""


def settle(declared: Type, profile: Profile, target: FormatLimits) -> Type:
    """Completes `declared`, which wins wherever it says anything."""
    if not target.prefer:
        declared = declared.with_hints(**{MESSAGE: None})
    elif declared.hint(MESSAGE) and (preferred := target.prefer(declared, profile)):
        return preferred
    if declared.open and profile.count and not profile.times("object"):
        declared = declared.fields.get(BARE_NAME, LOOSE)
    if declared.kind == "loose" and not profile.count:
        return struct({})
    settled = _Settler(target).field(declared, profile, "", depth=0)
    if _depth(settled) > MAX_DEPTH and not target.lenient:
        raise DataError(f"the records are nested too deeply: the limit is {MAX_DEPTH} levels")
    return replace(settled, optional=False) if settled.kind == "struct" else settled


def _depth(node: Type) -> int:
    depth, level = -1, [node]
    while level:
        depth, level = depth + 1, [child for each in level for _, child in each.children]
    return depth


def needs_profile(declared: Type, target: FormatLimits) -> bool:
    if not declared.is_declared:
        return True
    return target.rectangular and any(
        node.kind in (*TEXT, "json") or (node.kind == "list" and node.length < 0)
        for node in declared.walk()
    )


class _Settler:
    def __init__(self, target: FormatLimits) -> None:
        self.target = target
        self.list_path = ""  # of the outermost list being settled

    def field(
        self, declared: Type, seen: Profile, path: str, depth: int, absent: bool = False
    ) -> Type:
        """A value that no list encloses. `depth` counts the objects above it."""
        missing = absent or "null" in seen.observations or (declared.optional and not seen.count)
        try:
            settled = self.value(declared, seen, path, depth, in_list=False)
            if not depth and settled.kind == "struct" and "null" in seen.observations:
                raise _NoOneType
        except _NoOneType:
            if self.target.rectangular:
                cause = f"its values fit no one type; {self.as_json(path)}"
                raise self.error(next(iter(seen.observations.values())), path, cause) from None
            settled = Type("json").with_hints(fallback="json")
        # JSON text holds a null too, so a later one would fit and yet change the type.
        missing |= settled.kind == "json" and bool(seen.count) and not self.target.lenient
        return replace(settled, optional=missing and self.target.missing != "nowhere")

    def inner(
        self, declared: Type, seen: Profile, path: str, depth: int, absent: bool = False
    ) -> Type:
        """A value inside a list."""
        settled = self.value(declared, seen, path, depth, in_list=True)
        missing = absent or "null" in seen.observations
        if self.target.missing == "anywhere":
            is_unseen = declared.kind != "loose" and not seen.count
            return replace(settled, optional=missing or (declared.optional and is_unseen))
        is_number = settled.kind in NUMERIC and not absent and path == self.list_path
        if missing and declared.kind == "loose" and not is_number and not self.target.rectangular:
            raise _NoOneType
        return replace(settled, optional=False)

    def value(self, declared: Type, seen: Profile, path: str, depth: int, in_list: bool) -> Type:
        if declared.kind == "loose" or (declared.open and "list" in seen.observations):
            return self.loose(declared, seen, path, depth, in_list)
        if declared.kind == "struct":
            return self.settle_struct(declared, seen, path, depth, in_list)
        if declared.kind == "list":
            return self.settle_list(declared, seen, path, depth, in_list)
        if declared.kind == "json" and self.target.rectangular:
            cause = f"json has no dtype; {self.as_json(path)}"
            raise TypeConflictError(cause, field=path or BARE_NAME)
        is_cells = declared.hint(CELLS)
        return self.with_width(declared.with_hints(**{CELLS: None}) if is_cells else declared, seen)

    def loose(self, declared: Type, seen: Profile, path: str, depth: int, in_list: bool) -> Type:
        seen = _without_single_features(seen)
        kinds = [kind for kind in seen.observations if kind in FAMILIES]
        families = {FAMILIES[kind]: kind for kind in reversed(kinds)}
        is_plain_field = not in_list and depth <= 1
        if len(families) > 1:
            if is_plain_field and not families.keys() & {"list", "object"}:
                raise self.conflict(seen, families.values(), path)
            raise _NoOneType
        if "object" in families:
            fields = declared if declared.open else struct({}, open=True)
            return self.settle_struct(fields, seen, path, depth, in_list)
        if "list" in families:
            return self.settle_list(list_of(declared, UNSETTLED), seen, path, depth, in_list)
        try:
            dtype = declared.hint(LOOSE_DTYPE) or self.dtype(kinds, seen, path)
            logical = declared.logical if kinds or declared.hint(LOOSE_DTYPE) else NULL
            leaf = Type(dtype, logical=logical, hints=declared.hints)
            leaf = leaf.with_hints(**{LOOSE_DTYPE: None})
        except TypeConflictError:
            if is_plain_field:
                raise
            raise _NoOneType from None
        if leaf.kind == "float32" and "number" in kinds and not declared.hint(LOOSE_DTYPE):
            # Digits that no float32 prints came from one, which therefore widens as it is.
            digits = seen.observations["number"].example.lower().partition("e")[0]
            is_dumped = len(digits.replace(".", "").strip("-0")) > _FLOAT32_DIGITS
            return leaf.with_hints(**{NARROWED: None if is_dumped else "yes"})
        return self.with_width(leaf, seen)

    def settle_struct(
        self, declared: Type, seen: Profile, path: str, depth: int, in_list: bool
    ) -> Type:
        names = list(declared.fields)
        if declared.open and seen.count:
            names = list(seen.fields)
            has_empty = "empty_object" in seen.observations and self.target.missing != "anywhere"
            if (depth or in_list) and (has_empty or not (names or self.target.empty_objects)):
                raise _NoOneType
            if (depth or in_list) and not declared.children and self.gains_keys(seen, in_list):
                raise _NoOneType
        if declared.open and seen.count > seen.times("object") + seen.times("null"):
            raise _NoOneType
        of_features = any(field.times("feature") for field in seen.fields.values())
        fields = {}
        for name in names:
            child = declared.fields.get(name) or _declared_below(declared, name)
            child_seen = seen.fields.get(name, EMPTY_PROFILE)
            only_null = child == LOOSE and list(child_seen.observations) == ["null"]
            if of_features and only_null and not self.target.lenient:
                # A later feature of one value would pass for a scalar, and so lose its list.
                child = list_of(Type("int64", logical=NULL), 1)
            absent = child_seen.count < seen.times("object")
            settle_child = self.inner if in_list else self.field
            fields[name] = settle_child(
                child, child_seen, join_path(path, name) or "/", depth + 1, absent
            )
        return replace(declared, open=False).with_fields(fields)

    def gains_keys(self, seen: Profile, in_list: bool) -> bool:
        """Whether columns would add null keys to objects whose keys are data, as arguments are.

        Outside lists, objects that share a key are taken to have optional columns.
        """
        target = self.target
        if target.missing != "anywhere" or target.lenient or target.empty_objects:
            return False
        lacking = [field.count < seen.times("object") for field in seen.fields.values()]
        return any(lacking) and (in_list or all(lacking))

    def settle_list(
        self, declared: Type, seen: Profile, path: str, depth: int, in_list: bool
    ) -> Type:
        if not in_list:
            self.list_path = path
        item_seen = seen.item or EMPTY_PROFILE
        if seen.times("feature") == seen.times("list") > 0 and not in_list:
            # A feature that changes its kind is a conflict of scalars, not a mixed list.
            self.loose(LOOSE, item_seen, path, depth, in_list=False)
        item = self.inner(declared.item, item_seen, path, depth)
        length, lengths = declared.length, seen.lengths
        if length < 0 and self.target.rectangular:
            if lengths and lengths.least != lengths.most:
                cause = (
                    f"{self.target.name} needs one shape, but this list has {lengths.least} items "
                    f"and the one at {describe_origin(lengths.most_at)} has {lengths.most}; "
                    f"pad it with batch --pad-to {path or BARE_NAME}=N, "
                    "and leave a short last batch out with --drop-remainder"
                )
                raise error_at(TypeConflictError, lengths.least_at, cause, path or BARE_NAME)
            length = lengths.most if lengths else 0
        elif length == UNSETTLED:
            length = lengths.most if lengths and 0 < lengths.least == lengths.most else VARIES
        return replace(declared, length=length, even=declared.even and length < 0).with_item(item)

    def dtype(self, kinds: list[str], seen: Profile, path: str) -> str:
        observations = seen.observations
        if huge := observations.get("huge"):
            cause = f"{huge.example} is out of range for every 64-bit type; {self.as_json(path)}"
            raise _NoOneType if self.target.lenient else self.error(huge, path, cause)
        if not kinds:
            return "int64"
        if "number" not in kinds and (exact := widen(kinds)):
            return exact
        fractional = [kind for kind in kinds if kind not in INTEGERS]
        if not fractional:
            if "negative" in observations and "past_int64" in observations:
                raise self.conflict(seen, ("negative", "past_int64"), path)
            return "uint64" if "past_int64" in observations else "int64"
        if "past_float64" in observations:
            raise self.conflict(seen, (fractional[0], "past_float64"), path)
        may_narrow = self.target.narrow_floats or fractional == ["float32"]
        narrow = may_narrow and "past_float32" not in observations
        declared = [kind for kind in fractional if kind != "number"]
        return widen([*declared, "float32" if narrow else "float64"]) or "float128"

    def with_width(self, leaf: Type, seen: Profile) -> Type:
        if not self.target.rectangular or leaf.kind not in TEXT:
            return leaf
        size = seen.text_bytes.most if seen.text_bytes else 0
        return leaf.with_hints(width=str(seen.most_characters if leaf.kind == "string" else size))

    def conflict(self, seen: Profile, kinds: Collection[str], path: str) -> Exception:
        """Between the two of these `kinds` that were seen first."""
        if self.target.lenient:
            return _NoOneType()
        first, second, *_ = (each for kind, each in seen.observations.items() if kind in kinds)
        cause = f"no one type holds both {second.example} and {first}; {self.as_json(path)}"
        return self.error(second, path, cause)

    def as_json(self, path: str) -> str:
        """Advice for values that no dtype holds."""
        name = path or BARE_NAME
        if self.target.rectangular:
            return (
                f"{self.target.name} needs one dtype, so write JSONL, "
                f"or leave the field out with select --drop {name}"
            )
        return f"--cast {name}=json keeps the field as it is"

    def error(self, observation: Observation, path: str, cause: str) -> TypeConflictError:
        return error_at(TypeConflictError, observation.origin, cause, path or BARE_NAME)


def _declared_below(parent: Type, name: str) -> Type:
    """What `--cast name/x=...` declared inside the otherwise loose field `name`."""
    inside = {
        path[len(name) + 1 :]: leaf for path, leaf in parent.children if lies_under(path, name)
    }
    return struct(inside, open=True) if inside else LOOSE


def _without_single_features(seen: Profile) -> Profile:
    """Beside plain scalars, features of one value count as that value."""
    only_single = seen.lengths and seen.lengths.least == seen.lengths.most == 1
    has_scalars = any(
        FAMILIES.get(kind) in ("number", "text", "bool") for kind in seen.observations
    )
    only_features = seen.times("feature") == seen.times("list")
    if not (seen.item and only_single and only_features and has_scalars):
        return seen
    observations = {**seen.item.observations, **seen.observations}
    del observations["list"]
    sizes = [extent for extent in (seen.text_bytes, seen.item.text_bytes) if extent]
    return replace(
        seen,
        observations=observations,
        text_bytes=max(sizes, key=lambda extent: extent.most, default=None),
    )
