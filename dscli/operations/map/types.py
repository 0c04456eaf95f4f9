"""The types of a function's results: a field that it did not change keeps its own.

Only the results can tell, and later stages need the types first. So a use of the stream has some
results made ahead, or all, and kept for it. The later ones must bear those out.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.field_values import field_reader
from dscli.batch.python_times import common_time, declaring
from dscli.batch.steps import Step
from dscli.kernel import Fault, Rows
from dscli.nodes.aggregate import aggregate
from dscli.nodes.look import Look
from dscli.nodes.store import stored
from dscli.nodes.stream import Node, Stream, Task
from dscli.operations.base import flat_mapped
from dscli.operations.map.changes import CHANGED, NOTE, RESULT, Verdict, Watched, read_note
from dscli.runtime.errors import UsageError, suggestion
from dscli.runtime.text import first_field
from dscli.schema.logical import Logical
from dscli.schema.nodes import conformer, rounding
from dscli.schema.paths import lies_within
from dscli.schema.types import BARE_NAME, LOOSE, Type, struct

_Gathered = tuple[list[str], bool]
"""The notes of a partition's first results or the distinct ones of all, and whether it ended."""
_CONFLICT = 4
_GLANCED = 16
_NONE = (
    "the function of map returned None for one record and a record for another; "
    "to leave records out, make it a generator that yields the others"
)


class _Ahead(Task):
    """Its results are kept, so their input need not be."""


def _notes(rows: Rows) -> list[str]:
    return kernel.to_python(field_reader(NOTE)(rows))


def _at_once(stream: Stream, step: Step, schema: Type | None = None, *needs: Node) -> Stream:
    """As `stream.map`, which would read ahead, and so call the function for more than is used."""
    made = partial(rows_before_error, step)
    return flat_mapped(stream, made, one_to_one=True, needs=needs, schema=schema or stream.schema)


class Results:
    """`noted` gives each result with its note. Fields in `asked` keep their types in any case."""

    def __init__(
        self, noted: Stream, watched: Sequence[Watched], before: Type, asked: Sequence[str]
    ) -> None:
        self._watched = watched
        self._read = lru_cache(maxsize=256)(partial(read_note, watched=watched))
        self._asked = _asked_type(before, asked)
        self._noted = stored(noted.per_partition(self._without_stray_none, one_to_one=True))
        self._ahead = aggregate([self._noted], _gather, list, on_demand=True)

    def stream(self) -> Stream:
        return replace(self._plain(self._noted), typed=self._typed)

    def _without_stray_none(self, task: Task, noted: Stream) -> Batches:
        """None may be meant as a null record or as none at all."""
        if isinstance(task, _Ahead):
            task = Task(*task._replace(replay=task.repeats))
        kinds: set[str] = set()
        first_none = None
        with noted.open(task) as batches:
            for rows in batches:
                notes = _notes(rows)
                for text in dict.fromkeys(notes):
                    kinds.add(kind := self._read(text).kind)
                    if kind == "none":
                        first_none = first_none or rows.origin(notes.index(text))
                    if first_none and "record" in kinds:
                        if sound := rows[: notes.index(text)]:
                            yield sound
                        raise Fault(_CONFLICT, _NONE, "", first_none, rows[:0])
                yield rows

    def _plain(self, noted: Stream) -> Stream:
        results = _at_once(noted, field_reader(RESULT), None, self._ahead)
        if not self._asked:
            return results
        fit = conformer(rounding(self._asked, True), "adopt", source=LOOSE)
        return _at_once(results, fit, self._asked)

    def _typed(self, look: Look) -> Stream | None:
        if look.is_dear and not self._watched:
            return None
        is_at_stake = any(self._matters(field, look) for field in self._watched)
        is_whole = look.whole and (look.stored or is_at_stake) and not self._noted.endless
        most = None if is_whole else _GLANCED if is_at_stake else 1
        found: list[_Gathered] = self._ahead.value(Task(), most, look.repeats)
        notes = [note for own, _ in found for note in own]
        seen = set(notes[:most])
        has_ended = all(ended for _, ended in found) and (most is None or len(notes) < most)
        return self._with_types(self._noted, seen, look._replace(whole=has_ended))

    @staticmethod
    def _matters(field: Watched, look: Look) -> bool:
        """What is kept must hold for the results to come, so without all only meanings are."""
        if not field.meaning:
            return look.stored and look.whole and not look.repeats
        return bool(field.type.element.logical) or look.stored or field.path in look.named

    def _with_types(self, noted: Stream, seen: set[str], look: Look) -> Stream | None:
        notes = list(map(self._read, seen))
        verdicts: dict[str, set[Verdict]] = {}
        for note in notes:
            for path, verdict in note.verdicts:
                verdicts.setdefault(path, set()).add(verdict)
        self._note_changes(verdicts)
        kept: dict[str, Watched] = {}
        fields = {}
        asked = self._asked.as_record().fields if self._asked else {}
        for path in sorted(verdicts):  # parents come first
            times = [each for each in verdicts[path] if isinstance(each, Logical)]
            sources = [each for each in verdicts[path] if isinstance(each, int)]
            if lies_within(path, [*asked, *kept]) or CHANGED in sources:
                continue
            if len(sources) == 1 and self._matters(field := self._watched[sources[0]], look):
                kept[path], fields[path] = field, replace(field.type, optional=True)
            elif not sources and (time := common_time(times)):
                fields[path] = time
        if not fields:
            return None
        results = self._plain(_at_once(noted, partial(self._as_before, kept)))
        if list(kept) == [BARE_NAME] and all(note.kind == "bare" for note in notes):
            schema = replace(fields[BARE_NAME], optional=kept[BARE_NAME].type.optional)
            return _at_once(results, conformer(fields[BARE_NAME], "adopt", source=LOOSE), schema)
        schema, convert = declaring(fields)
        return _at_once(results, convert, schema.with_fields({**results.schema.fields, **fields}))

    def _note_changes(self, verdicts: dict[str, set[Verdict]]) -> None:
        if changed := [
            field
            for field in self._watched
            if (field.type.element.is_time or field.meaning == "class ids")
            and CHANGED in verdicts.get(field.path, ())
        ]:
            self._noted.settings.note(
                f"map changed {first_field([field.path for field in changed])}, which is therefore "
                f"plain; --keep-types {changed[0].names[0]} says that it is still "
                f"{changed[0].meaning}"
            )

    def _as_before(self, kept: dict[str, Watched], rows: Rows) -> Rows:
        notes = _notes(rows)
        for text in dict.fromkeys(notes):
            for path, verdict in self._read(text).verdicts:
                field = kept.get(path)
                if not field or not isinstance(verdict, int):
                    continue
                if verdict == CHANGED or self._watched[verdict] is not field:
                    name, leaf = field.names[0], field.type.element
                    cause = (
                        f"map left it as {field.meaning or field.type} so far, and changes it "
                        f"here; --keep-types {name} says that it means the same, and "
                        f"--cast {field.path}={'int64' if 'int' in leaf.kind else leaf.kind} "
                        "on the input makes it plain"
                    )
                    at = notes.index(text)
                    raise Fault(_CONFLICT, cause, path, rows.origin(at), rows[:at])
        return rows


def _gather(task: Task, noted: Stream, most: int | None, repeats: bool) -> _Gathered:
    notes: list[str] = []
    ahead = _Ahead(*task._replace(replay=True, repeats=repeats))
    with suppress(Exception), noted.open(ahead) as batches:  # an error is raised in its turn
        for rows in batches:
            if most is None:
                notes = list({*notes, *_notes(rows)})
                continue
            notes += _notes(rows[: most - len(notes)])
            # A quiet pipe must not hold back what it has given.
            if len(notes) == most or (notes and not rows):
                return notes, False
        return notes, True
    return notes, False


def _asked_type(before: Type, names: Sequence[str]) -> Type | None:
    if not names:
        return None
    fields = before.as_record().fields
    for name in names:
        if name not in fields:
            cause = f"--keep-types: the input declares no type for '{name}'"
            raise UsageError(cause + suggestion(name, fields))
    kept = {name: replace(fields[name], optional=True) for name in names}
    return before if before.is_bare else struct(kept, open=True)
