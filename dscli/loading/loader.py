"""Batches for a trainer, which depend only on the data, the seed and the step."""

import operator
import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NoReturn, Protocol

from dscli.loading.mixtures import Mixture
from dscli.loading.ranks import place_of, require_no_worker, require_still
from dscli.loading.schedule import Draws, part_of_batch
from dscli.loading.scheduling import Order, scheduled
from dscli.loading.source import IndexedSource
from dscli.loading.states import STATE_VERSION, data_digest, is_of_version_1, with_order
from dscli.nodes.stream import Stream
from dscli.operations.lists.padded import Padded
from dscli.plan.plan import Plan
from dscli.runtime.errors import MALFORMED, ExpectationError, UsageError, require_count
from dscli.runtime.options import field_names
from dscli.runtime.pace import Pace
from dscli.runtime.threads import end_idle_threads, ordered_map
from dscli.runtime.versions import require_readable
from dscli.schema.paths import leaves
from dscli.schema.types import BARE_NAME, VARIES

_CHOICES = ("global_batch_size", "seed", "shuffle", "remainder")
_KEYS = ("format_version", "records", "data", *_CHOICES)
_VALID = "_valid"
_MOST_THREADS = 8
_RUN_BYTES = 4 << 20


class Indexable(Protocol):
    """A `Dataset`."""

    @property
    def plan(self) -> Plan: ...

    @property
    def _built(self) -> Stream: ...


class Loader:
    """Iterating gives this rank's batches for the rest of the epoch; the next loop is the next one.

    `rank` and `world_size` default to those of torch.distributed or JAX, or the variables RANK and
    WORLD_SIZE; a process that is one of several and has none of these must give both. With
    `remainder="pad"`, the last batch is filled with repeats, and every batch gains `_valid`.
    Over a `mix`, every batch keeps the weights, and `weights={5000: [1, 1]}` changes them at a
    step. `group_by_length` names the lists that are to be of like length in a batch.
    `pad` and the other options of padding are those of `Dataset.batch`.

    Every batch of every rank has the same fields and dtypes. Numbers of one shape in every record
    are an array, a declared object is a dict, and all else is a list. Padding goes to the longest
    list of the global batch, so each rank reads all of it, unless `pad_to` fixes every list. Damage
    is raised at the step that holds it. A `map` function runs on several threads at once, unless
    `Settings(threads=1)`.

    A mix without weights has equal shares. Its epoch is its `count`, or else the sum of the sizes
    of its inputs; with `stop_on_empty`, it is as many records as need no input twice. After the mix
    may come `shuffle`, `filter`, `pack` and steps that give one record for each. To `weigh_by`
    tokens, tokenize before the mix. After `pack`, sizes count rows. `group_by_length` does not go
    with a mix.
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
        weights: Mapping[int, Sequence[float]] | None = None,
        group_by_length: str | Sequence[str] | None = None,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
        pad_side: str | None = None,
        pad_mask: bool = False,
        cache: "str | os.PathLike[str] | None" = None,
    ) -> None:
        size, seed = _integer("global_batch_size", global_batch_size), _integer("seed", seed)
        rank = None if rank is None else _integer("rank", rank)
        world_size = None if world_size is None else _integer("world_size", world_size)
        part_of_batch(size, 0, 1 if world_size is None else world_size, remainder)
        self.rank, self.world_size = self._place = place_of(rank, world_size)
        self._given = rank, world_size
        self._own = part_of_batch(size, self.rank, self.world_size, remainder)
        try:
            self._plan, stream, folder = _parts_of(dataset, cache)
            opened = dataset if isinstance(dataset, IndexedSource) else None
            padding = pad, pad_value, pad_to, truncate, pad_side, pad_mask
            self._padding = Padded(**Padded.pad_arguments(*padding))
            changes, cuts = _changes(weights), self._padding.pad_to if truncate else ()
            grouping = _grouping(group_by_length)
            order = Order(size, seed, bool(shuffle), remainder, changes, grouping, cuts)
            source, self._schedule = scheduled(self._plan, stream, folder, opened, order)
            if shuffle:
                source.require_reordering("shuffling", "use shuffle=False")
            self._source = source.holding_results()
            self._read = range(size) if self._needs_whole_batches() else self._own
            self._data = data_digest(self._plan, source)
        finally:
            end_idle_threads()
        self._step = 0

    def _needs_whole_batches(self) -> bool:
        """The longest list of a global batch may be another rank's."""
        padding, schema = self._padding, self._source.batcher(self._padding).schema
        if not padding.pads:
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
        """Of the next batch, from 0."""
        return self._step // len(self)

    def seek(self, step: int) -> None:
        """Makes this step the next, without reading those before it."""
        self._step = _checked_step(step)

    def batch_at(self, step: int) -> Any:
        """This rank's batch of any step. The loader stays where it is."""
        step = _checked_step(step)
        require_still(self._place, *self._given)
        steps = range(step, step + 1)
        return self._batches(steps, self._draws(steps))[0][0]

    def mixture_at(self, step: int) -> list[dict[str, float]]:
        """The `records` and `epochs` that each input has given before a step, to all ranks."""
        if not isinstance(mixture := self._schedule, Mixture):
            raise UsageError("mixture_at is for a mix, and this dataset has none")
        step = _checked_step(step)
        given = zip(mixture.given(range(step, step + 1))[0], mixture.sizes, strict=True)
        return [{"records": records, "epochs": records / (size or 1)} for records, size in given]

    def __getitem__(self, index: Any) -> NoReturn:
        """A `DataLoader` would repeat one epoch for ever, and `Trainer` divide each batch again."""
        raise UsageError(
            "a Loader is no dataset of records, since it batches, shuffles and divides among ranks "
            "itself; iterate over it, or give a DataLoader or Trainer the dataset's indexed(), "
            "or let them call batch_at(step)"
        )

    def __iter__(self) -> Iterator[Any]:
        """This rank's batches, from the next step to the end of its epoch."""
        try:
            while True:
                require_no_worker()
                require_still(self._place, *self._given)
                process = os.getpid()
                step, end = self._step, (self.epoch + 1) * len(self)
                with closing(self._fetched_ahead(range(step, end))) as batches:
                    for batch in batches:
                        self._step = step = step + 1
                        yield batch
                        # It was moved meanwhile, or forked, which leaves the threads behind.
                        if self._step != step or os.getpid() != process:
                            break
                    else:
                        return
                if self._step == step == end:
                    return
        finally:
            end_idle_threads()

    def _fetched_ahead(self, steps: range) -> Generator[Any, None, None]:
        """Small batches are fetched several at once."""
        pace = Pace(_RUN_BYTES)

        def runs(left: range) -> Iterator[tuple[range, Draws]]:
            """On one thread, so that what a schedule keeps for many steps is worked out once."""
            while left:
                run, left = left[: pace.size], left[pace.size :]
                yield run, self._draws(run)

        def fetch(planned: tuple[range, Draws]) -> Iterator[Any]:
            (run, draws), started = planned, time.monotonic()
            try:
                batches, size = self._batches(run, draws)
            except Exception:
                if len(run) == 1:
                    raise
                return map(self.batch_at, run)  # the error belongs to one step
            pace.observe(len(run), time.monotonic() - started, size)
            return iter(batches)

        threads = min(self._source.stream.settings.threads, _MOST_THREADS)
        with closing(ordered_map(fetch, runs(steps), threads, purpose="load")) as fetched:
            for batches in fetched:
                yield from batches

    def _draws(self, steps: range) -> Draws:
        return self._schedule.draws(steps, self._read, self._plan.is_random)

    def _batches(self, steps: range, draws: Draws) -> tuple[list[Any], int]:
        """And the size of their records."""
        schedule, own, read = self._schedule, self._own, self._read
        rows = self._source.drawn(draws)
        batches = self._source.batcher(self._padding)(rows, len(read))
        if read != own:
            batches = [_sliced(batch, slice(own.start, own.stop)) for batch in batches]
        if schedule.remainder == "pad":
            batches = list(map(_with_valid, batches, schedule.slots(steps, own) < schedule.records))
        return batches, rows.footprint

    def state_dict(self) -> dict[str, Any]:
        """Small, fit for JSON, and equal on all ranks. It counts the batches handed out."""
        order = self._schedule.state_at(self._step)
        return {
            "format_version": STATE_VERSION,
            "step": self._step,
            **{key: getattr(self._schedule, key) for key in ("records", *_CHOICES)},
            "data": with_order(self._data, order),
            **order,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on where that state was taken, on any number of ranks."""
        try:
            require_readable(state, STATE_VERSION, "the loader's state")
            stored, step = {key: state[key] for key in _KEYS}, _checked_step(state["step"])
            order = {key: state[key] for key in ("weights", "group_by_length") if key in state}
            data = with_order(self._data, order)
        except MALFORMED as error:
            raise UsageError(f"this is not what a Loader's state_dict gave ({error!r})") from None
        own = self.state_dict()
        for key in (*_CHOICES, "group_by_length"):
            if state.get(key) != own.get(key):
                raise ExpectationError(
                    f"the state is for {key}={state.get(key)!r}, but this loader has "
                    f"{own.get(key)!r}"
                )
        if stored["format_version"] == 1:
            is_ours = is_of_version_1(stored, self._plan, self._source, own["records"])
        else:
            is_ours = (stored["data"], stored["records"]) == (data, own["records"])
        if (is_ours or stored["data"] == data) and order != self._schedule.state_at(step):
            raise ExpectationError(
                f"the state is for other weights: they may change from its step, {step}, on, but "
                f"must be the same before it; to go on all the same, call seek({step})"
            )
        if not is_ours:
            raise ExpectationError(
                f"the state is for other data: the files or the steps applied to them differ "
                f"({stored['records']} records then, {own['records']} now); to go on all the "
                f"same, call seek({step})"
            )
        self._step = step


def _parts_of(
    dataset: Any, cache: "str | os.PathLike[str] | None"
) -> tuple[Plan, Stream, str | None]:
    if isinstance(dataset, IndexedSource):
        if cache is not None:
            raise UsageError("this source has its cache already; give cache= to indexed()")
        return dataset.plan, dataset.stream, dataset.folder
    if not hasattr(dataset, "indexed"):
        raise UsageError(f"Loader takes a dataset from dscli.read, not a {type(dataset).__name__}")
    return dataset.plan, dataset._built, None if cache is None else os.fspath(cache)


def _integer(name: str, number: Any) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise UsageError(f"{name} is an integer, not {number!r}") from None


def _changes(weights: Any) -> tuple[tuple[int, tuple[float, ...]], ...]:
    try:
        pairs = () if weights is None else weights.items()
        return tuple((operator.index(step), tuple(map(float, each))) for step, each in pairs)
    except MALFORMED:
        raise UsageError(
            "weights gives steps their lists of numbers, as in {0: [0.8, 0.2], 5000: [0.5, 0.5]}, "
            f"not {weights!r:.60}"
        ) from None


def _grouping(names: Any) -> tuple[str, ...]:
    if names is None or (isinstance(names, Sequence) and all(isinstance(n, str) for n in names)):
        return field_names(names)
    raise UsageError(f'group_by_length names a list, as in "tokens", not {names!r:.60}')


def _checked_step(step: Any) -> int:
    require_count("a step", _integer("a step", step))
    return int(step)


def _sliced(batch: Any, part: slice) -> Any:
    if isinstance(batch, dict):
        return {name: _sliced(field, part) for name, field in batch.items()}
    return batch[part].copy()


def _with_valid(batch: Any, valid: Any) -> dict[str, Any]:
    fields = batch if isinstance(batch, dict) else {BARE_NAME: batch}
    if _VALID in fields:
        raise UsageError('remainder="pad" adds this field, which the data has too', field=_VALID)
    return {**fields, _VALID: valid}
