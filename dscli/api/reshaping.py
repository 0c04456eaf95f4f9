"""The methods that change what a record is, or choose records by what they hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dscli.api.base import DatasetBase, Names, Self
from dscli.runtime.errors import UsageError
from dscli.schema.types import LOOSE
from dscli.stream.fields import split_names
from dscli.stream.stream import Stream


class Reshaping(DatasetBase):
    def batch(
        self: Self,
        size: int | Sequence[int],
        *,
        drop_remainder: bool = False,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
        bucket_by: str | None = None,
        boundaries: Sequence[int] = (),
    ) -> Self:
        """Every `size` records become one, each field gaining a leading axis.

        `pad_value` is one value, or a mapping by field in which None stands for the other
        fields. It and `pad_to` imply `pad`. With `bucket_by`, each bucket may have its own size.
        """
        sizes = list(size) if isinstance(size, Sequence) else [size]
        if bucket_by is None and (boundaries or len(sizes) != 1):
            raise UsageError(
                f"{'--boundaries' if boundaries else 'a list of sizes'} needs --bucket-by"
            )

        def batched(stream: Stream) -> Stream:
            if bucket_by is None:
                from dscli.operations.batch import batch

                return batch(stream, sizes[0], drop_remainder=drop_remainder)
            from dscli.operations.lists.bucket import bucket

            return bucket(stream, bucket_by, boundaries, sizes, drop_remainder=drop_remainder)

        return self._derive(
            _padded(_with_fields(self._stream), batched, (), pad, pad_value, pad_to, truncate)
        )

    def group(
        self: Self,
        by: Names,
        *,
        window: int | None = None,
        drop_remainder: bool = False,
        pad: bool = False,
        pad_value: Any = None,
        pad_to: Mapping[str, int] | None = None,
        truncate: bool = False,
    ) -> Self:
        """Records with equal keys become one: keys stay single, and other fields become lists."""
        from dscli.operations.group import group

        keys = split_names(by)

        def grouped(stream: Stream) -> Stream:
            return group(stream, keys, window=window, drop_remainder=drop_remainder)

        return self._derive(
            _padded(_with_fields(self._stream), grouped, keys, pad, pad_value, pad_to, truncate)
        )

    def unbatch(self: Self, *, keep: Names | None = None, unpad: bool = False) -> Self:
        """Splits every list but those to `keep` on its first axis, and repeats single values."""
        from dscli.operations.unbatch import unbatch

        return self._derive(unbatch(_with_fields(self._stream), _names(keep), unpad=unpad))

    def filter(self: Self, where: str, *more: str) -> Self:
        """The records for which every expression is true."""
        from dscli.operations.filter import filter_records

        return self._derive(filter_records(self._stream, [where, *more]))

    def select(
        self: Self,
        keep: Names | None = None,
        *,
        drop: Names | None = None,
        rename: Mapping[str, str] | None = None,
        set: Mapping[str, str] | None = None,
    ) -> Self:
        """Renames fields, then sets them to expressions in turn, then keeps or drops them."""
        from dscli.operations.select import select

        return self._derive(
            select(_with_fields(self._stream), _names(keep), _names(drop), rename or {}, set or {})
        )


def _with_fields(stream: Stream) -> Stream:
    """Records that were stored whole, as json, may have fields all the same."""
    return replace(stream, schema=LOOSE) if stream.schema.kind == "json" else stream


def _names(names: Names | None) -> list[str]:
    return [] if names is None else split_names(names)


def _padded(
    stream: Stream,
    listing: Callable[[Stream], Stream],
    keys: Sequence[str],
    pad: bool,
    value: Any,
    lengths: Mapping[str, int] | None,
    truncate: bool,
) -> Stream:
    if not (pad or value is not None or lengths or truncate):
        return listing(stream)
    from dscli.operations.lists.padding import Padder, Padding

    given = value if isinstance(value, Mapping) else {} if value is None else {None: value}
    values: dict[Any, Any] = dict(given)
    if None in values.values():
        raise UsageError("--pad-value cannot be null")
    common = values.pop(None, None)
    padder = Padder(stream, Padding(dict(lengths or {}), values, common, truncate), keys)
    return padder.pad(listing(padder.records))
