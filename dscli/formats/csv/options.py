"""The options of CSV and TSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from dscli.formats.decoding import PANEL, TextOptions
from dscli.runtime.errors import UsageError, require_count
from dscli.runtime.options import option

_option = partial(option, panel=PANEL)


@dataclass(frozen=True)
class CsvReading(TextOptions):
    delimiter: Annotated[
        str | None,
        _option("--delimiter C", "Between the cells of an input. Default: found among , ; tab |"),
    ] = None
    quote: Annotated[
        str | None, _option("--quote C", 'What encloses a cell, or none. Default: "')
    ] = None
    skip_rows: Annotated[
        int | None, _option("--skip-rows N", "The lines above the table. Default: its title.")
    ] = None
    skip_footer: Annotated[
        int | None,
        _option("--skip-footer N", "The lines below the table, such as totals, if not blank."),
    ] = None
    blank_rows: Annotated[
        str | None,
        _option("--blank-rows keep|skip", "Whether a row of empty cells is a record of nulls."),
    ] = None
    header: Annotated[
        bool | None, _option("--header/--no-header", "Whether the first row names the columns.")
    ] = None
    columns: Annotated[
        Sequence[str] | None, _option("--columns A,B", "Names, in place of any header's.")
    ] = None
    null: Annotated[
        Sequence[str] | None,
        _option("--null TEXT", "This cell is null in any column, and NA is not.", repeats=True),
    ] = None
    decimal: Annotated[
        str | None, _option("--decimal C", "The decimal mark, . or , The other groups thousands.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        assign = partial(object.__setattr__, self)
        if self.delimiter in ("tab", "\\t"):
            assign("delimiter", "\t")
        if self.columns is not None:
            names = self.columns.split(",") if isinstance(self.columns, str) else self.columns
            assign("columns", tuple(name.strip() for name in names))
            if "" in (given := self.columns or [""]) or len(set(given)) < len(given):
                raise UsageError("--columns needs names that differ, and none that is empty")
        if self.null is not None:
            assign("null", (self.null,) if isinstance(self.null, str) else tuple(self.null))
        require_count("--skip-rows", self.skip_rows)
        require_count("--skip-footer", self.skip_footer)
        if self.blank_rows not in (None, "keep", "skip"):
            raise UsageError(f"--blank-rows is keep or skip, not {self.blank_rows!r}")
        for flag, text, word in (
            ("--delimiter", self.delimiter, "tab"),
            ("--quote", self.quote, "none"),
        ):
            if text not in (None, word) and not _is_mark(str(text)):
                raise UsageError(f"{flag} is one ASCII character or {word}, not {text!r}")
        if self.delimiter == (self.quote or '"'):
            raise UsageError("the delimiter cannot also be the quote; see --quote")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal is . or , and not {self.decimal!r}")


def _is_mark(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in "\0\r\n"


@dataclass(frozen=True)
class CsvWriting:
    formulas: Annotated[
        str,
        _option(
            "--formulas guard|keep",
            "Output text that a spreadsheet would run gets a leading ', unless this is keep.",
        ),
    ] = "guard"

    def __post_init__(self) -> None:
        if self.formulas not in ("guard", "keep"):
            raise UsageError(f"--formulas is guard or keep, not {self.formulas!r}")
