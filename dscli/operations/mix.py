"""Draws from several streams at random, as tf.data's sample_from_datasets does."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dscli.batch.batches import PAUSE, Batches
from dscli.batch.seeds import seed_pair
from dscli.kernel import Gatherer, list_length
from dscli.nodes.fields import requiring_keys
from dscli.nodes.keys import with_keys
from dscli.nodes.stream import PASSED_ON, Stream, Task, merged
from dscli.nodes.unions import Interleave, repeated
from dscli.operations.base import Operation
from dscli.reading.input_types import of_one_type
from dscli.runtime.errors import ExpectationError, UsageError, require_count
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.text import counted

if TYPE_CHECKING:
    from dscli.operations.weighing import Weigher

_FLOAT32_RANGE = (1.2e-38, 3.4e38)
_SURPRISE = 2 * math.log(1000)
"""Fair draws give `sqrt(_SURPRISE * mean)` fewer than their mean at most once in 1,000 times."""
_LEEWAY = 1.05
"""--weigh-by leaves nothing to chance, so it goes on only this far once an input has run dry."""


@dataclass(frozen=True)
class Mix(Operation):
    weights: tuple[float, ...] | None = None
    seed: int = 0
    stop_on_empty: bool = False
    count: int | None = None
    union: bool = False
    weigh_by: str | None = None

    reorders = True
    obstacle = None

    @property
    def fields(self) -> tuple[str, ...]:
        return () if self.weigh_by is None else (self.weigh_by,)

    def made_alike(self, *inputs: Stream) -> Sequence[Stream]:
        return of_one_type(inputs, self.union)

    @property
    def epochs(self) -> int | None:
        return 1 if self.count is None else None

    @property
    def stops_early(self) -> bool:
        return self.count is not None

    def checked_weights(self, inputs: int) -> list[float]:
        if (weights := self.weights) is None:
            return [1.0] * inputs
        if len(weights) != inputs:
            raise UsageError(
                f"--weights needs one number for each input: {inputs}, not {len(weights)}"
            )
        smallest, largest = _FLOAT32_RANGE
        for weight in weights:
            if weight != 0 and not smallest <= weight <= largest:
                raise UsageError(f"a weight must be 0 or a positive float32, not {weight}")
        if not any(weights):
            raise UsageError("every weight is 0, so there is nothing to draw from")
        return list(map(float, weights))

    def build(self, *given: Stream) -> Stream:
        streams = self.made_alike(*given)
        stop_on_empty, count = self.stop_on_empty, self.count
        require_count("--count", count)
        weights = self.checked_weights(len(streams))
        drawn = tuple(number for number, weight in enumerate(weights) if weight)
        has_warned = False

        def work(task: Task, *streams: Stream) -> Batches:
            settings = streams[0].settings
            inputs = [
                _Input(number, stream, weights[number] / sum(weights), repeats=count is not None)
                for number, stream in zip(drawn, streams, strict=True)
            ]
            gatherer, dry, early = self._gatherer(list(filter(None, weights))), list[_Input](), 0
            if count is not None:
                gatherer.wanted = count

            def warn() -> None:
                nonlocal has_warned
                if early and dry and not has_warned:
                    settings.warn(_ran_dry(dry[:early]))
                    has_warned = True

            draws = self._draw(gatherer, inputs, task.among(len(inputs)), dry)
            with closing(draws) as batches, ExitStack() as at_end:
                if not settings.strict:
                    at_end.callback(warn)
                for rows in batches:
                    # Only a record that follows shows that an input has ended early.
                    early = len(dry) if rows else early
                    if settings.strict or is_endless:
                        warn()
                    yield rows
                if repeats := _repeats(inputs, gatherer.taken):
                    settings.note(f"--count repeated {repeats}")

        read = tuple(self._measured(streams[number]) for number in drawn)
        counts = [(each if count is None else repeated(each, None)).count for each in read]
        total = sum(filter(None, counts)) if None not in counts and not stop_on_empty else None
        endless = [each.endless for each in read]
        is_endless = count is None and (all if stop_on_empty else any)(endless)
        if total is not None and count is not None:
            total = None if self.fields else min(total, count)
        node = Interleave(read, work, drawn, by_keys=bool(self.fields), fields=PASSED_ON)
        return merged(streams, node, count=total, endless=is_endless)

    def _measured(self, stream: Stream) -> Stream:
        """If it weighs by a list, each row is keyed by the length of that."""
        if self.weigh_by is None:
            return stream
        if not (self.weigh_by and isinstance(self.weigh_by, str)):
            raise UsageError(f"--weigh-by names one list, as in tokens, not {self.weigh_by!r}")
        checked = replace(requiring_keys(stream, self.fields), steady=stream.steady)
        return with_keys(checked, list_length(self.weigh_by, "--weigh-by"), self.fields)

    def _gatherer(self, weights: Sequence[float]) -> "Gatherer | Weigher":
        if self.weigh_by is not None:
            from dscli.operations.weighing import Weigher

            return Weigher(weights, self.seed)
        gatherer = Gatherer(len(weights), 1)
        gatherer.draw_by(weights, *seed_pair(self.seed))
        return gatherer

    def _draw(
        self,
        gatherer: "Gatherer | Weigher",
        inputs: list["_Input"],
        task: Task,
        dry: list["_Input"],
    ) -> Batches:
        """Adds each input that is spent to `dry`."""
        given, most, refusal = 0, math.inf, ""
        with ExitStack() as stack:
            sources = [stack.enter_context(each.stream.open(task)) for each in inputs]
            while len(dry) < len(inputs) and gatherer.wanted:
                rows, slot = gatherer.gather(BATCH_BYTES)
                if given + len(rows) > most:
                    yield from filter(None, [rows[: max(0, int(most) - given)]])
                    dry.clear()  # so that no warning says it too
                    raise ExpectationError(refusal)
                given += len(rows)
                if rows:
                    yield rows
                if slot is None:
                    continue
                spent, size = inputs[slot], gatherer.taken[slot]
                is_hollow = not (isinstance(gatherer, Gatherer) or gatherer.items(slot))
                if is_hollow and spent.size and size >= spent.size:
                    cause = f"{spent.name} has only empty lists, so its weight cannot hold"
                    raise ExpectationError(cause, field=self.weigh_by)
                if (supplied := next(sources[slot], None)) is None:
                    if self.stop_on_empty:
                        return
                    longest = given * _LEEWAY + 1 if self.fields else spent.longest_mix(size)
                    if self.count is not None:
                        most, refusal = given, f"{spent.name} has no records for --count to repeat"
                    elif self.weights and longest < most:
                        most, refusal = longest, spent.too_small(size)
                    dry.append(spent)
                    gatherer.retire()
                elif supplied:
                    gatherer.supply(supplied)
                else:
                    yield PAUSE


class _Input:
    def __init__(self, number: int, stream: Stream, share: float, repeats: bool) -> None:
        self.name = f"input {number + 1}" + (f" ({stream.files[0].path})" if stream.files else "")
        self.share = share
        self.size: int | None = None
        """Its records in one epoch, once that has been repeated."""
        self.stream = repeated(stream, None, self._measure) if repeats else stream

    def _measure(self, size: int) -> None:
        self.size = self.size or size

    def longest_mix(self, size: int) -> float:
        """In a longer one, `size` records are further below its share than chance explains."""
        return (math.sqrt(_SURPRISE) + math.sqrt(_SURPRISE + 4 * size)) ** 2 / 4 / self.share

    def too_small(self, size: int) -> str:
        return (
            f"{self.name} ran dry after {counted(size, 'record')}, too few for the "
            f"{100 * self.share:.3g}% that the weights give it; --count N repeats the inputs, "
            "--stop-on-empty stops there, and concat then shuffle takes every record once"
        )


def _ran_dry(dry: Sequence[_Input]) -> str:
    more = f" and {len(dry) - 1} more" * (len(dry) > 1)
    return (
        f"{dry[0].name}{more} ran dry, so the last records are from the others alone; "
        "--stop-on-empty stops there, and --count N repeats the inputs"
    )


def _repeats(inputs: Sequence[_Input], taken: Sequence[int]) -> str:
    """The inputs that gave more than one epoch, and how many."""
    return ", ".join(
        f"{each.name} {drawn / each.size:,.2f} times ({drawn} records from {each.size})"
        for each, drawn in zip(inputs, taken, strict=True)
        if each.size and drawn > each.size
    )
