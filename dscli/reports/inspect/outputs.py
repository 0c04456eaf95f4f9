"""The files that `inspect` writes besides its report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from dscli.nodes.stream import Stream
from dscli.reports.inspect.merging import sampling
from dscli.reports.inspect.report import Inspection, inspection_of
from dscli.reports.tokens import TokenReader, no_tokens
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.writing.document import Document, committing


def inspect_and_write(
    stream: Stream,
    run: Callable[..., Any],
    whole: bool,
    html: str | None,
    stats: str | None,
    force: bool,
    reader: TokenReader | None = None,
) -> Inspection:
    """`run` gives the value of a report on the stream."""
    if html is not None and html == stats:
        raise UsageError("--html and --write-stats name the same file", file=html)
    page, file = (None if each is None else Document(each, stream, force) for each in (html, stats))
    with committing(filter(None, (*stream.documents, file, page))):
        if file:
            stream.require_finite("inspect --write-stats")
        sample, gatherer = run(partial(sampling, whole=whole or bool(file), gathers=bool(file)))
        inspection = inspection_of(stream, sample)
        if reader:
            with translate_errors():
                texts = [reader.texts(stream.codec.decoder()(row))[0] for row in sample.first]
            if texts and not any(texts):
                raise no_tokens()
            inspection = replace(inspection, texts=texts)
        if file:
            file.give([gatherer.statistics().to_bytes()])
        if page:
            page.give([inspection.to_html().encode()])
    return inspection
