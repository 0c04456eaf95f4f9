"""Standard output."""

import os
import re
from typing import TYPE_CHECKING

from dscli.storage.local import DescriptorOutput
from dscli.storage.pipes import widen_pipe

if TYPE_CHECKING:
    from typing_extensions import Buffer

# JSON lets these stand raw in a string, but a terminal would obey them.
_TERMINAL_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")
_FIRST_BYTES = {
    None: b"\xff\xff\xff\xff",
    "none": b"\xff\xff\xff\xff",
    "gzip": b"\x1f\x8b",
    "zlib": b"\x78",
    "zstd": b"\x28\xb5\x2f\xfd",
}


class StandardOutput(DescriptorOutput):
    _sent_ahead = 0

    def __init__(self) -> None:
        super().__init__(1, "<stdout>")
        self.is_terminal = os.isatty(1)
        widen_pipe(1)

    @classmethod
    def start_arrow_pipe(cls, compression: str | None) -> None:
        """Sends the stream's first bytes now: a producer that dies early must not look empty."""
        output = cls()
        if not output.is_terminal and compression in _FIRST_BYTES:
            output.write(_FIRST_BYTES[compression])
            cls._sent_ahead = len(_FIRST_BYTES[compression])

    def write(self, data: "Buffer") -> None:
        if skip := min(StandardOutput._sent_ahead, len(memoryview(data))):
            StandardOutput._sent_ahead -= skip
            data = memoryview(data)[skip:]
        if self.is_terminal:
            data = _TERMINAL_CONTROLS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), data)
        super().write(data)

    def close(self) -> None:
        pass
