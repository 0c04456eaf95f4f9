"""Where a stream goes: the names of its files, what they replace, and the metadata beside them."""

import os
import tempfile
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from dscli.batch.batches import Batches
from dscli.formats.base import EncodeOptions, Encoding, FileHeader, Format
from dscli.formats.registry import own_options, require_options_used
from dscli.nodes.stream import Stream
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.base import TEMPORARY_PREFIX
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.pipes import STDIN_NAME
from dscli.storage.store import store_for

SPLIT_MARK = "{split}"


class WrittenFile(NamedTuple):
    path: str
    records: int
    size: int
    """Of the encoded records, before compression."""
    first_checksum: int | None
    summary: Any = None
    """What its sink has to tell the encoding's `conclude`."""


Shard = tuple[WrittenFile, Sequence[str]]
"""With the paths at which its files are now. Only one that was stored has a `path` of its own."""


class OutdatedError(StorageError):
    """What an append had to fit has changed, so it must start again."""

    @staticmethod
    def of(path: str) -> "OutdatedError":
        return OutdatedError("another run changed it meanwhile; append again", file=path)


class Destination(ABC):
    """A stream has one part, or several after `split`. Making one checks that it may be written."""

    compression: str | None = None
    in_place = False
    """Stdout, a device or a named pipe: what is written cannot be taken back."""
    is_one_file = False
    """It has one data file, whatever the records turn out to be."""
    appends = False
    """It knows what --append means."""
    joins: FileHeader | None = None
    """Of a stored file that the new records follow."""

    def __init__(self, stream: Stream, format: Format, variant: str, options: WriteOptions) -> None:
        self._stream = stream
        require_options_used(options.format_options, [format], writing=True)
        self.format, self.variant, self.options = format, variant, options
        self._own = own_options(format, options.format_options, writing=True)

    def unsettled_encoding(self, stream: Stream) -> Encoding | None:
        return self.format.unsettled_encoding(stream, self._encode_options())

    def limits(self) -> FormatLimits:
        return self.format.limits(self.variant)

    def encoding(self, stream: Stream, schema: Type) -> Encoding:
        return self.format.encoding(stream, schema, self._encode_options())

    def _encode_options(self) -> EncodeOptions:
        return EncodeOptions(self.variant, self.in_place, self._own, self.joins)

    @abstractmethod
    def path(self, part: int, shard: int, total: int) -> str: ...

    def has_metadata(self, encoding: Encoding) -> bool:
        return True

    def for_part(self, part: int, encoding: Encoding) -> Encoding:
        """With what it takes to go on after the part's stored records."""
        return encoding

    def carried(self, part: int) -> Batches | None:
        """Stored records that are written again, encoded, ahead of the stream's."""
        return None

    def joined(self, part: int, new: Sequence[Shard], encoding: Encoding) -> Sequence[Shard]:
        """All of a part's shards after the commit, given the staged ones."""
        return new

    def offsets(self) -> Mapping[str, int]:
        """The sizes of the files that grow: each gets its staged shard added to its end."""
        return {}

    @cached_property
    def _sources(self) -> Permissions:
        return Permissions.of(file.path for file in self._stream.files)

    def permissions(self, part: int) -> Permissions:
        """For a part's new files, by their sources and by what they replace or join."""
        return OPEN

    def metadata_permissions(self, path: str) -> Permissions:
        return OPEN.like([path])

    @abstractmethod
    def refresh(self) -> None:
        """Checks again, at the commit and under its lock: another run may have written here."""

    @abstractmethod
    def replaced(self) -> Sequence[str]:
        """The existing files that must not outlive the new ones."""

    @abstractmethod
    def metadata(
        self, encoding: Encoding, written: Sequence[Sequence[WrittenFile]]
    ) -> Mapping[str, bytes]:
        """The files to write last, given each part's shards."""


def part_names(stream: Stream, output: str) -> list[str]:
    return [output.replace(SPLIT_MARK, part.name) for part in stream.parts] or [output]


def require_force(existing: Sequence[str], force: bool) -> None:
    if existing and not force:
        raise UsageError("the output exists; --force replaces it", file=existing[0])


def require_apart(outputs: Sequence[str]) -> None:
    """No two outputs of a run may be one file, by a link, by .. or by their case."""
    seen: dict[str, list[tuple[str, str]]] = {}
    for path in outputs if len(outputs) > 1 else ():
        real = path if is_url(path) else os.path.realpath(path)
        alike = seen.setdefault(unicodedata.normalize("NFC", real).casefold(), [])
        for other, its_real in alike:
            if real == its_real or (not is_url(real) and _ignores_case(real, its_real)):
                cause = f"two outputs would be one file, this and {other}; give each its own name"
                raise UsageError(cause, file=path)
        alike.append((path, real))


def _ignores_case(*paths: str) -> bool:
    folder = os.path.commonpath(paths)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    with (
        suppress(OSError),
        tempfile.NamedTemporaryFile(prefix=TEMPORARY_PREFIX, dir=folder) as file,
    ):
        return os.path.exists(os.path.join(folder, os.path.basename(file.name).upper()))
    return False


def inputs_among(stream: Stream, outputs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each existing output that is an input, by any name, with that name."""
    existing = {
        store_for(path).identity(path): path for path in outputs if store_for(path).stat(path)
    }
    for file in stream.files if existing else ():
        path = "/dev/fd/0" if file.path == STDIN_NAME else file.path
        # A URL's identity needs no request, and this one has lost its credentials.
        exists = is_url(path) or store_for(path).stat(path)
        if exists and (output := existing.get(store_for(path).identity(path))):
            yield output, file.path


def refuse_inputs(stream: Stream, outputs: Iterable[str]) -> None:
    for output, name in inputs_among(stream, outputs):
        raise UsageError(f"the output is also the input {name}; write to another name", file=output)
