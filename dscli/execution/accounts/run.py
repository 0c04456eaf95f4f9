"""A run that keeps accounts: for the table of steps, its report, --dropped or a checkpoint."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from dscli.execution.accounts.instruments import Instruments
from dscli.execution.accounts.steps import Counts, StepCount, step_names
from dscli.execution.choosing import executor_for
from dscli.execution.executor import Executor
from dscli.layouts.destination import WrittenFile
from dscli.nodes.stream import Stream
from dscli.plan.plan import Plan
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings, listening
from dscli.runtime.text import counted
from dscli.runtime.urls import is_url, shown
from dscli.runtime.write_options import WriteOptions
from dscli.storage.remote_commit import writable_store
from dscli.storage.store import store_for
from dscli.writing.document import Document


class Run:
    def __init__(self, settings: Settings, options: WriteOptions) -> None:
        self._settings, self._options = settings, options
        self._plan: Plan | None = None
        self._instruments = Instruments(drops=options.dropped is not None)
        self._written: list[WrittenFile] = []

    @contextmanager
    def reported(self, command: Sequence[str] = ()) -> Iterator["Run"]:
        """However the block ends, the report is written."""
        if (path := self._options.run_report) is None:
            yield self
            return
        from dscli.execution.accounts.report import require_writable, write_report

        warnings: dict[str, None] = {}

        def hear(settings: Settings, kind: str, message: str) -> None:
            if kind == "warn" and settings.reporter is self._settings.reporter:
                warnings[message] = None

        def report(error: BaseException | None, has_ended: bool) -> None:
            counts = Counts(self._plan, self._instruments, has_ended) if self._plan else None
            with translate_errors():
                write_report(path, command, counts, self._written, warnings, error)

        with translate_errors():
            require_writable(path, self._options.output)
        try:
            with listening(hear):
                yield self
        except BaseException as error:
            with suppress(DscliError):  # the first error matters more
                report(None if isinstance(error, BrokenPipeError) else error, False)
            raise
        report(None, True)

    def executor(self, plan: Plan) -> Executor:
        self._plan = plan
        with translate_errors():
            _require_folder("--dropped", self._options.dropped)
            _require_folder("--checkpoint", folder := self._options.checkpoint)
            if folder is not None:
                from dscli.execution.checkpoint.placing import Checkpoint

                self._instruments.checkpoint = Checkpoint(folder, plan)
        executor = executor_for(plan, self._settings)
        executor.instruments, executor.documents = self._instruments, self._documents
        return executor

    def _documents(self, stream: Stream) -> Sequence[Document]:
        if (folder := self._options.dropped) is None or not self._plan:
            return ()
        from dscli.execution.accounts.dropped import dropped_files

        with translate_errors():
            return dropped_files(folder, step_names(self._plan), self._instruments.ledger, stream)

    def write(self, plan: Plan) -> list[WrittenFile]:
        self._written = self.executor(plan).write(self._options)
        if (folder := self._options.dropped) and not is_url(folder):
            with translate_errors():  # even if nothing was dropped
                os.makedirs(folder, exist_ok=True)
        if folder := self._options.checkpoint:
            self._settings.note(_reuse(Counter(self._instruments.ledger.kept.values()), folder))
        return self._written

    def steps(self) -> list[StepCount]:
        """Once it has ended well."""
        return Counts(self._plan, self._instruments, True).steps if self._plan else []


def _require_folder(flag: str, path: str | None) -> None:
    if path is None:
        return
    store = writable_store(path) if is_url(path) else store_for(path)
    if (entry := store.stat(path)) and entry.kind != "folder":
        raise UsageError(f"{flag} needs a folder, which this is not", file=path)


def _reuse(fates: Counter[str], folder: str) -> str:
    if not fates:
        return f"nothing was kept in {shown(folder)}, since no step had work that is worth it"
    reused = f"reused {fates['reused']:,} of {counted(fates.total(), 'partition')}"
    damaged = f"; {fates['damaged']:,} had been damaged" * bool(fates["damaged"])
    return f"{reused} from {shown(folder)}{damaged}"
