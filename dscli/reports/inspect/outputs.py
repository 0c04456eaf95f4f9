"""The files that `inspect` writes besides its report."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from dscli.nodes.stream import Stream
from dscli.reports.inspect.report import Inspection, inspection_of
from dscli.reports.inspect.sampling import Sample
from dscli.runtime.errors import UsageError

if TYPE_CHECKING:
    from dscli.reports.statistics.gathering import Gatherer


def inspect_and_write(
    stream: Stream,
    sample: Callable[[bool, bool], "tuple[Sample, Gatherer | None]"],
    whole: bool,
    html: str | None,
    stats: str | None,
    force: bool,
) -> Inspection:
    if html is None and stats is None and not stream.documents:
        return inspection_of(stream, sample(whole, False)[0])
    from dscli.writing.document import Document, committing

    if html is not None and html == stats:
        raise UsageError("--html and --write-stats name the same file", file=html)
    page, file = (None if each is None else Document(each, stream, force) for each in (html, stats))
    with committing(filter(None, (*stream.documents, file, page))):
        if file:
            stream.require_finite("inspect --write-stats")
        found, gatherer = sample(whole or bool(file), bool(file))
        inspection = inspection_of(stream, found)
        if file and gatherer:
            file.give([gatherer.statistics().to_bytes()])
        if page:
            page.give([inspection.to_html().encode()])
    return inspection
