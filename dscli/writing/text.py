"""Writes a stream whose rows are lines of text, such as an index."""

import os
from contextlib import closing

from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.storage.local import DescriptorOutput
from dscli.storage.store import Output, store_for
from dscli.stream.stream import Stream
from dscli.writing.destination import refuse_inputs
from dscli.writing.stdout import StandardOutput


def write_text(lines: Stream, path: str | None, force: bool) -> None:
    """A file is whole or absent."""

    def copy_to(output: Output) -> None:
        with lines.open() as batches:
            for rows in batches:
                output.write(rows.joined())

    with translate_errors():
        if path is None or path == "-":
            if force:
                raise UsageError("--force needs -o")
            return copy_to(StandardOutput())
        entry = store_for(path).stat(path)
        if not os.path.basename(path) or (entry and entry.kind == "folder"):
            raise UsageError("-o must name a file", file=path)
        refuse_inputs(lines, [path])
        if entry and entry.kind == "pipe":
            with closing(DescriptorOutput(os.open(path, os.O_WRONLY), path)) as device:
                return copy_to(device)
        if entry and not force:
            raise UsageError("the output exists; --force replaces it", file=path)
        transaction = store_for(path).begin()
        try:
            output = transaction.create(path)
            copy_to(output)
            output.close()
            transaction.commit({path: output}, (), {})
        finally:
            transaction.abort()
