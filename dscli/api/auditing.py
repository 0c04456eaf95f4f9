"""The methods that answer questions about a dataset, and the functions for damaged ones."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dscli.api.base import DatasetBase, Names, Path
from dscli.api.request import ReadRequest, without_file_fields
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError, require_count, require_positive
from dscli.runtime.origins import translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings

if TYPE_CHECKING:
    from dscli.api.dataset import Dataset
    from dscli.reading.salvage import Damage
    from dscli.reports.check.check import Scanner
    from dscli.reports.check.findings import CheckReport
    from dscli.reports.count import Count
    from dscli.reports.diff import DiffReport
    from dscli.reports.overlap import OverlapReport
    from dscli.reports.tally import Tallies


class Auditing(DatasetBase):
    def count(self, *, fast: bool = False) -> int:
        """The number of records. It verifies every checksum, unless `fast` finds it declared."""
        self._stream.require_finite("count")
        if fast and self._stream.count is not None:
            return self._stream.count
        return self.count_files(fast=fast).records or 0

    def count_files(self, *, fast: bool = False) -> "Count":
        """The number of records in all, and from each file."""
        from dscli.reports.count import count_records

        return count_records(self._stream, fast=fast)

    def count_workers(self, workers: int, *, fast: bool = False) -> list[int]:
        """The records that each of so many workers would get, as they share out the files."""
        require_positive("--workers", workers)
        self._stream.require_finite("count --workers")
        if self._stream.runs is None:
            raise UsageError(
                "count_workers takes files as they are stored; for a longer pipeline, "
                "count each worker's own, read with ReadConfig(input_context=(index, workers))"
            )
        return self.count_files(fast=fast).by_worker(workers)

    def count_by(self, by: Names) -> Iterator[tuple[Any, int]]:
        """Each value of a field, in order, with its count. Several fields give a tuple."""
        from dscli.kernel import to_python

        for rows in self._tallies(by).batches():
            for count, *key in to_python(rows):
                yield key[0] if len(key) == 1 else tuple(key), count

    def _tallies(self, by: Names) -> "Tallies":
        from dscli.reports.tally import Tallies
        from dscli.stream.fields import split_names

        return Tallies(self._stream, split_names(by))

    def check(self, *, require: str | Iterable[str] = ()) -> "CheckReport":
        """Tests kinds and expressions. To read past damage, or use a lock, call `dscli.check`."""
        from dscli.reports.check.check import check_stream

        return check_stream(self._stream, _listed(require))

    def diff(self, other: "Dataset", *, unordered: bool = False, limit: int = 10) -> "DiffReport":
        """Compares all records by value, and describes the first `limit` differences."""
        from dscli.reports.diff import diff

        require_count("--limit", limit)
        return diff(self._stream, other._stream, unordered=unordered, limit=limit)

    def overlap(self, other: "Dataset", *, by: Names = (), limit: int = 10) -> "OverlapReport":
        """Counts the records, or values of the fields `by`, that both have. It shows `limit`."""
        from dscli.reports.overlap import overlap
        from dscli.stream.fields import split_names

        require_count("--limit", limit)
        return overlap(self._stream, other._stream, split_names(by) if by != () else (), limit)

    def index(self, output: Path | None = None, *, force: bool = False) -> None:
        """Writes `offset length` lines for one uncompressed TFRecord. No `output` means stdout."""
        from dscli.reports.index import index_lines
        from dscli.writing.text import write_text

        write_text(index_lines(self._stream), None if output is None else os.fspath(output), force)


def check(
    inputs: Path | Iterable[Path],
    *,
    require: str | Iterable[str] = (),
    lock: Path | None = None,
    write_lock: Path | None = None,
    force: bool = False,
    format: str | None = None,
    split: str | None = None,
    allow_missing: bool = False,
    cast: Mapping[str, str] | None = None,
    schema: Path | None = None,
    settings: Settings | None = None,
) -> "CheckReport":
    """Reads every file whole, and reports every fault instead of raising the first.

    `check(...).raise_for_faults()` raises the gravest. A lock is written only if there are none.
    """
    texts = [
        os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    ]
    if not texts:
        raise UsageError("there is no input")
    options = ReadOptions(
        format=format,
        split=split,
        allow_missing=allow_missing,
        cast=dict(cast or {}),
        schema=_text(schema),
    )
    request = ReadRequest(texts, ReadConfig(), options, settings or Settings())
    return check_request(request, _listed(require), _text(lock), _text(write_lock), force)


def check_request(
    request: ReadRequest,
    require: list[str],
    lock: str | None,
    write_lock: str | None,
    force: bool,
    scanner: "Scanner | None" = None,
) -> "CheckReport":
    from dscli.reports.check.check import check_files

    if force and write_lock is None:
        raise UsageError("--force needs --write-lock")
    if "" in (lock, write_lock):
        raise UsageError("the lock's name is empty")
    config, options = request.config, request.options
    _require_plain_read("check", replace(config, input_context=None), options)
    if options.repeat != 1 or config.add_tfds_id:
        raise UsageError(
            "check reads files as stored; put --repeat or --add-tfds-id on a stage before it"
        )
    with translate_errors():
        return check_files(
            request.inputs,
            config,
            options,
            request.settings,
            require=require,
            lock=lock,
            write_lock=write_lock,
            force=force,
            scanner=scanner,
        )


def repair(
    input: Path,
    *,
    format: str | None = None,
    on_damage: Callable[["Damage"], None] | None = None,
    settings: Settings | None = None,
) -> "Dataset":
    """The sound records of a damaged file. `on_damage` is told of each range that is skipped."""
    request = ReadRequest(
        [os.fspath(input)], ReadConfig(), ReadOptions(format=format), settings or Settings()
    )
    return repair_request(request, on_damage)


def repair_request(
    request: ReadRequest, on_damage: Callable[["Damage"], None] | None = None
) -> "Dataset":
    from dscli.api.dataset import Dataset
    from dscli.reading.locate import locate
    from dscli.reading.repair import repaired

    _require_plain_read("repair", request.config, request.options)
    with translate_errors():
        files = [piece.file for piece in locate(request.inputs, request.options, request.settings)]
        if len(files) != 1:
            raise UsageError(
                f"repair takes one file, not {len(files)}; check names the damaged ones"
            )
        if files[0].name or files[0].member:
            raise UsageError("repair takes a whole file, without NAME= or :member")
        stream = repaired(files[0], request.options.format, request.settings, on_damage)
    return request._after(request.options).together(Dataset(stream))


def _require_plain_read(command: str, config: ReadConfig, options: ReadOptions) -> None:
    if (
        replace(config, assert_cardinality=True) != without_file_fields(config)
        or options.even_split
    ):
        raise UsageError(
            f"{command} reads whole files in their stored order, so it takes no options "
            "that order, divide or fetch them"
        )


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)
