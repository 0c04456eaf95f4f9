"""The lock: a dataset's fields, and each file's count and checksum, for version control."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.layouts.slices import DataFile
from dscli.runtime.errors import (
    MALFORMED,
    DataError,
    DscliError,
    ExpectationError,
    StorageError,
    UsageError,
)
from dscli.runtime.urls import is_url
from dscli.runtime.versions import require_readable
from dscli.schema.field_table import (
    fields_of,
    logical_of,
    schema_of_table,
    table_entry,
    unique_paths,
)
from dscli.schema.profile import Profile
from dscli.schema.settling import FormatLimits, settle
from dscli.schema.types import Type, type_text
from dscli.storage.store import read_whole, store_for

FORMAT_VERSION = 1
_LARGEST_LOCK = 1 << 28


class LockedFile(NamedTuple):
    records: int
    sha256: str


@dataclass(frozen=True)
class Lock:
    fields: Mapping[str, Mapping[str, Any]]
    files: Mapping[str, LockedFile]
    """By their paths relative to the lock."""

    def to_bytes(self) -> bytes:
        plain = {
            "format_version": FORMAT_VERSION,
            "fields": self.fields,
            "files": [
                {"path": path, **file._asdict()} for path, file in sorted(self.files.items())
            ],
        }
        return json.dumps(plain, indent=2, sort_keys=True).encode() + b"\n"


def field_table(declared: Type, profile: Profile) -> dict[str, dict[str, Any]]:
    schema = settle(declared, profile, FormatLimits("a lock", lenient=True))
    fields = list(fields_of(schema, profile))
    return {
        key: {**table_entry(field, schema.is_bare, key), "present": field.present}
        for key, field in zip(unique_paths(fields), fields, strict=True)
    }


def relative_path(path: str, lock_path: str) -> str:
    """A file as the lock names it. Across stores, only its full name will do."""
    if _store_of(path) != _store_of(lock_path):
        return path if is_url(path) else os.path.abspath(path)
    return os.path.relpath(path, os.path.dirname(lock_path) or ".")


def resolved_path(name: str, lock_path: str) -> str:
    if is_url(name) or os.path.isabs(name):
        return name
    store = _store_of(lock_path)
    return store + os.path.normpath(os.path.join(os.path.dirname(lock_path[len(store) :]), name))


def _store_of(path: str) -> str:
    """A URL's scheme and host."""
    return "/".join(path.split("/")[:3]) if is_url(path) else ""


def load_lock(path: str) -> Lock:
    entry = store_for(path).stat(path)
    if entry is None:
        raise StorageError("no such lock; check --write-lock makes one", file=path)
    try:
        if entry.kind != "file" or (entry.size or 0) > _LARGEST_LOCK:
            raise ValueError("it is no small, regular file")
        plain = json.loads(read_whole(entry))
        require_readable(plain, FORMAT_VERSION, "the lock", path)
        schema_of_table(plain["fields"])
        files = {
            str(file["path"]): LockedFile(int(file["records"]), str(file["sha256"]))
            for file in plain["files"]
        }
        return Lock(plain["fields"], files)
    except MALFORMED as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"not a lock, or a damaged one: {detail}", file=path) from None


def require_replaceable(path: str) -> None:
    """A lock replaces an older lock, and nothing else."""
    entry = store_for(path).stat(path)
    if entry and entry.size != 0:
        try:
            load_lock(path)
        except DataError as error:
            raise UsageError(f"{error.cause}; --force replaces it anyway", file=path) from None


def without_locks(files: list[DataFile], lock_paths: list[str]) -> list[DataFile]:
    """A lock may stand in the folder that it describes."""
    if not lock_paths:
        return files
    if pipe := next((file for file in files if file.entry.kind == "pipe"), None):
        raise UsageError("a lock names files, so it cannot describe a pipe", file=pipe.entry.path)
    stored = {path: entry for path in lock_paths if (entry := store_for(path).stat(path))}
    own = {store_for(path).identity(path) for path in stored}
    sizes = {entry.size for entry in stored.values()}
    data = []
    for file in files:
        path = file.entry.path
        if (
            file.entry.size in sizes
            and store_for(path).stat(path)
            and store_for(path).identity(path) in own
        ):
            try:
                load_lock(path)
            except DscliError:
                raise UsageError(
                    "it is an input, so it cannot become the lock", file=path
                ) from None
        else:
            data.append(file)
    return data


def file_differences(
    lock: Lock, lock_path: str, found: Mapping[str, LockedFile | None]
) -> Iterator[ExpectationError]:
    """`found` holds None for a file that could not be read whole, which is a fault already."""
    names = {relative_path(path, lock_path): path for path in found}
    for name, path in names.items():
        before, now = lock.files.get(name), found[path]
        if before is None:
            yield ExpectationError(f"it is not in the lock {lock_path}", file=path)
        elif now and now.records != before.records:
            cause = (
                f"the lock {lock_path} has {before.records} records, "
                f"but now there are {now.records}"
            )
            yield ExpectationError(cause, file=path)
        elif now and now.sha256 != before.sha256:
            cause = (
                f"its {now.records} records are not those in the lock {lock_path}: their SHA-256 "
                f"was {before.sha256[:12]}, and is now {now.sha256[:12]}"
            )
            yield ExpectationError(cause, file=path)
    for name, before in lock.files.items():
        if name not in names:
            cause = (
                f"the lock {lock_path} has it, with {before.records} records, "
                "but it is missing from the inputs"
            )
            yield ExpectationError(cause, file=resolved_path(name, lock_path))


def field_differences(
    lock: Lock, lock_path: str, now: Mapping[str, Mapping[str, Any]], records: int
) -> Iterator[ExpectationError]:
    locked = sum(file.records for file in lock.files.values())

    def causes(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> Iterable[str]:
        # A lock of release 0.1 has no logical types, and counts NaT as present.
        predates = bool(old and new and "logical" not in old and logical_of(new))
        before, after = (
            each
            and type_text(str((not predates and logical_of(each)) or each["dtype"]), each["shape"])
            for each in (old, new)
        )
        if not (old and new):
            yield f"it is new, as {after}" if new else f"it was {before}, and is now gone"
            return
        if before != after:
            yield f"it was {before}, and is now {after}"
        if predates and "numpy" in old.get("layout", {}):
            return
        was, present = old.get("present", locked), new["present"]
        # When the count changes, so does every field's; that says nothing more.
        if was != present if records == locked else (was == locked) != (present == records):
            yield f"it was in {was} of {locked} records, and is now in {present} of {records}"

    for path in sorted({*lock.fields, *now}):
        for cause in causes(lock.fields.get(path), now.get(path)):
            yield ExpectationError(cause, file=lock_path, field=path)
