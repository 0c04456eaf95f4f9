"""Arrow IPC and Parquet. Their modules import pyarrow, so they load only when used."""

from dscli.formats.base import EncodeOptions, Encoding, FileHeader, Format, OpenOptions, ReadContext
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.source import Source
from dscli.stream.stream import Batches, Stream


class Arrow(Format):
    name = "arrow"
    suffixes = (".arrow",)
    pipe_start = b"\xff\xff\xff\xff"
    magics = (b"ARROW1", pipe_start)
    keeps_loose = True

    def limits(self, variant: str) -> FormatLimits:
        return FormatLimits("Arrow")

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        from dscli.formats.arrow.ipc import describe

        return describe(source)

    def read(self, context: ReadContext) -> Batches:
        from dscli.formats.arrow.ipc import read

        return read(context)

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding | None:
        from dscli.formats.arrow.ipc import pipe_encoding

        return pipe_encoding(stream) if options.piped else None

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        from dscli.formats.arrow.ipc import encoding

        return encoding(stream, schema)


class Parquet(Format):
    name = "parquet"
    suffixes = (".parquet",)
    magics = (b"PAR1",)
    streams = False

    def limits(self, variant: str) -> FormatLimits:
        return FormatLimits("Parquet")

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        from dscli.formats.arrow.parquet import describe

        return describe(source)

    def read(self, context: ReadContext) -> Batches:
        from dscli.formats.arrow.parquet import read

        return read(context)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        from dscli.formats.arrow.parquet import encoding

        return encoding(stream, schema)
