"""The columns that metadata.csv, .jsonl and .parquet add to images, by their `file_name`."""

import os
import posixpath
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import packed
from dscli.batch.spool import RowSpool
from dscli.formats.base import FileHeader, Format, OpenOptions, ReadContext
from dscli.formats.detection import identify
from dscli.formats.registry import format_of_name, own_options
from dscli.kernel import Origin, Rows
from dscli.layouts.tree.listing import ORDER, Listing, in_blocks, keys_in, path_of, sorted_by_path
from dscli.layouts.tree.names import as_text
from dscli.runtime.errors import ExpectationError, TypeConflictError
from dscli.runtime.origins import (
    SourceName,
    describe_origin,
    error_at,
    source_number,
    translate_errors,
)
from dscli.runtime.settings import Settings
from dscli.schema.nodes import conformer
from dscli.schema.paths import choose
from dscli.schema.unify import unify
from dscli.storage.source import Source
from dscli.storage.store import existing

_KEY = "file_name"


class _File(NamedTuple):
    folder: str
    """What its names are relative to, within the folder of images."""
    source: Source
    format: Format
    header: FileHeader


class Metadata:
    """Its rows are sorted as the images are and wait in --tmp, so any number can be matched."""

    def __init__(
        self,
        folder: str,
        paths: Sequence[str],
        taken: Sequence[str],
        options: OpenOptions,
        settings: Settings,
    ) -> None:
        """`taken` are the fields that the records have already."""
        self._folder, self._taken, self._settings = folder, taken, settings
        asked = OpenOptions(own=options.own, cast=options.cast)
        self._files = _surveyed([_opened(folder, path, asked, settings) for path in paths])
        first, *others = [file for file in self._files if not file.header.is_empty] or self._files
        self._stored = first.header.schema
        for file in others:
            names = first.source.name, file.source.name
            self._stored = unify(self._stored, file.header.schema, names, union=True)
        self.schema = choose(self._stored.as_record(), [_KEY], keep=False)
        self._spool = RowSpool(settings)
        self._starts: list[int] = []
        self._runs: list[range] = []

    def match(
        self, listing: Listing, chosen: Sequence[range], is_unread: Callable[[str], bool]
    ) -> None:
        """Gives each image at the `chosen` positions its one row."""
        images = (
            (position, os.fsencode(path))
            for positions in chosen
            for position, path in zip(positions, listing.paths(positions), strict=True)
        )
        columns = kernel.drop_fields([ORDER, _KEY])
        named = (batch for file in self._files for batch in self._named_rows(file, is_unread))
        last: tuple[bytes, Origin] | None = None
        with (
            translate_errors(),
            closing(sorted_by_path(named, listing.key, self._settings)) as batches,
        ):
            for rows in in_blocks(batches):
                cuts: list[int] = []
                for at, key in enumerate(keys_in(rows)):
                    position, image = next(images, (-1, b""))
                    if image != (path := path_of(key)):
                        skipped = image if image and listing.key(image) < key else None
                        raise self._mismatch(key, rows.origin(at), skipped, last)
                    last = path, rows.origin(at)
                    if not cuts or position != self._starts[-1] + at - cuts[-1]:
                        cuts.append(at)
                        self._starts.append(position)
                for start, stop in zip(cuts, [*cuts[1:], len(rows)], strict=False):
                    self._runs.append(self._spool.append_run([columns(rows[start:stop])]))
        if left := next(images, None):
            raise self._without_row(left[1])

    def rows(self, positions: range) -> Rows:
        parts = []
        for block in range(bisect_right(self._starts, positions.start) - 1, len(self._starts)):
            if (first := self._starts[block]) >= positions.stop:
                break
            rows = next(self._spool.read(self._runs[block]))
            parts.append(rows[max(0, positions.start - first) : positions.stop - first])
        return kernel.join_rows(parts)

    def _named_rows(
        self, file: _File, is_unread: Callable[[str], bool]
    ) -> Iterator[tuple[list[bytes], Rows]]:
        number = source_number(SourceName(file.source.name, file.format.unit))
        convert, own = file.header.codec.decoder(), file.header.schema
        if own != self._stored:
            convert = convert.then(conformer(self._stored, "adopt", source=own))
        probe = kernel.keep_fields([_KEY, *self._taken])
        context = ReadContext(file.source, file.header, number)
        with closing(packed(file.format.read(context))) as batches:
            for rows in map(convert, in_blocks(batches)):
                paths = [
                    self._path_in(record, file, rows.origin(at))
                    for at, record in enumerate(kernel.to_python(probe(rows)))
                ]
                kept = array("q", (at for at, p in enumerate(paths) if not is_unread(p)))
                yield [paths[at].encode() for at in kept], kernel.take_rows(rows, kept)

    def _path_in(self, record: object, file: _File, origin: Origin) -> str:
        fields = record if isinstance(record, dict) else {}
        if not isinstance(name := fields.pop(_KEY, None), str):
            cause = f"the row has no text in {_KEY}, the path of its image from this file's folder"
            raise error_at(ExpectationError, origin, cause)
        if taken := next(iter(fields), None):
            cause = "the images' records have this field already; rename the column"
            raise error_at(TypeConflictError, origin, cause, taken)
        path = posixpath.join(file.folder, name.strip().replace("\\", "/").replace("\0", "\\0"))
        return posixpath.normpath(path)

    def _mismatch(
        self, key: bytes, origin: Origin, skipped: bytes | None, last: tuple[bytes, Origin] | None
    ) -> ExpectationError:
        path = self._shown(path_of(key))
        if last and last[0] == path_of(key):
            cause = f"{path} has a row already, in {describe_origin(last[1])}"
            return error_at(ExpectationError, origin, cause)
        if skipped:
            return self._without_row(skipped)
        return error_at(ExpectationError, origin, f"there is no image {path}", _KEY)

    def _without_row(self, image: bytes) -> ExpectationError:
        path = os.fsdecode(image)
        above = [file for file in self._files if path.startswith(os.path.join(file.folder, ""))]
        where = max(above, key=lambda file: len(file.folder)).source.name if above else ""
        cause = f"the image has no row in {where or 'any metadata file'}"
        return ExpectationError(cause, file=self._shown(image))

    def _shown(self, path: bytes) -> str:
        return as_text(os.path.join(self._folder, os.fsdecode(path)))


def _opened(folder: str, path: str, options: OpenOptions, settings: Settings) -> _File:
    source = Source(existing(os.path.join(folder, path)), settings)
    format = identify(source, format_of_name(path))
    if type(options.own) is not format.read_options:  # they are another file's
        options = options._replace(own=own_options(format, {}, writing=False))
    return _File(os.path.dirname(path), source, format, format.describe(source, options))


def _surveyed(files: list[_File]) -> list[_File]:
    """The CSV files are typed together."""
    pending = [file.header for file in files if file.header.survey]
    headers = iter(survey(pending, False) if pending and (survey := pending[0].survey) else ())
    return [file._replace(header=next(headers)) if file.header.survey else file for file in files]
