"""Batches for a trainer, which depend only on the data, the seed and the step."""

import operator
import os
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any, Protocol

from dscli.loading.schedule import Schedule, part_of_batch
from dscli.loading.source import IndexedSource
from dscli.operations.lists.padded import Padded
from dscli.runtime.errors import MALFORMED, ExpectationError, UsageError, require_count
from dscli.runtime.pace import Pace
from dscli.runtime.threads import end_idle_threads, ordered_map
from dscli.runtime.versions import require_readable
from dscli.schema.paths import leaves
from dscli.schema.types import BARE_NAME, VARIES

STATE_VERSION = 1
_VALID = "_valid"
_MOST_THREADS = 8
_RUN_BYTES = 4 << 20


class Indexable(Protocol):
    def indexed(self, cache: "str | os.PathLike[str] | None" = None) -> IndexedSource: ...


class Loader:
    """Iterating gives this rank's batches for the rest of the epoch; the next loop is the next one.

    `rank` and `world_size` default to the variables RANK and WORLD_SIZE, else 0 and 1. With
    `remainder="pad"`, the last batch is filled with repeats, and every batch gains `_valid`.
    `pad`, `pad_value`, `pad_to` and `truncate` are those of `Dataset.batch`.
    """

    def __init__(
        self,
        dataset: Indexable | IndexedSource,
        global_batch_size: int,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        seed: int = 0,
        shuffle: bool = True,
        remainder: str = "drop",
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
        cache: "str | os.PathLike[str] | None" = None,
    ) -> None:
        size, seed = _integer("global_batch_size", global_batch_size), _integer("seed", seed)
        self.rank = _given_or_set("rank", rank, 0)
        self.world_size = _given_or_set("world_size", world_size, 1)
        self._own = part_of_batch(size, self.rank, self.world_size, remainder)
        try:
            self._source = source = _source_of(dataset, cache)
            self._schedule = Schedule(len(source), size, seed, bool(shuffle), remainder)
            if shuffle:
                source.require_shuffling("shuffle=False")
            self._padding = Padded(**Padded.pad_arguments(pad, pad_value, pad_to, truncate))
            self._read = range(size) if self._needs_whole_batches() else self._own
            self._data = source.fingerprint
        finally:
            end_idle_threads()
        self._step = 0

    def _needs_whole_batches(self) -> bool:
        """The longest list of a global batch may be another rank's."""
        padding, schema = self._padding, self._source.schema
        if not (padding.pad or padding.pad_value or padding.pad_to):
            return False
        fixed = dict(padding.pad_to)
        shapes = (leaf.shape[path in fixed :] for path, leaf in leaves(schema))
        return not schema.is_declared or any(VARIES in shape for shape in shapes)

    def __repr__(self) -> str:
        return (
            f"<dscli.Loader rank={self.rank}/{self.world_size} steps={len(self)} step={self.step}>"
        )

    def __len__(self) -> int:
        """The steps in an epoch, on every rank."""
        return self._schedule.steps

    @property
    def step(self) -> int:
        """Of the next batch, counting on across epochs."""
        return self._step

    @property
    def epoch(self) -> int:
        return self._step // len(self)

    def seek(self, step: int) -> None:
        self._step = _checked_step(step)

    def batch_at(self, step: int) -> Any:
        """This rank's batch of any step. The loader stays where it is."""
        step = _checked_step(step)
        return self._batches(range(step, step + 1))[0][0]

    def __iter__(self) -> Iterator[Any]:
        try:
            while True:
                step, end = self._step, (self.epoch + 1) * len(self)
                with closing(self._fetched_ahead(range(step, end))) as batches:
                    for batch in batches:
                        self._step = step = step + 1
                        yield batch
                        if self._step != step:  # it was moved meanwhile
                            break
                    else:
                        return
        finally:
            end_idle_threads()

    def _fetched_ahead(self, steps: range) -> Generator[Any, None, None]:
        """Small batches are fetched several at once."""
        pace = Pace(_RUN_BYTES)

        def runs(left: range) -> Iterator[range]:
            while left:
                run, left = left[: pace.size], left[pace.size :]
                yield run

        def fetch(run: range) -> Iterator[Any]:
            started = time.monotonic()
            try:
                batches, size = self._batches(run)
            except Exception:
                if len(run) == 1:
                    raise
                return map(self.batch_at, run)  # the error belongs to one step
            pace.observe(len(run), time.monotonic() - started, size)
            return iter(batches)

        threads = min(self._source.settings.threads, _MOST_THREADS)
        with closing(ordered_map(fetch, runs(steps), threads, purpose="load")) as fetched:
            for batches in fetched:
                yield from batches

    def _batches(self, steps: range) -> tuple[list[Any], int]:
        """And the size of their records."""
        schedule, own, read = self._schedule, self._own, self._read
        rows = self._source.rows(schedule.indexes(steps, read))
        batches = self._source.as_batches(rows, len(read), self._padding)
        if read != own:
            batches = [_sliced(batch, slice(own.start, own.stop)) for batch in batches]
        if schedule.remainder == "pad":
            batches = list(map(_with_valid, batches, schedule.slots(steps, own) < schedule.records))
        return batches, rows.footprint

    def state_dict(self) -> dict[str, Any]:
        """Small, fit for JSON, and equal on all ranks. It counts the batches handed out."""
        return {
            "format_version": STATE_VERSION,
            "step": self._step,
            **vars(self._schedule),
            "data": self._data,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on where that state was taken, on any number of ranks."""
        own = self.state_dict()
        try:
            require_readable(state, STATE_VERSION, "the loader's state")
            stored, step = {key: state[key] for key in own}, _checked_step(state["step"])
        except MALFORMED as error:
            raise UsageError(f"this is not what a Loader's state_dict gave ({error!r})") from None
        for key in ("global_batch_size", "seed", "shuffle", "remainder"):
            if stored[key] != own[key]:
                raise ExpectationError(
                    f"the state is for {key}={stored[key]!r}, but this loader has {own[key]!r}"
                )
        if stored["data"] != own["data"] or stored["records"] != own["records"]:
            raise ExpectationError(
                f"the state is for other data: the files or the steps applied to them differ "
                f"({stored['records']} records then, {own['records']} now); to go on all the "
                f"same, call seek({step})"
            )
        self._step = step


def _source_of(dataset: Any, cache: "str | os.PathLike[str] | None") -> IndexedSource:
    if isinstance(dataset, IndexedSource):
        if cache is not None:
            raise UsageError("this source has its cache already; give cache= to indexed()")
        return dataset
    if not hasattr(dataset, "indexed"):
        raise UsageError(f"Loader takes a dataset from dscli.read, not a {type(dataset).__name__}")
    source: IndexedSource = dataset.indexed(cache)
    return source


def _integer(name: str, number: Any) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"{name} is an integer, not {number!r}") from None


def _checked_step(step: Any) -> int:
    require_count("a step", _integer("a step", step))
    return int(step)


def _given_or_set(name: str, given: int | None, default: int) -> int:
    if given is not None:
        return _integer(name, given)
    text = os.environ.get(name.upper(), "").strip() or str(default)
    if not text.isdecimal():
        raise UsageError(f"the variable {name.upper()} must be a whole number, not '{text}'")
    return int(text)


def _sliced(batch: Any, part: slice) -> Any:
    if isinstance(batch, dict):
        return {name: _sliced(field, part) for name, field in batch.items()}
    return batch[part].copy()


def _with_valid(batch: Any, valid: Any) -> dict[str, Any]:
    fields = batch if isinstance(batch, dict) else {BARE_NAME: batch}
    if _VALID in fields:
        raise UsageError('remainder="pad" adds this field, which the data has too', field=_VALID)
    return {**fields, _VALID: valid}
