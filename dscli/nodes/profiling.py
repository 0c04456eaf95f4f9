"""Profiles of rows and of whole streams."""

from collections.abc import Iterable
from dataclasses import replace

from dscli.batch.codec import Codec
from dscli.kernel import Observer, Rows
from dscli.nodes.stream import Stream, Task
from dscli.runtime.origins import translate_errors
from dscli.schema.nodes import conformer
from dscli.schema.profile import Profile
from dscli.schema.types import LOOSE, Type, struct


def with_json_closed(stream: Stream) -> Stream:
    """For settling, which need not follow the fields of an object that was declared json."""

    def only_json(node: Type) -> Type:
        fields = {name: only_json(child) for name, child in node.fields.items()}
        kept = {name: child for name, child in fields.items() if child != LOOSE}
        if kept:
            return replace(struct(kept, open=True), optional=True)
        return Type("json", optional=True) if node.kind == "json" else LOOSE

    if (closed := only_json(stream.schema)) == LOOSE:
        return stream
    close = conformer(closed, "cast", json_as_text=True)
    codec = Codec("closed", lambda wanted: stream.codec.decoder().then(close))
    return replace(stream, codec=codec)


def profile_rows(batches: Iterable[Rows], codec: Codec) -> Profile:
    observer, decoder = Observer(), codec.decoder()
    with translate_errors():
        for rows in batches:
            observer.observe(rows, decoder)
    return Profile.from_report(observer.report())


def profile_stream(stream: Stream, task: Task) -> Profile:
    """Reads the whole stream, on the pool."""
    decoder = stream.codec.decoder()

    def observe(rows: Rows) -> Observer:
        observer = Observer()
        observer.observe(rows, decoder)
        return observer

    total = Observer()
    with translate_errors():
        for observer in stream.reduce_batches(observe, task):
            total.merge(observer)
    return Profile.from_report(total.report())
