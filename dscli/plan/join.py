"""The plan of a join, whose two inputs share one set of read options."""

from dscli.operations.join import Join
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.plan.reads import apart, together
from dscli.reading.locate import name_and_input
from dscli.runtime.errors import UsageError
from dscli.storage.store import store_for


def joined(read: Read, before: Plan | None, join: Join) -> Plan:
    if (given := len(read.paths) + bool(before)) != 2:
        raise UsageError(f"join takes two inputs, not {given}; quote a glob to make it one")
    casts, used = read.options.cast, set[str]()
    each = read.with_config(add_tfds_id=False).with_options(
        repeat=1, fields=(), cast={}, decode={}, fill={}, schema=None, cast_later=casts
    )
    reads = [each.without_files()] * bool(before) + [plan.read for plan in apart(each) if plan.read]
    sides = []
    for side, own in enumerate(reads):
        prefix = _name_of(own.paths[0]) if own.paths else ""
        keys = {
            path: prefix + pair[side].removeprefix(prefix)
            for pair in join.on
            for path in (pair[side], prefix + pair[side])
            if path in casts
        }
        used.update(keys)
        sides.append(own.with_options(cast={key: casts[path] for path, key in keys.items()}))
    if not before:
        sides[1] = sides[1].whole()
    elif read.config.input_context:
        raise UsageError(
            "join needs the whole of its second input; put --worker on the first's stage"
        )
    plan = Plan(join, (together(sides[0], before), Plan(sides[1])))
    later = {path: text for path, text in casts.items() if path not in used}
    return together(read.without_files().with_options(scalars=False, cast=later), plan)


def _name_of(text: str) -> str:
    """Of NAME=INPUT, as the start of a field's path."""
    name, _ = name_and_input(text)
    return f"{name}/" if name and not store_for(text).stat(text) else ""
