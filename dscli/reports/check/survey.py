"""Finds and reads every file of `check`'s inputs, noting faults instead of stopping at one."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from dscli import kernel
from dscli.kernel import IDENTITY, Converter, Rows
from dscli.layouts.files.sidecar import is_sidecar
from dscli.reading.config import ReadConfig
from dscli.reading.files import OpenFile, open_file
from dscli.reading.input_types import InputType, stored_names
from dscli.reading.locate import locate, options_for
from dscli.reading.salvage import Reject, salvage, sift, with_message_found
from dscli.reading.shaping import finish_shaping, shape_input
from dscli.reading.slices import DataFile, FileSlice, pieces_of_worker
from dscli.reports.check.findings import LISTED, Findings
from dscli.runtime.errors import (
    DscliError,
    ExpectationError,
    StorageError,
    TypeConflictError,
    UsageError,
)
from dscli.runtime.origins import sidecar_advice, translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Reporter, Settings
from dscli.runtime.threads import ordered_map
from dscli.schema.types import LOOSE_RECORD, Type
from dscli.schema.unify import unify
from dscli.storage.pipes import STDIN, STDIN_NAME
from dscli.storage.shard_names import parse_shard
from dscli.storage.store import store_for
from dscli.stream.codec import VALUES
from dscli.stream.stream import Batches, Epoch, Stream


@contextmanager
def collect_errors(findings: Findings, file: str | None = None) -> Iterator[None]:
    """Ends the block at a fault, and notes it. Wrong usage is no fault of the data."""
    try:
        with translate_errors():
            yield
    except UsageError:
        raise
    except DscliError as error:
        error.file = error.file or file
        findings.add(error)


class _Silent(Reporter):
    def warn(self, message: str) -> None:
        pass

    def note(self, message: str) -> None:
        pass


def find_files(
    inputs: Sequence[str], options: ReadOptions, settings: Settings, findings: Findings
) -> list[DataFile]:
    """Each file once. Only a shard that is named alone may lack the rest of its set."""
    if inputs.count(STDIN) > 1:
        raise UsageError("stdin can be an input only once")
    quiet = replace(settings, strict=False, reporter=_Silent())
    files: dict[tuple[str, str | None], DataFile] = {}
    named: set[str] = set()
    refusals: list[StorageError] = []
    for text in [text for text in inputs if not is_sidecar(text)] or inputs:
        with collect_errors(findings, text):
            own = options_for(text, inputs, options)
            try:
                found = _located(text, own, quiet, findings)
            except StorageError as error:
                found = _located(text, replace(own, allow_missing=True), quiet, findings)
                refusals.append(error)
            files.update(((file.entry.path, file.member), file) for file in found)
            named.update(file.entry.path for file in found if file.entry.path == text)
    gaps = list(_missing_shards([path for path, _ in files], named, settings))
    if options.allow_missing:
        for gap in gaps:
            settings.note(str(gap))
    else:
        findings.extend(gaps)
        findings.extend(
            each for each in refusals if not any(str(each.file) in str(gap) for gap in gaps)
        )
    return list(files.values())


def _located(
    text: str, options: ReadOptions, settings: Settings, findings: Findings
) -> list[DataFile]:
    """A file whose sidecar is damaged, or does not list it, is read without."""
    try:
        return [piece.file for piece in locate([text], options, settings)]
    except (StorageError, UsageError):
        raise
    except DscliError:
        files = [piece.file for piece in locate([text], options, replace(settings, sidecar=False))]
    told = set()
    for position, file in enumerate(files):
        try:
            declared = locate([file.entry.path], options, settings)[0].file.declared
            files[position] = file._replace(declared=declared)
        except DscliError as error:
            if str(error) not in told:
                told.add(str(error))
                findings.add(error)
    return files


def _missing_shards(
    paths: list[str], named: set[str], settings: Settings
) -> Iterator[StorageError]:
    sets: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for path in paths:
        if shard := parse_shard(path):
            sets[shard.set_name, shard.total][shard.number] = path
    for (name, total), present in sets.items():
        member = next(iter(present.values()))
        if len(present) >= total or (len(present) == 1 and member in named):
            continue
        listed = store_for(member).list(os.path.dirname(member))
        shards = filter(None, (parse_shard(os.path.basename(entry.path)) for entry in listed))
        stored = {
            shard.number
            for shard in shards
            if (shard.set_name, shard.total) == (os.path.basename(name), total)
        }
        stored |= present.keys()
        if len(stored) > len(present) > 1 and member in named:
            settings.warn(
                f"the inputs hold only {len(present)} of the {total} shards of {name}@{total}"
            )
        before, _, after = member.rpartition("-of-")
        stem, _, digits = before.rpartition("-")
        missing = [
            number for number in range(min(total, len(stored) + LISTED)) if number not in stored
        ]
        for number in missing:
            cause = f"this shard of {name}@{total} is missing; --allow-missing checks the rest"
            yield StorageError(cause, file=f"{stem}-{number:0{len(digits)}}-of-{after}")
        if (more := total - len(stored) - len(missing)) > 0:
            yield StorageError(f"{more} more of its shards are missing", file=f"{name}@{total}")


class FileSurvey:
    """One file, and what the latest reading of it found."""

    def __init__(
        self, file: DataFile, options: ReadOptions, settings: Settings, findings: Findings
    ) -> None:
        path = STDIN_NAME if file.entry.path == STDIN else file.entry.path
        self.path = path if file.member is None else f"{path}:{file.member}"
        self.file = file
        self.findings = Findings()
        self.records = 0
        self.sha256: str | None = None
        """Of its payloads, if that was asked for and all could be read."""
        self.opened: OpenFile | None = None
        with collect_errors(findings, self.path):
            try:
                opened = open_file(file, options.format, settings)
            except ExpectationError as misfit:
                findings.add(misfit)
                opened = open_file(file._replace(declared=None), options.format, settings)
            opened = opened if ":" in (options.format or "") else with_message_found(opened)
            self.shaped = shape_input(
                opened.content.codec, opened.content.schema, file.name, options
            )
            self.opened = opened

    def values(self, epoch: Epoch, config: ReadConfig, hashed: bool) -> Batches:
        self.findings, self.records, self.sha256 = Findings(), 0, None
        if not (opened := self.opened):
            return
        digest, payload = hashlib.sha256(), _payload_of(opened)
        framed = damages = 0

        def lost(error: DscliError) -> None:
            nonlocal damages
            damages += 1
            self.findings.add(error)

        def decode(rows: Rows) -> tuple[Rows, Rows, list[Reject]]:
            return payload(rows) if hashed else rows, *sift(rows, self.shaped.convert)

        threads = config.num_parallel_calls_for_decode or opened.source.settings.threads
        batches = salvage(opened, lambda damage: lost(damage.error), keep=epoch.replay)
        with collect_errors(self.findings, self.path), closing(batches):
            for payloads, values, rejects in ordered_map(decode, batches, threads):
                if hashed:
                    digest.update(payloads.joined())
                self.findings.extend(reject.error() for reject in rejects)
                framed, self.records = framed + len(payloads), self.records + len(values)
                if values:
                    yield values
            if not damages:
                self.sha256 = digest.hexdigest() if hashed and framed == self.records else None
            declared = self.file.declared if config.assert_cardinality else None
            # Each damaged place is taken to have held a record.
            if declared and declared.count not in (framed, framed + damages):
                sound = " sound" * bool(damages)
                holds = f"it holds {framed}{sound} records, but {declared.count} are declared"
                cause = (
                    f"{holds}: {sidecar_advice(declared.by)}"
                    if declared.is_sidecar
                    else f"{holds} in {declared.by}"
                )
                raise ExpectationError(cause)


def _payload_of(file: OpenFile) -> Converter:
    """A lock hashes records as they are stored, or as JSON where a format stores columns."""
    kind = file.info.format.partition(":")[0]
    if kind in ("tfrecord", "npy"):
        return IDENTITY
    return (
        kernel.end_line()
        if kind == "jsonl"
        else file.content.codec.decoder().then(kernel.print_json_line())
    )


def survey(
    files: list[DataFile],
    config: ReadConfig,
    options: ReadOptions,
    settings: Settings,
    findings: Findings,
    hashed: bool,
) -> tuple[Stream, list[FileSurvey]]:
    """The values of all sound records. Reading them fills in the surveys."""
    if config.input_context:
        files = [
            piece.file
            for piece in pieces_of_worker(list(map(FileSlice, files)), config.input_context)
        ]
    surveys = [FileSurvey(file, options, settings, findings) for file in files]
    opened = [each.opened for each in surveys if each.opened]
    for file in opened:
        settings.reporter.expect(file.info.size)

    def source(epoch: Epoch) -> Batches:
        start, stop, _ = epoch.share or (0, None, None)
        for each in [each for each in surveys if each.opened][start:stop]:
            yield from each.values(epoch, config, hashed)

    schema = _common_schema(surveys, options, findings)
    live, infos = any(file.source.live for file in opened), tuple(file.info for file in opened)
    stream = Stream(source, VALUES, schema, settings, live=live, files=infos)
    return finish_shaping(stream, options, lambda: stored_names(list(map(_kind, opened)))), surveys


def _kind(file: OpenFile) -> InputType:
    def sample() -> Batches:
        return salvage(file, lambda damage: None, keep=True)

    content = file.content
    return InputType(content.codec, content.schema, None, content.is_empty, file.info.path, sample)


def _common_schema(surveys: list[FileSurvey], options: ReadOptions, findings: Findings) -> Type:
    typed = [each for each in surveys if each.opened and not each.opened.content.is_empty]
    schema = typed[0].shaped.schema if typed else LOOSE_RECORD
    for each in typed[1:]:
        try:
            schema = unify(
                schema,
                each.shaped.schema,
                (typed[0].path, each.path),
                union=options.union,
                filled=list(options.fill),
            )
        except TypeConflictError as conflict:
            findings.add(TypeConflictError(conflict.cause, file=each.path, field=conflict.field))
    return schema
