"""The small file beside an output that holds what its format cannot."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.formats.registry import FORMATS
from dscli.runtime.errors import MALFORMED, DataError
from dscli.runtime.versions import require_readable
from dscli.schema.paths import require_utf8_names
from dscli.schema.types import Type
from dscli.storage.base import Entry
from dscli.storage.shard_names import parse_shard
from dscli.storage.store import read_whole, store_for

FORMAT_VERSION = 1
_SUFFIX = ".dscli.json"


class FileRecord(NamedTuple):
    records: int
    first_checksum: int | None


@dataclass(frozen=True)
class Sidecar:
    files: Mapping[str, FileRecord]
    """By base name."""
    ordered: bool
    variant: str = ""
    schema: Type | None = None

    def to_bytes(self) -> bytes:
        plain = {
            "format_version": FORMAT_VERSION,
            "ordered": self.ordered,
            "message": self.variant or None,
            "schema": self.schema and self.schema.to_json(),
            "files": [{"name": name, **file._asdict()} for name, file in self.files.items()],
        }
        return json.dumps(plain, indent=1).encode() + b"\n"


def is_sidecar(path: str) -> bool:
    return path.endswith(_SUFFIX) and os.path.basename(path).startswith("_")


def sidecar_path(data_path: str) -> str:
    """Dots become tildes, so that globs such as *.tfrecord* never match it."""
    folder, name = os.path.split(data_path)
    if shard := parse_shard(name):
        name = f"{shard.set_name}@{shard.total}"
    return os.path.join(folder, f"_{name.replace('.', '~')}{_SUFFIX}")


def _file_record(plain: Any) -> FileRecord:
    records = plain["records"]
    if type(records) is not int or not 0 <= records < 2**63:
        raise ValueError(f"bad count {records!r}")
    return FileRecord(records, plain["first_checksum"])


def sidecar_entry(path: str) -> Entry | None:
    """Beside a file with a very long name, there can be none."""
    return store_for(path).stat(path) if len(os.fsencode(os.path.basename(path))) < 256 else None


def load_sidecar(path: str) -> Sidecar | None:
    if not (entry := sidecar_entry(path)):
        return None
    with parsed_sidecar(entry, FORMAT_VERSION) as plain:
        variants = (
            name for each in FORMATS.values() if each.keeps_sidecar for name in each.variants
        )
        if plain["message"] not in (None, *variants):
            raise ValueError(f"unknown message {plain['message']!r}")
        files = {str(file["name"]): _file_record(file) for file in plain["files"]}
        schema = Type.from_json(plain["schema"]) if plain["schema"] else None
        if schema:
            require_utf8_names(schema)
        return Sidecar(files, bool(plain["ordered"]), plain["message"] or "", schema)


@contextmanager
def parsed_sidecar(entry: Entry, newest: int) -> Iterator[Any]:
    """The JSON of any layout's sidecar. What goes wrong in the block is taken for damage."""
    try:
        plain = json.loads(read_whole(entry))
        require_readable(plain, newest, "the sidecar", entry.path, ", or use --no-sidecar")
        yield plain
    except MALFORMED as error:
        cause = f"the sidecar is damaged ({error!r}); --no-sidecar reads the data without it"
        raise DataError(cause, file=entry.path) from None
