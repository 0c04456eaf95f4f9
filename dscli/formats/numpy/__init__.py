"""NPY and NPZ. The modules that do the work import numpy, so they load only when used."""

from dscli.formats.base import FileHeader, Format, deferred
from dscli.kernel import IDENTITY, Converter
from dscli.schema.settling import FormatLimits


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
    describe = read = salvage = unsettled_encoding = encoding = deferred("dscli.formats.numpy.npy")
    seeker = pieces = deferred("dscli.formats.numpy.npy")

    def locked_bytes(self, header: FileHeader) -> Converter:
        return IDENTITY


class Npz(_Arrays):
    name = "npz"
    suffixes = (".npz",)
    magics = (b"PK\x03\x04", b"PK\x05\x06")
    has_members = True
    describe = read = encoding = deferred("dscli.formats.numpy.npz")
