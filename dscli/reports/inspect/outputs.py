"""The files that `inspect` writes besides its report."""

from dscli.reports.inspect.report import Inspection, inspect
from dscli.runtime.errors import UsageError
from dscli.stream.stream import Stream


def inspect_and_write(
    stream: Stream, whole: bool, html: str | None, stats: str | None, force: bool
) -> Inspection:
    if html is None and stats is None:
        return inspect(stream, whole)
    from dscli.reports.statistics.gathering import Gatherer
    from dscli.writing.document import Document

    if html == stats:
        raise UsageError("--html and --write-stats name the same file", file=html)
    page, file = (None if each is None else Document(each, stream, force) for each in (html, stats))
    if file:
        stream.require_finite("inspect --write-stats")
        gatherer = Gatherer(stream)
        inspection = inspect(stream, True, gatherer.observe)
        file.write(gatherer.statistics().to_bytes())
    else:
        inspection = inspect(stream, whole)
    if page:
        page.write(inspection.to_html().encode())
    return inspection
