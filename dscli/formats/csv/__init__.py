"""CSV and TSV. Their modules import pyarrow, so they load only when used."""

from dscli.formats.base import (
    EncodeOptions,
    Encoding,
    FileHeader,
    Format,
    OpenOptions,
    deferred,
)
from dscli.formats.csv.options import CsvReading, CsvWriting
from dscli.schema.types import Type
from dscli.storage.source import Source
from dscli.stream.stream import Stream


class Csv(Format):
    name = "csv"
    suffixes = (".csv",)
    delimiter = ","
    unit = "line"
    read_options, write_options = CsvReading, CsvWriting
    is_text = takes_any_text = keeps_sidecar = True
    read = deferred("dscli.formats.csv.reading")

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        from dscli.formats.csv.reading import describe

        return describe(source, options, self.delimiter)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        from dscli.formats.csv.writing import encoding

        return encoding(stream, schema, options, self.delimiter)


class Tsv(Csv):
    name = "tsv"
    suffixes = (".tsv",)
    delimiter = "\t"
