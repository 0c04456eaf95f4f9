"""Verifies a dataset, going on after each fault."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from dscli import kernel
from dscli.kernel import IDENTITY, Fault, Observer, Rows
from dscli.layouts.hive.names import keys_in
from dscli.layouts.slices import natural_key
from dscli.nodes.stream import Epoch, Stream
from dscli.reading.config import ReadConfig
from dscli.reading.rejects import sift
from dscli.reports.check import lock as locks
from dscli.reports.check.findings import CheckedFile, CheckReport, Findings
from dscli.reports.check.inputs import FileCheck, open_inputs
from dscli.reports.check.odd_kinds import odd_kinds
from dscli.runtime.errors import DscliError, ExpectationError, UsageError
from dscli.runtime.fault_policy import surviving
from dscli.runtime.origins import error_at, explain, file_of
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.text import shortened
from dscli.schema.conversions import as_iso_text
from dscli.schema.profile import Profile
from dscli.storage.permissions import Permissions
from dscli.storage.store import write_whole

if TYPE_CHECKING:
    from dscli.expressions import Expression, Program
    from dscli.reports.check.images import ImageCheck
    from dscli.reports.statistics.drift import DriftCheck, FieldDrift
    from dscli.reports.statistics.gathering import Gatherer

_PREVIEW = 120


class Scan(NamedTuple):
    """What one pass over the records found, besides faults."""

    by_source: Counter[int]
    profile: Profile | None
    """None if there are too many fields to follow."""
    is_whole: bool


class Extras(NamedTuple):
    """What else a pass fills in, for --images and --drift."""

    images: "ImageCheck | None" = None
    gatherer: "Gatherer | None" = None


Scanner = Callable[[Stream, list[FileCheck], Findings, Extras], Scan]
"""Stands in for `scan`, on other machines. It also fills in the checks."""


def check_files(
    inputs: Sequence[str],
    config: ReadConfig,
    options: ReadOptions,
    settings: Settings,
    require: Sequence[str],
    lock: str | None,
    write_lock: str | None,
    force: bool,
    scanner: Scanner | None,
    drift: "DriftCheck | None",
    images: bool,
) -> CheckReport:
    """Reads each file whole, and once unless it must look for a field first."""
    _compiled(require)  # a mistyped one is told before any file is opened
    held = locks.load_lock(lock) if lock else None
    if write_lock and not force:
        locks.require_replaceable(write_lock)
    findings = Findings()
    lock_paths = [path for path in (lock, write_lock) if path]
    locked_inputs = (
        [locks.resolved_path(name, lock) for name in held.files] if held and lock else []
    )
    stream, checks = open_inputs(
        inputs, config, options, lock_paths, locked_inputs, settings, findings
    )
    is_complete = not any(fault.exit_code == 5 for fault in findings.listed)
    scanned, drifts = _scan_all(stream, require, checks, findings, scanner, drift, images)
    count, profile = _conclude(stream, scanned, findings)
    if held and lock:
        found = {each.path: _locked(each) for each in checks}
        told = {fault.file for fault in findings.listed if fault.exit_code == 5}
        findings.extend(
            each for each in locks.file_differences(held, lock, found) if each.file not in told
        )
        # Records that could not be read would pass for changes of their fields.
        if profile and count and is_complete and all(found.values()):
            # The files' paths already hold the columns that their folders name.
            named = {key for each in checks for key, _ in keys_in(os.path.dirname(each.path))}
            named.update(*(each.opened.header.unlocked for each in checks if each.opened))
            now = locks.field_table(stream.schema, profile)
            differences = locks.field_differences(held, lock, now, count)
            findings.extend(each for each in differences if each.field not in named)
    checked = [CheckedFile(each.path, each.records) for each in checks]
    report = _report(count, checked, [*(each.findings for each in checks), findings], drifts)
    if not (write_lock and profile and report.ok):
        return report
    locked = {
        locks.relative_path(each.path, write_lock): file
        for each in checks
        if (file := _locked(each))
    }
    fields = locks.field_table(stream.schema, profile)
    if not force:  # something else may have taken the name meanwhile
        locks.require_replaceable(write_lock)
    sources = Permissions.of(each.path for each in checks)
    write_whole(write_lock, [locks.Lock(fields, locked).to_bytes()], sources)
    return replace(report, lock_written=write_lock)


def check_stream(
    stream: Stream,
    require: Sequence[str],
    scanner: Scanner | None,
    drift: "DriftCheck | None",
    images: bool,
) -> CheckReport:
    """For records that other stages have made. Those stages stop at the first damage."""
    stream.require_finite("check")
    findings = Findings()
    scanned, drifts = _scan_all(stream, require, [], findings, scanner, drift, images)
    by_source, (count, _) = scanned.by_source, _conclude(stream, scanned, findings)
    files = [CheckedFile(file.path, by_source[file.source]) for file in dict.fromkeys(stream.files)]
    return _report(count, files, [findings], drifts)


def drift_check(path: str | None, limit: float | None) -> "DriftCheck | None":
    if path is None:
        if limit is not None:
            raise UsageError("--max-drift needs --drift")
        return None
    from dscli.reports.statistics.drift import DEFAULT_LIMIT, DriftCheck
    from dscli.reports.statistics.stored import load_statistics

    return DriftCheck(load_statistics(path), DEFAULT_LIMIT if limit is None else limit)


def _scan_all(
    stream: Stream,
    require: Sequence[str],
    checks: list[FileCheck],
    findings: Findings,
    scanner: Scanner | None,
    drift: "DriftCheck | None",
    images: bool,
) -> tuple[Scan, "list[FieldDrift] | None"]:
    extras = Extras()
    if images:
        from dscli.reports.check.images import ImageCheck

        extras = extras._replace(images=ImageCheck.of(stream))
    if drift:
        from dscli.reports.statistics.gathering import Gatherer

        extras = extras._replace(gatherer=Gatherer(stream))
    if scanner:
        scanned = scanner(stream, checks, findings, extras)
    else:
        scanned = scan(stream, require, findings, Epoch(), extras)
    drifts: list[FieldDrift] | None = [] if drift else None
    if drift and extras.gatherer and scanned.is_whole:
        drifts, errors = drift.compare(extras.gatherer.statistics())
        findings.extend(errors)
    if extras.images:
        extras.images.tell(findings, stream.settings)
    return scanned, drifts


def _compiled(texts: Sequence[str]) -> list["Expression"]:
    if not texts:
        return []
    from dscli.expressions import compile_expression

    return [compile_expression(text) for text in texts]


def _locked(file: FileCheck) -> locks.LockedFile | None:
    return locks.LockedFile(file.records, file.sha256) if file.sha256 else None


def scan(
    stream: Stream,
    require: Sequence[str],
    findings: Findings,
    epoch: Epoch,
    extras: Extras,
) -> Scan:
    """Decodes and profiles every record, and tests the requirements."""
    expressions, tests = _compiled(require), []
    stream = extras.images.decoding(stream) if extras.images else stream
    if expressions:
        from dscli.expressions import as_test
        from dscli.nodes.fields import requiring_fields

        stream = requiring_fields(stream, [path for each in expressions for path in each.paths])
        for expression in expressions:
            stream, test = as_test(stream, expression)
            tests.append(test)
    decoder = stream.codec.decoder()

    def examine(rows: Rows) -> tuple[Rows, Observer | Fault, list[DscliError], list[Rows]]:
        values, rejects = sift(rows, decoder)
        errors = [reject.error() for reject in rejects]
        failures = [_failing(values, test, errors) for test in tests]
        try:
            observer = Observer()
            observer.observe(values, IDENTITY)
        except Fault as fault:
            return values, fault, errors, failures
        return values, observer, errors, failures

    total: Observer | None = Observer()
    by_source: Counter[int] = Counter()
    is_whole = False
    with (
        surviving(findings.add),
        closing(stream.reduce_batches(examine, epoch)) as results,
    ):
        for values, observer, errors, failures in results:
            by_source.update(values.count_by_source())
            findings.extend(errors)
            if extras.gatherer:
                extras.gatherer.observe(values)
            for expression, rows in zip(expressions, failures, strict=True):
                _note_failures(as_iso_text(stream.schema)(rows), expression, findings)
            total = total and _merged(total, observer, findings)
        is_whole = True
    return Scan(by_source, Profile.from_report(total.report()) if total else None, is_whole)


def _conclude(stream: Stream, scanned: Scan, findings: Findings) -> tuple[int, Profile | None]:
    """Tests the kinds. The profile is None if it could not be completed."""
    count, profile = scanned.by_source.total(), scanned.profile
    if profile is None:
        return count, None
    told = {fault.field for fault in findings.listed if fault.exit_code == 4 and not fault.place}
    findings.extend(
        fault for fault in odd_kinds(profile, stream.schema) if fault.field not in told - {None}
    )
    return count, profile if scanned.is_whole else None


def _merged(total: Observer, later: Observer | Fault, findings: Findings) -> Observer | None:
    """None once there are too many fields to follow."""
    try:
        if isinstance(later, Fault):
            raise later
        total.merge(later)
    except Fault as fault:
        findings.add(explain(fault))
        return None
    return total


def _failing(values: Rows, test: "Program", errors: list[DscliError]) -> Rows:
    try:
        return test.passing(values, IDENTITY, False)
    except Fault:
        values, rejects = sift(values, test.converter(values), keep_rows=True)
    for error in (reject.error() for reject in rejects):
        if isinstance(error, UsageError):
            raise error
        errors.append(error)
    return test.passing(values, IDENTITY, False)


def _note_failures(rows: Rows, expression: "Expression", findings: Findings) -> None:
    printer = kernel.keep_fields(expression.paths).then(kernel.print_json())
    unlisted = Counter(rows.count_by_source())
    wanted = sum(
        min(count, findings.room(file_of(source), ExpectationError))
        for source, count in unlisted.items()
    )
    for at in range(len(rows)):
        if not wanted:
            break
        origin = rows.origin(at)
        if findings.room(file_of(origin[0]), ExpectationError):
            text = shortened(printer(rows[at : at + 1]).to_list()[0].decode(), _PREVIEW)
            findings.add(
                error_at(ExpectationError, origin, f"`{expression.text}` does not hold for {text}")
            )
            unlisted[origin[0]] -= 1
            wanted -= 1
    for source, count in unlisted.items():
        findings.add_unlisted(file_of(source), ExpectationError, count)


def _report(
    count: int, files: list[CheckedFile], found: list[Findings], drifts: "list[FieldDrift] | None"
) -> CheckReport:
    def position(fault: DscliError) -> tuple[object, ...]:
        number = re.search(r"\d+", fault.place or "")
        file = fault.file or ""
        return not file, natural_key(file), not number, int(number[0]) if number else 0

    faults = sorted((fault for findings in found for fault in findings.errors()), key=position)
    together = Findings()
    for findings in found:
        together.absorb(findings)
    causes = sorted(together.summarized(), key=position)
    return CheckReport(count, files, faults, len(together), drift=drifts, causes=causes)
