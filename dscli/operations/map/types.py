"""A function sees times, decimals, classes and images as plain values, and returns plain values.

Only its author knows whether a count still has its unit, or an id its name.
"""

import shlex
from collections.abc import Sequence

from dscli import kernel
from dscli.runtime.dataclasses import replace
from dscli.runtime.errors import UsageError, suggestion
from dscli.schema.features import class_names, is_image
from dscli.schema.logical import NULL
from dscli.schema.nodes import conformer
from dscli.schema.types import BARE_NAME, LOOSE, Type, struct
from dscli.stream.shares import Concluder
from dscli.stream.stream import Batches, Epoch, Stream


def with_kept_types(results: Stream, before: Type, names: Sequence[str]) -> Stream:
    fields = before.as_record().fields
    for name in names:
        if name not in fields:
            cause = f"--keep-types: the input declares no type for '{name}'"
            raise UsageError(cause + suggestion(name, fields))
    kept = {name: replace(fields[name], optional=True) for name in names}
    schema = before if before.is_bare else struct(kept, open=True)
    return results.map(conformer(schema, "adopt", source=LOOSE), schema=schema)


def noting_lost_types(results: Stream, before: Type) -> Stream:
    """The note names the fields that the first result still has."""
    fields = before.as_record().fields
    meanings = {name: meaning for name, field in fields.items() if (meaning := _meaning(field))}
    if not meanings:
        return results

    def note(by_share: list[list[str] | None]) -> None:
        held = next((names for names in by_share if names is not None), [])
        if lost := [name for name in meanings if name in held]:
            named = ", ".join(f"'{name}' ({meanings[name]})" for name in lost)
            results.settings.note(
                f"map gives plain values for {named}; if their meaning is unchanged, "
                f"--keep-types {shlex.quote(','.join(lost))} keeps their types"
            )

    concluder = Concluder(results, note)

    def source(epoch: Epoch) -> Batches:
        is_due = not epoch.number
        with results.open(epoch) as batches:
            for rows in batches:
                if is_due and rows:
                    first = kernel.to_python(rows[:1])[0]
                    concluder.add(epoch, list(first) if isinstance(first, dict) else [BARE_NAME])
                    is_due = False
                yield rows
        if is_due:
            concluder.add(epoch, None)

    return results.derive(source, count=results.count)


def _meaning(field: Type) -> str | None:
    for node in field.walk():
        if node.logical not in (None, NULL):
            return str(node.logical)
        if class_names(node) or is_image(node):
            return "an image" if is_image(node) else "class names"
    return None
