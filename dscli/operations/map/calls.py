"""Calls a user's function on each record or batch of some rows, for `map` and `filter`."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, rows_before_error
from dscli.batch.python_values import records_in
from dscli.batch.steps import Step
from dscli.kernel import Fault, Rows
from dscli.nodes.stream import Task
from dscli.operations.map.function import Args, Function, loaded, with_arguments, yields
from dscli.runtime.origins import pass_untranslated
from dscli.runtime.pace import PORTION_SECONDS, Pace
from dscli.runtime.settings import BATCH_BYTES

_CONFLICT = 4


class Portion(NamedTuple):
    """Records that are handed over together. An empty one is a pause."""

    rows: Rows
    """As they came."""
    values: Rows


class Failure(NamedTuple):
    """The function raised for this record of a portion, which is to be left out."""

    position: int
    reason: str


Outcomes: TypeAlias = Generator[tuple[Portion, Any], None, None]
Calls: TypeAlias = Callable[[Task, Batches, Step], Outcomes]
"""Given batches and their decoder, yields what a `Caller` does, each with its portion."""


@dataclass
class Caller:
    """A subclass says what becomes of the function's results. It is sent to other processes."""

    function: Function
    args: Args
    batch_size: int | None
    skip_bad: bool
    random: bool = field(default=False, kw_only=True)
    """Its rows have their seeds, and the function takes a generator too."""

    operation: ClassVar[str]
    position = 0
    """After an exception, that of the record, or the start of the batch, that caused it."""

    def pieces(self, given: Any, own: Rows, position: int) -> Iterable[tuple[Any, int]]:
        """Calls the function on what it is given for these rows. Each result has its size."""
        raise NotImplementedError

    def joined(self, pieces: list[Any]) -> Any:
        raise NotImplementedError

    @cached_property
    def ready(self) -> tuple[Callable[..., Any], bool]:
        """The function with its arguments, and whether it yields."""
        function = loaded(self.function) if isinstance(self.function, str) else self.function
        return with_arguments(function, self.args, self.random), yields(function)

    def load(self) -> object:
        """Ahead of the calls, since a class that cannot be made is no fault of a record."""
        return self.ready

    def records(self, values: Rows) -> Rows:
        return kernel.strip_keys(values) if self.random else values

    def refusal(self, cause: str, own: Rows) -> Fault:
        return Fault(_CONFLICT, cause, "", own.origin(0), own[:0])

    def outcomes(self, values: Rows) -> Iterator[Any]:
        """Joined pieces, and failures, in order. What was made before an error comes first."""
        self.load()
        made: list[Any] = []
        size, started = 0, time.monotonic()
        try:
            for piece, footprint in self._calls(values, 0, self.batch_size or 1):
                if not (has_failed := isinstance(piece, Failure)):
                    made.append(piece)
                size += footprint
                if has_failed or size > BATCH_BYTES or time.monotonic() - started > PORTION_SECONDS:
                    ready, made, size = made, [], 0
                    yield from [self.joined(ready)] if ready else ()
                    yield from [piece] if has_failed else ()
                    started = time.monotonic()
        except (Exception, SystemExit):
            yield from [self.joined(made)] if made else ()
            raise
        yield from [self.joined(made)] if made else ()

    def _calls(self, values: Rows, start: int, size: int) -> Iterator[tuple[Any, int]]:
        for number, given in enumerate(self._given(self.records(values), size)):
            own = values[number * size : (number + 1) * size]
            position = self.position = start + number * size  # several tasks may share one caller
            if not self.skip_bad:
                yield from self.pieces(given, own, position)
                continue
            try:
                pieces = list(self.pieces(given, own, position))
            except (Fault, MemoryError):  # a wrong result, or no fault of the record's
                raise
            except Exception as error:
                if len(own) == 1:
                    pieces = [(Failure(position, f"the function raised {summary(error)}"), 0)]
                else:
                    pieces = list(self._calls(own, position, (len(own) + 1) // 2))
            yield from pieces

    def _given(self, values: Rows, size: int) -> Iterator[Any]:
        if self.batch_size is None:
            yield from records_in(values)
            return
        for batches in rows_before_error(kernel.transpose(()), kernel.bundle_runs(values, size)):
            yield from records_in(batches)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ").partition("\n")[0]


def portions(batches: Batches, decoder: Step, pace: Pace, unit: int) -> Iterator[Portion]:
    """Small at first, so that a reader who stops early costs few calls. `pace` counts `unit`s."""
    for rows in batches:
        if not rows:
            yield Portion(PAUSE, PAUSE)
        for values in rows_before_error(decoder, rows) if rows else ():
            start = 0
            while start < len(values):
                part = slice(start, start := min(len(values), start + pace.size * unit))
                yield Portion(rows[part], values[part])


def in_this_process(caller: Caller) -> Calls:
    def calls(task: Task, batches: Batches, decoder: Step) -> Outcomes:
        pace = Pace()
        for portion in portions(batches, decoder, pace, caller.batch_size or 1):
            if not portion.rows:
                yield portion, None
                continue
            with pass_untranslated():
                yield from ((portion, each) for each in caller.outcomes(portion.values))
            pace.observe(len(portion.rows), 0, 0)

    return calls
