"""The destination of -o with --append: each part's file grows or is rewritten, or its set grows."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from dscli.batch.batches import Batches
from dscli.batch.steps import Step
from dscli.formats.base import Encoding
from dscli.layouts.destination import OutdatedError, Shard, WrittenFile, refuse_inputs
from dscli.layouts.files.destination import FileDestination
from dscli.nodes.stream import Stream
from dscli.nodes.unions import concatenated
from dscli.reading.input_types import of_one_type
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.write_options import WriteOptions
from dscli.schema.types import Type
from dscli.schema.unify import with_first_types
from dscli.storage.shard_names import renumbered, stored_sets, stored_shards
from dscli.writing.append.continuing import continued
from dscli.writing.append.stored import Stored, reading

_ONE_SHARD = 2**63 - 1
"""As --shard-records, which unlike --shards 1 needs no count ahead."""


def refuse_counted_name(output: str) -> None:
    shards = re.fullmatch(r"(.+)@(\d+)", output)
    if shards and stored_shards(shards[1]):
        raise UsageError(f"--append changes the number of shards; write -o {shards[1]}")


class AppendedFiles(FileDestination):
    def __init__(self, stream: Stream, options: WriteOptions) -> None:
        super().__init__(stream, options)
        told = self.format.as_bytes and self.variant
        self._told = f"{self.format.name}:{told}" if told else self.format.name
        self._parts = self._find()
        self._terms = list(map(_terms, self._parts))
        refuse_inputs(stream, [entry.path for part in self._parts for entry in part.entries])
        self.is_one_file = False  # its commit always needs the lock
        self.encode_stored: Callable[[Stream], Step] | None = None
        """For the records of a file that is rewritten."""
        self.retyped: Type | None = None
        """The stored type, once fields that had none have got theirs."""
        self._is_numbered = False
        self._carried: dict[int, int] = {}
        self._offsets: dict[str, int] = {}
        self._choose_sharding()
        filled = [part for part in self._parts if part.stream]
        self.stored = next(iter(filled), None)
        """One that tells the form of all."""
        self._streams = [part.stream for part in filled if part.stream]
        self._is_unchanged = False
        for part in filled:
            if _form(part) != _form(filled[0]):
                cause = f"its types or form differ from those of {filled[0].name}"
                raise TypeConflictError(f"{cause}; append to each on its own", file=part.name)
        if self.stored:
            self._take_form(self.stored)
        self.ordered = any(each.ordered for each in (stream, *self._streams))
        self._stream = replace(stream, ordered=self.ordered)

    def stored_records(self) -> Stream:
        if len(self._streams) == 1:
            return self._streams[0]
        return concatenated(of_one_type(self._streams, union=False))

    def _find(self) -> list[Stored]:
        sets, settings = stored_sets(self._names), self._stream.settings
        return [Stored(name, sets[name], self.format, self._told, settings) for name in self._names]

    def _choose_sharding(self) -> None:
        if any(part.is_set for part in self._parts) and not self.options.is_sharded:
            self.options = replace(self.options, shard_records=_ONE_SHARD)
        for part in self._parts if self.options.is_sharded else ():
            if part.entries and not part.is_set:
                cause = "it is one file, so --append cannot add shards to it; reshard it first"
                raise UsageError(cause, file=part.name)

    def _take_form(self, stored: Stored) -> None:
        first, compress = stored.first, self.options.compress
        method = first.source.compression
        if compress not in (None, method or "none"):
            cause = f"its compression is {method or 'none'}, so leave out --compress {compress}"
            raise UsageError(cause, file=first.source.name)
        self.compression, self.joins = method, first.header
        if stored.is_table:
            self.joins = stored.opened()[0].header
        if self.format.as_bytes:
            return
        usual = self.format.variants[0] if self.format.variants else self.variant
        if self.variant not in ("", first.header.variant or usual):
            cause = f"it holds {first.info.format}, so leave out --to {self.options.to}"
            raise UsageError(cause, file=first.source.name)
        self.variant = self.variant or first.header.variant

    def path(self, part: int, shard: int, total: int) -> str:
        stored = self._parts[part]
        if stored.is_set:
            return renumbered(stored.entries[0].path, shard, total)
        return super().path(part, shard, total)

    def encoding(self, stream: Stream, schema: Type) -> Encoding:
        encoding = super().encoding(stream, schema)
        if self.stored and self.stored.is_table:
            from dscli.writing.append.tables import with_stored_guard

            return with_stored_guard(self.stored, encoding)
        return encoding

    def for_part(self, part: int, encoding: Encoding) -> Encoding:
        stored, self._is_numbered = self._parts[part], bool(encoding.open_framer)
        return continued(stored, encoding) if stored.stream else encoding

    def carried(self, part: int) -> Batches | None:
        return self._carry(part) if self._parts[part].is_rewritten else None

    def _carry(self, part: int) -> Batches:
        stored, self._carried[part] = self._parts[part], 0
        assert self.encode_stored and stored.stream
        with reading(stored):
            old = stored.stream
            with old.map(self.encode_stored(old)).open() as batches:
                for rows in batches:
                    self._carried[part] += len(rows)
                    yield rows
        if warnings := stored.listener.warnings:
            raise TypeConflictError(f"--append would have to rewrite it, but: {warnings[0]}")

    def refresh(self) -> None:
        for part, now in enumerate(self._find()):
            before = self._parts[part]
            if now.version != before.version:
                is_copied = before.stream and not (before.is_set or before.grows)
                if is_copied or self._is_numbered or _terms(now) != self._terms[part]:
                    raise OutdatedError.of(now.name)
                self._parts[part] = now
        self._existing = self._found()

    def joined(self, part: int, new: Sequence[Shard], encoding: Encoding) -> Sequence[Shard]:
        stored = self._parts[part]
        if not stored.stream:
            return new
        added = sum(file.records for file, _ in new) - self._carried.get(part, 0)
        self._is_unchanged = not added and len(self._parts) == 1
        if stored.is_rewritten and not self._is_unchanged:  # parts keep one type and form
            return new
        old = [
            (file, self.format.file_names(file.path))
            for file in stored.files(counted=self.has_metadata(encoding))
        ]
        if not added:
            return old
        if stored.is_set:
            return [*old, *new]
        [(before, _)], [(piece, source)] = old, new
        if stored.grows:
            self._offsets[stored.name] = stored.entries[0].size or 0
        checksum = before.first_checksum if before.records else piece.first_checksum
        return [(piece._replace(records=before.records + added, first_checksum=checksum), source)]

    def offsets(self) -> Mapping[str, int]:
        return self._offsets

    def _described(self, encoding: Encoding) -> Encoding:
        """A sidecar speaks for the stored records too, so it claims nothing new about them."""
        if not self.stored or not self.stored.stream:
            return encoding
        is_written = self.stored.is_rewritten and not self._is_unchanged
        if is_written and not self.stored.stream.schema.is_loose:
            return encoding
        if (declared := self.stored.declared) and declared.schema and self.retyped:
            return encoding._replace(schema=with_first_types(declared.schema, self.retyped))
        if self._needs_sidecar(encoding):
            return encoding
        if declared:
            return encoding._replace(variant=declared.variant, schema=declared.schema)
        return encoding._replace(variant="", schema=None)

    def _needs_sidecar(self, encoding: Encoding) -> bool:
        """A table has none so far, and without one its new rows would read back otherwise."""
        stored = self.stored
        if not stored or not stored.is_table or (stored.declared and stored.declared.schema):
            return False
        return bool(encoding.schema and self._stream.settings.sidecar and not self._is_unchanged)

    def has_metadata(self, encoding: Encoding) -> bool:
        return super().has_metadata(self._described(encoding))

    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        if encoding.schema and self._needs_sidecar(encoding):
            from dscli.writing.append.tables import require_same_under

            for stored in filter(lambda part: part.stream, self._parts):
                require_same_under(encoding.schema, stored)
        return super().metadata(self._described(encoding), written)


def _form(stored: Stored) -> Hashable:
    """What all parts must share. Types that a reader works out need only have a common one."""
    assert stored.stream
    first, declared = stored.first, stored.declared
    is_fixed = (declared and declared.schema) or not (stored.is_set or first.format.is_text)
    schema = stored.stream.schema if is_fixed else None
    return schema, first.header.variant, first.source.compression, bool(declared)


def _terms(stored: Stored) -> Hashable:
    """All that the staged files depend on."""
    if not stored.stream:
        return stored.is_set, bool(stored.entries)
    form = stored.is_set, stored.grows, stored.ends_midline, _form(stored)
    return form, stored.stream.ordered, stored.stream.schema
