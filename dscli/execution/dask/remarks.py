"""Notes and warnings on their way from the workers to the user."""

from collections.abc import Sequence
from typing import NamedTuple

from dscli.layouts.slices import natural_key
from dscli.runtime.settings import Reporter, Settings


class Remarks(NamedTuple):
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


class Collector(Reporter):
    """On a worker. The client builds the same streams, so only the notes of files are new to it."""

    def __init__(self, warnings: dict[str, None], notes: dict[str, None]) -> None:
        self._warnings, self._notes = warnings, notes

    def warn(self, message: str) -> None:
        self._warnings[message] = None

    def note(self, message: str) -> None:
        self._notes[message] = None


class Teller:
    """On the client. It says each thing once, however many passes meet it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._told: set[str] = set()

    def tell(self, by_task: Sequence[Remarks]) -> None:
        notes = sorted({each for remarks in by_task for each in remarks.notes}, key=natural_key)
        warnings = [each for remarks in by_task for each in remarks.warnings]
        for say, messages in ((self._settings.note, notes), (self._settings.warn, warnings)):
            for message in messages:
                if message not in self._told:
                    self._told.add(message)
                    say(message)
