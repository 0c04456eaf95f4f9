"""What `check` found."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.reports.statistics.drift import FieldDrift
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.text import counted, printable

LISTED = 100
"""Faults of one kind in one file beyond this many are only counted."""

_GRAVEST_FIRST = (3, 5, 4, 1)

Cause = tuple[type[DscliError], str]
_Counts = Counter[tuple[str | None, type[DscliError]]]


class Repeated(NamedTuple):
    first: DscliError
    by_file: Counter[str | None]

    def error(self) -> DscliError:
        first, total = self.first, self.by_file.total()
        if total == 1:
            return first
        files = f", in {len(self.by_file)} files" * (len(self.by_file) > 1)
        cause = f"{first.cause} (the first of {total} faults in this field{files})"
        return type(first)(cause, file=first.file, place=first.place, field=first.field)


def _cause_of(error: DscliError) -> Cause | None:
    """Records that misfit in one field have one cause. Damage has one at each place."""
    is_misfit = error.field and error.place and error.exit_code != DataError.exit_code
    return (type(error), error.field or "") if is_misfit else None


class Findings:
    """Faults, in bounded memory."""

    def __init__(self) -> None:
        self.listed: list[DscliError] = []
        self._counts: _Counts = Counter()
        self._repeats: dict[Cause, Repeated] = {}

    def add(self, error: DscliError) -> None:
        self._list(error)
        if cause := _cause_of(error):
            self._repeat(cause, Repeated(error.with_traceback(None), Counter([error.file])))

    def _repeat(self, cause: Cause, more: Repeated) -> None:
        if cause in self._repeats:
            self._repeats[cause].by_file.update(more.by_file)
        elif len(self._repeats) < LISTED:
            self._repeats[cause] = Repeated(more.first, more.by_file.copy())

    def _list(self, error: DscliError) -> None:
        self._counts[error.file, type(error)] += 1
        if self._counts[error.file, type(error)] <= LISTED:
            self.listed.append(error.with_traceback(None))

    def extend(self, errors: Iterable[DscliError]) -> None:
        for error in errors:
            self.add(error)

    def absorb(self, later: "Findings") -> None:
        for error in later.listed:
            self._list(error)
        for cause, repeated in later._repeats.items():
            self._repeat(cause, repeated)
        self._counts += later._counts - Counter((each.file, type(each)) for each in later.listed)

    def add_unlisted(self, file: str, kind: type[DscliError], count: int) -> None:
        self._counts[file, kind] += count

    def room(self, file: str, kind: type[DscliError]) -> int:
        return max(0, LISTED - self._counts[file, kind])

    def __len__(self) -> int:
        return sum(self._counts.values())

    def errors(self) -> list[DscliError]:
        return self._with_rest(self.listed, self._counts)

    def summarized(self) -> list[DscliError]:
        """As `errors`, but one for each cause."""
        single = [error for error in self.listed if _cause_of(error) not in self._repeats]
        counts = self._counts.copy()
        for (kind, _), repeated in self._repeats.items():
            counts.subtract({(file, kind): count for file, count in repeated.by_file.items()})
        return [*map(Repeated.error, self._repeats.values()), *self._with_rest(single, counts)]

    @staticmethod
    def _with_rest(listed: list[DscliError], counts: _Counts) -> list[DscliError]:
        unlisted = counts - Counter((each.file, type(each)) for each in listed)
        return listed + [
            kind(f"and {count} more faults with exit code {kind.exit_code}", file=file)
            for (file, kind), count in unlisted.items()
        ]


class CheckedFile(NamedTuple):
    path: str
    records: int
    """The sound ones."""


@dataclass(frozen=True)
class CheckReport:
    """What `check` found. Printed, it is what the command says."""

    records: int
    files: list[CheckedFile]
    faults: list[DscliError]
    """File by file. Each is the error that a command would have stopped at."""
    fault_count: int
    """With those too many to list."""
    lock_written: str | None = None
    drift: list[FieldDrift] | None = None
    """Every comparison with the statistics, if there were any to compare with."""
    causes: Sequence[DscliError] = ()
    """The faults to show to a person: those of one field are one, with their count."""

    @property
    def ok(self) -> bool:
        """There is no fault."""
        return not self.faults

    @property
    def gravest(self) -> type[DscliError] | None:
        kinds = [type(fault) for fault in self.faults]
        return min(kinds, key=lambda kind: _GRAVEST_FIRST.index(kind.exit_code), default=None)

    @property
    def exit_code(self) -> int:
        """The command's: that of the gravest fault, or 0."""
        return self.gravest.exit_code if self.gravest else 0

    def __repr__(self) -> str:
        return "\n".join(map(printable, [*map(str, self.causes), self.summary()]))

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
            raise self.gravest("\n".join([self.summary(), *map(str, self.causes)]))

    def to_json(self) -> dict[str, Any]:
        """As `dscli check --json` prints it."""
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
