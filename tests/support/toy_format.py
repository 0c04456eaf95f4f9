"""A whole format that dscli does not know: a magic number, then JSON behind a length and a CRC."""

import struct
import zlib
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from dscli import DataError, kernel
from dscli.formats.base import Encoding, FileHeader, Format, PlainSink
from dscli.formats.damage import Damage, SoundChunks
from dscli.formats.jsonl import JSON
from dscli.runtime.options import option
from dscli.runtime.origins import error_at
from dscli.schema.types import LOOSE
from dscli.storage.source import ChunkFile

_MAGIC = b"\x7fTOY"
_FRAME = struct.Struct("<II")


@dataclass(frozen=True)
class ToyReading:
    toy_unmask: Annotated[int, option("--toy-unmask N", "Undo --toy-mask.")] = 0


@dataclass(frozen=True)
class ToyWriting:
    toy_mask: Annotated[int, option("--toy-mask N", "XOR each byte with N.")] = 0


class Toy(Format):
    name = "toy"
    suffixes = (".toy",)
    magics = (_MAGIC,)
    read_options, write_options = ToyReading, ToyWriting
    salvageable = checksummed = keeps_loose = True

    def describe(self, source, options):
        if not source.head(4).startswith(_MAGIC):
            raise DataError("its magic number is wrong", file=source.name, place="record 0")
        return FileHeader(JSON, LOOSE, detail=options.own.toy_unmask)

    def read(self, context):
        def stop(damage):
            raise damage.error

        return self.salvage(context, stop)

    def salvage(self, context, lost):
        chunks = SoundChunks(context.chunks())
        file, index = ChunkFile(chunks), 0
        file.read(len(_MAGIC))
        while not file.at_end():
            start, frame = file.offset, file.read(_FRAME.size)
            size, crc = _FRAME.unpack(frame.ljust(_FRAME.size, b"\xff"))
            text = _masked(file.read(size), context.header.detail)
            if text and zlib.crc32(text) == crc:
                yield kernel.rows_from_list([text], context.number, index)
            else:
                cause = "truncated" if len(text) < size else "checksum mismatch"
                error = error_at(DataError, (context.number, index, start), cause)
                lost(Damage(error, start, file.offset))
            index += 1
        if chunks.error:
            chunks.error.place = f"record {index}"
            lost(Damage(chunks.error, chunks.size))

    def unsettled_encoding(self, stream, options):
        convert = stream.codec.decoder().then(kernel.print_json())
        return Encoding(convert, partial(_ToySink, options.own.toy_mask), header_size=len(_MAGIC))


class _ToySink(PlainSink):
    def __init__(self, mask, output, count):
        self._mask, self._output = mask, output
        output.write(_MAGIC)

    def write(self, rows):
        for text in rows.to_list():
            self._output.write(_FRAME.pack(len(text), zlib.crc32(text)) + _masked(text, self._mask))


def _masked(data, mask):
    return data.translate(bytes(byte ^ mask for byte in range(256))) if mask else data


TOY = Toy()
