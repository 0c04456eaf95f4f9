"""Writes a stream: settles its types, encodes it, and commits all its files or none."""

import os
from contextlib import closing
from dataclasses import replace

from dscli.formats.base import Encoding
from dscli.kernel import Rows
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.write_options import WriteOptions
from dscli.schema.nodes import ROUNDED
from dscli.schema.paths import leaves
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import needs_profile, settle
from dscli.schema.types import Type
from dscli.storage.local import DescriptorOutput
from dscli.storage.store import Output, store_for
from dscli.stream.profiling import profile_rows, profile_stream
from dscli.stream.stream import Batches, Epoch, Stream
from dscli.writing.destination import Destination, WrittenFile, destination_for
from dscli.writing.sharding import PartWriter
from dscli.writing.stdout import StandardOutput

_NARROWER = {"float64": "float32", "complex128": "complex64"}


def write(stream: Stream, options: WriteOptions) -> list[WrittenFile]:
    with translate_errors():
        destination = checked_destination(stream, options)
        stream, encoding = without_settling(stream, destination, options)
        if encoding:
            return _commit(
                stream.map(encoding.convert).batches(Epoch()),
                stream,
                encoding,
                destination,
                options,
            )
        return _write_settled(stream, destination, options)


def checked_destination(stream: Stream, options: WriteOptions) -> Destination:
    destination = destination_for(stream, options)
    is_text = destination.format.name == "jsonl" and not destination.compression
    if options.to_stdout and not is_text and os.isatty(1):
        raise UsageError("binary output would garble the terminal; use -o, or a pipe")
    if not destination.in_place:
        stream.require_finite("a file")
    elif destination.format.name in ("npy", "npz", "parquet"):
        stream.require_finite(destination.format.name)
    return destination


def without_settling(
    stream: Stream, destination: Destination, options: WriteOptions
) -> tuple[Stream, Encoding | None]:
    """The stream to write, and its encoding if that needs no look at the records."""
    encoding = destination.unsettled_encoding(stream)
    is_narrow = stream.codec.name in ("example", "sequence", "raw", "array") and not any(
        node.kind in (*_NARROWER, "json") for node in stream.schema.walk()
    )
    if encoding and options.float32 and not is_narrow:
        from dscli.kernel import round_to_float32

        if destination.format.name in ("jsonl", "arrow"):
            stream = stream.values().map(
                round_to_float32(), schema=_narrowed(stream.schema, mark=False)
            )
            return stream, destination.unsettled_encoding(stream)
        return stream.values(), None
    return stream, encoding


def _narrowed(schema: Type, *, mark: bool) -> Type:
    def narrow(node: Type) -> Type:
        if node.kind not in _NARROWER:
            return node
        return replace(node, kind=_NARROWER[node.kind], hints=((ROUNDED, "yes"),) if mark else ())

    return schema.map(narrow)


def settled_encoding(
    stream: Stream, profile: Profile, destination: Destination, options: WriteOptions
) -> Encoding:
    """The encoding for a stream whose records look like `profile`."""
    settled = settle(stream.schema, profile, destination.target())
    notes = tuple(
        f"field '{path}' fits no one type, so it is stored whole, as json text"
        for path, leaf in leaves(settled)
        if leaf.hint("fallback")
    )
    encoding = destination.encoding(
        stream, _narrowed(settled, mark=True) if options.float32 else settled
    )
    stored = encoding.schema.map(
        lambda node: node.with_hints(fallback=None, width=None, **{ROUNDED: None})
    )
    return replace(encoding, schema=stored, notes=notes + encoding.notes)


def _write_settled(
    stream: Stream, destination: Destination, options: WriteOptions
) -> list[WrittenFile]:
    def attempt(profile: Profile, epoch: Epoch) -> list[WrittenFile]:
        encoding = settled_encoding(stream, profile, destination, options)
        return _commit(
            stream.map(encoding.convert).batches(epoch), stream, encoding, destination, options
        )

    if not needs_profile(stream.schema, destination.target()):
        return attempt(EMPTY_PROFILE, Epoch())
    stream.require_finite("settling the types")
    if not destination.in_place:
        try:
            return _write_optimistically(stream, destination, options)
        except TypeConflictError:
            pass  # a later record contradicts the first ones: look at all of them, and start again
    return attempt(profile_stream(stream, Epoch(replay=True)), Epoch())


def _write_optimistically(
    stream: Stream, destination: Destination, options: WriteOptions
) -> list[WrittenFile]:
    """One pass, with the types of the first records."""
    with stream.open(Epoch(replay=True)) as batches:
        first = _sample(batches)
        profile = profile_rows(first, stream.codec) if first else EMPTY_PROFILE
        encoding = settled_encoding(stream, profile, destination, options)

        def resumed(epoch: Epoch) -> Batches:
            while first:
                yield first.pop(0)
            yield from batches

        encoded = stream.derive(resumed).map(encoding.convert).batches(Epoch())
        return _commit(encoded, stream, encoding, destination, options)


def _sample(batches: Batches) -> list[Rows]:
    """About a batch's worth, but never a single record, in which every length looks fixed."""
    sample: list[Rows] = []
    count = size = 0
    for rows in filter(None, batches):
        sample.append(rows)
        count, size = count + len(rows), size + rows.footprint
        if count > 1 and size >= BATCH_BYTES // 2:
            break
    return sample


def _commit(
    encoded: Batches,
    stream: Stream,
    encoding: Encoding,
    destination: Destination,
    options: WriteOptions,
) -> list[WrittenFile]:
    transaction = store_for(options.output or "").begin()

    def create(path: str, is_final: bool) -> Output:
        if options.to_stdout:
            return StandardOutput()
        if destination.in_place:
            return DescriptorOutput(os.open(path, os.O_WRONLY), path)
        return transaction.create(path, final=is_final)

    try:
        counts = [part.count for part in stream.parts] or [stream.count]
        writers = [
            PartWriter(part, count, create, destination, encoding, options, stream.settings)
            for part, count in enumerate(counts)
        ]
        with closing(encoded):
            for rows in encoded:
                for part, writer in enumerate(writers):
                    writer.write(rows.of_part(part) if stream.parts else rows)
        parts = [writer.finish() for writer in writers]
        if not destination.in_place:
            files = {file.path: output for part in parts for file, output in part.items()}
            metadata = destination.metadata(encoding, [list(part) for part in parts])
            stale = [
                path
                for path in destination.replaced()
                if path not in files and path not in metadata
            ]
            transaction.commit(files, stale, metadata)
    finally:
        transaction.abort()
    for note in encoding.notes:
        stream.settings.note(note)
    return [file for part in parts for file in part]
