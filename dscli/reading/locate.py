"""Turns inputs as users write them into slices of files."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from dscli.formats.registry import FORMATS, format_of_name, parse_format
from dscli.layouts.base import Layout, found_by
from dscli.layouts.committed import committed
from dscli.layouts.files.finding import by_first_files, picked, whole_sets
from dscli.layouts.files.sidecar import is_sidecar
from dscli.layouts.hive.names import keys_in
from dscli.layouts.lakehouse import refuse_parts_of_tables
from dscli.layouts.search import Search, full_name
from dscli.layouts.slices import FileSlice, in_natural_order
from dscli.reading.opening import records_in
from dscli.runtime.errors import DscliError, StorageError, UsageError, require_utf8, suggestion
from dscli.runtime.fault_policy import OnFault, surviving
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url, shown
from dscli.storage.base import Entry
from dscli.storage.pipes import STDIN
from dscli.storage.ranges import expand_ranges, has_range
from dscli.storage.revisions import holding
from dscli.storage.shard_names import parse_shard, shard_sets, stored_shards
from dscli.storage.store import store_for

_GLOB = re.compile(r"[*?[]")
_NAMED = "a folder with names such as train.csv and test/"


def locate(
    inputs: Sequence[str],
    options: ReadOptions,
    settings: Settings,
    on_fault: OnFault = None,
    locked: Iterable[str] = (),
) -> list[FileSlice]:
    search = Search(options, settings, on_fault, lambda file: records_in(file, options, settings))
    search.locked = set(map(full_name, locked))
    with holding({}):
        return _located(inputs, search)


def _located(inputs: Sequence[str], search: Search) -> list[FileSlice]:
    on_fault = search.on_fault
    slices: list[FileSlice] = []
    for text in inputs:
        with surviving(on_fault, text):
            slices += committed(text, search, _resolve)
            if not slices and all(map(is_sidecar, inputs)):
                raise StorageError("a sidecar holds no records; name the file beside it", file=text)
    slices = list(by_first_files(slices, search))
    paths = [each.filename for each in slices]
    if paths.count(STDIN) > 1:
        raise UsageError("stdin can be an input only once")
    if len(inputs) > 1:
        with surviving(on_fault):
            _look_at_list(inputs, search)
    if paths or not on_fault:
        _require_splits(paths, search)
    search.conclude(inputs, paths)
    return slices


def options_for(text: str, inputs: Sequence[str], options: ReadOptions) -> ReadOptions:
    """For one of several inputs that are read apart. Some options are meant for only some."""
    if options.format_options or _may_be_csv(text, options):
        options = replace(options, beside=tuple(other for other in inputs if other != text))
    if options.split is None or _has_splits(text, options):
        return options
    is_for_another = any(_has_splits(other, options) for other in inputs if other != text)
    return replace(options, split=None) if is_for_another else options


def _may_be_csv(text: str, options: ReadOptions) -> bool:
    if format := FORMATS.get(options.format or "") or format_of_name(re.sub(r"@\d+$", "", text)):
        return format.takes_any_text
    listed = (entry for path in _folders(text) for entry in store_for(path).list(path))
    formats = filter(None, (format_of_name(entry.path) for entry in listed))
    return bool(_GLOB.search(text)) or any(format.takes_any_text for format in formats)


def _layouts() -> list[Layout]:
    """A plain file needs none."""
    from dscli.layouts.registry import LAYOUTS

    return LAYOUTS


def _has_splits(text: str, options: ReadOptions) -> bool:
    folders = _folders(text)
    if any(layout.has_splits(path) for path in folders for layout in _layouts()):
        return True
    whole = replace(options, split="all", even_split=None)
    search = Search(whole, Settings(sidecar=False), lambda fault: None)
    for path in folders:
        with suppress(DscliError, OSError):  # its own read will tell
            found_by(_layouts(), path, search)
    return search.has_named_splits


def _folders(text: str) -> list[str]:
    paths = filter(None, (text, text.partition("=")[2]))
    return [
        path for path in paths if (entry := store_for(path).stat(path)) and entry.kind == "folder"
    ]


def _require_splits(paths: list[str], search: Search) -> None:
    options = search.options
    if options.even_split_drop_remainder and not options.even_split:
        raise UsageError("--even-split-drop-remainder needs --even-split")
    other = next((path for path in paths if path not in (search.split_files or ())), None)
    if options.even_split and other:
        kinds = " or ".join(layout.title for layout in _layouts() if layout.marker)
        cause = (
            f"--even-split divides {kinds} or {_NAMED}, and this is none; "
            "--worker I/N divides any files"
        )
        raise UsageError(cause, file=other)
    if options.split is not None and search.split_files is None:
        layouts = [layout for layout in _layouts() if layout.marker]
        kinds = " or ".join(f"{layout.title} (one with {layout.marker})" for layout in layouts)
        raise UsageError(f"--split selects from {kinds} or {_NAMED}, and this is none", file=other)


def _look_at_list(inputs: Sequence[str], search: Search) -> None:
    """Several inputs may be what a shell made of a glob."""
    files = [path for path in search.picked if not is_url(path) and path not in search.globbed]
    if len(tables := [path for path in files if path.endswith(".parquet")]) > 1:
        refuse_parts_of_tables(dict.fromkeys(map(os.path.dirname, tables)))
    named, paths = set(search.picked), (text for text in inputs if not _GLOB.search(text))
    folders = (os.path.dirname(path) if path in named else path for path in paths)
    keys = [dict(keys_in(path)) for path in folders if "=" in path and not name_and_input(path)[0]]
    for key in keys[0] if keys else ():
        if len({own[key] for own in keys if key in own}) > 1:
            search.warn(
                f"inputs that are named one by one do not get the column {key} from their "
                "folders; to have it, name the folder above them, or quote the glob"
            )
            return


def _resolve(text: str, search: Search) -> list[FileSlice]:
    if has_range(text) and not _exists(text) and not _exists(text.partition("=")[2]):
        return _in_ranges(text, search)
    if (slices := _find_named(text, search)) is None:
        raise _not_found(name_and_input(text)[1])
    return slices


def _exists(path: str) -> bool:
    with suppress(StorageError):  # a server may refuse a name with braces
        return bool(path and store_for(path).stat(path))
    return False


def _in_ranges(text: str, search: Search) -> list[FileSlice]:
    slices, missing, picked_before = [], [], len(search.picked)
    for each in expand_ranges(text):
        if (found := _find_named(each, search)) is not None:
            slices += found
        elif search.options.allow_missing:
            missing.append(shown(name_and_input(each)[1]))
        else:
            cause = "no such file or folder; --allow-missing reads the rest of the range"
            with surviving(search.on_fault):
                raise StorageError(cause, file=shown(name_and_input(each)[1]))
    del search.picked[picked_before:]  # a range says which shards are meant
    if missing and not slices:
        raise StorageError("no file matches", file=shown(text))
    if missing:
        search.settings.note(f"{shown(text)}: {len(missing):,} missing, such as {missing[0]}")
    return slices


def name_and_input(text: str) -> tuple[str | None, str]:
    """Takes NAME=INPUT apart."""
    name, equals, rest = text.partition("=")
    return (name, rest) if equals and name and rest and "/" not in name else (None, text)


def _find_named(text: str, search: Search) -> list[FileSlice] | None:
    if (slices := _find(text, search)) is not None:
        return slices
    name, rest = name_and_input(text)
    if name and (slices := _find(rest, search)) is not None:
        require_utf8("the name in NAME=INPUT", name)
        return [each._replace(file=each.file._replace(name=name)) for each in slices]
    return None


def _find(text: str, search: Search) -> list[FileSlice] | None:
    layouts = _layouts() if search.layout_name else ()
    chosen = next((each for each in layouts if search.layout_name in each.chosen_by), None)
    pick = chosen.pick if chosen else picked
    if text == STDIN:
        return pick([Entry(STDIN, "pipe")], search)
    store = store_for(text)
    if entry := store.stat(text):
        return _folder(text, search) if entry.kind == "folder" else pick([entry], search)
    shards = re.fullmatch(r"(.+)@(\d+)", text)
    if shards and (members := stored_shards(shards[1], int(shards[2]))):
        return whole_sets(members, search)
    if _GLOB.search(text) and (matches := in_natural_order(store.glob(text))):
        from dscli.layouts.files.globs import glob_slices

        if found := glob_slices(text, matches, search, pick, _folder):
            return found
    archive, colon, member = text.rpartition(":")
    is_in_url = member.startswith("//") or (is_url(text) and "/" in member)
    if colon and archive and not is_in_url and (slices := _find(archive, search)):
        return [each._replace(file=each.file._replace(member=member)) for each in slices]
    return None


def _folder(folder: str, search: Search) -> list[FileSlice]:
    if (slices := found_by(_layouts(), folder, search)) is not None:
        return slices
    if search.options.format:
        parse_format(
            search.options.format, "--from", [n for each in _layouts() for n in each.chosen_by]
        )
    advice = f"; name one of its subfolders, or read them all as '{os.path.join(folder, '**')}'"
    advice += ", or --from images or files for a record from each file"
    has_folders = any(entry.kind == "folder" for entry in store_for(folder).list(folder))
    raise StorageError(f"the folder holds no data files{advice * has_folders}", file=folder)


def _not_found(text: str) -> StorageError:
    if _GLOB.search(text):
        return StorageError("no file matches", file=text)
    folder, name = os.path.split(text)
    try:
        paths = [entry.path for entry in store_for(text).list(folder)]
    except (OSError, StorageError):
        paths = []
    known = [*map(str, shard_sets(paths)), *(path for path in paths if not parse_shard(path))]
    nearest = suggestion(
        name, [os.path.basename(path) for path in known[:1000] if not is_sidecar(path)]
    )
    return StorageError(
        f"no such file or folder{nearest if nearest.endswith('?') else ''}", file=text
    )
