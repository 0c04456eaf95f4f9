"""`check`'s read: every sound record of every file, with each fault noted."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.batch.pushdown import Pushdown
from dscli.formats.damage import Damage
from dscli.kernel import Rows
from dscli.layouts.slices import DataFile, FileSlice
from dscli.nodes.aggregate import Aggregate, total
from dscli.nodes.scan import FileRange, Scan
from dscli.nodes.stream import Runner, Stream, Task
from dscli.reading.config import ReadConfig
from dscli.reading.input_types import common_type, stored_names
from dscli.reading.locate import locate
from dscli.reading.opening import OpenFile, open_file
from dscli.reading.order import slices_of_worker
from dscli.reading.rejects import Reject, sift
from dscli.reading.shaping import finish_shaping, shape_input
from dscli.reading.together import require_formats, surveyed
from dscli.reports.check.findings import Findings
from dscli.reports.check.lock import without_locks
from dscli.runtime.fault_policy import surviving
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map
from dscli.storage.pipes import STDIN, STDIN_NAME


class FileCheck:
    """One file, and what the latest reading of it found."""

    def __init__(self, file: DataFile) -> None:
        path = STDIN_NAME if file.entry.path == STDIN else file.entry.path
        self.path = path if file.member is None else f"{path}:{file.member}"
        self.file = file
        self.findings = Findings()
        self.records = 0
        self.sha256: str | None = None
        """Of its payloads, if that was asked for and all could be read."""
        self.opened: OpenFile | None = None

    def take(self, opened: OpenFile, options: ReadOptions) -> None:
        header = opened.content
        self.shaped = shape_input(header.codec, header.schema, self.file.name, options)
        self.opened = opened

    def values(self, task: Task, config: ReadConfig, hashed: bool) -> Batches:
        self.findings, self.records, self.sha256 = Findings(), 0, None
        if not (opened := self.opened):
            return
        digest, payload = hashlib.sha256(), opened.format.locked_bytes(opened.header)
        framed = damages = 0

        def lost(damage: Damage) -> None:
            nonlocal damages
            damages += 1
            self.findings.add(damage.error)

        def decode(rows: Rows) -> tuple[Rows, Rows, list[Reject]]:
            return payload(rows) if hashed else rows, *sift(rows, self.shaped.convert)

        threads = config.num_parallel_calls_for_decode or opened.source.settings.threads
        batches = opened.salvage(lost, keep=task.replay)
        with surviving(self.findings.add, self.path), closing(batches):
            for payloads, values, rejects in ordered_map(decode, batches, threads):
                if hashed:
                    digest.update(payloads.joined())
                self.findings.extend(reject.error() for reject in rejects)
                framed, self.records = framed + len(payloads), self.records + len(values)
                if values:
                    yield values
            if hashed and not damages and framed == self.records:
                self.sha256 = digest.hexdigest()
            if self.file.declared and config.assert_cardinality:
                self.file.declared.require_count(self.path, framed, damages)


def open_checks(
    inputs: Sequence[str],
    config: ReadConfig,
    options: ReadOptions,
    lock_paths: list[str],
    locked: list[str],
    settings: Settings,
    findings: Findings,
) -> list[FileCheck]:
    """One for each file, whether it can be opened or not."""
    located = locate(inputs, replace(options, every_split=True), settings, findings.add, locked)
    files = list({(each.filename, each.file.member): each.file for each in located}.values())
    own = slices_of_worker(
        list(map(FileSlice, without_locks(files, lock_paths))), config.input_context
    )
    checks = [FileCheck(each.file) for each in own]
    for each in checks:
        with surviving(findings.add, each.path):
            each.take(open_file(each.file, options, settings, findings.add), options)
    opened = {each: each.opened for each in checks if each.opened}
    if len(opened) == len(checks) > 0:
        require_formats(opened.values(), options, settings)
    for each, file in zip(opened, surveyed(list(opened.values()), options, settings), strict=True):
        if file is not each.opened:
            each.take(file, options)
        settings.reporter.expect(file.info.size)
    return checks


class _CheckedFiles:
    """The reader of a `Scan`. Reading fills in the checks, wherever it is done."""

    def __init__(self, checks: list[FileCheck], config: ReadConfig, hashed: bool) -> None:
        self._checks, self._config, self._hashed = checks, config, hashed

    def narrowed(self, pushdown: Pushdown) -> "_CheckedFiles":
        return self

    def in_order(self, epoch: int) -> list[tuple[Any, FileSlice]]:
        return [(each.opened, FileSlice(each.file)) for each in self._checks]

    def __call__(self, task: Task, part: FileRange | None = None) -> Batches:
        # A look at the first records must not undo what another task has found.
        own = self._checks[part.start : part.stop] if part else self._checks
        try:
            for each in map(copy, own) if task.replay else own:
                yield from each.values(task, self._config, self._hashed)
        finally:
            if not task.replay:
                self.results.offer(task, [(e.findings, e.records, e.sha256) for e in own])

    def expecting(self, stream: Stream) -> Aggregate[None]:
        def fill_in(found: list[list[Any]]) -> None:
            for each, result in zip(self._checks, chain.from_iterable(found), strict=True):
                each.findings, each.records, each.sha256 = result

        self.results = total(stream, fill_in)
        return self.results


def values_of(
    checks: Sequence[FileCheck],
    config: ReadConfig,
    options: ReadOptions,
    hashed: bool,
    settings: Settings,
    findings: Findings,
    runner: Runner,
) -> Stream:
    """The values of all sound records, each file once."""
    opened = {each: each.opened for each in checks if each.opened}
    typed = [(each.path, each.shaped.schema) for each in opened if not opened[each].header.is_empty]
    reader = _CheckedFiles(list(opened), config, hashed)
    stream = Stream(
        Scan((), reader, len(opened)),
        VALUES,
        common_type(typed, options, findings.add),
        settings,
        runner,
        live=any(file.source.live for file in opened.values()),
        files=tuple(file.info for file in opened.values()),
    )
    stream.node.needs = (reader.expecting(stream),)
    kinds = [file.input_type(past_damage=True) for file in opened.values()]
    return finish_shaping(stream, options, lambda: stored_names(kinds))
