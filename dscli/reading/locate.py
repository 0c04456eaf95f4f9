"""Turns inputs as users write them into pieces of files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dscli.layouts.files.sidecar import Sidecar, is_sidecar, load_sidecar, sidecar_path
from dscli.reading.slices import DataFile, FileMetadata, FileSlice, natural_key
from dscli.runtime.errors import ExpectationError, StorageError, UsageError, suggestion
from dscli.runtime.origins import sidecar_advice
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url, shown
from dscli.storage.pipes import STDIN
from dscli.storage.shard_names import parse_shard
from dscli.storage.store import Entry, store_for

_NOT_DATA = re.compile(
    r"[_.].*|(readme|licen[cs]e)(\..*)?|.*\.(index|idx|tfindex|md|lock)", re.I | re.S
)
_TFDS_INFO = "dataset_info.json"
_TFDS_DEPTH = 3  # name/config/version


def locate(inputs: Sequence[str], options: ReadOptions, settings: Settings) -> list[FileSlice]:
    locator = _Locator(options, settings)
    pieces = [piece for text in inputs for piece in locator.resolve(text)]
    if not pieces and inputs and all(map(is_sidecar, inputs)):
        raise StorageError("a sidecar holds no records; name the file beside it", file=inputs[0])
    if sum(piece.filename == STDIN for piece in pieces) > 1:
        raise UsageError("stdin can be an input only once")
    _require_tfds_for_split(pieces, options, locator.found_tfds)
    for name, (present, total) in _shard_sets(locator.picked).items():
        if 1 < len(present) < total:
            settings.warn(f"the inputs hold only {len(present)} of the {total} shards of {name}")
    return pieces


def options_for(text: str, inputs: Sequence[str], options: ReadOptions) -> ReadOptions:
    """For one of several inputs that are read apart: --split is meant for the TFDS folders."""
    if options.split is None or _is_tfds(text) or not any(map(_is_tfds, inputs)):
        return options
    return replace(options, split=None)


def _is_tfds(text: str) -> bool:
    candidates = filter(None, (text, text.partition("=")[2]))
    paths = (
        path
        for path in candidates
        if (entry := store_for(path).stat(path)) and entry.kind == "folder"
    )
    return any(
        store_for(path).stat(os.path.join(path, _TFDS_INFO)) or _tfds_folders_below(path)
        for path in paths
    )


def _tfds_folders_below(folder: str) -> list[str]:
    from glob import escape

    patterns = (
        os.path.join(escape(folder), *"*" * depth, _TFDS_INFO)
        for depth in range(1, _TFDS_DEPTH + 1)
    )
    return [
        os.path.dirname(entry.path)
        for pattern in patterns
        for entry in _sorted(store_for(folder).glob(pattern))
    ]


def _require_tfds_for_split(
    pieces: list[FileSlice], options: ReadOptions, found_tfds: bool
) -> None:
    if options.even_split_drop_remainder and not options.even_split:
        raise UsageError("--even-split-drop-remainder needs --even-split")
    other = next(
        (
            piece.filename
            for piece in pieces
            if not piece.file.declared or piece.file.declared.is_sidecar
        ),
        None,
    )
    if options.even_split and other:
        cause = (
            "--even-split divides a TFDS folder, and this is none; --worker I/N divides any files"
        )
        raise UsageError(cause, file=other)
    if options.split is not None and not found_tfds:
        raise UsageError(
            f"--split selects from a TFDS folder (one with a {_TFDS_INFO}), and this is none",
            file=other,
        )


def _shard_sets(paths: Iterable[str]) -> dict[str, tuple[set[int], int]]:
    numbers = defaultdict(set)
    for shard in filter(None, map(parse_shard, paths)):
        numbers[shard.set_name, shard.total].add(shard.number)
    return {f"{name}@{total}": (present, total) for (name, total), present in numbers.items()}


def _sorted(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: natural_key(entry.path))


class _Locator:
    def __init__(self, options: ReadOptions, settings: Settings) -> None:
        self.options = options
        self.settings = settings
        self.picked: list[str] = []
        """Files named one by one or by a glob, which may leave shards out on purpose."""
        self.found_tfds = False
        self._sidecars: dict[str, Sidecar | None] = {}

    def resolve(self, text: str) -> list[FileSlice]:
        if (pieces := self._find(text)) is not None:
            return pieces
        name, equals, rest = text.partition("=")
        is_named = bool(equals and name and rest and "/" not in name)
        if is_named and (pieces := self._find(rest)) is not None:
            return [piece._replace(file=piece.file._replace(name=name)) for piece in pieces]
        raise self._not_found(rest if is_named else text)

    def _find(self, text: str) -> list[FileSlice] | None:
        if text == STDIN:
            return [FileSlice(DataFile(Entry(STDIN, "pipe")))]
        store = store_for(text)
        if entry := store.stat(text):
            return self._folder(text) if entry.kind == "folder" else self._picked([entry])
        if (shards := re.fullmatch(r"(.+)@(\d+)", text)) and (
            found := self._shard_set(shards[1], int(shards[2]))
        ):
            return found
        if re.search(r"[*?[]", text) and (matches := _sorted(store.glob(text))):
            if files := [
                entry for entry in matches if entry.kind != "folder" and not is_sidecar(entry.path)
            ]:
                return self._picked(files)
            if folders := [entry.path for entry in matches if entry.kind == "folder"]:
                return [piece for folder in folders for piece in self._folder(folder)]
        archive, colon, member = text.rpartition(":")
        is_in_url = member.startswith("//") or (is_url(text) and "/" in member)
        if colon and archive and not is_in_url and (pieces := self._find(archive)):
            return [piece._replace(file=piece.file._replace(member=member)) for piece in pieces]
        return None

    def _picked(self, entries: list[Entry]) -> list[FileSlice]:
        entries = [entry for entry in entries if not is_sidecar(entry.path)]
        self.picked += [entry.path for entry in entries]
        return list(map(self._whole, entries))

    def _folder(self, folder: str) -> list[FileSlice]:
        listed = store_for(folder).list(folder)
        if any(os.path.basename(entry.path) == _TFDS_INFO for entry in listed) and (
            (pieces := self._tfds(folder)) is not None
        ):
            return pieces
        files = [
            entry
            for entry in listed
            if entry.kind == "file" and not _NOT_DATA.fullmatch(os.path.basename(entry.path))
        ]
        if not files:
            has_folders = any(entry.kind == "folder" for entry in listed)
            if has_folders and (pieces := self._tfds_below(folder)) is not None:
                return pieces
            advice = (
                f"; for those in its subfolders, use '{os.path.join(folder, '**')}'" * has_folders
            )
            raise StorageError(f"the folder holds no data files{advice}", file=folder)
        return self._complete(files)

    def _tfds(self, path: str) -> list[FileSlice] | None:
        from dscli.layouts.tfds.folder import load_folder
        from dscli.layouts.tfds.selection import tfds_pieces

        folder = load_folder(path, sidecar=self.settings.sidecar)
        if folder is None:
            return None
        self.found_tfds = True
        return tfds_pieces(folder, self.options, self.settings, self.report_gap)

    def _tfds_below(self, folder: str) -> list[FileSlice] | None:
        found = _tfds_folders_below(folder)
        if len(found) > 1:
            listed = ", ".join(found[:5]) + ", ..." * (len(found) > 5)
            raise StorageError(
                f"the folder holds no data files, but {len(found)} TFDS folders; "
                f"name one: {listed}",
                file=folder,
            )
        if not found:
            return None
        self.settings.note(f"reading the TFDS folder {found[0]}")
        # Going down from the input as it was given keeps any credentials in its URL.
        return self._tfds(
            folder.rstrip("/") + found[0].removeprefix(shown(folder).rstrip("/"))
            if is_url(folder)
            else found[0]
        )

    def _shard_set(self, name: str, total: int) -> list[FileSlice]:
        def is_member(entry: Entry) -> bool:
            shard = parse_shard(os.path.basename(entry.path))
            return bool(shard and (shard.set_name, shard.total) == (os.path.basename(name), total))

        return self._complete(list(filter(is_member, store_for(name).list(os.path.dirname(name)))))

    def _complete(self, files: list[Entry]) -> list[FileSlice]:
        for name, (present, total) in _shard_sets(entry.path for entry in files).items():
            # An ArrayRecord is refused when it is opened, which says more than a gap would.
            if len(present) < total and ".array_record@" not in name:
                self.report_gap(name, present, total)
        return list(map(self._whole, _sorted(files)))

    def report_gap(self, name: str, present: set[int], total: int) -> None:
        first_missing = [
            number for number in range(min(total, len(present) + 5)) if number not in present
        ][:5]
        listed = ", ".join(f"{number:05}-of-{total:05}" for number in first_missing)
        missing = total - len(present)
        cause = (
            f"{missing} of its {total} shards {'is' if missing == 1 else 'are'} missing: {listed}"
        )
        cause += ", ..." * (missing > len(first_missing))
        if not self.options.allow_missing:
            raise StorageError(f"{cause}; --allow-missing reads the rest", file=name)
        self.settings.note(f"{name}: {cause}")

    def _whole(self, entry: Entry) -> FileSlice:
        declared = (
            self._declared(entry.path) if self.settings.sidecar and entry.kind == "file" else None
        )
        return FileSlice(
            DataFile(entry, declared=declared), take=declared.count if declared else None
        )

    def _declared(self, path: str) -> FileMetadata | None:
        beside = sidecar_path(path)
        if beside not in self._sidecars:
            self._sidecars[beside] = load_sidecar(beside)
        if not (sidecar := self._sidecars[beside]):
            return None
        if not (listed := sidecar.files.get(os.path.basename(path))):
            raise ExpectationError(f"it is not listed: {sidecar_advice(beside)}", file=path)
        return FileMetadata(
            beside,
            True,
            listed.records,
            sidecar.ordered,
            sidecar.message,
            sidecar.schema,
            listed.first_checksum,
        )

    def _not_found(self, text: str) -> StorageError:
        if re.search(r"[*?[]", text):
            return StorageError("no file matches", file=text)
        folder, name = os.path.split(text)
        try:
            paths = [entry.path for entry in store_for(text).list(folder)]
        except (OSError, StorageError):
            paths = []
        known = [*_shard_sets(paths), *(path for path in paths if not parse_shard(path))]
        nearest = suggestion(
            name, [os.path.basename(path) for path in known[:1000] if not is_sidecar(path)]
        )
        return StorageError(
            f"no such file or folder{nearest if nearest.endswith('?') else ''}", file=text
        )
