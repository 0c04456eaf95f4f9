"""Writes each value of a field to a file of its own.

They wait in a hidden folder until all are written. So the file system finds the names that
come twice, and memory does not grow with their number. The commit then merges each staged folder
into its target.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from dscli.batch.field_values import file_content, values_at
from dscli.kernel import Origin
from dscli.layouts.destination import refuse_inputs, require_apart, require_force
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DscliError, TypeConflictError, UsageError, storage_error
from dscli.runtime.origins import error_at, translate_errors
from dscli.runtime.signals import uninterrupted
from dscli.runtime.text import shortened
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url, shown
from dscli.storage.base import Move
from dscli.storage.commit import Commit
from dscli.storage.journal import UnfinishedCommitError, canonical
from dscli.storage.local import temporary_path
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.remote_commit import writable_store
from dscli.storage.store import read_named, store_for, transaction_at
from dscli.storage.tree import walk
from dscli.writing.document import Document, committing, joining
from dscli.writing.templates import Template

_UPLOADS = 16
_AT_ONCE = 4096
_CLASHES = {
    errno.EEXIST: "comes twice; add {index} to -o",
    errno.ENOTDIR: "lies below the name of another file",
    errno.ENAMETOOLONG: "is too long for a file's name",
}
_remove_tree = partial(shutil.rmtree, ignore_errors=True)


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
    fixed = [Document(output.format(), stream, force)] if template.is_fixed else []
    with (
        translate_errors(),
        committing([*fixed, *stream.documents]),
        closing(_files(values, field, template)) as files,
    ):
        if fixed:
            count = _write_one(files, template.folder, fixed[0])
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
        document.give([file.content])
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
            _remove_tree(path)


def _stage(file: _File, path: str, folder: str, permissions: Permissions = OPEN) -> None:
    try:
        _make_folder(parent := os.path.dirname(path), Permissions(permissions.readers))
        mode = permissions.first_mode(parent) & 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as staged:
            staged.write(file.content)
        permissions.give(path)
    except OSError as error:
        if problem := _CLASHES.get(error.errno or 0):
            raise _clash(file, folder, problem) from None
        raise storage_error(error, folder + file.name) from error


def _make_folder(path: str, permissions: Permissions) -> None:
    """The names in it come from the records too."""
    if not os.path.lexists(path):
        _make_folder(parent := os.path.dirname(path), permissions)
        os.mkdir(path, permissions.first_mode(parent))


def _write_local(files: Iterator[_File], folder: str, stream: Stream, force: bool) -> int:
    root = existing = os.path.realpath(folder)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    count, sources = 0, Permissions.of(file.path for file in stream.files)
    commit = Commit(stream.settings.note)
    commit.clear(existing)
    with _hidden_folder(existing) as hidden, _removing(_remove_tree) as staged:
        os.mkdir(tree := os.path.join(hidden, "files"), 0o700)
        for file in files:
            path, permissions = os.path.join(root, file.name), sources
            if existing == root:
                path = _place(file, folder, root, force)
                permissions = sources.like([path])
            _stage(file, tree + path[len(existing.rstrip("/")) :], folder, permissions)
            count += 1
        if not count:
            return 0
        joining(stream.documents, existing)  # which may make one of the folders
        # A folder that is new moves whole, so the steps are as many as the folders that exist.
        places = list(_existing_folders(tree, existing))
        with _committed(commit, [target for _, target in places], stream) as moves:
            for source, target in places:
                with os.scandir(source) as entries:
                    taken = (os.path.join(target, each.name) for each in entries)
                    taken = (path for path in taken if os.path.lexists(path))
                    _require_replaceable(taken, stream, force)
                staged.append(temporary_path(target))
                os.rename(source, staged[-1])
                moves.append(Move(staged[-1], target))
    return count


def _place(file: _File, folder: str, root: str, force: bool) -> str:
    """Where it would really lie, so that two names for one file are seen to come twice."""
    path, parent = folder + file.name, os.path.dirname(file.name)
    real = os.path.realpath(folder + parent) if parent else root
    if parent and os.path.commonpath([root, real]) != root:
        raise _clash(file, folder, f"would leave the folder {folder or '.'}, through a link")
    while parent and not os.path.lexists(folder + parent):
        parent = os.path.dirname(parent)
    if os.path.isdir(path) or not os.path.isdir(folder + parent or "."):
        raise UsageError("a file and a folder would have one name", file=path)
    if os.path.lexists(path):
        require_force([path], force)
    return os.path.join(real, os.path.basename(file.name))


def _require_replaceable(paths: Iterator[str], stream: Stream, force: bool) -> None:
    while some := list(islice(paths, _AT_ONCE)):
        require_force(some, force)
        refuse_inputs(stream, some)


def _existing_folders(staged: str, target: str) -> Iterator[tuple[str, str]]:
    """Each staged folder whose target exists, after those in it."""
    with os.scandir(staged) as entries:
        for entry in entries:
            if entry.is_dir() and os.path.isdir(path := os.path.join(target, entry.name)):
                yield from _existing_folders(entry.path, path)
    yield staged, target


@contextmanager
def _removing(remove: Callable[[str], None]) -> Iterator[list[str]]:
    """A list of hidden folders, which stay only if a journal names them."""
    folders: list[str] = []
    try:
        yield folders
    except UnfinishedCommitError:
        folders.clear()
        raise
    finally:
        with uninterrupted(), suppress(DscliError):
            for folder in folders:
                remove(folder)


@contextmanager
def _committed(commit: Commit, folders: list[str], stream: Stream) -> Iterator[list[Move]]:
    """Holds the folders while the block lists the steps, and then takes those."""
    documents = {each.path: each for each in joining(stream.documents, folders[0])}
    moves: list[Move] = []
    with (
        transaction_at(folders[0]) as transaction,
        commit.holding([*folders, *(each.folder for each in documents.values())]),
    ):
        yield moves
        targets = {move.target: move.source for move in moves}
        for path, each in documents.items():
            source = targets.get(canonical(each.folder))
            if source and store_for(path).stat(os.path.join(source, os.path.basename(path))):
                require_apart([path, path])
        commit.publish(
            transaction,
            {path: each.staged()[1] for path, each in documents.items()},
            [path for each in documents.values() for path in each.replaced()],
            {},
            permissions=lambda path: documents[path].permissions(),
            prepared=moves,
        )
    for each in documents.values():
        each.clear()


def _upload(files: Iterator[_File], folder: str, stream: Stream, force: bool) -> int:
    if folder.count("/") < 3:
        raise UsageError("the bucket's name in -o cannot come from a field")
    store = writable_store(folder)
    store.require_replacing(root := canonical(folder))
    name = os.path.basename(temporary_path(""))

    def upload(path: str) -> None:
        parent, base = os.path.split(folder + path)
        store.put(f"{parent}/{name}/{base}", read_named(os.path.join(hidden, path)))

    def replaces() -> bool:
        paths = (folder + path for path in walk(hidden, lambda name: False))
        stored = ordered_map(store.stat, paths, _UPLOADS, purpose="extract")
        taken = (entry.path for entry in stored if entry)
        first = list(islice(taken, 1))
        _require_replaceable(chain(first, taken), stream, force)
        return bool(first)

    count, parents = 0, set()
    with _hidden_folder(stream.settings.tmp) as hidden, _removing(store.remove_folder) as staged:
        for file in files:
            _stage(file, os.path.join(hidden, file.name), folder)
            parents.add(os.path.dirname(folder + file.name))
            count += 1
        if not count:
            return 0
        replaces()
        staged += (f"{parent}/{name}" for parent in parents)
        for _ in ordered_map(upload, walk(hidden, lambda name: False), _UPLOADS, purpose="extract"):
            pass
        with _committed(Commit(stream.settings.note), [root, *parents], stream) as moves:
            version = "its files" if replaces() else None
            moves += (Move(f"{parent}/{name}", parent, version) for parent in sorted(parents))
    return count
