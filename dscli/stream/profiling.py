"""Profiles of rows and of whole streams."""

from collections.abc import Iterable

from dscli.kernel import Observer, Rows
from dscli.runtime.origins import translate_errors
from dscli.schema.profile import Profile
from dscli.stream.codec import Codec
from dscli.stream.stream import Epoch, Stream


def profile_rows(batches: Iterable[Rows], codec: Codec) -> Profile:
    observer, decoder = Observer(), codec.decoder()
    with translate_errors():
        for rows in batches:
            observer.observe(rows, decoder)
    return Profile.from_report(observer.report())


def profile_stream(stream: Stream, epoch: Epoch) -> Profile:
    """Reads the whole stream, on the pool."""
    decoder = stream.codec.decoder()

    def observe(rows: Rows) -> Observer:
        observer = Observer()
        observer.observe(rows, decoder)
        return observer

    total = Observer()
    with translate_errors():
        for observer in stream.reduce_batches(observe, epoch):
            total.merge(observer)
    return Profile.from_report(total.report())
