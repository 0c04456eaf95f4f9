"""Draws from several streams at random, as tf.data's sample_from_datasets does."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from dscli.kernel import Gatherer
from dscli.operations.base import Operation
from dscli.operations.take import Take
from dscli.reading.input_types import InputType, unify_inputs
from dscli.runtime.errors import UsageError, require_count
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import BATCH_BYTES
from dscli.stream.seeds import seed_pair
from dscli.stream.stream import PAUSE, Batches, Epoch, Stream, merged, repeated

_FLOAT32_RANGE = (1.2e-38, 3.4e38)


@dataclass(frozen=True)
class Mix(Operation):
    weights: tuple[float, ...] | None = None
    seed: int = 0
    stop_on_empty: bool = False
    count: int | None = None
    union: bool = False

    reorders = True

    def build(self, *given: Stream) -> Stream:
        seed, stop_on_empty, count = self.seed, self.stop_on_empty, self.count
        unified = unify_inputs(list(map(InputType.of_stream, given)), ReadOptions(union=self.union))
        streams = list(map(unified.adapt, given))
        require_count("--count", count)
        weights = _checked(self.weights, len(streams))
        numbers = [number for number, weight in enumerate(weights) if weight]
        drawn = [
            streams[number] if count is None else repeated(streams[number], None)
            for number in numbers
        ]
        settings = streams[0].settings
        reported: set[int] = set()

        def source(epoch: Epoch) -> Batches:
            dry: list[int] = []
            with ExitStack() as stack:
                inputs = [stack.enter_context(stream.open(epoch)) for stream in drawn]
                for rows in _draw(inputs, [weights[n] for n in numbers], seed, stop_on_empty, dry):
                    # Only a record that follows shows that the weights have stopped holding.
                    for number in (numbers[slot] for slot in dry if rows):
                        if number not in reported:
                            settings.warn(_ran_dry(number, streams[number], count is not None))
                            reported.add(number)
                    yield rows

        if not drawn:
            settings.warn("every weight is 0, so mix gives no records")
        counts = [stream.count for stream in drawn]
        is_known = None not in counts and not stop_on_empty
        mixed = merged(
            streams,
            source,
            count=sum(filter(None, counts)) if is_known else None,
            endless=bool(drawn) and (all if stop_on_empty else any)(each.endless for each in drawn),
        )
        return mixed if count is None else Take(count).build(mixed)


def _checked(weights: Sequence[float] | None, inputs: int) -> list[float]:
    if weights is None:
        return [1.0] * inputs
    if len(weights) != inputs:
        raise UsageError(f"--weights needs one number for each input: {inputs}, not {len(weights)}")
    smallest, largest = _FLOAT32_RANGE
    for weight in weights:
        if weight != 0 and not smallest <= weight <= largest:
            raise UsageError(f"a weight must be 0 or a positive float32, not {weight}")
    return list(map(float, weights))


def _ran_dry(number: int, stream: Stream, repeats: bool) -> str:
    name = f" ({stream.files[0].path})" if stream.files else ""
    advice = "" if repeats else "; --stop-on-empty stops there, and --count N repeats the inputs"
    return f"input {number + 1}{name} ran dry, so the weights no longer hold{advice}"


def _draw(
    inputs: Sequence[Batches], weights: list[float], seed: int, stop_on_empty: bool, dry: list[int]
) -> Batches:
    """Adds each slot that is spent to `dry`."""
    if not inputs:
        return
    gatherer = Gatherer(len(inputs), 1)
    gatherer.draw_by(weights, *seed_pair(seed))
    while len(dry) < len(inputs):
        rows, slot = gatherer.gather(BATCH_BYTES)
        if rows:
            yield rows
        if slot is None:
            continue
        if (supplied := next(inputs[slot], None)) is None:
            if stop_on_empty:
                return
            dry.append(slot)
            gatherer.retire()
        elif supplied:
            gatherer.supply(supplied)
        else:
            yield PAUSE
