"""Tells text in which special tokens are meant, as in rendered chats, from a mention of one."""

import re
from collections.abc import Iterable, Sequence

from dscli.batch.batches import PAUSE, Batches, drained
from dscli.batch.steps import apply_steps
from dscli.kernel import Converter, Fault, Origin, Rows, to_python
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.origins import explain

_SAMPLE = 100
_MARKERS_OF_A_CHAT = 3


class RenderedGuard:
    """Refuses a stream whose first texts mostly spell a token, and any text that is a chat."""

    def __init__(self, tokens: Sequence[str], to_text: Converter, field: str) -> None:
        self._pattern = re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))))
        self._start = re.compile(rf"\s*(?:{self._pattern.pattern})")
        self._to_text, self._field = to_text, field

    def _refusal(self, origin: Origin, found: str) -> Fault:
        cause = (
            f"{found}; --parse-special-tokens reads such markers as the tokenizer's special "
            "tokens, and --split-special-tokens as plain text"
        )
        return Fault(UsageError.exit_code, cause, self._field, origin, PAUSE)

    def first_chat(self, strings: list[str], texts: Rows) -> Fault | None:
        """Its `sound` rows are the texts before it."""
        for start in filter(None, map(self._start.match, strings)):
            if len(self._pattern.findall(start.string)) >= _MARKERS_OF_A_CHAT:
                at = strings.index(start.string)
                found = f"it looks like a rendered chat, which starts with '{start[0].strip()}'"
                fault = self._refusal(texts.origin(at), found)
                fault.sound = texts[:at]
                return fault
        return None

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
