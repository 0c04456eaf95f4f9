"""`check`'s pass: it decodes and profiles every record, and tests the requirements."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from dscli import kernel
from dscli.expressions import Expression, Program, as_test, compile_expression
from dscli.kernel import IDENTITY, Fault, Observer, Rows
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream, Task
from dscli.reading.rejects import sift
from dscli.reports.check.findings import Findings
from dscli.runtime.errors import DscliError, ExpectationError, UsageError
from dscli.runtime.fault_policy import surviving
from dscli.runtime.origins import error_at, explain, file_of
from dscli.runtime.text import shortened
from dscli.schema.conversions import as_iso_text
from dscli.schema.joining import joined_profile
from dscli.schema.profile import Profile

if TYPE_CHECKING:
    from dscli.reports.check.images import ImageCheck
    from dscli.reports.statistics.drift import DriftCheck, FieldDrift

_PREVIEW = 120


class Scanned(NamedTuple):
    stream: Stream
    findings: Findings
    by_source: Counter[int]
    profile: Profile | None
    """None if there are too many fields to follow."""
    is_whole: bool
    drifts: "list[FieldDrift] | None"


class _Found(NamedTuple):
    """In one partition."""

    findings: Findings
    by_source: Counter[int]
    profile: Profile | None
    is_whole: bool
    images: "ImageCheck | None"
    statistics: bytes


def compiled(texts: Sequence[str]) -> list[Expression]:
    return [compile_expression(text) for text in texts]


def scanning(
    stream: Stream, require: Sequence[str], drift: "DriftCheck | None", images: bool
) -> Aggregate[Scanned]:
    stream.require_finite("check")
    given, image_check, gatherer = stream, None, None
    if images:
        from dscli.reports.check.images import ImageCheck

        image_check = ImageCheck.of(stream)
        stream = stream.values() if image_check else stream
    if drift:
        from dscli.reports.statistics.gathering import Gatherer

        gatherer = Gatherer(stream)
    tests: list[tuple[Expression, Program]] = []
    if expressions := compiled(require):
        from dscli.expressions import advice_on

        paths = [path for each in expressions for path in each.paths]
        stream = requiring_fields(
            stream, paths, advise=advice_on([each.text for each in expressions])
        )
        for expression in expressions:
            stream, test = as_test(stream, expression)
            tests.append((expression, test))
    decoder = stream.codec.decoder()

    def examine(rows: Rows) -> tuple[Rows, Observer | Fault, list[DscliError], list[Rows]]:
        values, rejects = sift(rows, decoder)
        errors = [reject.error() for reject in rejects]
        failures = [_failing(values, test, errors) for _, test in tests]
        try:
            observer = Observer()
            observer.observe(values, IDENTITY)
        except Fault as fault:
            return values, fault, errors, failures
        return values, observer, errors, failures

    def work(task: Task, stream: Stream) -> _Found:
        findings, by_source, is_whole = Findings(), Counter[int](), False
        total: Observer | None = Observer()
        own_images, own = image_check and ImageCheck(image_check.fields), drift and Gatherer(stream)
        stream = own_images.decoding(stream) if own_images else stream
        with surviving(findings.add), closing(stream.reduce_batches(examine, task)) as results:
            for values, observer, errors, failures in results:
                by_source.update(values.count_by_source())
                findings.extend(errors)
                if own:
                    own.observe(values)
                for (expression, _), rows in zip(tests, failures, strict=True):
                    _note_failures(as_iso_text(stream.schema)(rows), expression, findings)
                total = total and _merged(total, observer, findings)
            is_whole = True
        profile = Profile.from_report(total.report()) if total else None
        return _Found(
            findings, by_source, profile, is_whole, own_images, own.saved() if own else b""
        )

    def fold(found: _Found) -> _Found:
        if gatherer:
            gatherer.merge(found.statistics)
        return found._replace(statistics=b"")

    def add_up(found: list[_Found]) -> Scanned:
        findings, by_source, profile = Findings(), Counter[int](), found[0].profile
        for number, each in enumerate(found):
            findings.absorb(each.findings)
            by_source.update(each.by_source)
            if number:
                profile = profile and each.profile and joined_profile(profile, each.profile)
            if image_check and each.images:
                image_check.absorb(each.images)
            if not each.is_whole:  # a single pass stops here
                break
        drifts: list[FieldDrift] | None = [] if drift else None
        if drift and gatherer and each.is_whole:
            drifts, errors = drift.compare(gatherer.statistics())
            findings.extend(errors)
        if image_check:
            image_check.tell(findings, stream.settings)
        return Scanned(given, findings, by_source, profile, each.is_whole, drifts)

    return aggregate([stream], work, add_up, fold=fold, any_order=True, verifies=True)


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
