"""Adds a stream to a stored output.

The records are encoded without a lock. If another run has meanwhile changed what they had to fit,
or the file that is being rewritten, the append starts again, and this time holds the lock.
"""

from collections import deque
from dataclasses import replace

from dscli.batch.batches import MixedBatches
from dscli.batch.steps import Step, on_rows
from dscli.formats.base import Encoding
from dscli.layouts.destination import Destination, OutdatedError, WrittenFile
from dscli.layouts.files.destination import FileDestination
from dscli.nodes.profiling import profile_rows, profile_stream, with_json_closed
from dscli.nodes.stream import Stream, Task
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions
from dscli.schema.logical import NULL
from dscli.schema.paths import leaves, type_at
from dscli.schema.profile import Profile
from dscli.schema.settling import needs_profile, settle
from dscli.schema.types import Type
from dscli.schema.unify import with_first_types
from dscli.storage.commit import Commit
from dscli.writing import writer
from dscli.writing.append.files import AppendedFiles, refuse_counted_name
from dscli.writing.append.holding import checked, held_to
from dscli.writing.append.stored import reading

_SAMPLE = 1000
_FEATURE = {"string": "bytes"}


def append(stream: Stream, options: WriteOptions) -> list[WrittenFile]:
    def replayed(task: Task, stream: Stream) -> MixedBatches:
        return stream.mixed_batches(task._replace(replay=True))

    stream = stream.per_partition(replayed, one_to_one=True, runs=stream.runs)
    commit = Commit(stream.settings.note)
    with translate_errors():
        try:
            return _attempt(stream, options, commit)
        except OutdatedError:
            if stream.live:  # a slow pipe must not keep other writers waiting
                deque(stream.batches(Task()), 0)
        with commit.holding(filter(writer.is_folder, writer.output_folders(stream, options))):
            try:
                return _attempt(stream, options, commit)
            except OutdatedError as error:
                raise error.__cause__ or error from None


def _checked(stream: Stream, options: WriteOptions) -> Destination:
    refuse_counted_name(str(options.output))
    destination = writer.checked_destination(stream, options)
    is_files = isinstance(destination, FileDestination)
    return AppendedFiles(stream, options) if is_files else destination


def _attempt(stream: Stream, options: WriteOptions, commit: Commit) -> list[WrittenFile]:
    destination = writer.prepared_destination(stream, options, commit, _checked)
    if not isinstance(destination, AppendedFiles) or not destination.stored:
        return writer.write_to(stream, destination, commit)
    stream, old = replace(stream, ordered=destination.ordered), destination.stored_records()
    format = destination.format
    if format.as_bytes or (format.keeps_loose and destination.unsettled_encoding(old)):
        return writer.write_to(stream, destination, commit)  # it stores no types

    def write(profile: Profile | None) -> list[WrittenFile]:
        encoded, encoding = _typed(stream, old, profile, destination)
        return writer.write_encoded(encoded, encoding, destination, commit)

    if _closed(old.schema).is_declared and not old.schema.is_loose:
        return write(None)
    if old.schema.is_loose and not destination.stored.is_rewritten:
        # Examples without a sidecar. Only a misfit is a reason to read a large set to its end.
        with reading(destination.stored):
            sample = profile_rows(old.head(_SAMPLE), old.codec)
        try:
            return write(sample)
        except TypeConflictError:
            if sample.count < _SAMPLE:
                raise
    with reading(destination.stored):
        whole = profile_stream(old, Task())
    return write(whole)


def _typed(
    stream: Stream, old: Stream, seen: Profile | None, destination: AppendedFiles
) -> tuple[Stream, Encoding]:
    """`seen` is what the stored records look like, if they declare no type."""
    limits = destination.limits()
    stored = settle(old.schema, seen, limits) if seen else _closed(old.schema)
    if seen and old.codec.wraps_scalars:  # a feature that holds only text may hold any bytes
        stored = stored.map(lambda node: replace(node, kind=_FEATURE.get(node.kind, node.kind)))
    if any(node.logical == NULL for node in stored.walk()):
        stored = _with_first_types(stored, stream, destination)
    held = held_to(
        stream, stored, float32=destination.options.float32, is_text=destination.format.is_text
    )
    if needs_profile(stored, limits):  # NumPy's text may have to get wider
        stored = settle(stored, profile_stream(with_json_closed(held), Task()), limits)
        destination.encode_stored = lambda old: on_rows(destination.encoding(old, stored).convert)
        return held, destination.encoding(held, stored)._replace(notes=())

    def encode_stored(old: Stream) -> Step:
        encoding = destination.unsettled_encoding(old) or destination.encoding(old, stored)
        return on_rows(encoding.convert)

    destination.encode_stored = encode_stored
    is_alike = stream.codec == old.codec and (stream.schema == old.schema or bool(seen))
    if is_alike and (copy := destination.unsettled_encoding(stream)):
        if not seen:
            return stream, copy
        if _has_kinds(stream, stored, destination):
            return checked(stream, stored), copy
    encoding = destination.unsettled_encoding(held) or destination.encoding(held, stored)
    return held, encoding._replace(notes=())


def _with_first_types(stored: Type, stream: Stream, destination: AppendedFiles) -> Type:
    """Records that stay as they are, with their declared types, keep a field without one."""
    own = settle(stream.schema, profile_stream(stream, Task()), destination.limits())
    typed, part = with_first_types(stored, own), destination.stored
    assert part and part.stream
    if part.is_table:  # an empty cell is null in any type
        destination.retyped = typed
    if part.is_table or part.is_rewritten or part.stream.schema.is_loose:
        return typed
    for path, leaf in leaves(stored):
        new = (type_at(typed, path) or leaf).element
        if leaf.element.logical == NULL != new.logical:
            cause = f"it has no type yet; rewrite the stored records with --cast {path}={new} first"
            raise TypeConflictError(cause, file=part.name, field=path)
    return stored


def _closed(schema: Type) -> Type:
    return schema.map(lambda node: replace(node, open=False))


def _has_kinds(stream: Stream, stored: Type, destination: Destination) -> bool:
    """An integer fits a float, but must not be copied as it is."""
    seen = profile_rows(stream.head(_SAMPLE), stream.codec)
    own = settle(stream.schema, seen, replace(destination.limits(), lenient=True))
    floats = {path for path, leaf in leaves(stored) if leaf.element.kind == "float32"}
    return all((leaf.element.kind == "float32") == (path in floats) for path, leaf in leaves(own))
