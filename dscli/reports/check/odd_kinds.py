"""One kind per field: finds the odd values in a profile."""

from collections.abc import Iterator

from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import error_at
from dscli.schema.paths import join_path, type_at
from dscli.schema.profile import Observation, Profile
from dscli.schema.types import BARE_NAME, COMPLEX, FLOATS, INTEGERS, TEXT, Type

_KINDS = {
    **dict.fromkeys(INTEGERS, "an integer"),
    **dict.fromkeys((*FLOATS, "number"), "a float"),
    **dict.fromkeys(COMPLEX, "a complex number"),
    **dict.fromkeys(TEXT, "text"),
    "bool": "a bool",
    "list": "a list",
    "object": "an object",
}
# JSON writers print 2.0 as 2, so there a float among integers is odd only if floats are this rare.
_RARE = 0.01


def odd_kinds(profile: Profile, schema: Type) -> Iterator[TypeConflictError]:
    """One error for each field and kind but the field's commonest. Null is no kind."""

    def below(seen: Profile, path: str) -> Iterator[TypeConflictError]:
        declared = type_at(schema, path or BARE_NAME)
        if declared and declared.element.kind == "json":
            return
        kinds = _kinds_of(seen)
        usual = max(kinds, key=lambda kind: kinds[kind].times, default="")
        for kind, observation in kinds.items():
            if kind != usual:
                yield _conflict(path, kind, observation, usual, kinds[usual])
        if seen.item and not _stands_for_scalars(seen):
            yield from below(seen.item, path or BARE_NAME)
        for name, field in seen.fields.items():
            yield from below(field, join_path(path, name) or "/")

    return below(profile, "")


def _stands_for_scalars(seen: Profile) -> bool:
    """Beside plain scalars, features of one value count as that value."""
    lengths = seen.lengths
    is_single = bool(lengths and lengths.least == lengths.most == 1)
    return is_single and seen.count > seen.times("list") == seen.times("feature")


def _kinds_of(seen: Profile) -> dict[str, Observation]:
    observations = list(seen.observations.items())
    if seen.item and _stands_for_scalars(seen):
        observations = [
            each for each in (*observations, *seen.item.observations.items()) if each[0] != "list"
        ]
    kinds: dict[str, Observation] = {}
    for name, observation in observations:
        if kind := _KINDS.get(name):
            first = kinds.get(kind, observation._replace(times=0))
            kinds[kind] = first._replace(times=first.times + observation.times)
    if "number" in seen.observations and (integers := kinds.get("an integer")):
        floats = kinds["a float"]
        total = integers.times + floats.times
        if floats.times > _RARE * total or seen.times("huge") == floats.times:
            del kinds["an integer"], kinds["a float"]
            kinds["a number"] = integers._replace(times=total)
    return kinds


def _conflict(
    path: str, kind: str, odd: Observation, usual_kind: str, usual: Observation
) -> TypeConflictError:
    more = f" (the first of {odd.times})" if odd.times > 1 else ""
    others = "1 other value is" if usual.times == 1 else f"{usual.times} other values are each"
    cause = f"{odd.example} is {kind}{more}, but {others} {usual_kind}, such as {usual}"
    if path:
        is_numeric = {kind, usual_kind} == {"a float", "an integer"}
        cause += f"; if that is meant, add --cast {path}={'float64' if is_numeric else 'json'}"
    return error_at(TypeConflictError, odd.origin, cause, path or None)
