"""Draws an inspection on a terminal.

The lines are laid out here, because rich's Table takes seconds over thousands of rows.
"""

import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.style import Style

from dscli.reports.inspect import text
from dscli.reports.inspect.summaries import DatasetSummary, FieldSummary
from dscli.reports.inspect.text import Bar, Fact, plural
from dscli.reports.tokens import Passage, Piece, TokenText, bracketed
from dscli.runtime.text import printable

Line: TypeAlias = list[tuple[str, str]]
"""Runs of text, each with its tone."""

_STYLES = {
    "data": Style(color="green"),
    "quiet": Style(dim=True),
    "alarm": Style(color="yellow", bold=True),
    "name": Style(bold=True),
    "type": Style(color="cyan"),
    "chart": Style(color="blue"),
    "labelled": Style(color="green", bold=True),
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
_PASSAGES = 3
_PASSAGE_LINES = 40
_PIECE_ENDS = 120


def drawn(dataset: DatasetSummary, coloured: bool = True) -> str:
    """The text for stdout, at its width and in the colours that it allows."""
    console = Console(color_system="auto" if coloured else None)
    width = max(_NARROWEST, min(console.width, _WIDEST))
    sections = [
        _heading(dataset, width),
        _fields(
            dataset, width, _SCREEN_FIELDS if console.is_terminal or console.is_jupyter else None
        ),
        _splits(dataset, width),
        _files(dataset, width),
        _records(dataset, width),
        _token_texts(dataset, width),
    ]
    lines = [line for section in map(list, sections) if section for line in ([], *section)][1:]
    styles = _STYLES if console.color_system and not os.environ.get("NO_COLOR") else {}
    return "\n".join(_styled(line, styles) for line in lines)


def _styled(line: Line, styles: Mapping[str, Style]) -> str:
    while line and not line[-1][0].strip():
        line.pop()
    runs = [*line[:-1], *((run.rstrip(), tone) for run, tone in line[-1:])]
    return "".join(styles[tone].render(run) if tone in styles else run for run, tone in runs)


def _cropped(run: str, width: int) -> str:
    return run if cell_len(run) <= width else set_cell_size(run, width - 1) + "…"


def _cropped_start(run: str, width: int) -> str:
    """For paths, whose ends tell them apart."""
    return _cropped(run[::-1], width)[::-1]


def _padded(run: str, width: int) -> str:
    return run + " " * (width - cell_len(run))


def _length(line: Line) -> int:
    return sum(cell_len(run) for run, _ in line)


def _flowed(facts: Iterable[Fact], width: int, later_width: int | None = None) -> list[Line]:
    """As many whole facts to a line as fit."""
    lines: list[Line] = []
    used = 0
    for run, tone in facts:
        size = cell_len(run)
        if lines and used + len(_SEPARATOR) + size <= width:
            lines[-1] += [(_SEPARATOR, "quiet"), (run, tone)]
            used += len(_SEPARATOR) + size
        else:
            width = later_width if lines and later_width else width
            lines.append([(_cropped(run, width), tone)])
            used = size
    return lines


def _note(sentences: str, width: int) -> list[Line]:
    return [[(run, "quiet")] for run in textwrap.wrap(sentences, width)]


def _heading(dataset: DatasetSummary, width: int) -> Iterator[Line]:
    yield [(_cropped_start(text.title(dataset), width), "name")]
    yield from _flowed(map(Fact, text.overview(dataset)), width)
    yield from _note(text.coverage(dataset), width)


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
    kind = fitting(map(text.type_name, fields), 6, width // 5)
    present = len("present")
    rest = width - name - kind - present - 3 * len(_GAP)
    has_charts = rest >= 2.5 * _CHART_WIDTH and any(summary.histograms for summary in fields)
    chart = _CHART_WIDTH if has_charts else 0
    return _Columns(name, kind, present, rest - chart - (len(_GAP) if chart else 0), chart)


def _fields(dataset: DatasetSummary, width: int, most: int | None) -> Iterator[Line]:
    fields = dataset.fields[:most]
    if not fields:
        return
    columns = _columns(fields, width)
    titles = zip(("field", "type", "present", "values", "histogram"), columns, strict=True)
    yield [(_GAP.join(title.ljust(size) for title, size in titles if size), "name")]
    yield [("─" * width, "quiet")]
    for summary in fields:
        yield from _field(summary, dataset.read, columns, width, len(fields) <= _ROOMY_FIELDS)
    if hidden := len(dataset.fields) - len(fields):
        more = plural(hidden, "more field")
        yield from _note(f"… and {more}: choose with --fields, or pipe this to a pager", width)


def _field(
    summary: FieldSummary, read: int, columns: _Columns, width: int, roomy: bool
) -> Iterator[Line]:
    name, kind = printable(summary.field.path), text.type_name(summary)
    room = width - columns.indent
    figures = list(text.facts(summary))
    samples = list(text.sample_facts(summary, max(8, room - 12), most=3))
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
    present = (text.percentage(summary.field.present, read) if read else "").rjust(columns.present)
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
    return summary.histograms[0].of == "bytes" and text.is_categorical(summary)


def _bars(bars: Sequence[Bar], width: int) -> Iterator[Line]:
    digits = max(len(run) for _, _, run in bars)
    name_width = min(max(cell_len(name) for name, _, _ in bars), width - digits - 16)
    room = min(24, width - name_width - digits - 3 * len(_GAP))
    longest = max(amount for _, amount, _ in bars) or 1
    for name, amount, run in bars:
        label = (
            _GAP + _padded(_cropped_start(name, name_width), name_width) + _GAP + run.rjust(digits)
        )
        yield [
            (label + _GAP, "plain"),
            ("▆" * max(amount > 0, round(room * amount / longest)), "chart"),
        ]


def _titled(title: str, facts: Iterable[Fact], width: int) -> Iterator[Line]:
    for line in _flowed(facts, width - len(title) - len(_GAP)):
        yield [(title + _GAP, "name"), *line]
        title = " " * len(title)


def _splits(dataset: DatasetSummary, width: int) -> Iterator[Line]:
    if dataset.tfds and dataset.tfds.splits:
        yield [("splits", "name")]
        yield from _bars(text.split_bars(dataset.tfds), width)


def _files(dataset: DatasetSummary, width: int) -> Iterator[Line]:
    names = text.file_names(dataset.files)
    balance = text.balance(dataset.files)
    if not balance:
        if len(names) > 1:
            yield from _titled("files", map(Fact, names[:_LISTED_FILES]), width)
        return
    yield from _titled("files", text.balance_facts(dataset, balance), width)
    bars = balance.bars(dataset.files)
    if len(bars) > _LISTED_FILES:
        yield [(_GAP + _sparkline(balance.amounts, width - len(_GAP)), "chart")]
        ends = (min(bars, key=lambda bar: bar[1]), max(reversed(bars), key=lambda bar: bar[1]))
        bars = list(ends)
    yield from _bars(bars, width)


def _records(dataset: DatasetSummary, width: int) -> Iterator[Line]:
    if dataset.sample.first:
        yield [("first records", "name")]
    for position, row in enumerate(dataset.sample.first):
        words = text.preview(dataset.abridged(row), 32).replace(", ", ",\n").split("\n")
        room = width - 5
        lines = [words[0]]
        for word in words[1:]:
            if cell_len(lines[-1]) + 1 + cell_len(word) <= room or len(lines) == _RECORD_LINES:
                lines[-1] += " " + word
            else:
                lines.append(" " + word)
            if len(lines) == _RECORD_LINES and cell_len(lines[-1]) > room:
                break
        for at, run in enumerate(lines):
            yield [("     " if at else f"  {position}  ", "quiet"), (_cropped(run, room), "plain")]


def _token_texts(dataset: DatasetSummary, width: int) -> Iterator[Line]:
    texts = [(position, each) for position, own in enumerate(dataset.texts) for each in own]
    if texts:
        has_labels = any(each.labelled is not None for _, each in texts)
        yield [("as text", "name"), ("  ⟦labelled⟧" * has_labels, "labelled")]
    for position, each in texts:
        yield from _titled(f"  {position}  {printable(each.path)}", _token_facts(each), width)
        for passage in each.passages[:_PASSAGES]:
            lines = _wrapped(passage, width - 7)
            if len(lines) > _PASSAGE_LINES:
                half = _PASSAGE_LINES // 2
                lines[half : 1 - half] = [[(f"⟨{len(lines) - 2 * half + 1} more lines⟩", "quiet")]]
            for at, line in enumerate(lines):
                yield [("       " if at else "     ▸ ", "quiet"), *line]
        if hidden := len(each.passages[_PASSAGES:]):
            yield [(f"     … and {hidden} more", "quiet")]


def _token_facts(each: TokenText) -> Iterator[Fact]:
    yield Fact(plural(each.tokens, "token"))
    if each.labelled is not None:
        yield Fact(f"{each.labelled:,} labelled", "plain" if each.labelled else "alarm")


def _abridged(piece: Piece) -> list[Piece]:
    """The ends of a long piece are where a mask goes wrong."""
    whole, ends = piece.text, _PIECE_ENDS
    if len(whole) <= 3 * ends:
        return [piece]
    gap = Piece(f"⟨{len(whole) - 2 * ends:,} more characters⟩", piece.is_labelled, True)
    return [piece._replace(text=whole[:ends]), gap, piece._replace(text=whole[-ends:])]


def _wrapped(passage: Passage, width: int) -> list[Line]:
    """A line break of the text shows as ↵, since it may lie inside the mask or not."""
    lines: list[Line] = [[]]
    room = width
    for piece in (part for whole in bracketed(passage) for part in _abridged(whole)):
        tone = "quiet" if piece.is_remark else "labelled" if piece.is_labelled else "plain"
        for word in re.findall(r"[^ ↵]+[ ↵]?|[ ↵]", piece.text.replace("\n", "↵")):
            for run in chop_cells(word, width - 1):
                if cell_len(run) >= room and run != "⟧":  # that stays with what it closes
                    lines.append([])
                    room = width
                if lines[-1] and lines[-1][-1][1] == tone:
                    lines[-1][-1] = (lines[-1][-1][0] + run, tone)
                else:
                    lines[-1].append((run, tone))
                room = 0 if run.endswith("↵") else room - cell_len(run)
    return lines
