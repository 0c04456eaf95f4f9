from dataclasses import replace
from typing import Annotated

from dscli.cli.stage import Stage
from dscli.layouts.tfds.adoption import adopt, misstated_shards
from dscli.layouts.tfds.folder import Folder, load_folder
from dscli.operations.read import Read
from dscli.plan.lowering import apply
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option
from dscli.runtime.origins import translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.storage.journal import await_commit
from dscli.storage.store import store_for


def run(
    stage: Stage,
    name: Annotated[str, option("--tfds NAME", "The dataset's name.")],
    as_split: Annotated[
        str | None,
        option("--as-split SPLIT", "The split's name. Default: from the files' names, else train."),
    ] = None,
    force: Annotated[
        bool, option("--force", "Replace what the folder says about these splits.")
    ] = False,
) -> None:
    """Writes TFDS metadata beside existing shards, which stay untouched.

    The shards are uncompressed TFRecords of Examples, in one folder. Each set of
    them becomes a split. Without a sidecar, --scalars and --cast declare the features.

    A set is named as in val.tfrecord or toy-val.tfrecord-00000-of-00004. It reads every record.
    --force also mends a TFDS folder that has no features, or misstates its shards.

    Example:
        dscli adopt shards/ --tfds toy --scalars

    Memory: streams.
    """
    if stage.before:
        raise UsageError("adopt describes files, so it cannot follow then")
    config, options = stage.read.config, stage.with_every_split().read.options
    plain = ReadOptions(format=options.format, ordered=options.ordered, every_split=True)
    typing = replace(plain, cast=options.cast, scalars=options.scalars, schema=options.schema)
    selects = config.input_context or config.repeat_filenames or config.add_tfds_id
    if options != typing or selects or config.shuffle_files:
        raise UsageError(
            "adopt describes whole files as they are; "
            "of the read options it takes --cast, --scalars, --schema and --ordered"
        )
    read = replace(stage.read, config=ReadConfig(assert_cardinality=config.assert_cardinality))
    old = _old_folder(read) if force else None
    if old:  # its counts are to be replaced
        read = replace(read, config=ReadConfig(assert_cardinality=False))
    if shards := old and misstated_shards(old):
        read = replace(read, paths=tuple(shards))
    stored = apply(replace(read, options=plain))
    typed = stored if typing == plain else apply(replace(read, options=typing))
    counts = adopt(stored, typed, name, as_split, force, old if shards else None)
    listed = ", ".join(f"{split} ({count:,} records)" for split, count in counts.items())
    stage.reporter.note(f"{name} now has {listed}")


def _old_folder(read: Read) -> Folder | None:
    path, *others = read.paths
    with translate_errors():
        if others or not (entry := store_for(path).stat(path)) or entry.kind != "folder":
            return None
        await_commit(path)
        return load_folder(path, sidecar=read.settings.sidecar)
