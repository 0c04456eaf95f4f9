from typing import Annotated

from dscli.cli.stage import Stage
from dscli.reports.index import index_lines
from dscli.runtime.options import option
from dscli.writing.document import handed_out, write_text


def run(
    stage: Stage,
    output: Annotated[
        str | None,
        option("--output, -o PATH", "Write the index here, whole or not at all. Default: stdout."),
    ] = None,
    force: Annotated[bool, option("--force", "Replace an existing output.")] = False,
) -> None:
    """Prints the offset and length of each record of a TFRecord.

    The file must not be compressed. DALI and the tfrecord package read these lines.
    Every checksum is verified.

    Example:
        dscli index train.tfrecord -o train.index

    Memory: streams.
    """
    if output is None:
        stage.reporter.stop_drawing()
    write_text(index_lines(handed_out(stage.single().stream)), output, force)
