from dscli.api.auditing import repair_request
from dscli.api.dataset import Dataset
from dscli.cli.stage import Stage
from dscli.runtime.errors import UsageError


def run(stage: Stage) -> Dataset:
    """Copy every sound record of a damaged TFRecord, JSONL or NPY file.

    It finds the next sound frame or line after damage, saves what it can of a cut
    or compressed file, and lists the byte ranges that it skipped on stderr. The
    input is never changed.

    Example:
        dscli repair damaged.tfrecord -o mended.tfrecord

    Memory: streams.
    """
    if stage.before is not None:
        raise UsageError("repair reads a file itself, so it must be the first stage")
    return repair_request(stage.request)
