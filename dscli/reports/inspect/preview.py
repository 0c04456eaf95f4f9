"""A dataset as a notebook shows it: a short table of its first records."""

from html import escape
from typing import NamedTuple

from dscli.kernel import abridge, to_python
from dscli.nodes.stream import Stream
from dscli.reports.inspect.text import preview
from dscli.runtime.errors import DscliError
from dscli.runtime.origins import translate_errors
from dscli.runtime.text import printable, shortened
from dscli.schema.conversions import as_iso_text
from dscli.schema.types import BARE_NAME

_RECORDS, _FIELDS, _ITEMS, _WIDTH = 5, 20, 3, 40


class Preview(NamedTuple):
    title: str
    rows: list[list[str]]
    """The names of the fields, and then the cells of each record."""

    def to_text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows)
        return "\n".join([self.title, *lines])

    def to_html(self) -> str:
        rows = (
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th", *["td"] * _RECORDS], self.rows, strict=False)
        )
        # Those classes keep a notebook from reading text between dollars as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<p>{escape(self.title)}</p><table>{''.join(rows)}</table></div>"


def preview_of(stream: Stream, title: str) -> Preview:
    """A pipe keeps what is read for it."""
    values = []
    try:
        with translate_errors():
            for rows in stream.values().head(_RECORDS):
                values += to_python(abridge(_ITEMS + 1, 2000)(as_iso_text(stream.schema)(rows)))
    except DscliError as error:
        title += f" {printable(str(error))}"
    records = [each if isinstance(each, dict) else {BARE_NAME: each} for each in values]
    names = list(dict.fromkeys(name for record in records for name in record))
    shown, more = names[:_FIELDS], ["…"] * (len(names) > _FIELDS)
    cells = (
        [
            shortened(preview(each[name], _WIDTH - 2, _ITEMS), _WIDTH) if name in each else ""
            for name in shown
        ]
        + more
        for each in records
    )
    heading = [shortened(printable(name), _WIDTH) for name in shown] + more
    return Preview(title, [heading, *cells] if names else [])
