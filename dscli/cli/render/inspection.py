"""Draws an inspection on a terminal.

The lines are laid out here, because rich's Table takes seconds over thousands of rows.
"""

import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.style import Style

from dscli.reports.inspect import text as wording
from dscli.reports.inspect.report import Inspection
from dscli.reports.inspect.summaries import FieldSummary
from dscli.reports.inspect.text import Bar, Fact, plural, printable

Line: TypeAlias = list[tuple[str, str]]
"""Runs of text, each with its tone."""

_STYLES = {
    "data": Style(color="green"),
    "quiet": Style(dim=True),
    "alarm": Style(color="yellow", bold=True),
    "name": Style(bold=True),
    "type": Style(color="cyan"),
    "chart": Style(color="blue"),
}
_LEVELS = " ▁▂▃▄▅▆▇█"
_SEPARATOR = " · "
_GAP = "  "
_CHART_WIDTH = 12
_WIDEST = 120
_NARROWEST = 40
_ROOMY_FIELDS = 40
"""With more fields than this, each gets one line."""
_SCREEN_FIELDS = 200
_LISTED_FILES = 8
_RECORD_LINES = 3


def drawn(inspection: Inspection) -> str:
    """The text for stdout, at its width and in the colours that it allows."""
    console = Console()
    width = max(_NARROWEST, min(console.width, _WIDEST))
    sections = [
        _heading(inspection, width),
        _fields(inspection, width, _SCREEN_FIELDS if console.is_terminal else None),
        _splits(inspection, width),
        _files(inspection, width),
        _records(inspection, width),
    ]
    lines = [line for section in map(list, sections) if section for line in ([], *section)][1:]
    styles = _STYLES if console.color_system and not os.environ.get("NO_COLOR") else {}
    return "\n".join(_styled(line, styles) for line in lines)


def _styled(line: Line, styles: Mapping[str, Style]) -> str:
    while line and not line[-1][0].strip():
        line.pop()
    runs = [*line[:-1], *((text.rstrip(), tone) for text, tone in line[-1:])]
    return "".join(styles[tone].render(text) if tone in styles else text for text, tone in runs)


def _cropped(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def _cropped_start(text: str, width: int) -> str:
    """For paths, whose ends tell them apart."""
    return _cropped(text[::-1], width)[::-1]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _length(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def _flowed(facts: Iterable[Fact], width: int, later_width: int | None = None) -> list[Line]:
    """As many whole facts to a line as fit."""
    lines: list[Line] = []
    used = 0
    for text, tone in facts:
        size = cell_len(text)
        if lines and used + len(_SEPARATOR) + size <= width:
            lines[-1] += [(_SEPARATOR, "quiet"), (text, tone)]
            used += len(_SEPARATOR) + size
        else:
            width = later_width if lines and later_width else width
            lines.append([(_cropped(text, width), tone)])
            used = size
    return lines


def _heading(inspection: Inspection, width: int) -> Iterator[Line]:
    yield [(_cropped_start(wording.title(inspection), width), "name")]
    yield from _flowed(map(Fact, wording.overview(inspection)), width)
    yield from ([(text, "quiet")] for text in textwrap.wrap(wording.coverage(inspection), width))


def _sparkline(amounts: Sequence[float], width: int) -> str:
    """Neighbours are averaged to fit. Only nothing at all is drawn as nothing."""
    step = -(-len(amounts) // width)
    runs = (amounts[at : at + step] for at in range(0, len(amounts), step))
    heights = [sum(run) / len(run) for run in runs]
    tallest = max(heights) or 1
    levels = (max(1, round(7 * height / tallest)) if height else 0 for height in heights)
    return "".join(_LEVELS[level] * min(3, width // len(heights)) for level in levels)


class _Columns(NamedTuple):
    name: int
    type: int
    present: int
    values: int
    chart: int

    @property
    def indent(self) -> int:
        return self.name + self.type + self.present + 3 * len(_GAP)


def _columns(fields: Sequence[FieldSummary], width: int) -> _Columns:
    def fitting(texts: Iterable[str], least: int, most: int) -> int:
        return max([least, *(size for size in map(cell_len, texts) if size <= most)])

    name = fitting((printable(summary.field.path) for summary in fields), 5, width // 4)
    kind = fitting(map(wording.type_name, fields), 6, width // 5)
    present = len("present")
    rest = width - name - kind - present - 3 * len(_GAP)
    has_charts = rest >= 2.5 * _CHART_WIDTH and any(summary.histograms for summary in fields)
    chart = _CHART_WIDTH if has_charts else 0
    return _Columns(name, kind, present, rest - chart - (len(_GAP) if chart else 0), chart)


def _fields(inspection: Inspection, width: int, most: int | None) -> Iterator[Line]:
    fields = inspection.fields[:most]
    if not fields:
        return
    columns = _columns(fields, width)
    titles = zip(("field", "type", "present", "values", "histogram"), columns, strict=True)
    yield [(_GAP.join(title.ljust(size) for title, size in titles if size), "name")]
    yield [("─" * width, "quiet")]
    for summary in fields:
        yield from _field(summary, inspection.read, columns, width, len(fields) <= _ROOMY_FIELDS)
    if hidden := len(inspection.fields) - len(fields):
        hint = (
            f"… and {plural(hidden, 'more field')}: choose with --fields, or pipe this to a pager"
        )
        yield from ([(text, "quiet")] for text in textwrap.wrap(hint, width))


def _field(
    summary: FieldSummary, read: int, columns: _Columns, width: int, roomy: bool
) -> Iterator[Line]:
    name, kind = printable(summary.field.path), wording.type_name(summary)
    room = width - columns.indent
    figures = list(wording.facts(summary))
    samples = list(wording.sample_facts(summary, max(8, room - 12), most=3))
    facts = figures + samples
    chart = ""
    if columns.chart and summary.histograms and not _is_few_texts(summary):
        chart = _sparkline(summary.histograms[0].counts, columns.chart)
    first_room = columns.values if chart else room
    lines = _flowed(facts, first_room, room) or [[]]
    if roomy and len(lines) > 1 and figures:
        lines = _flowed(figures, first_room, room) + _flowed(samples, room)
    elif not roomy:
        shown = len(lines[0][::2])
        lines[1:] = _flowed((fact for fact in facts[shown:] if fact.tone == "alarm"), room)

    # What is too long for its column is not cut short, but gets a line of its own.
    both = columns.name + len(_GAP) + columns.type
    start = [(_padded(name, columns.name) + _GAP, "name"), (_padded(kind, columns.type), "type")]
    if _length(start) > both:
        if cell_len(name) > columns.name:
            yield [(_cropped_start(name, width), "name")]
            start[0] = (" " * (columns.name + len(_GAP)), "plain")
        if _length(start) > both:
            yield [start[0], (_cropped(kind, width - _length(start[:1])), "type")]
            start = [(" " * both, "plain")]
    present = (
        wording.share(summary.field.present, read).rjust(columns.present)
        if read
        else " " * columns.present
    )
    yield [
        *start,
        (_GAP + present + _GAP, "quiet" if summary.field.present == read else "alarm"),
        *lines[0],
        (" " * (columns.values - _length(lines[0])) + _GAP, "plain"),
        (chart, "chart"),
    ]
    yield from ([(" " * columns.indent, "plain"), *line] for line in lines[1:])


def _is_few_texts(summary: FieldSummary) -> bool:
    """The lengths of a few labels are not worth a chart."""
    return summary.histograms[0].of == "bytes" and wording.is_categorical(summary)


def _bars(bars: Sequence[Bar], width: int) -> Iterator[Line]:
    digits = max(len(text) for _, _, text in bars)
    name_width = min(max(cell_len(name) for name, _, _ in bars), width - digits - 16)
    room = min(24, width - name_width - digits - 3 * len(_GAP))
    longest = max(amount for _, amount, _ in bars) or 1
    for name, amount, text in bars:
        label = (
            _GAP + _padded(_cropped_start(name, name_width), name_width) + _GAP + text.rjust(digits)
        )
        yield [
            (label + _GAP, "plain"),
            ("▆" * max(amount > 0, round(room * amount / longest)), "chart"),
        ]


def _titled(title: str, facts: Iterable[Fact], width: int) -> Iterator[Line]:
    for line in _flowed(facts, width - len(title) - len(_GAP)):
        yield [(title + _GAP, "name"), *line]
        title = " " * len(title)


def _splits(inspection: Inspection, width: int) -> Iterator[Line]:
    if inspection.tfds and inspection.tfds.splits:
        yield [("splits", "name")]
        yield from _bars(wording.split_bars(inspection.tfds), width)


def _files(inspection: Inspection, width: int) -> Iterator[Line]:
    names = wording.file_names(inspection.files)
    balance = wording.balance(inspection.files)
    if not balance:
        if len(names) > 1:
            yield from _titled("files", map(Fact, names[:_LISTED_FILES]), width)
        return
    yield from _titled("files", wording.balance_facts(inspection, balance), width)
    bars = balance.bars(inspection.files)
    if len(bars) > _LISTED_FILES:
        yield [(_GAP + _sparkline(balance.amounts, width - len(_GAP)), "chart")]
        ends = (min(bars, key=lambda bar: bar[1]), max(reversed(bars), key=lambda bar: bar[1]))
        bars = list(ends)
    yield from _bars(bars, width)


def _records(inspection: Inspection, width: int) -> Iterator[Line]:
    if inspection.survey.first:
        yield [("first records", "name")]
    for position, row in enumerate(inspection.survey.first):
        words = wording.preview(inspection.abridged(row), 32).replace(", ", ",\n").split("\n")
        room = width - 5
        lines = [words[0]]
        for word in words[1:]:
            if cell_len(lines[-1]) + 1 + cell_len(word) <= room or len(lines) == _RECORD_LINES:
                lines[-1] += " " + word
            else:
                lines.append(" " + word)
            if len(lines) == _RECORD_LINES and cell_len(lines[-1]) > room:
                break
        for at, text in enumerate(lines):
            yield [("     " if at else f"  {position}  ", "quiet"), (_cropped(text, room), "plain")]
