"""Adds rows to CSV and TSV, whose stored cells stay as they are spelled."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

from dscli import kernel
from dscli.batch.batches import packed
from dscli.formats.base import Encoding
from dscli.formats.csv.declared import GUARDED
from dscli.formats.csv.writing import Summary
from dscli.kernel import Buffer
from dscli.layouts.slices import FileMetadata, FileSlice
from dscli.reading.opening import OpenFile
from dscli.runtime.errors import DscliError, TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.types import Type
from dscli.storage.base import Output
from dscli.writing.append.stored import Stored

_ANEW = "write the old and the new records to another name with concat"


class RowsOnly(Output):
    """Takes a whole table, and passes on its rows, with the stored line ends."""

    def __init__(self, output: Output, stored: Stored, header_size: int) -> None:
        self._output, self._stored, self._skip = output, stored, header_size
        self._has_quotes = bool(stored.first.header.detail.dialect.quote)

    def write(self, data: Buffer) -> None:
        """Each write is of whole rows, so every other part between quotes lies within a cell."""
        rows, self._skip = bytes(data)[self._skip :], max(0, self._skip - len(bytes(data)))
        parts = rows.split(b'"')
        if parts[1:] and not self._has_quotes:
            cause = f"its quotes are text, and a new cell needs quotes around it; {_ANEW}"
            raise TypeConflictError(cause, file=self._stored.name)
        parts[::2] = [part.replace(b"\r\n", self._stored.line_end) for part in parts[::2]]
        self._output.write(b'"'.join(parts))

    def close(self) -> None:
        self._output.close()


def with_stored_guard(stored: Stored, encoding: Encoding) -> Encoding:
    """A sidecar says for all rows whether formulas stand behind an apostrophe."""
    declared, conclude = stored.declared and stored.declared.schema, encoding.conclude
    if not declared or not encoding.schema or not conclude:
        return encoding
    if declared.hint(GUARDED) and not encoding.schema.hint(GUARDED):
        raise UsageError("its formulas are guarded, so leave out --formulas keep", file=stored.name)

    def checked(encoding: Encoding, summaries: Sequence[Summary]) -> Encoding:
        if not declared.hint(GUARDED) and any(each.guarded for each in summaries):
            cause = (
                "a new cell looks like a formula, and it has no guards; append with --formulas keep"
            )
            raise TypeConflictError(cause, file=stored.name)
        return conclude(encoding, summaries)

    return encoding._replace(conclude=checked)


def require_same_under(schema: Type, stored: Stored) -> None:
    """The new rows need a sidecar, which the stored ones would then be read by too."""
    with suppress(DscliError), translate_errors():
        declared = FileMetadata(stored.name, True, 0, schema=schema)
        if _digest(stored.opened(declared)) == _digest(stored.opened()):
            return
    cause = (
        "the new records would not read back from it as they are, and --append cannot rewrite "
        f"the stored cells; {_ANEW}. If a cell looks like a formula, --formulas keep is enough"
    )
    raise TypeConflictError(cause, file=stored.name)


def _digest(files: Sequence[OpenFile]) -> bytes:
    digest, key = sha256(), kernel.record_key([])
    for file in files:
        for rows in packed(file.read(FileSlice(file.file), BATCH_BYTES)):
            digest.update(key(rows).joined())
    return digest.digest()
