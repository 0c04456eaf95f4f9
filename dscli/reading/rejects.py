"""Sets aside the records that do not decode, where a run goes on after faults."""

from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.kernel import Converter, Fault, Origin, Rows
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import explain


class Reject(NamedTuple):
    """A record that does not convert."""

    code: int
    message: str
    field: str
    origin: Origin
    size: int

    def error(self) -> DscliError:
        return explain(Fault(self.code, self.message, self.field, self.origin, PAUSE))


def sift(rows: Rows, convert: Converter, *, keep_rows: bool = False) -> tuple[Rows, list[Reject]]:
    """The rows that convert (as they were, with `keep_rows`), and those that do not."""
    sound, rejects = kernel.sift(rows, convert, keep_rows)
    return sound, list(map(Reject._make, rejects))
