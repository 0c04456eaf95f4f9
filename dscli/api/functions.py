"""The functions that take paths."""

import os
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

from dscli.api.arguments import Names, Path, input_texts, known_format_options, listed, path_text
from dscli.api.dataset import Dataset
from dscli.execution.choosing import executor_for
from dscli.execution.executor import Executor
from dscli.formats.damage import Damage
from dscli.operations.read import Read
from dscli.plan.lowering import build
from dscli.plan.plan import Plan
from dscli.plan.reads import repaired
from dscli.reading.config import ReadConfig
from dscli.reports.check.check import drift_check
from dscli.reports.check.findings import CheckReport
from dscli.runtime.options import field_names
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.writing import recovery


def read(
    inputs: Path | Iterable[Path] | Mapping[str, Path],
    config: ReadConfig | None = None,
    *,
    format: str | None = None,
    split: str | None = None,
    label_from_folder: bool = False,
    even_split: tuple[int, int] | None = None,
    even_split_drop_remainder: bool = False,
    ordered: bool = False,
    allow_missing: bool = False,
    union: bool = False,
    fields: Names = (),
    cast: Mapping[str, str] | None = None,
    decode: Mapping[str, str] | None = None,
    fill: Mapping[str, Any] | None = None,
    scalars: bool = False,
    schema: Path | None = None,
    repeat: int = 1,
    settings: Settings | None = None,
    **format_options: Any,
) -> Dataset:
    """Opens files, globs, folders, shard sets or URLs. The options are the command line's.

    A mapping names its inputs, as NAME=INPUT does. Only the start of each file is read now.
    """
    paths = input_texts(inputs)
    options = ReadOptions(
        format=format,
        split=split,
        label_from_folder=label_from_folder,
        even_split=even_split,
        even_split_drop_remainder=even_split_drop_remainder,
        ordered=ordered,
        allow_missing=allow_missing,
        union=union,
        fields=field_names(fields) if fields else (),
        cast=dict(cast or {}),
        decode=dict(decode or {}),
        fill=deepcopy(dict(fill or {})),
        scalars=scalars,
        schema=path_text(schema),
        repeat=repeat,
        format_options=known_format_options(format_options, writing=False),
    )
    plan = Plan(Read(paths, config or ReadConfig(), options, settings or Settings()))
    return Dataset(Executor(plan, build(plan)))


def from_records(records: Any, *, settings: Settings | None = None) -> Dataset:
    """A list or generator of records, a dict of arrays, or a table that exports an Arrow stream.

    What has a length is copied at once. A generator is drawn as needed and kept in a temporary
    file, so it can be used again.

    numpy values keep their dtype, but float8 becomes float32 and int4 int8, and a masked value is
    missing. Python's and numpy's times become times, in UTC if they have a zone; from a generator
    they stay ISO 8601 text. A tuple of arrays is refused, since it may mean columns or records.
    """
    from dscli.api.taking import records_from

    plan = Plan(records_from(records, settings or Settings()))
    return Dataset(Executor(plan, build(plan)))


def check(
    inputs: Path | Iterable[Path],
    *,
    require: str | Iterable[str] = (),
    images: bool = False,
    lock: Path | None = None,
    write_lock: Path | None = None,
    force: bool = False,
    drift: Path | None = None,
    max_drift: float | None = None,
    format: str | None = None,
    split: str | None = None,
    allow_missing: bool = False,
    cast: Mapping[str, str] | None = None,
    schema: Path | None = None,
    settings: Settings | None = None,
) -> CheckReport:
    """Reads every file whole, and reports every fault instead of raising the first.

    `check(...).raise_for_faults()` raises the gravest. A lock is written only if there are none.
    """
    held = drift_check(path_text(drift), max_drift)
    options = ReadOptions(
        format=format,
        split=split,
        allow_missing=allow_missing,
        cast=dict(cast or {}),
        schema=path_text(schema),
    )
    read = Read(input_texts(inputs), ReadConfig(), options, settings or Settings())
    return executor_for(Plan(read), read.settings).check_files(
        listed(require), path_text(lock), path_text(write_lock), force, held, images
    )


def recover(folder: Path) -> bool:
    """Finishes a write that was killed while its files got their names. False if there was none."""
    return recovery.recover(os.fspath(folder))


def repair(
    input: Path,
    *,
    format: str | None = None,
    on_damage: Callable[[Damage], None] | None = None,
    settings: Settings | None = None,
) -> Dataset:
    """The sound records of a damaged file. `on_damage` is told of each range that is skipped."""
    read = Read(
        (os.fspath(input),), ReadConfig(), ReadOptions(format=format), settings or Settings()
    )
    plan = repaired(read, on_damage)
    return Dataset(Executor(plan, build(plan)))
