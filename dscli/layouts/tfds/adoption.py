"""TFDS metadata for shards that exist already, and stay untouched."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from dscli.batch.batches import packed
from dscli.batch.steps import Step
from dscli.formats.registry import titles
from dscli.formats.tfrecord.records import PayloadFormat, stored_type
from dscli.layouts.split_names import words_in
from dscli.layouts.tfds.encoding import (
    features_for_copy,
    first_misplaced,
    fit_checker,
    require_same_meaning,
)
from dscli.layouts.tfds.features import FeatureSet
from dscli.layouts.tfds.folder import DEFAULT_TEMPLATE, Folder, shard_formats, shard_names
from dscli.layouts.tfds.update import FolderUpdate, NewSplit
from dscli.nodes.inputs import FileRun
from dscli.nodes.profiling import profile_stream
from dscli.nodes.stream import Stream, Task
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.schema.settling import FormatLimits, settle
from dscli.schema.types import VARIES, Type
from dscli.storage.commit import Commit
from dscli.storage.permissions import OPEN, Permissions
from dscli.storage.store import transaction_at

_REWRITE = "write them again with convert --tfds"


class _ShardSet(NamedTuple):
    split: str
    template: str
    runs: list[FileRun]


def adopt(
    stored: Stream,
    typed: Stream,
    dataset: str,
    as_split: str | None,
    force: bool,
    old: Folder | None = None,
) -> dict[str, int]:
    """`stored` is the files' rows, and `typed` the same after options such as --cast.

    `old` is what the folder said, if the files were found without it.
    Returns the number of records in each split.
    """
    folder, format = _common_folder(stored), _common_format(stored)
    sets = _shard_sets(stored.runs or (), dataset, as_split, format)
    inherited = old.features if old and typed is stored else None
    typed = replace(typed, dataset=old or typed.dataset)
    update = FolderUpdate(folder, dataset, [each.split for each in sets], typed, force, format)
    _require_free(stored, folder, update)
    features = (
        update.required_features
        or inherited
        or features_for_copy(typed)
        or FeatureSet.of(_settled(typed))
    )
    whose = f"the features of {folder}"
    require_same_meaning(typed.schema, features, whose)
    if (known := stored_type(typed.codec)) and (path := first_misplaced(known, features.schema)):
        raise TypeConflictError(
            f"TFDS cannot read it as these shards store it; {_REWRITE}", field=path
        )
    # TFDS's own shards may hold further keys.
    is_copy = bool(inherited) or (known is not None and known.open)
    check = fit_checker(features, whose, closed=not is_copy)
    splits = [_measured(each, check) for each in sets]
    commit = Commit(stored.settings.note)
    with translate_errors(), transaction_at(folder) as transaction, commit.holding([folder]):
        update.refresh(features)
        _require_free(stored, folder, update)
        shards = Permissions.of(file.path for file in stored.files)
        commit.publish(
            transaction,
            {},
            update.old_metadata(),
            update.metadata(features, splits),
            permissions=lambda path: (OPEN if update.required_features else shards).like([path]),
        )
    return {split.name: sum(split.shard_lengths) for split in splits}


def misstated_shards(folder: Folder) -> list[str] | None:
    """Every split's shards, if the folder gives a split another number of them than it has."""
    by_template = defaultdict(list)
    for name in sorted(folder.entries):
        by_template[_template_of(name)].append(name)
    dataset = folder.info["name"]
    stated: list[str] = []
    stored: list[str] = []
    for split in folder.splits.values():
        (name,) = shard_names(split.template, dataset, split.name, 1, folder.format.tfds_name)
        template = _template_of(name)
        found = by_template[template]
        # A set that names no total, and is shorter than stated, may have lost its end.
        is_whole = "{SHARD_X_OF_Y}" in template or len(found) > len(split.shard_names)
        stated += split.shard_names
        stored += found if found and is_whole and _generates(template, found) else split.shard_names
    return None if stored == stated else [os.path.join(folder.path, name) for name in stored]


def _require_free(stored: Stream, folder: str, update: FolderUpdate) -> None:
    if taken := update.kept_shards().intersection(
        os.path.join(folder, os.path.basename(file.path)) for file in stored.files
    ):
        raise UsageError("this shard already belongs to another split", file=min(taken))


def _common_folder(stream: Stream) -> str:
    if stream.live or not stream.runs:
        raise UsageError("adopt describes files on disk; name a folder, a shard set or the files")
    folder = os.path.dirname(stream.files[0].path)
    for file in stream.files:
        if os.path.normpath(os.path.dirname(file.path)) != os.path.normpath(folder):
            raise UsageError(
                f"the shards must be in one folder, but others are in {folder or '.'}",
                file=file.path,
            )
    return folder or "."


def _common_format(stream: Stream) -> PayloadFormat:
    formats, first = {format.name: format for format in shard_formats()}, stream.files[0].format
    for file in stream.files:
        if file.format != first or first not in formats or file.compression:
            what = " ".join(filter(None, (file.compression, file.format)))
            cause = (
                f"TFDS reads only uncompressed Examples, all in {titles(formats.values(), 'or')} "
                f"files, and this is {what}; {_REWRITE}"
            )
            raise UsageError(cause, file=file.path)
    return formats[first]


def _settled(stream: Stream) -> Type:
    def sometimes_empty(node: Type) -> Type:
        """TFDS reads a missing list of no fixed length as an empty one."""
        return replace(node, length=VARIES) if node.kind == "list" and node.optional else node

    target = FormatLimits("TFDS", missing="outside lists", narrow_floats=True)
    return settle(stream.schema, profile_stream(stream, Task()), target).map(sometimes_empty)


def _template_of(name: str) -> str:
    template, found = re.subn(r"\d+-of-\d+", "{SHARD_X_OF_Y}", name, count=1)
    return template if found else re.sub(r"(?<!\d)0\d{4}(?!.*\d)", "{SHARD_INDEX}", name)


def _shard_sets(
    runs: Sequence[FileRun], dataset: str, as_split: str | None, format: PayloadFormat
) -> list[_ShardSet]:
    by_template: dict[str, dict[str, FileRun]] = defaultdict(dict)
    for run in runs:
        name = os.path.basename(run.file.path)
        by_template[_template_of(name)][name] = run
    unnumbered = {re.sub(r"\d+", "", template) for template in by_template}
    is_numbered_freely, is_alone = len(unnumbered) < len(by_template), len(by_template) == 1
    sets: dict[str, _ShardSet] = {}
    for template, members in by_template.items():
        split = _split_name(template, dataset, is_alone) if as_split is None else as_split
        names = sorted(members)
        if is_numbered_freely or not _generates(template, names):
            cause = (
                "TFDS needs a whole set, numbered from 00000 or as -00000-of-00004; "
                f"rename the files, or {_REWRITE}"
            )
            raise UsageError(cause, file=members[names[0]].file.path)
        if split in sets:
            cause = (
                f"a second set of shards would be the split '{split}'; "
                "adopt each on its own, with --as-split"
            )
            raise UsageError(cause, file=members[names[0]].file.path)
        is_default = template == f"{dataset}-{split}.{format.tfds_name}-{{SHARD_X_OF_Y}}"
        sets[split] = _ShardSet(
            split, DEFAULT_TEMPLATE if is_default else template, [members[name] for name in names]
        )
    return list(sets.values())


def _generates(template: str, names: list[str]) -> bool:
    try:
        return list(shard_names(template, "", "", len(names), "")) == names
    except (KeyError, ValueError):
        return False


def _split_name(template: str, dataset: str, is_alone: bool) -> str:
    stem = re.split(r"[.{]", template)[0].rstrip("-_")
    if stem.startswith(f"{dataset}-"):
        return stem.removeprefix(f"{dataset}-")
    usual = words_in(template)
    return usual[0] if len(usual) == 1 else "train" if is_alone else stem


def _measured(shards: _ShardSet, check: Step) -> NewSplit:
    lengths, size = [], 0
    for run in shards.runs:
        lengths.append(0)
        with translate_errors(), closing(packed(run.batches())) as batches:
            for rows in map(check, batches):
                lengths[-1] += len(rows)
                size += rows.nbytes
    return NewSplit(shards.split, lengths, size, shards.template)
