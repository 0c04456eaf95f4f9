"""An output that is one file about a stream, such as a page or an index, and not its records."""

import os
from collections.abc import Iterable
from contextlib import closing

from dscli.layouts.destination import refuse_inputs, require_force
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.storage.store import store_for, write_whole
from dscli.stream.stream import Stream
from dscli.writing.stdout import open_in_place


class Document:
    """Making one checks that it may be written, so that a refusal comes before the work."""

    def __init__(
        self,
        path: str,
        stream: Stream,
        force: bool,
        unnamed: str = "the output needs the name of a file",
    ) -> None:
        self._path, self._force = path, force
        with translate_errors():
            entry = None if path == "-" else store_for(path).stat(path)
            self._in_place = path == "-" or bool(entry and entry.kind == "pipe")
            if not os.path.basename(path) or (entry and entry.kind == "folder"):
                raise UsageError(unnamed, file=path)
            if entry and not self._in_place:
                refuse_inputs(stream, [path])
                require_force([path], force)

    def write(self, content: bytes | Iterable[memoryview]) -> None:
        chunks = [content] if isinstance(content, bytes) else content
        with translate_errors():
            if self._in_place:
                with closing(open_in_place(self._path)) as output:
                    for chunk in chunks:
                        output.write(chunk)
            else:
                write_whole(self._path, chunks, replace=self._force)


def write_text(lines: Stream, path: str | None, force: bool) -> None:
    """For a stream whose rows are lines."""
    if force and path in (None, "-"):
        raise UsageError("--force needs -o")
    document = Document("-" if path is None else path, lines, force, "-o must name a file")
    if path and path != "-":  # a pipe would wait for itself
        refuse_inputs(lines, [path])
    with lines.open() as batches:
        document.write(rows.joined() for rows in batches)
