from typing import Annotated

from dscli.cli.stage import Stage
from dscli.runtime.options import option
from dscli.writing.document import handed_out
from dscli.writing.extraction import extract


def run(
    stage: Stage,
    output: Annotated[
        str, option("--output, -o TEMPLATE", "Each file's name, with {index} and {FIELD} in it.")
    ],
    field: Annotated[str, option("--field F", "The bytes or text. Default: image.")] = "image",
    force: Annotated[bool, option("--force", "Replace existing files.")] = False,
) -> None:
    """Writes a field of each record to a file of its own, byte for byte.

    In the template, {index} is the record's position from 0, {index:05} pads it, and
    {label:name} is the name of a class. One record needs neither. If a name leaves
    the folder or comes twice, nothing is written.

    {{ and }} are braces. For a bucket, the files first wait in --tmp.

    Example:
        dscli extract train.tfrecord --field image -o 'out/{label}/{index}.jpg'

    Memory: streams.
    """
    extract(handed_out(stage.single().stream), field, output, force)
