"""An output that is one small file about a stream, not its records."""

import os

from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.storage.local import DescriptorOutput
from dscli.storage.store import store_for
from dscli.stream.stream import Stream
from dscli.writing.destination import refuse_inputs
from dscli.writing.stdout import StandardOutput


class Document:
    """Making one checks that it may be written, so that a refusal comes before the work."""

    def __init__(self, path: str, stream: Stream, force: bool) -> None:
        self._path = path
        with translate_errors():
            entry = None if path == "-" else store_for(path).stat(path)
            self._is_pipe = bool(entry and entry.kind == "pipe")
            if not os.path.basename(path) or (entry and entry.kind == "folder"):
                raise UsageError("the output needs the name of a file", file=path)
            if entry and not self._is_pipe:
                refuse_inputs(stream, [path])
                if not force:
                    raise UsageError("the output exists; --force replaces it", file=path)

    def write(self, content: bytes) -> None:
        with translate_errors():
            if self._path == "-":
                StandardOutput().write(content)
            elif self._is_pipe:
                with open(self._path, "wb") as pipe:
                    DescriptorOutput(pipe.fileno(), self._path).write(content)
            else:
                self._write_whole(content)

    def _write_whole(self, content: bytes) -> None:
        transaction = store_for(self._path).begin()
        try:
            output = transaction.create(self._path)
            output.write(content)
            output.close()
            transaction.commit({self._path: output}, [], {})
        finally:
            transaction.abort()
