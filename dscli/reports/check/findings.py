"""What `check` found."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dscli.runtime.errors import DscliError
from dscli.runtime.text import counted

if TYPE_CHECKING:
    from dscli.reports.statistics.drift import FieldDrift

LISTED = 100
"""Faults of one kind in one file beyond this many are only counted."""

_GRAVEST_FIRST = (3, 5, 4, 1)


class Findings:
    """Faults, in bounded memory."""

    def __init__(self) -> None:
        self.listed: list[DscliError] = []
        self._counts: Counter[tuple[str | None, type[DscliError]]] = Counter()

    def add(self, error: DscliError) -> None:
        self._counts[error.file, type(error)] += 1
        if self._counts[error.file, type(error)] <= LISTED:
            self.listed.append(error.with_traceback(None))

    def extend(self, errors: Iterable[DscliError]) -> None:
        for error in errors:
            self.add(error)

    def absorb(self, later: "Findings") -> None:
        self.extend(later.listed)
        self._counts += later._counts - Counter((each.file, type(each)) for each in later.listed)

    def add_unlisted(self, file: str, kind: type[DscliError], count: int) -> None:
        self._counts[file, kind] += count

    def room(self, file: str, kind: type[DscliError]) -> int:
        return max(0, LISTED - self._counts[file, kind])

    def __len__(self) -> int:
        return sum(self._counts.values())

    def errors(self) -> list[DscliError]:
        rest = [
            kind(f"and {count - LISTED} more faults with exit code {kind.exit_code}", file=file)
            for (file, kind), count in self._counts.items()
            if count > LISTED
        ]
        return self.listed + rest


class CheckedFile(NamedTuple):
    path: str
    records: int
    """The sound ones."""


@dataclass(frozen=True)
class CheckReport:
    records: int
    files: list[CheckedFile]
    faults: list[DscliError]
    """File by file. Each is the error that a command would have stopped at."""
    fault_count: int
    """With those too many to list."""
    lock_written: str | None = None
    drift: "list[FieldDrift] | None" = None
    """Every comparison with the statistics, if there were any to compare with."""

    @property
    def ok(self) -> bool:
        return not self.faults

    @property
    def gravest(self) -> type[DscliError] | None:
        kinds = [type(fault) for fault in self.faults]
        return min(kinds, key=lambda kind: _GRAVEST_FIRST.index(kind.exit_code), default=None)

    @property
    def exit_code(self) -> int:
        return self.gravest.exit_code if self.gravest else 0

    def summary(self) -> str:
        read = f"{counted(self.records, 'record')} in {counted(len(self.files), 'file')}"
        return (
            f"ok: {read}"
            if self.ok
            else f"check found {counted(self.fault_count, 'fault')}; it read {read}"
        )

    def raise_for_faults(self) -> None:
        """Raises the error of the gravest fault's class, listing them all."""
        if self.gravest:
            raise self.gravest("\n".join([self.summary(), *map(str, self.faults)]))

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "exit_code": self.exit_code,
            "records": self.records,
            "files": [file._asdict() for file in self.files],
            "fault_count": self.fault_count,
            "faults": [
                {
                    "exit_code": fault.exit_code,
                    "file": fault.file,
                    "place": fault.place,
                    "field": fault.field,
                    "cause": fault.cause,
                }
                for fault in self.faults
            ],
            **({} if self.drift is None else {"drift": [each.to_json() for each in self.drift]}),
        }
