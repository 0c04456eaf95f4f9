"""An inspection as one HTML page, with no script and nothing to load."""

import base64
import html
from collections.abc import Iterable, Iterator
from pathlib import Path

from dscli.reports.inspect import text
from dscli.reports.inspect.gallery import Gallery, MediaSample, galleries
from dscli.reports.inspect.histogram import Histogram
from dscli.reports.inspect.summaries import COMMONEST, DatasetSummary, FieldSummary
from dscli.reports.inspect.text import Bar, Fact, plural
from dscli.runtime.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"
_MOST_CARDS = 200
_OPEN_FILES = 16
_TEXT_WIDTH = 80


class Markup(str):
    """Made by `tag`. Any other string is data, and is escaped."""


def tag(name: str, /, *content: str | Iterable[str], **attributes: str) -> Markup:
    parts = (part for each in content for part in ([each] if isinstance(each, str) else each))
    inside = "".join(part if isinstance(part, Markup) else html.escape(part) for part in parts)
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(value)}"'
        for key, value in attributes.items()
    )
    end = "" if name in ("meta", "img", "link") else f"</{name}>"
    return Markup(f"<{name}{listed}>{inside}{end}")


def page(dataset: DatasetSummary) -> str:
    title = text.title(dataset)
    style = Path(__file__).with_suffix(".css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} · dscli inspect"),
        tag("style", Markup(f"\n{style}")),
    )
    header = tag(
        "header",
        tag("h1", title),
        tag("ul", (tag("li", item) for item in text.overview(dataset)), class_="overview"),
        tag("p", text.coverage(dataset), class_="quiet"),
    )
    main = tag("main", _sections(dataset))
    return f"<!doctype html>\n{tag('html', head, tag('body', header, main), lang='en')}\n"


def _section(heading: str, *content: str | Iterable[str]) -> Markup:
    return tag("section", tag("h2", heading), *content)


def _sections(dataset: DatasetSummary) -> Iterator[Markup]:
    fields, read = dataset.fields, dataset.read
    if fields:
        cards = (_card(summary, read) for summary in fields[:_MOST_CARDS])
        yield _section("Fields", tag("div", cards, class_="cards"))
    yield from map(_gallery, galleries(dataset))
    if rest := fields[_MOST_CARDS:]:
        yield _section(
            plural(len(rest), "more field"), tag("table", (_row(summary, read) for summary in rest))
        )
    if dataset.tfds:
        yield _section("Splits", _bars(text.split_bars(dataset.tfds)))
    if balance := text.balance(dataset.files):
        bars = _bars(balance.bars(dataset.files))
        if len(dataset.files) > _OPEN_FILES:
            bars = tag("details", tag("summary", plural(len(dataset.files), "file")), bars)
        yield _section("Files", _facts(text.balance_facts(dataset, balance)), bars)
    if first := dataset.sample.first:
        shown = (tag("li", text.preview(dataset.abridged(row), 300)) for row in first)
        yield _section("First records", tag("ol", shown, start="0", class_="records"))


def _facts(facts: Iterable[Fact]) -> Markup:
    return tag("ul", (tag("li", fact.text, class_=fact.tone) for fact in facts), class_="facts")


def _figures(summary: FieldSummary, read: int) -> list[Fact]:
    facts = list(text.facts(summary))
    if missing := read - summary.field.present:
        facts.append(Fact(f"{missing:,} missing ({text.percentage(missing, read)})", "alarm"))
    return facts


def _card(summary: FieldSummary, read: int) -> Markup:
    facts = _figures(summary, read)
    if text.is_categorical(summary):
        commonest = [
            (text.labelled(summary, value, _TEXT_WIDTH), times, text.percentage_of(times, summary))
            for value, times in text.notable_values(summary, COMMONEST)
        ]
        # The bars take the place of a histogram that would say no more.
        kept = ("lengths",) if summary.distinct == len(commonest) else ("lengths", "values")
        charts = [_histogram(chart) for chart in summary.histograms if chart.of in kept]
        charts.append(_bars(commonest))
        facts += text.sample_facts(summary, _TEXT_WIDTH, most=0)
    else:
        charts = list(map(_histogram, summary.histograms))
        facts += text.sample_facts(summary, 2 * _TEXT_WIDTH, most=0)
    name = tag(
        "h3", tag("span", printable(summary.field.path)), tag("code", text.type_name(summary))
    )
    return tag("article", name, _facts(facts), charts)


def _row(summary: FieldSummary, read: int) -> Markup:
    facts = [*_figures(summary, read), *text.sample_facts(summary, 30, most=3)]
    cells = (printable(summary.field.path), tag("code", text.type_name(summary)), _facts(facts))
    return tag("tr", (tag("td", cell) for cell in cells))


def _histogram(chart: Histogram) -> Markup:
    is_whole = isinstance(chart.edges[0], int)
    bins = [(low, high - is_whole) for low, high in zip(chart.edges, chart.edges[1:], strict=False)]
    tallest = max(chart.counts) or 1
    columns = (
        tag(
            "div",
            tag("i", style=f"height:{max(2, 100 * count / tallest) if count else 0:.0f}%"),
            title=f"{text.span(*ends)}: {count:,}",
        )
        for ends, count in zip(bins, chart.counts, strict=True)
    )
    axis = (text.number(bins[0][0]), chart.of, text.number(bins[-1][1]))
    return tag(
        "figure",
        tag("div", columns, class_="histogram", role="img", aria_label=f"Histogram of {chart.of}"),
        tag("figcaption", (tag("span", label) for label in axis)),
    )


def _bars(bars: list[Bar]) -> Markup:
    longest = max((amount for _, amount, _ in bars), default=0) or 1
    cells = (
        cell
        for name, amount, label in bars
        for cell in (
            tag("span", name, title=name),
            tag("div", tag("i", style=f"width:{100 * amount / longest:.1f}%")),
            tag("b", label),
        )
    )
    return tag("div", cells, class_="bars")


def _gallery(gallery: Gallery) -> Markup:
    note = f"{plural(len(gallery.media_samples), 'record')}, drawn at random from those read."
    if gallery.too_large:
        note += f" {gallery.too_large:,} more would have made this page too large."
    figures = (_captioned(each, printable(gallery.path)) for each in gallery.media_samples)
    return _section(
        f"Gallery: {printable(gallery.path)}",
        tag("p", note, class_="quiet"),
        tag("div", figures, class_="gallery"),
    )


def _captioned(media_sample: MediaSample, name: str) -> Markup:
    position, media, labels = media_sample
    source = f"data:{media.type};base64,{base64.b64encode(media.data).decode()}"
    if media.type.startswith("image/"):
        is_small = media.type == "image/png" and len(media.data) < 16_000
        alt = f"{name} of record {position}"
        element = tag("img", src=source, alt=alt, class_="small" if is_small else "")
    else:
        element = tag("audio", src=source, controls="")
    captions = (_label(summary, value) for summary, value in labels)
    place = tag("div", f"record {position:,}", class_="quiet")
    return tag("figure", element, tag("figcaption", captions, place))


def _label(summary: FieldSummary, value: object) -> Markup:
    path = printable(summary.field.path)
    name = tag("span", path.rpartition("/")[2], class_="quiet")
    whole = f"{path}: {text.labelled(summary, value, 10 * _TEXT_WIDTH)}"
    return tag("div", name, " ", text.labelled(summary, value, _TEXT_WIDTH), title=whole)
