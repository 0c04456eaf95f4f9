"""NPY and NPZ. The modules that do the work import numpy, so they load only when used."""

from dscli.formats.base import EncodeOptions, Encoding, FileHeader, Format, OpenOptions, ReadContext
from dscli.formats.damage import OnDamage
from dscli.kernel import IDENTITY, Converter
from dscli.schema.settling import FormatLimits
from dscli.schema.types import Type
from dscli.storage.source import Source
from dscli.stream.codec import Codec
from dscli.stream.stream import Batches, Stream


class _Arrays(Format):
    streams = False

    def limits(self, variant: str) -> FormatLimits:
        return FormatLimits(self.title, missing="nowhere", rectangular=True)


class Npy(_Arrays):
    name = "npy"
    suffixes = (".npy",)
    magics = (b"\x93NUMPY",)
    unit = "byte"
    salvageable = True

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        from dscli.formats.numpy.npy import describe

        return describe(source)

    def read(self, context: ReadContext) -> Batches:
        from dscli.formats.numpy.npy import read

        return read(context)

    def salvage(self, context: ReadContext, lost: OnDamage) -> Batches:
        from dscli.formats.numpy.npy import salvage

        return salvage(context, lost)

    def locked_bytes(self, codec: Codec) -> Converter:
        return IDENTITY

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding | None:
        from dscli.formats.numpy.npy import copy_encoding

        return copy_encoding(stream)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        from dscli.formats.numpy.npy import encoding

        return encoding(stream, schema)


class Npz(_Arrays):
    name = "npz"
    suffixes = (".npz",)
    magics = (b"PK\x03\x04", b"PK\x05\x06")
    has_members = True

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        from dscli.formats.numpy.npz import describe

        return describe(source, options)

    def read(self, context: ReadContext) -> Batches:
        from dscli.formats.numpy.npz import read

        return read(context)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        from dscli.formats.numpy.npz import encoding

        return encoding(stream, schema)
