"""The methods that choose records by position, or reorder them."""

from collections.abc import Mapping, Sequence

from dscli.api.base import DatasetBase, Names, Self
from dscli.runtime.errors import require_count
from dscli.stream.stream import repeated


class Ordering(DatasetBase):
    def take(self: Self, count: int | None = None, *, skip: int = 0, step: int = 1) -> Self:
        """Skips `skip` records, keeps every `step`th, and stops reading after `count` of those."""
        from dscli.operations.take import take

        return self._derive(take(self._stream, count, skip=skip, step=step))

    def head(self: Self, count: int = 10) -> Self:
        """The first records."""
        from dscli.operations.take import take

        return self._derive(take(self._stream, count))

    def repeat(self: Self, times: int | None = None) -> Self:
        """The records `times` times, or for ever. Each time is an epoch, and is shuffled anew."""
        require_count("--times", times)
        return self._derive(repeated(self._stream, times))

    def shuffle(self: Self, *, seed: int = 0, buffer: int | None = None) -> Self:
        """A uniform permutation; with a `buffer` of records, TensorFlow's shuffle exactly."""
        from dscli.operations.shuffle import shuffle

        return self._derive(shuffle(self._stream, seed, buffer))

    def sort(self: Self, by: Names | None = None, *, reverse: bool = False) -> Self:
        """A stable sort by these fields, or by the whole record. Missing values come last."""
        from dscli.operations.sort import sort

        return self._derive(sort(self._stream, _paths(by), reverse=reverse))

    def dedup(self: Self, by: Names | None = None) -> Self:
        """The first of the records that are equal in these fields, or in all."""
        from dscli.operations.dedup import dedup

        return self._derive(dedup(self._stream, _paths(by)))

    def mix(
        self: Self,
        *others: DatasetBase,
        weights: Sequence[float] | None = None,
        seed: int = 0,
        stop_on_empty: bool = False,
        count: int | None = None,
        union: bool = False,
    ) -> Self:
        """Draws from the datasets at random, in TensorFlow's order. A `count` repeats them."""
        from dscli.operations.mix import mix
        from dscli.reading.input_types import InputType, unify_inputs
        from dscli.runtime.read_options import ReadOptions

        streams = [self._stream, *(other._stream for other in others)]
        unified = unify_inputs(list(map(InputType.of_stream, streams)), ReadOptions(union=union))
        alike = list(map(unified.adapt, streams))
        return self._derive(
            mix(alike, weights, seed=seed, stop_on_empty=stop_on_empty, count=count)
        )

    def split(
        self: Self,
        into: str | Mapping[str, float],
        *,
        seed: int = 0,
        stratify: Names | None = None,
        by: Names | None = None,
        consecutive: bool = False,
    ) -> Self:
        """Deals the records into parts, such as {"train": 90, "val": 10}.

        All that can follow is `write`, to a path that holds `{split}` or to a TFDS folder.
        """
        from dscli.operations.split import split

        return self._derive(
            split(
                self._stream,
                into,
                seed=seed,
                stratify=_paths(stratify),
                by=_paths(by),
                consecutive=consecutive,
            )
        )


def _paths(names: Names | None) -> list[str]:
    from dscli.stream.fields import split_names

    return [] if names is None else split_names(names)
