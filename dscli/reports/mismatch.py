"""Tells from the first records of two streams why none of them could be equal."""

from collections.abc import Iterator, Sequence

from dscli.schema.conversions import logical_leaves
from dscli.schema.paths import join_path, lies_under
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import FAMILIES
from dscli.schema.types import BARE_NAME, Type

_MISSING = "missing"
_WORDS = {"number": "a number", "bool": "a bool", "list": "a list", "object": "an object"}


def why_none_match(
    seen: Sequence[Profile], names: Sequence[str], by: Sequence[str], schemas: Sequence[Type]
) -> str | None:
    if not all(side.count for side in seen):
        return None
    left, right = (dict(_kinds_by_path(side, "", side.count)) for side in seen)
    by_value = {path for schema in schemas for path, _ in logical_leaves(schema)}
    for path in {**left, **right}:
        kinds = left.get(path, {_MISSING}), right.get(path, {_MISSING})
        is_compared = not by or any(path == key or lies_under(path, key) for key in by)
        if not is_compared or kinds[0] & kinds[1] or not all(kinds):
            continue
        if path in by_value and {_MISSING} not in kinds:  # it can equal text and numbers alike
            continue
        first, second = (" or ".join(sorted(_WORDS.get(k, k) for k in side)) for side in kinds)
        if {_MISSING} not in kinds:
            advice = "give it one type with --cast or select --set"
        elif common := [name for name in seen[0].fields if name in seen[1].fields and name != path]:
            advice = f"name the fields to compare, as in --by {common[0]}"
        else:
            advice = "name the fields to compare, as in --by LEFT=RIGHT"
        return (
            f"no record could match: in their first records, '{path}' is {first} in {names[0]} "
            f"but {second} in {names[1]}; {advice}"
        )
    return None


def _kinds_by_path(seen: Profile, path: str, records: int) -> Iterator[tuple[str, set[str]]]:
    """A list of one value counts as that value too, since an Example cannot tell them apart."""
    kinds = {FAMILIES[kind] for kind in seen.observations if kind in FAMILIES}
    if seen.lengths and seen.lengths.least <= 1 <= seen.lengths.most:
        inner = (seen.item or EMPTY_PROFILE).observations
        kinds |= {FAMILIES[kind] for kind in inner if kind in FAMILIES}
        if seen.lengths.least == seen.lengths.most and seen.times("feature"):
            kinds.discard("list")
    if seen.count - seen.times("null") < records:
        kinds.add(_MISSING)
    if path or kinds != {"object"}:
        yield path or BARE_NAME, kinds
    for name, field in seen.fields.items():
        yield from _kinds_by_path(field, join_path(path, name), records)
