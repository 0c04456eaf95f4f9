"""Standard output, and other outputs that cannot be taken back."""

import os
import re
from contextlib import suppress

from dscli.formats.registry import parse_format
from dscli.kernel import Buffer
from dscli.runtime.errors import DscliError
from dscli.storage.compression import MAGICS
from dscli.storage.local import DescriptorOutput
from dscli.storage.pipes import widen_pipe

# Text, and for most of them JSON, lets these stand raw, but a terminal would obey them.
_TERMINAL_CONTROLS = (
    rb"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|"
    rb"\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]"
)


class StandardOutput(DescriptorOutput):
    _sent_ahead = 0

    def __init__(self, *, is_styled: bool = False) -> None:
        """A styled report has made its users' text printable, and its own escapes must pass."""
        super().__init__(1, "<stdout>")
        self._is_styled = is_styled
        self.is_terminal = os.isatty(1)
        widen_pipe(1)

    def write(self, data: Buffer) -> None:
        if skip := min(StandardOutput._sent_ahead, len(memoryview(data))):
            StandardOutput._sent_ahead -= skip
            data = memoryview(data)[skip:]
        if self.is_terminal and not self._is_styled:
            data = re.sub(
                _TERMINAL_CONTROLS, lambda found: b"\\u%04x" % ord(found[0].decode()), data
            )
        super().write(data)

    def close(self) -> None:
        pass


def open_in_place(path: str) -> DescriptorOutput:
    """Stdout, a device or a named pipe."""
    if path in ("", "-"):
        return StandardOutput()
    return DescriptorOutput(os.open(path, os.O_WRONLY), path)


def announce(to: str | None, compress: str | None) -> None:
    """Sends a pipe's first bytes now, if they are known: an early death must not look empty."""
    with suppress(DscliError, OSError):  # the write itself will meet these again
        start = parse_format(to, "--to")[0].pipe_start if to else b""
        if start and compress not in (None, "none"):
            start = MAGICS.get(str(compress), b"")
        if start and not (output := StandardOutput()).is_terminal:
            output.write(start)
            StandardOutput._sent_ahead = len(start)
