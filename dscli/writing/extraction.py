"""Writes each value of a field to a file of its own.

They wait in a hidden folder until all are written. So the file system finds the names that
come twice, and memory does not grow with their number.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple

from dscli.kernel import Origin
from dscli.layouts.destination import refuse_inputs, require_force
from dscli.runtime.errors import TypeConflictError, UsageError, storage_error
from dscli.runtime.origins import error_at, translate_errors
from dscli.runtime.signals import uninterrupted
from dscli.runtime.text import shortened
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url, shown
from dscli.storage.store import read_named, store_for, write_whole
from dscli.storage.tree import walk
from dscli.stream.field_values import file_content, values_at
from dscli.stream.fields import requiring_fields
from dscli.stream.stream import Stream
from dscli.writing.document import Document
from dscli.writing.templates import Template

_UPLOADS = 16
_AT_ONCE = 4096
_CLASHES = {
    errno.EEXIST: "comes twice; add {index} to -o",
    errno.ENOTDIR: "lies below the name of another file",
    errno.ENAMETOOLONG: "is too long for a file's name",
}


class _File(NamedTuple):
    name: str
    content: bytes
    origin: Origin


def extract(stream: Stream, field: str, output: str, force: bool) -> int:
    """The number of files."""
    stream.require_finite("extract")
    if not field:
        raise UsageError("a field's name is empty")
    template, wanted = Template(output, stream.schema), [field]
    wanted += [path for path in template.fields if path != field]
    values = requiring_fields(stream.with_json_opened(), wanted).values(wanted)
    with translate_errors(), closing(_files(values, field, template)) as files:
        if template.is_fixed:
            count = _write_one(files, template.folder, Document(output.format(), stream, force))
        elif is_url(output):
            count = _upload(files, template.folder, stream, force)
        else:
            count = _write_local(files, template.folder, stream, force)
    if not count:
        stream.settings.warn("there are no records, so extract wrote nothing")
    return count


def _files(stream: Stream, field: str, template: Template) -> Generator[_File, None, None]:
    first = 0
    with stream.open() as batches:
        for rows in batches:
            pairs = zip(template.names(rows, first), values_at(rows, field), strict=True)
            for at, (name, value) in enumerate(pairs):
                if (content := file_content(value)) is None:
                    cause = (
                        "it is missing; filter leaves such records out"
                        if value is None
                        else "it is neither bytes nor text; resize makes an image of an array"
                    )
                    raise error_at(TypeConflictError, rows.origin(at), cause, field)
                yield _File(name, content, rows.origin(at))
            first += len(rows)


def _clash(file: _File, folder: str, problem: str) -> TypeConflictError:
    cause = f"'{shortened(shown(folder + file.name), 200)}' {problem}"
    return error_at(TypeConflictError, file.origin, cause)


def _write_one(files: Iterator[_File], folder: str, document: Document) -> int:
    first = list(islice(files, 2))
    if first[1:]:
        raise _clash(first[1], folder, _CLASHES[errno.EEXIST])
    for file in first:
        document.write(file.content)
    return len(first)


@contextmanager
def _hidden_folder(parent: str | None) -> Iterator[str]:
    try:
        path = tempfile.mkdtemp(".tmp", ".dscli-", parent)
    except OSError as error:
        raise storage_error(error, parent) from error
    try:
        yield path
    finally:
        with uninterrupted():
            shutil.rmtree(path, ignore_errors=True)


def _stage(file: _File, staging: str, folder: str) -> None:
    path = os.path.join(staging, file.name)
    try:
        if not os.path.lexists(parent := os.path.dirname(path)):
            os.makedirs(parent)
        with open(path, "xb") as staged:
            staged.write(file.content)
    except OSError as error:
        if problem := _CLASHES.get(error.errno or 0):
            raise _clash(file, folder, problem) from None
        raise storage_error(error, folder + file.name) from error


def _write_local(files: Iterator[_File], folder: str, stream: Stream, force: bool) -> int:
    root = existing = os.path.realpath(folder)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    count = 0
    with _hidden_folder(existing) as hidden:
        staging = os.path.normpath(os.path.join(hidden, os.path.relpath(root, existing)))
        for file in files:
            if existing == root:
                _require_place(file, folder, root, force)
            _stage(file, staging, folder)
            count += 1
        # Another run may have written here meanwhile.
        taken = (target for _, target in _moves(hidden, existing) if os.path.lexists(target))
        _require_replaceable(taken, stream, force)
        with uninterrupted():
            while moves := list(islice(_moves(hidden, existing), _AT_ONCE)):
                for source, target in moves:
                    os.replace(source, target)
    return count


def _require_place(file: _File, folder: str, root: str, force: bool) -> None:
    path, parent = folder + file.name, os.path.dirname(file.name)
    if parent and os.path.commonpath([root, os.path.realpath(folder + parent)]) != root:
        raise _clash(file, folder, f"would leave the folder {folder or '.'}, through a link")
    while parent and not os.path.lexists(folder + parent):
        parent = os.path.dirname(parent)
    if os.path.isdir(path) or not os.path.isdir(folder + parent or "."):
        raise UsageError("a file and a folder would have one name", file=path)
    if os.path.lexists(path):
        require_force([path], force)


def _require_replaceable(paths: Iterator[str], stream: Stream, force: bool) -> None:
    while some := list(islice(paths, _AT_ONCE)):
        require_force(some, force)
        refuse_inputs(stream, some)


def _moves(staged: str, target: str) -> Iterator[tuple[str, str]]:
    """A folder that is new moves whole."""
    with os.scandir(staged) as entries:
        for entry in entries:
            path = os.path.join(target, entry.name)
            if entry.is_dir() and os.path.isdir(path):
                yield from _moves(entry.path, path)
            else:
                yield entry.path, path


def _upload(files: Iterator[_File], folder: str, stream: Stream, force: bool) -> int:
    if folder.count("/") < 3:
        raise UsageError("the bucket's name in -o cannot come from a field")

    def upload(name: str) -> None:
        write_whole(folder + name, [read_named(os.path.join(hidden, name))])

    count = 0
    with _hidden_folder(stream.settings.tmp) as hidden:
        for file in files:
            _stage(file, hidden, folder)
            count += 1
        paths = (folder + name for name in walk(hidden, lambda name: False))
        stored = ordered_map(store_for(folder).stat, paths, _UPLOADS, purpose="extract")
        _require_replaceable((entry.path for entry in stored if entry), stream, force)
        for _ in ordered_map(upload, walk(hidden, lambda name: False), _UPLOADS, purpose="extract"):
            pass
    return count
