"""Arrow IPC and Parquet. Their modules import pyarrow, so they load only when used."""

from dscli.formats.base import Format, deferred


class Arrow(Format):
    name, title = "arrow", "Arrow"
    suffixes = (".arrow",)
    pipe_start = b"\xff\xff\xff\xff"
    magics = (b"ARROW1", pipe_start)
    keeps_loose = True
    describe = read = unsettled_encoding = encoding = deferred("dscli.formats.arrow.ipc")


class Parquet(Format):
    name, title = "parquet", "Parquet"
    suffixes = (".parquet",)
    magics = (b"PAR1",)
    streams = False
    describe = read = encoding = deferred("dscli.formats.arrow.parquet")
