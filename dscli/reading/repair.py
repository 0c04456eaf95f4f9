"""The sound records of a damaged file, as a stream."""

from contextlib import closing
from dataclasses import replace

from dscli.formats.base import OpenOptions
from dscli.formats.registry import identify, parse_format
from dscli.kernel import Rows
from dscli.reading.files import OpenFile
from dscli.reading.salvage import Damage, OnDamage, salvage, sift, with_message_found
from dscli.reading.slices import DataFile
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.origins import SourceName, source_number
from dscli.runtime.settings import Settings
from dscli.storage.decompress_damaged import DamagedSource
from dscli.stream.stream import Batches, Epoch, InputFile, Stream, coalesced

_REPAIRABLE = ("tfrecord", "jsonl", "npy")
_FRAME_OVERHEAD = 16


def _open(file: DataFile, told: str | None, settings: Settings) -> OpenFile:
    source, declared = DamagedSource(file.entry, settings), file.declared
    entry, variant = parse_format(told, "--from") if told else (None, "")
    entry = identify(source, entry)
    if entry.name not in _REPAIRABLE:
        raise UsageError(
            f"repair reads TFRecord, JSONL and NPY, not {entry.name}", file=source.name
        )
    if declared and entry.name == "tfrecord":
        variant = variant or declared.message
    source.resumes = entry.name != "npy"
    module = entry.load()
    content = module.describe(
        source, OpenOptions(variant, None, declared.schema if declared else None)
    )
    sidecar = declared.by if declared and declared.is_sidecar else None
    number = source_number(SourceName(source.name, entry.unit, sidecar))
    name = f"{entry.name}:{content.variant}" if content.variant else entry.name
    info = InputFile(source.name, name, source.compression, file.entry.size, number)
    opened = OpenFile(source, module, content, info, declared)
    opened.require_declared_start()
    return opened if variant else with_message_found(opened)


def repaired(file: DataFile, told: str | None, settings: Settings, lost: OnDamage | None) -> Stream:
    """Each damaged range is noted, and given to `lost`, once however often the stream is read."""
    opened = _open(file, told, settings)
    log = _Log(opened, settings, lost)
    decoder = opened.content.codec.decoder()

    def source(epoch: Epoch) -> Batches:
        found: list[Damage] = []
        kept = damages = 0

        def report() -> None:
            nonlocal damages
            found.sort(key=lambda damage: damage.start or 0)
            for damage in found:
                log.damage(damages, damage)
                damages += 1
            found.clear()

        def parsed(rows: Rows) -> Rows:
            rows, rejects = sift(rows, decoder, keep_rows=True)
            for reject in rejects:
                if not isinstance(error := reject.error(), DataError):
                    raise error
                error.cause += "; its checksums hold, so --from tfrecord:raw would keep it"
                start = reject.origin[2]
                found.append(Damage(error, start, start + reject.size + _FRAME_OVERHEAD))
            return rows

        def noted(damage: Damage) -> None:
            found.append(damage)
            if len(found) > 100_000:
                report()

        has_message = opened.content.codec.name in ("example", "sequence")
        with closing(salvage(opened, noted, keep=epoch.replay)) as batches:
            for rows in batches:
                rows = parsed(rows) if has_message else rows
                report()
                kept += len(rows)
                if rows:
                    yield rows
        report()
        log.conclude(kept, damages)

    settings.reporter.expect(file.entry.size)
    content, live = opened.content, opened.source.live
    stream = Stream(
        source, content.codec, content.schema, settings, live=live, files=(opened.info,)
    )
    stream = replace(stream, ordered=bool(file.declared and file.declared.ordered))
    return stream if live else stream.derive(lambda epoch: coalesced(source(epoch)))


class _Log:
    def __init__(self, file: OpenFile, settings: Settings, lost: OnDamage | None) -> None:
        self._file = file
        self._settings = settings
        self._lost = lost
        self._told = 0
        self._concluded = False

    def damage(self, number: int, damage: Damage) -> None:
        if number < self._told:
            return
        self._told += 1
        if self._lost:
            self._lost(damage)
        error, compression = damage.error, self._file.info.compression
        place = f"{error.place.partition(', byte')[0]}: " if error.place else ""
        self._settings.note(f"{self._file.info.path}: {self._range(damage)}: {place}{error.cause}")
        is_garbled = error.cause.startswith((f"{compression} checksum", f"damaged {compression}"))
        if is_garbled and not self._file.info.format.startswith("tfrecord"):
            self._settings.warn(
                f"{self._file.info.path}: the {compression} data is damaged and its records have "
                "no checksums of their own, so some that were kept may be altered"
            )

    def _range(self, damage: Damage) -> str:
        if damage.start is None:
            return "skipped the rest of the file"
        unit = "decompressed byte" if self._file.info.compression else "byte"
        if damage.stop is None or damage.stop == damage.start:
            return f"nothing can be read from {unit} {damage.start} on"
        return f"skipped {unit}s {damage.start}..{damage.stop} ({damage.stop - damage.start} bytes)"

    def conclude(self, kept: int, damages: int) -> None:
        path, declared = self._file.info.path, self._file.declared
        if damages and not kept:
            raise DataError("no record is sound, so there is nothing to save", file=path)
        if self._concluded:
            return
        self._concluded = True
        promised = declared.count if declared else self._file.content.count
        share = f" of the {promised} declared" if promised not in (None, kept) else ""
        places = f"{damages} {'place' if damages == 1 else 'places'}"
        found = f"found damage in {places}" if damages else "found no damage"
        self._settings.note(
            f"{path}: kept {kept}{share} record{'s' * (kept != 1 or bool(share))}; {found}"
        )
