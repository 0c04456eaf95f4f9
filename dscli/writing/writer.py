"""Writes a stream: settles its types, encodes it, and commits all its files or none."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, partial

from dscli.batch.batches import MixedBatches, drained
from dscli.batch.codec import VALUES
from dscli.batch.columns import as_rows
from dscli.formats.base import Encoding
from dscli.kernel import IDENTITY, Rows, round_to_float32
from dscli.layouts.destination import Destination, WrittenFile, part_names
from dscli.layouts.registry import LAYOUTS
from dscli.nodes.profiling import profile_rows, profile_stream, with_json_closed
from dscli.nodes.stream import Stream, Task
from dscli.runtime.errors import DscliError, StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.text import first_field
from dscli.runtime.write_options import WriteOptions
from dscli.schema.nodes import ROUNDED
from dscli.schema.paths import leaves
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import needs_profile, settle
from dscli.schema.types import NARROWED, Type
from dscli.storage.base import Output
from dscli.storage.commit import Commit
from dscli.storage.store import store_for, transaction_at
from dscli.writing.parts import write_parts
from dscli.writing.publishing import concluded, publish, staged_shards
from dscli.writing.sharding import PartWriter, plan_ahead, require_few_files
from dscli.writing.stdout import open_in_place

_NARROWER = {"float64": "float32", "complex128": "complex64"}


def write(stream: Stream, options: WriteOptions) -> list[WrittenFile]:
    with translate_errors():
        commit = Commit(stream.settings.note)
        return write_to(stream, prepared_destination(stream, options, commit), commit)


def write_to(stream: Stream, destination: Destination, commit: Commit) -> list[WrittenFile]:
    stream, encoding = without_settling(stream, destination)
    if encoding:
        return write_encoded(stream, encoding, destination, commit)
    return _write_settled(stream, destination, commit)


def prepared_destination(
    stream: Stream,
    options: WriteOptions,
    commit: Commit,
    check: Callable[[Stream, WriteOptions], Destination] | None = None,
) -> Destination:
    """Checked against what stands there once any killed commit has been finished."""
    check = check or checked_destination
    folders = output_folders(stream, options)
    for folder in folders:
        commit.clear(folder)
    try:
        with translate_errors():
            return check(stream, options)
    except DscliError:
        if options.tfds is None and not options.append:
            raise
        # It joins what is stored, which another run's commit may have been changing.
        with ExitStack() as stack:
            with suppress(OSError, StorageError):
                stack.enter_context(commit.holding(filter(is_folder, folders)))
            return check(stream, options)


def output_folders(stream: Stream, options: WriteOptions) -> list[str]:
    names = [] if options.to_stdout else part_names(stream, str(options.output))
    return list(dict.fromkeys(names if options.tfds else map(os.path.dirname, names)))


def is_folder(path: str) -> bool:
    entry = store_for(path).stat(path or ".")
    return bool(entry and entry.kind == "folder")


def checked_destination(stream: Stream, options: WriteOptions) -> Destination:
    require_few_files(stream, options)
    destination = next(filter(None, (layout.destination(stream, options) for layout in LAYOUTS)))
    if options.append and not destination.appends:
        raise UsageError("--append cannot add to this kind of output", file=options.output)
    format = destination.format
    if options.to_stdout and (destination.compression or not format.is_text) and os.isatty(1):
        raise UsageError("binary output would garble the terminal; use -o, or a pipe")
    if not (destination.in_place and format.streams):
        stream.require_finite(format.name if destination.in_place else "a file")
    return destination


def without_settling(stream: Stream, destination: Destination) -> tuple[Stream, Encoding | None]:
    """The stream to write, and its encoding if that needs no look at the records."""
    encoding = destination.unsettled_encoding(stream)
    is_narrow = stream.codec.narrow_floats and not any(
        node.kind in (*_NARROWER, "json") for node in stream.schema.walk()
    )
    if encoding and destination.options.float32 and not is_narrow:
        if destination.format.keeps_loose:
            stream = stream.values().map(
                round_to_float32(), schema=_narrowed(stream.schema, mark=False)
            )
            return stream, destination.unsettled_encoding(stream)
        return stream.values(), None
    return stream, encoding


def _narrowed(schema: Type, *, mark: bool) -> Type:
    def narrow(node: Type) -> Type:
        if node.kind not in _NARROWER:
            return node.with_hints(**{NARROWED: None})  # now it was asked for
        return replace(node, kind=_NARROWER[node.kind], hints=((ROUNDED, "yes"),) if mark else ())

    return schema.map(narrow)


def settled_encoding(stream: Stream, profile: Profile, destination: Destination) -> Encoding:
    """The encoding for a stream whose records look like `profile`."""
    settled = settle(stream.schema, profile, destination.limits())
    notes: tuple[str, ...] = ()
    if whole := [path for path, leaf in leaves(settled) if leaf.hint("fallback")]:
        notes = (f"{first_field(whole)} fits no one type, so it is stored whole, as json text",)
    encoding = destination.encoding(
        stream, _narrowed(settled, mark=True) if destination.options.float32 else settled
    )
    stored = encoding.schema and encoding.schema.map(
        lambda node: node.with_hints(fallback=None, width=None, **{ROUNDED: None})
    )
    return encoding._replace(schema=stored, notes=notes + encoding.notes)


def _write_settled(stream: Stream, destination: Destination, commit: Commit) -> list[WrittenFile]:
    profile = EMPTY_PROFILE
    if needs_profile(stream.schema, destination.limits()):
        stream.require_finite("settling the types")
        if not destination.in_place:
            # If a later record contradicts the first ones, look at all of them and start again.
            with suppress(TypeConflictError):
                return _write_optimistically(stream, destination, commit)
        profile = profile_stream(with_json_closed(stream), Task(replay=True))
    return write_encoded(
        stream, settled_encoding(stream, profile, destination), destination, commit
    )


def _write_optimistically(
    stream: Stream, destination: Destination, commit: Commit
) -> list[WrittenFile]:
    """One pass, with the types of the first records."""
    with closing(stream.mixed_batches(Task(replay=True))) as batches:
        first = _sample(map(as_rows, batches))
        profile = profile_rows(first, with_json_closed(stream).codec) if first else EMPTY_PROFILE

        def resumed(task: Task) -> MixedBatches:
            yield from drained(first)
            yield from batches

        rest = stream.with_source(resumed, count=stream.count)
        encoding = settled_encoding(stream, profile, destination)
        return write_encoded(rest, encoding, destination, commit)


def _sample(batches: Iterable[Rows]) -> list[Rows]:
    """About a batch's worth, but never a single record, in which every length looks fixed."""
    sample: list[Rows] = []
    count = size = 0
    for rows in filter(None, batches):
        sample.append(rows)
        count, size = count + len(rows), size + rows.footprint
        if count > 1 and size >= BATCH_BYTES // 2:
            break
    return sample


def encoded(stream: Stream, encoding: Encoding) -> Stream:
    """Only an encoding that asks for columns may pass any on to its sink."""
    is_packed = encoding.convert is IDENTITY and stream.codec == VALUES
    return stream.map(as_rows if is_packed else encoding.convert)


def write_encoded(
    stream: Stream, encoding: Encoding, destination: Destination, commit: Commit
) -> list[WrittenFile]:
    options, allowed = destination.options, cache(destination.permissions)

    def create(part: int, number: int, total: int | None) -> Output:
        path = destination.path(part, number, total or number + 1)
        if destination.in_place:
            return open_in_place(path)
        return transaction.create(path, alone=destination.is_one_file, permissions=allowed(part))

    def part_writer(part: int, count: int | None) -> PartWriter:
        carried = destination.carried(part)
        lengths = None if carried else plan_ahead(count, options)
        own = destination.for_part(part, encoding)
        writer = PartWriter(lengths, partial(create, part), destination, own, stream.settings)
        for rows in carried or ():
            writer.write(rows)
        return writer

    with transaction_at(options.output or "") as transaction:
        parts = write_parts(encoded(stream, encoding), part_writer)
        if destination.in_place:
            written = [file._replace(path=destination.path(0, 0, 1)) for file, _ in parts[0]]
            concluded(encoding, written)
        else:
            staged = [staged_shards(part, transaction) for part in parts]
            written = publish(
                staged, destination, encoding, transaction, commit, None, stream.documents
            )
    for note in encoding.notes:
        stream.settings.note(note)
    return written
