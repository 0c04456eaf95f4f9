"""Writes one ArrayRecord file."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from dscli.batch.spool import ByteSpool
from dscli.formats.arrayrecord.library import library, path_of
from dscli.kernel import Rows
from dscli.runtime.errors import StorageError
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.storage.base import Output
from dscli.storage.local import DescriptorOutput

# Grain requires groups of one, and compressing each record alone costs more than it saves.
_OPTIONS = "group_size:1,uncompressed,max_parallelism:1"
_PAYLOAD = slice(12, -4)


class ArrayRecordSink:
    """Takes TFRecord frames. Unless the output is a plain local file, they wait in --tmp."""

    def __init__(self, settings: Settings, output: Output, count: int | None) -> None:
        self._output = output
        self._spool = None
        if isinstance(output, DescriptorOutput) and output.can_patch:
            descriptor = output.descriptor
        else:
            self._spool = ByteSpool(settings)
            descriptor = self._spool.file.fileno()
        with self._as_storage_error():
            self._writer = library().ArrayRecordWriter(path_of(descriptor), _OPTIONS)

    def write(self, rows: Rows) -> None:
        write = self._writer.write
        with self._as_storage_error():
            for frame in rows.to_list():
                write(frame[_PAYLOAD])

    def finish(self) -> None:
        with self._as_storage_error():
            self._writer.close()
        if self._spool:
            with closing(self._spool):
                self._spool.file.seek(0)
                while chunk := self._spool.file.read(BATCH_BYTES):
                    self._output.write(chunk)

    @contextmanager
    def _as_storage_error(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            where = "a temporary file; choose another folder with --tmp" if self._spool else "it"
            cause = f"cannot write {where} ({error})"
            raise StorageError(cause, file=getattr(self._output, "name", None)) from None
