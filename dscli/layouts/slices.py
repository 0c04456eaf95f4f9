"""What a layout finds: files, what is declared about them, and slices of their records."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.formats.base import FileHeader, Format
from dscli.nodes.inputs import DatasetMetadata
from dscli.runtime.errors import ExpectationError
from dscli.runtime.origins import sidecar_advice
from dscli.schema.types import Type
from dscli.storage.base import Entry

_DIGITS = re.compile(r"([0-9]+)")


@dataclass(frozen=True, eq=False)
class FileMetadata:
    """What a layout's metadata says about one file."""

    by: str
    """The path of that metadata."""
    is_sidecar: bool
    count: int
    ordered: bool = False
    variant: str = ""
    schema: Type | None = None
    first_checksum: int | None = None
    dataset: DatasetMetadata | None = None

    def require_count(self, file: str, found: int, damaged: int = 0, advice: str = "") -> None:
        """Each `damaged` place may have held a record."""
        if self.count not in (found, found + damaged):
            holds = f"it holds {found}{' sound' * bool(damaged)} records"
            raise self.misfit(file, f"{holds}, but {self.count} are declared", advice)

    def misfit(self, file: str, problem: str, advice: str = "") -> ExpectationError:
        whose = f": {sidecar_advice(self.by)}" if self.is_sidecar else f" in {self.by}{advice}"
        return ExpectationError(problem + whose, file=file)


class DataFile(NamedTuple):
    entry: Entry
    name: str | None = None
    """From NAME=INPUT."""
    member: str | None = None
    declared: FileMetadata | None = None
    format: Format | None = None
    """Given by a layout that knows how to read the file, so that it is not detected."""
    add_columns: Callable[[FileHeader, Mapping[str, Type]], FileHeader] | None = None
    """Gives its records more fields, in the codec and the type. It is told of their casts."""


class FileSlice(NamedTuple):
    file: DataFile
    skip: int = 0
    take: int | None = None
    """None is everything, in a file whose count is not declared."""

    @property
    def filename(self) -> str:
        return self.file.entry.path

    @property
    def ends_early(self) -> bool:
        declared = self.file.declared
        return bool(declared and self.take is not None and self.skip + self.take < declared.count)


def natural_key(path: str) -> tuple[list[Any], str]:
    """Puts s2 before s10."""
    parts: list[Any] = _DIGITS.split(path)
    parts[1::2] = map(int, parts[1::2])
    return parts, path


def in_natural_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: natural_key(entry.path))
