"""Tells text in which special tokens are meant, as in rendered chats, from a mention of one."""

import re
from collections.abc import Callable, Iterable, Sequence

from dscli.batch.batches import PAUSE, Batches, drained
from dscli.batch.field_values import field_reader
from dscli.batch.steps import apply_steps
from dscli.kernel import Converter, Fault, Origin, Rows, text_to_tokenize, to_python
from dscli.nodes.stream import Stream
from dscli.nodes.watch import watched
from dscli.runtime.errors import DscliError, UsageError, suggestion
from dscli.runtime.origins import explain

FOR_CHATS = "; --chat takes a list of messages"

_SAMPLE = 100
_MARKERS_OF_A_CHAT = 3


def advise_on_field(path: str, known: Iterable[str]) -> str:
    """A file of chats has no field of text."""
    known = list(known)
    parts = (each.rpartition("/") for each in known)
    chats = (parent for parent, _, name in parts if parent and name in ("role", "from"))
    field = next(chats, None)
    return suggestion(path, known) + (f"; for chats, give --chat {field}" if field else "")


def texts_of(
    stream: Stream, field: str, markers: Sequence[str]
) -> tuple[Stream, Callable[[Rows], list[str]]]:
    """The stream, guarded against texts that mean the `markers`, and what reads a batch's texts."""
    to_text, guard = text_to_tokenize(field, field), None
    if markers:
        guard = RenderedGuard(markers, stream.codec.decoder([field]).then(to_text), field)
        stream = watched(stream, guard.judged, only_checks=True)

    def read(values: Rows) -> list[str]:
        try:
            strings = to_python(texts := to_text(values))
        except Fault as fault:
            found = to_python(field_reader(field)(values[len(fault.sound) :][:1]))[0]
            if found and isinstance(found, list) and isinstance(found[0], dict):
                fault.message += FOR_CHATS
            raise
        if guard:
            guard.refuse_chats(strings, texts)
        return strings

    return stream, read


class RenderedGuard:
    """Refuses a stream whose first texts mostly spell a token, and any text that is a chat."""

    def __init__(self, tokens: Sequence[str], to_text: Converter, field: str) -> None:
        self._pattern = re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))))
        self._start = re.compile(rf"\s*(?:{self._pattern.pattern})")
        self._to_text, self._field = to_text, field

    def _refusal(self, origin: Origin, found: str) -> Fault:
        cause = (
            f"{found}; --parse-special-tokens reads such markers as the tokenizer's special "
            "tokens, and --split-special-tokens as plain text; given the messages themselves, "
            "--chat renders and labels them"
        )
        return Fault(UsageError.exit_code, cause, self._field, origin, PAUSE)

    def refuse_chats(self, strings: list[str], texts: Rows) -> None:
        """The fault's `sound` rows are the texts before the first."""
        for start in filter(None, map(self._start.match, strings)):
            if len(self._pattern.findall(start.string)) >= _MARKERS_OF_A_CHAT:
                at = strings.index(start.string)
                found = f"it looks like a rendered chat, which starts with '{start[0].strip()}'"
                fault = self._refusal(texts.origin(at), found)
                fault.sound = texts[:at]
                raise fault

    def judged(self, batches: Iterable[Rows]) -> Batches:
        """Holds the first records back until they are judged, unless a pipe goes quiet."""
        held: list[Rows] = []
        spelt: list[tuple[Origin, str]] = []
        seen, rest, error = 0, iter(batches), None
        try:
            for rows in rest:
                held.append(rows)
                texts, fault = apply_steps([self._to_text], rows[: _SAMPLE - seen])
                matches = enumerate(map(self._pattern.search, to_python(texts)))
                spelt += ((texts.origin(at), match[0]) for at, match in matches if match)
                if (seen := seen + len(texts)) == _SAMPLE or fault:
                    break
                while held and not rows:
                    yield held.pop(0)
        except DscliError as raised:
            error = raised
        if len(spelt) > max(1, seen // 2):
            origin, token = spelt[0]
            found = f"{len(spelt)} of the first {seen} texts spell a token such as '{token}'"
            raise explain(self._refusal(origin, found))
        yield from drained(held)
        if error:
            raise error
        yield from rest
