"""The sound records of a damaged file, as a stream."""

from contextlib import closing
from dataclasses import replace

from dscli.batch.batches import Batches, coalesced
from dscli.formats.damage import Damage, OnDamage
from dscli.kernel import Rows
from dscli.layouts.slices import DataFile
from dscli.nodes.stream import Source, Stream, Task
from dscli.reading.opening import OpenFile, open_file
from dscli.reading.rejects import sift
from dscli.reading.together import require_formats
from dscli.runtime.errors import DataError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted


def repaired(
    file: DataFile, options: ReadOptions, settings: Settings, lost: OnDamage | None
) -> Stream:
    """Each damaged range is noted, and given to `lost`, once however often the stream is read."""
    opened = open_file(file, options, settings, repairing=True)
    require_formats([opened], options, settings)
    header, live = opened.content, opened.source.live
    log = _Log(opened, settings, lost)
    decoder = header.codec.decoder()

    def source(task: Task) -> Batches:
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
                error.cause += f"; {header.undecodable_advice}"
                start = reject.origin[2]
                found.append(
                    Damage(error, start, start + reject.size + (opened.format.framing or 0))
                )
            return rows

        def noted(damage: Damage) -> None:
            found.append(damage)
            if len(found) > 100_000:
                report()

        with closing(opened.salvage(noted, keep=task.replay)) as batches:
            for rows in batches:
                rows = parsed(rows) if header.undecodable_advice else rows
                report()
                kept += len(rows)
                if rows:
                    yield rows
        report()
        log.conclude(kept, damages)

    settings.reporter.expect(file.entry.size)
    node = Source((), source if live else lambda task: coalesced(source(task)))
    stream = Stream(node, header.codec, header.schema, settings, live=live, files=(opened.info,))
    return replace(stream, ordered=bool(file.declared and file.declared.ordered))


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
        if isinstance(error, DataError) and error.garbled and not self._file.format.checksummed:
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
        path, declared = self._file.info.path, self._file.file.declared
        if damages and not kept:
            raise DataError("no record is sound, so there is nothing to save", file=path)
        if self._concluded:
            return
        self._concluded = True
        promised = declared.count if declared else self._file.header.records
        out_of = f" of the {promised} declared" if promised not in (None, kept) else ""
        found = f"found damage in {counted(damages, 'place')}" if damages else "found no damage"
        self._settings.note(
            f"{path}: kept {kept}{out_of} record{'s' * (kept != 1 or bool(out_of))}; {found}"
        )
