"""Verifies a dataset, going on after each fault."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from dscli.layouts.hive.names import keys_in
from dscli.layouts.slices import natural_key
from dscli.reading.config import ReadConfig
from dscli.reports.check import lock as locks
from dscli.reports.check.findings import CheckedFile, CheckReport, Findings
from dscli.reports.check.inputs import FileCheck, open_checks
from dscli.reports.check.odd_kinds import odd_kinds
from dscli.reports.check.scanning import Scanned
from dscli.reports.statistics.drift import DEFAULT_LIMIT, DriftCheck, FieldDrift
from dscli.reports.statistics.stored import load_statistics
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.schema.profile import Profile
from dscli.storage.permissions import Permissions
from dscli.storage.store import write_whole


def check_files(
    inputs: Sequence[str],
    config: ReadConfig,
    options: ReadOptions,
    settings: Settings,
    lock: str | None,
    write_lock: str | None,
    force: bool,
    scan: Callable[[list[FileCheck], Findings], Scanned],
) -> CheckReport:
    """`scan` reads each file whole, which fills in its check."""
    held = locks.load_lock(lock) if lock else None
    if write_lock and not force:
        locks.require_replaceable(write_lock)
    findings = Findings()
    lock_paths = [path for path in (lock, write_lock) if path]
    locked_inputs = (
        [locks.resolved_path(name, lock) for name in held.files] if held and lock else []
    )
    checks = open_checks(inputs, config, options, lock_paths, locked_inputs, settings, findings)
    is_complete = not any(fault.exit_code == 5 for fault in findings.listed)
    scanned = scan(checks, findings)
    findings.absorb(scanned.findings)
    stream, drifts = scanned.stream, scanned.drifts
    count, profile = _conclude(scanned, findings)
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


def check_stream(scanned: Scanned) -> CheckReport:
    """For records that other stages have made. Those stages stop at the first damage."""
    stream, findings, by_source = scanned.stream, scanned.findings, scanned.by_source
    count, _ = _conclude(scanned, findings)
    files = [CheckedFile(file.path, by_source[file.source]) for file in dict.fromkeys(stream.files)]
    report = _report(count, files, [findings], scanned.drifts)
    for document in () if report.ok else stream.documents:
        document.clear()
    return report


def drift_check(path: str | None, limit: float | None) -> DriftCheck | None:
    if path is None:
        if limit is not None:
            raise UsageError("--max-drift needs --drift")
        return None
    return DriftCheck(load_statistics(path), DEFAULT_LIMIT if limit is None else limit)


def _locked(file: FileCheck) -> locks.LockedFile | None:
    return locks.LockedFile(file.records, file.sha256) if file.sha256 else None


def _conclude(scanned: Scanned, findings: Findings) -> tuple[int, Profile | None]:
    """Tests the kinds. The profile is None if it could not be completed."""
    count, profile = scanned.by_source.total(), scanned.profile
    if profile is None:
        return count, None
    told = {fault.field for fault in findings.listed if fault.exit_code == 4 and not fault.place}
    findings.extend(
        fault
        for fault in odd_kinds(profile, scanned.stream.schema)
        if fault.field not in told - {None}
    )
    return count, profile if scanned.is_whole else None


def _report(
    count: int, files: list[CheckedFile], found: list[Findings], drifts: list[FieldDrift] | None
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
