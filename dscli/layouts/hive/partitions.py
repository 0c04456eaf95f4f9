"""Finds the files of all partitions, and adds their folders' values to their records."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import pyarrow as pa

from dscli import kernel
from dscli.formats.base import FileHeader
from dscli.formats.csv.cells import Rules, Seen, observe
from dscli.formats.csv.columns import STRING, column_type, typed
from dscli.kernel import Converter, Fault
from dscli.layouts.files.finding import data_files, whole_sets
from dscli.layouts.hive.names import keys_in
from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.runtime.text import counted
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url
from dscli.schema.types import Type
from dscli.storage.base import Entry
from dscli.storage.store import store_for

_REMOTE_REQUESTS = 16
Keys = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Partition:
    keys: Keys
    seen: tuple[Seen, ...]
    """Under each key, in all partitions."""

    def __call__(self, header: FileHeader, cast: Mapping[str, Type]) -> FileHeader:
        """Where a file has such a field itself, as polars writes them, its own stays."""
        record, stored = header.schema.as_record(), header.codec
        added = {
            key: (column_type(seen, cast.get(key)), _packed(key, text, seen, cast.get(key)))
            for (key, text), seen in zip(self.keys, self.seen, strict=True)
            if key not in record.fields
        }

        def decoder(wanted: Sequence[str]) -> Converter:
            convert = stored.decoder(wanted)
            if header.schema.kind != "struct":  # it makes a bare value the field `value`
                convert = convert.then(kernel.rename_fields({}))
            for key, (_, value) in added.items():
                convert = convert.then(kernel.fill_field(key, value, _packed_json("null")))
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


def _packed_json(text: str) -> bytes:
    return kernel.parse_json()(kernel.rows_from_list([text.encode()])).to_list()[0]


@lru_cache(1024)
def _packed(key: str, text: str | None, seen: Seen, wanted: Type | None) -> bytes:
    column = typed(pa.array([text], pa.large_string()), seen, Rules(), wanted)
    cell = column.cells[0].as_py()
    if cell is None or column.holds == STRING:
        return kernel.from_python([cell]).to_list()[0]
    try:
        if column.first_misfit is None:
            return _packed_json(cell)
    except Fault:
        pass
    raise TypeConflictError(f"the folder {key}={text} holds no {wanted}", field=key)


def partition_slices(folder: str, listed: Sequence[Entry], search: Search) -> list[FileSlice]:
    folders = _folders(listed)
    if others := [each for each in folders if not keys_in(os.path.basename(each.path))]:
        search.note(
            f"{folder}: left out {counted(len(others), 'folder')} without a name such as "
            f"KEY=VALUE, such as {min(others).path}"
        )
    found = dict(_files_below([each for each in folders if each not in others], is_url(folder)))
    slices = whole_sets(list(found), search)
    if not slices:
        return []
    names = _common_names([(each.filename, found[each.file.entry]) for each in slices])
    distinct = [dict(keys) for keys in dict.fromkeys(found.values())]
    cells = [pa.array([each[name] for each in distinct], pa.large_string()) for name in names]
    seen = tuple(observe(cells, [Seen.NOTHING] * len(names), Rules()))

    def with_keys(each: FileSlice) -> FileSlice:
        values = dict(found[each.file.entry])
        partition = Partition(tuple((name, values[name]) for name in names), seen)
        return each._replace(file=each.file._replace(add_columns=partition))

    return list(map(with_keys, slices))


def _folders(listed: Sequence[Entry]) -> list[Entry]:
    """Without those that are hidden, or unfinished work such as Spark's _temporary."""
    named = ((os.path.basename(each.path), each) for each in listed if each.kind == "folder")
    return [each for name, each in named if keys_in(name) or not name.startswith(("_", "."))]


def _files_below(folders: list[Entry], remote: bool) -> Iterator[tuple[Entry, Keys]]:
    def listing(each: tuple[Entry, Keys]) -> tuple[Sequence[Entry], Keys]:
        path = each[0].path
        return store_for(path).list(path), (*each[1], *keys_in(os.path.basename(path)))

    level: list[tuple[Entry, Keys]] = [(each, ()) for each in folders]
    while level:
        listings = ordered_map(listing, level, _REMOTE_REQUESTS if remote else 1, purpose="open")
        level = []
        for listed, keys in listings:
            if len(dict(keys)) < len(keys) and listed:
                raise DataError("two of its folders name the same column", file=listed[0].path)
            yield from ((file, keys) for file in data_files(listed))
            level += [(each, keys) for each in _folders(listed)]


def _common_names(files: Sequence[tuple[str, Keys]]) -> list[str]:
    first, names = files[0][0], list(dict(files[0][1]))
    for path, keys in files:
        if set(own := dict(keys)) != set(names):
            cause = (
                f"its folders name the columns {', '.join(own)}, but those of {first} name "
                f"{', '.join(names)}; a glob reads the files without them"
            )
            raise DataError(cause, file=path)
    return names
