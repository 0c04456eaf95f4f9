"""An output that is one file about a stream, such as a page or a report, and not its records.

A stage that writes one adds it to its stream's `documents`, and fills it while records flow. It
then commits with whatever else the run writes, or not at all.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from dscli.batch.batches import Batches
from dscli.batch.spool import ByteSpool
from dscli.kernel import Buffer
from dscli.layouts.destination import refuse_inputs, require_apart, require_force
from dscli.nodes.stream import Stream, Task
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.urls import is_url, scheme_of
from dscli.storage.base import Transaction, appeared
from dscli.storage.commit import Commit
from dscli.storage.journal import UnfinishedCommitError
from dscli.storage.permissions import Permissions
from dscli.storage.store import store_for
from dscli.writing.stdout import open_in_place


class Document:
    """Making one checks that it may be written, so that a refusal comes before the work."""

    def __init__(
        self,
        path: str,
        stream: Stream,
        force: bool,
        unnamed: str = "the output needs the name of a file",
    ) -> None:
        self.path, self._force, self._stream = path, force, stream
        self._content: Iterable[Buffer] | ByteSpool | None = None
        self._make: Callable[[], Iterable[Buffer] | None] | None = None
        self._staged: tuple[Transaction, str] | None = None
        self._is_claimed = False
        with translate_errors():
            entry = None if path == "-" else store_for(path).stat(path)
            self._in_place = path == "-" or bool(entry and entry.kind == "pipe")
            if not os.path.basename(path) or (entry and entry.kind == "folder"):
                raise UsageError(unnamed, file=path)
            if entry and not self._in_place:
                refuse_inputs(stream, [path])
                require_force([path], force)

    def give(self, chunks: Iterable[Buffer]) -> None:
        """Its content, which is drawn at the commit."""
        self.clear()
        self._content = chunks

    def give_later(self, make: Callable[[], Iterable[Buffer] | None]) -> None:
        """It is asked at the commit. None means that there is no file."""
        self._make = make

    @property
    def is_filled(self) -> bool:
        if make := self._make:
            self._content, self._make = make(), None
        return self._content is not None

    def fill(self, chunks: Iterable[Buffer]) -> None:
        """Its content, which waits in --tmp."""
        spool = ByteSpool(self._stream.settings)
        for chunk in chunks:
            spool.append(chunk)
        self.clear()
        self._content = spool

    def clear(self) -> None:
        """Nothing is left to commit."""
        self._unstage()
        self._content = None

    def _unstage(self, keep: bool = False) -> None:
        if staged := self._staged:
            self._staged = None
            staged[0].keep() if keep else staged[0].abort()

    def _chunks(self) -> Iterable[Buffer]:
        content = self._content
        return content.blocks() if isinstance(content, ByteSpool) else content or ()

    def permissions(self) -> Permissions:
        return Permissions.of(file.path for file in self._stream.files).like([self.path])

    def staged(self, alone: bool = False) -> tuple[Transaction, str]:
        if not self._staged:
            self._staged = (transaction := store_for(self.path).begin()), ""
            output = transaction.create(self.path, alone=alone, permissions=self.permissions())
            for chunk in self._chunks():
                output.write(chunk)
            output.close()
            self._staged = transaction, transaction.staged(output)
        return self._staged

    def replaced(self) -> list[str]:
        """Under the commit's lock: another run may have written here."""
        if not store_for(self.path).stat(self.path):
            return []
        if not self._force:
            raise appeared(self.path)
        return [self.path]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path if is_url(self.path) else os.path.realpath(self.path))


def _store_of(path: str) -> str:
    """One commit cannot span two."""
    return scheme_of(path) if is_url(path) else ""


def joining(documents: Sequence[Document], output: str) -> list[Document]:
    """Stages those that are filled, and gives the ones that can commit with the `output`."""
    ready = [each for each in dict.fromkeys(documents) if each.is_filled]
    for each in ready:
        if not each._in_place:
            each.staged()
    return [each for each in ready if each._staged and _store_of(each.path) == _store_of(output)]


@contextmanager
def committing(documents: Iterable[Document]) -> Iterator[None]:
    """Commits those that are filled when the block ends well, unless an outer block will."""
    own = [each for each in dict.fromkeys(documents) if not each._is_claimed]
    require_apart([each.path for each in own if not each._in_place])
    for each in own:
        each._is_claimed = True
    is_unfinished = False
    try:
        try:
            yield
        except (BrokenPipeError, GeneratorExit):  # the reader of the records has had enough
            _commit(own)
            raise
        _commit(own)
    except UnfinishedCommitError:
        is_unfinished = True
        raise
    finally:
        for each in own:
            each._is_claimed = False
            each._unstage(keep=is_unfinished)


def _commit(documents: Sequence[Document]) -> None:
    ready = [each for each in documents if each.is_filled]
    by_store: dict[str, list[Document]] = defaultdict(list)
    with translate_errors():
        for each in ready:
            if not each._in_place:
                each.staged(alone=len(ready) == 1)
                by_store[_store_of(each.path)].append(each)
        for each in ready:
            if each._in_place:
                with closing(open_in_place(each.path)) as output:
                    for chunk in each._chunks():
                        output.write(chunk)
        for together in by_store.values():
            _publish({each.path: each for each in together})
    for each in ready:
        each.clear()


def _publish(documents: dict[str, Document]) -> None:
    first, *others = documents.values()
    commit = Commit(first._stream.settings.note)
    with commit.holding(each.folder for each in documents.values() if others):
        commit.publish(
            first.staged()[0],
            {path: each.staged()[1] for path, each in documents.items()},
            [path for each in documents.values() if others for path in each.replaced()],
            {},
            force=first._force,
            permissions=lambda path: documents[path].permissions(),
        )


def handed_out(stream: Stream) -> Stream:
    """For a program that takes the records itself: its pass is the run."""

    def source(task: Task) -> Batches:
        with committing(() if task.replay else stream.documents):
            yield from stream.batches(task)

    return stream.with_source(source, count=stream.count) if stream.documents else stream


def write_text(lines: Stream, path: str | None, force: bool) -> None:
    """For a stream whose rows are lines."""
    if force and path in (None, "-"):
        raise UsageError("--force needs -o")
    document = Document("-" if path is None else path, lines, force, "-o must name a file")
    if path and path != "-":  # a pipe would wait for itself
        refuse_inputs(lines, [path])
    with lines.open() as batches, committing([document]):
        document.give(rows.joined() for rows in batches)
