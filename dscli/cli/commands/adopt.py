from typing import Annotated

from dscli.api.adopting import adopt
from dscli.cli.parsing import option
from dscli.cli.stage import Stage
from dscli.runtime.errors import UsageError


def run(
    stage: Stage,
    name: Annotated[str, option("--tfds", metavar="NAME", help="The dataset's name.")],
    as_split: Annotated[
        str | None,
        option(
            "--as-split",
            metavar="SPLIT",
            help="The split's name. Default: from the files' names, else train.",
        ),
    ] = None,
    force: Annotated[
        bool, option("--force", help="Replace what the folder says about these splits.")
    ] = False,
) -> None:
    """Write TFDS metadata beside existing shards, which stay untouched.

    The shards are uncompressed TFRecords of Examples, in one folder. Each set of
    them becomes a split. Without a sidecar, --scalars and --cast declare the features.

    Example:
        dscli adopt shards/ --tfds toy --scalars

    Memory: streams.
    """
    if stage.before:
        raise UsageError("adopt describes files, so it cannot follow then")
    counts = adopt(stage.request, name, as_split=as_split, force=force)
    listed = ", ".join(f"{split} ({count:,} records)" for split, count in counts.items())
    stage.request.settings.note(f"{name} now has {listed}")
