"""CSV and TSV. Their modules import pyarrow, so they load only when used."""

from dscli.formats.base import EncodeOptions, Encoding, FileHeader, Format, OpenOptions, deferred
from dscli.formats.csv.options import CsvReading, CsvWriting
from dscli.nodes.stream import Stream
from dscli.schema.types import Type
from dscli.storage.source import Source


class Csv(Format):
    name = "csv"
    suffixes = (".csv",)
    delimiter = ","
    unit = "line"
    read_options, write_options = CsvReading, CsvWriting
    is_text = takes_any_text = keeps_sidecar = columnar = is_surveyed = True
    read = pieces = deferred("dscli.formats.csv.reading")

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        from dscli.formats.csv.reading import describe

        return describe(source, options, self.delimiter)

    def foreign_form(self, header: FileHeader) -> str | None:
        encoding, dialect = header.detail.encoding, header.detail.dialect
        if dialect.unnamed and header.survey:  # only its cells tell whether that is a column
            header = header.survey([header], False)[0]
        forms = {
            f"in {encoding.upper()}": not encoding.startswith("utf-8"),
            f"separated by {dialect.delimiter!r}": dialect.delimiter != self.delimiter,
            "a table without a header": dialect.names and not dialect.skip,
            "padded with spaces": dialect.trims,
            "a table with a delimiter at each line's end": header.detail.dropped,
            "a table under a title": dialect.skip > 1 + "".join(dialect.names).count("\n"),
        }
        return next((form for form, applies in forms.items() if applies), None)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        from dscli.formats.csv.writing import encoding

        return encoding(stream, schema, options, self.delimiter)


class Tsv(Csv):
    name = "tsv"
    suffixes = (".tsv",)
    delimiter = "\t"
