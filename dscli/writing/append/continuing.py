"""Puts new records after a stored file's bytes, which stay as they are."""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import IO, Any

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.batch.spool import ByteSpool
from dscli.batch.steps import Step
from dscli.formats.base import Encoding, Sink
from dscli.kernel import Buffer, Fault, Rows
from dscli.runtime.settings import BATCH_BYTES
from dscli.storage.base import Output
from dscli.storage.seekable import OutputFile
from dscli.writing.append.stored import Stored, reading


def continued(stored: Stored, encoding: Encoding) -> Encoding:
    """The encoding for the records that are added to this one part."""
    if stored.is_set:
        return _numbered_on(encoding, (stored.stream and stored.stream.count) or 0, PAUSE)
    match stored.format.name:
        case "webdataset":
            return _after_members(stored, encoding)
        case "megatron":
            from dscli.writing.append.megatron import MergingSink

            return encoding._replace(open_sink=partial(MergingSink, stored, encoding))
        case "parquet" | "arrow" if not stored.is_rewritten:
            from dscli.writing.append.arrow import refit

            return _refitted(stored, encoding, refit)
        case "npy":
            _require_plain(stored, stored.first.header.detail)
        case "npz":
            _require_plain(stored, *stored.first.header.detail.values())
            return _refitted(stored, encoding, _zip_as_stored)
    return encoding if stored.is_rewritten else _after_bytes(stored, encoding)


def _after_bytes(stored: Stored, encoding: Encoding) -> Encoding:
    def open_sink(output: Output, count: int | None) -> Sink:
        with reading(stored):
            if not stored.grows:
                stored.copy_to(output)
            output.write(stored.line_end * stored.ends_midline)
        if stored.is_table:
            from dscli.writing.append.tables import RowsOnly

            output = RowsOnly(output, stored, encoding.header_size)
        return encoding.open_sink(output, count)

    return encoding._replace(open_sink=open_sink)


def _after_members(stored: Stored, encoding: Encoding) -> Encoding:
    """The new members take the place of the zeros that end the tar."""
    scanner, last = kernel.TarScanner(0, stored.settings.max_record_size), PAUSE
    with reading(stored):
        for chunk in stored.first.source.chunks():
            last = scanner.feed(chunk) or last
        last = scanner.feed(b"", True) or last
    _, records, end = scanner.origin

    def open_sink(output: Output, count: int | None) -> Sink:
        with reading(stored):
            stored.copy_to(output, end)
        return encoding.open_sink(output, count)

    return _numbered_on(encoding, records, last[len(last) - 1 :])._replace(open_sink=open_sink)


def _numbered_on(encoding: Encoding, records: int, last: Rows) -> Encoding:
    """The framer sees the `last` stored record, so that the next cannot take its key."""
    if not (open_framer := encoding.open_framer):
        return encoding

    def following(first: int) -> Step:
        frame = open_framer(first + records - len(last))
        with suppress(Fault):  # then no new record may have such a key either
            frame(last)
        return frame

    return encoding._replace(open_framer=following)


Refit = Callable[[Stored, IO[bytes], Output], None]


def _refitted(stored: Stored, encoding: Encoding, refit: Refit) -> Encoding:
    return encoding._replace(open_sink=partial(_RefittingSink, stored, encoding, refit))


class _Spooled(Output):
    def __init__(self, spool: ByteSpool) -> None:
        self._spool = spool

    def write(self, data: Buffer) -> None:
        self._spool.append(data)

    def close(self) -> None:
        pass


class _RefittingSink:
    """The format writes its usual file to --tmp, and `refit` gives that the stored one's form."""

    def __init__(
        self, stored: Stored, encoding: Encoding, refit: Refit, output: Output, count: int | None
    ) -> None:
        self._stored, self._refit, self._output = stored, refit, output
        self._spool = ByteSpool(stored.settings)
        self._sink = encoding.open_sink(_Spooled(self._spool), count)

    def write(self, rows: Rows) -> None:
        self._sink.write(rows)

    def finish(self) -> Sequence[Iterable[bytes]] | None:
        self._sink.finish()
        with closing(self._spool), reading(self._stored):
            self._spool.file.seek(0)
            self._refit(self._stored, self._spool.file, self._output)
        return None


def _require_plain(stored: Stored, *arrays: Any) -> None:
    for array in arrays:
        if not array.shape:
            raise stored.cannot_keep("the shape of an array that has no rows")
        if any(field[2:] for field in (array.dtype.fields or {}).values()):
            raise stored.cannot_keep("the titles of its fields")


def _zip_as_stored(stored: Stored, written: IO[bytes], output: Output) -> None:
    """Each member keeps its name and its compression, and the archive its comment."""
    with (
        stored.first.source.open() as file,
        zipfile.ZipFile(file) as old,
        zipfile.ZipFile(written) as new,
        zipfile.ZipFile(OutputFile(output), "w") as archive,
    ):
        archive.comment = old.comment
        for before in old.infolist():
            info = zipfile.ZipInfo(before.filename)
            info.compress_type, info.comment = before.compress_type, before.comment
            with archive.open(info, "w", force_zip64=True) as member:
                if not before.is_dir():
                    with new.open(f"{before.filename.removesuffix('.npy')}.npy") as source:
                        shutil.copyfileobj(source, member, BATCH_BYTES)
