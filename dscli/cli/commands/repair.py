from dscli.cli.stage import Stage
from dscli.plan.plan import Plan
from dscli.plan.reads import repaired
from dscli.runtime.errors import UsageError


def run(stage: Stage) -> Plan:
    """Copies every sound record of a damaged TFRecord, JSONL or NPY file.

    It finds the next sound frame or line after damage, saves what it can of a cut
    or compressed file, and lists the byte ranges that it skipped on stderr. The
    input is never changed.

    Of one whole JSON array, UTF-16 text or a tar, it keeps what comes before the first damage.
    JSONL and NPY have no checksums, so damage that still parses is kept. It exits 0 if it saved
    anything.

    Example:
        dscli repair damaged.tfrecord -o mended.tfrecord

    Memory: streams.
    """
    if stage.before is not None:
        raise UsageError("repair reads a file itself, so it must be the first stage")
    return repaired(stage.read)
