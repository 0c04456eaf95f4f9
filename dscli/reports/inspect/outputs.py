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
    sample: Callable[[bool, "Gatherer | None"], Sample],
    whole: bool,
    html: str | None,
    stats: str | None,
    force: bool,
) -> Inspection:
    if html is None and stats is None and not stream.documents:
        return inspection_of(stream, sample(whole, None))
    from dscli.reports.statistics.gathering import Gatherer
    from dscli.writing.document import Document, committing

    if html is not None and html == stats:
        raise UsageError("--html and --write-stats name the same file", file=html)
    page, file = (None if each is None else Document(each, stream, force) for each in (html, stats))
    with committing(filter(None, (*stream.documents, file, page))):
        if file:
            stream.require_finite("inspect --write-stats")
            gatherer = Gatherer(stream)
            inspection = inspection_of(stream, sample(True, gatherer))
            file.give([gatherer.statistics().to_bytes()])
        else:
            inspection = inspection_of(stream, sample(whole, None))
        if page:
            page.give([inspection.to_html().encode()])
    return inspection
