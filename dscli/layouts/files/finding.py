"""Files and shard sets as slices, with what their sidecars declare."""

import os
from collections.abc import Iterable, Iterator, Sequence

from dscli.formats.registry import FORMATS, format_of_name
from dscli.layouts.files.sidecar import is_sidecar, load_sidecar, sidecar_path
from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice, in_natural_order
from dscli.runtime.errors import ExpectationError, UsageError
from dscli.runtime.fault_policy import surviving
from dscli.runtime.origins import sidecar_advice
from dscli.storage.base import Entry
from dscli.storage.compression import split_suffix
from dscli.storage.shard_names import shard_sets


def picked(entries: Iterable[Entry], search: Search) -> list[FileSlice]:
    """Files that were named one by one, or by a glob."""
    entries = [entry for entry in entries if not is_sidecar(entry.path)]
    search.picked += [entry.path for entry in entries]
    return [_whole(entry, search) for entry in entries]


def whole_sets(files: list[Entry], search: Search) -> list[FileSlice]:
    """Files among which no shard should be missing."""
    for shards, present in shard_sets(entry.path for entry in files).items():
        if len(present) < shards.total:
            search.gap(str(shards), present, shards.total)
    return [_whole(entry, search) for entry in in_natural_order(files)]


def require_one_version(paths: Sequence[str], *, in_any_format: bool) -> None:
    """t.jsonl, t.jsonl.gz and t.jsonl@2 in one folder are most likely the same records."""
    sets = shard_sets(paths)
    shards = {path for present in sets.values() for path in present.values()}
    names = {path: path for path in paths if path not in shards}
    formats = {suffix for each in FORMATS.values() for suffix in each.suffixes if in_any_format}
    versions: dict[str, str] = {}
    for version, name in (names | {str(each): each.name for each in sets}).items():
        plain = split_suffix(name)[0]
        stem, suffix = os.path.splitext(plain)
        other = versions.setdefault(stem if suffix.lower() in formats else plain, version)
        if other != version:
            cause = f"both it and {version} are there, which may be one dataset; name those to read"
            raise UsageError(cause, file=other)


def by_first_files(slices: Sequence[FileSlice], search: Search) -> Iterator[FileSlice]:
    """A format of several files is read once, by its first, whichever of them were named."""
    named = {each.filename for each in slices}
    for each in slices:
        file = each.file
        format = None if file.format else format_of_name(file.entry.path)
        if not format or (first := format.first_file(file.entry)) is file.entry:
            yield each
        elif first.path not in named:
            whole = _whole(first, search)
            yield whole._replace(file=whole.file._replace(name=file.name, member=file.member))


def _whole(entry: Entry, search: Search) -> FileSlice:
    """After a fault in its sidecar, a file is read without."""
    declared = None
    if search.settings.sidecar and entry.kind == "file":
        with surviving(search.on_fault):
            declared = _declared(entry.path, search)
    return FileSlice(DataFile(entry, None, None, declared), 0, declared.count if declared else None)


def _declared(path: str, search: Search) -> FileMetadata | None:
    beside = sidecar_path(path)
    if beside not in search.loaded:
        search.loaded[beside] = None  # a damaged one is one fault, however many files it has
        search.loaded[beside] = load_sidecar(beside)
    if not (sidecar := search.loaded[beside]):
        return None
    if not (listed := sidecar.files.get(os.path.basename(path))):
        raise ExpectationError(f"it is not listed: {sidecar_advice(beside)}", file=path)
    count, checksum = listed
    return FileMetadata(
        beside, True, count, sidecar.ordered, sidecar.variant, sidecar.schema, checksum
    )
