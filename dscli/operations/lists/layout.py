"""Decides once for a stream whether `batch` and `group` list an object whole, or by its fields.

Lists of its fields could not tell that an object is missing, so one that ever is goes whole.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.nodes.aggregate import aggregate
from dscli.nodes.profiling import profile_rows, profile_stream
from dscli.nodes.stream import Stream, Task
from dscli.runtime.errors import DscliError
from dscli.schema.joining import joined_profile
from dscli.schema.nodes import conformer
from dscli.schema.paths import join_path, lies_under, lies_within, nested_fields
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.types import Type, struct

_SAMPLE = 1000


def with_one_layout(stream: Stream, keys: Sequence[str]) -> Stream:
    """Objects that hold one of the `keys` keep their fields, since a key stays single."""
    paths = [
        path
        for path, field in nested_fields(stream.schema.as_record())
        if field.kind == "struct" and field.optional and not _holds(path, keys)
    ]
    if not paths:
        return stream
    seen, schema = EMPTY_PROFILE, stream.schema
    with suppress(DscliError):  # damage is for the real pass to report
        seen = profile_rows(stream.head(_SAMPLE), stream.codec)
    is_stored = stream.runs is not None and not stream.live
    layout, requires = _layout(schema, seen, paths, "")
    if not (is_stored and seen.count == _SAMPLE and requires):
        return stream.values().map(conformer(layout))

    def profile(task: Task, own: Stream) -> Profile:
        with suppress(DscliError):
            return profile_stream(own, task)
        return seen

    def decide(profiles: list[Profile]) -> Type:
        return _layout(schema, reduce(joined_profile, profiles), paths, "")[0]

    whole = aggregate([stream.values(paths)], profile, decide, kept=True)

    def work(task: Task, stream: Stream) -> Batches:
        return stream.values().map(conformer(whole.value(task))).batches(task)

    return stream.per_partition(work, needs=[whole], one_to_one=True, codec=VALUES)


def _holds(path: str, keys: Sequence[str]) -> bool:
    return lies_within(path, keys) or any(lies_under(key, path) for key in keys)


def _layout(node: Type, seen: Profile, paths: Sequence[str], parent: str) -> tuple[Type, bool]:
    """Makes json of the objects that were seen missing, and requires the others, if any."""
    fields, requires = {}, False
    for name, child in node.fields.items():
        path, inner = join_path(parent, name), seen.fields.get(name, EMPTY_PROFILE)
        if path in paths and inner.times("object") < seen.times("object"):
            fields[name] = Type("json", optional=True)
        elif path in paths or any(lies_under(each, path) for each in paths):
            below, _ = _layout(child, inner, paths, path)
            fields[name] = replace(below, optional=child.optional and path not in paths)
            requires = True
    return struct(fields, open=True), requires
