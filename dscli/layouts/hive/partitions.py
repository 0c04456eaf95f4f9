"""Adds the values that folders name to the records of the files below them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dscli import kernel
from dscli.formats.base import FileHeader
from dscli.kernel import Converter
from dscli.layouts.hive.names import keys_in
from dscli.layouts.hive.values import Column, column_of, packed_json
from dscli.layouts.slices import FileSlice
from dscli.runtime.errors import DataError
from dscli.schema.types import Type


@dataclass(frozen=True)
class Partition:
    columns: tuple[Column, ...]
    texts: tuple[str | None, ...]

    def __call__(self, header: FileHeader, cast: Mapping[str, Type]) -> FileHeader:
        """Where a file has such a field itself, as polars writes them, its own stays."""
        record, stored = header.schema.as_record(), header.codec
        added = {
            column.key: column.typed(text, cast.get(column.key))
            for column, text in zip(self.columns, self.texts, strict=True)
            if column.key not in record.fields
        }

        def decoder(wanted: Sequence[str]) -> Converter:
            convert = stored.decoder(wanted)
            if header.schema.kind != "struct":  # it makes a bare value the field `value`
                convert = convert.then(kernel.rename_fields({}))
            for key, (_, value) in added.items():
                convert = convert.then(kernel.fill_field(key, value, packed_json("null")))
            return convert

        if not added:
            return header
        codec = replace(
            stored,
            name=f"{stored.name} in a partition",
            make_decoder=decoder,
            row_type=(stored, self),
        )
        types = {key: kind for key, (kind, _) in added.items()}
        return header._replace(codec=codec, schema=record.with_fields({**record.fields, **types}))


def in_partitions(
    slices: Sequence[FileSlice], places: Mapping[str, str], *, ragged: bool = False
) -> list[FileSlice]:
    """`places` has the folders that count above each file, also in splits that were not chosen.

    A file that lacks one of the keys is refused, or if they may be `ragged`, has a null there.
    """
    keys = {place: keys_in(place) for place in dict.fromkeys(places.values())}
    chosen = {each.filename: keys[places[each.filename]] for each in slices}
    for path, own in chosen.items():
        if len(dict(own)) < len(own):
            raise DataError("two of its folders name the same column", file=path)
    if not ragged:
        _require_same_keys({path: list(dict(own)) for path, own in chosen.items()})
    names = dict.fromkeys(key for own in chosen.values() for key, _ in own)
    values = {place: dict(own) for place, own in keys.items()}
    columns = tuple(
        column_of(name, {own.get(name) for own in values.values() if ragged or name in own})
        for name in names
    )

    def with_keys(each: FileSlice) -> FileSlice:
        partition = Partition(columns, tuple(map(values[places[each.filename]].get, names)))
        return each._replace(file=each.file._replace(add_columns=partition))

    return list(map(with_keys, slices) if names else slices)


def _require_same_keys(keys: Mapping[str, list[str]]) -> None:
    first, names = next(iter(keys.items()), ("", []))
    for path, own in keys.items():
        if set(own) != set(names):
            cause = (
                f"its folders name the columns {', '.join(own) or '(none)'}, but those of {first} "
                f"name {', '.join(names) or 'none'}; a glob gives null for those that a file lacks"
            )
            raise DataError(cause, file=path)
