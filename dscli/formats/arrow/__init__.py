"""Arrow IPC and Parquet. Their modules import pyarrow, so they load only when used."""

from dataclasses import dataclass
from typing import Annotated

from dscli.batch.steps import Step
from dscli.formats.base import FileHeader, Format, deferred
from dscli.kernel import drop_fields
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option


class _Columnar(Format):
    columnar = True

    def locked_bytes(self, header: FileHeader) -> Step:
        """Only what is stored as columns."""
        locked, index = super().locked_bytes(header), header.detail.range_index
        if not index:
            return locked
        drop = drop_fields([index.name])
        return lambda rows: locked(drop(rows))


class Arrow(_Columnar):
    name, title = "arrow", "Arrow"
    suffixes = (".arrow",)
    variants = ("unterminated",)
    pipe_start = b"\xff\xff\xff\xff"
    magics = (b"ARROW1", pipe_start)
    keeps_loose = True
    describe = read = pieces = unsettled_encoding = encoding = deferred("dscli.formats.arrow.ipc")
    seeker = deferred("dscli.formats.arrow.seeking")


@dataclass(frozen=True)
class ParquetReading:
    int96_unit: Annotated[
        str | None,
        option(
            "--int96-unit UNIT",
            "Read Parquet's INT96 times as ns or us. Default: ns, if a file's first records fit.",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.int96_unit not in (None, "ns", "us"):
            raise UsageError(f"--int96-unit is ns or us, not '{self.int96_unit}'")


class Parquet(_Columnar):
    name, title = "parquet", "Parquet"
    suffixes = (".parquet",)
    magics = (b"PAR1",)
    read_options = ParquetReading
    streams = False
    takes_predicates = True
    describe = read = pieces = deferred("dscli.formats.arrow.parquet")
    encoding = deferred("dscli.formats.arrow.parquet_writing")
