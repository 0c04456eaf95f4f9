"""What a format module provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dscli.kernel import Rows
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.source import Source
from dscli.storage.store import Output
from dscli.stream.codec import Codec
from dscli.stream.stream import Batches, Step, Stream


class OpenOptions(NamedTuple):
    """What the command line and metadata say about a file before it is opened."""

    variant: str = ""
    member: str | None = None
    schema: Type | None = None


@dataclass(frozen=True)
class FileHeader:
    """What the start of a file tells."""

    codec: Codec
    schema: Type
    variant: str = ""
    count: int | None = None
    ordered: bool = False
    is_empty: bool = False
    """It has no records and declares nothing, so it agrees with any other input."""
    first_checksum: int | None = None
    detail: Any = None
    """Whatever the format's own `read` needs."""


class ReadContext(NamedTuple):
    source: Source
    content: FileHeader
    number: int
    """The source number for the rows' origins."""
    chunk_size: int
    keep: bool
    """A pipe must keep what it reads."""


class Sink(Protocol):
    """Writes encoded rows to one file."""

    def write(self, rows: Rows) -> None: ...

    def finish(self) -> None:
        """Ends the content. The caller closes the output."""


@dataclass(frozen=True)
class Encoding:
    """How one stream becomes one format."""

    schema: Type
    convert: Step
    """From the stream's rows to what the sink takes."""
    open_sink: Callable[[Output, int | None], Sink]
    """Given the number of records that will come, if it is known."""
    variant: str = ""
    header_size: int = 0
    notes: tuple[str, ...] = ()


class Format(Protocol):
    def describe(self, source: Source, hints: OpenOptions) -> FileHeader: ...

    def read(self, reading: ReadContext) -> Batches:
        """Yields every sound record before raising an error about a later one."""

    def unsettled_encoding(self, stream: Stream, variant: str, piped: bool) -> Encoding | None:
        """For rows that can be written as they are, or a format that needs no types."""

    def target(self, variant: str) -> FormatLimits: ...

    def encoding(self, stream: Stream, schema: Type, variant: str) -> Encoding:
        """For a settled `schema`."""


class PlainSink:
    """For a format whose file is its encoded rows, end to end."""

    def __init__(self, output: Output, count: int | None) -> None:
        self._output = output

    def write(self, rows: Rows) -> None:
        self._output.write(rows.joined())

    def finish(self) -> None:
        pass
