"""The `offset length` index of a TFRecord, as DALI and the `tfrecord` package read it."""

from dscli.formats.registry import FORMATS, format_of, titles
from dscli.kernel import index_line
from dscli.nodes.stream import Stream
from dscli.runtime.errors import UsageError


def index_lines(stream: Stream) -> Stream:
    """A stream whose rows are the lines. A length includes the frame's 16 bytes."""
    if (files := len(stream.runs or stream.files)) != 1:
        raise UsageError(f"an index describes one file, not {files}; run index on each")
    file = stream.files[0]
    if format_of(file) not in (seekable := [each for each in FORMATS.values() if each.seekable]):
        cause = f"only a {titles(seekable, 'or')} has an index, and this is {file.format}"
        raise UsageError(cause, file=file.path)
    if file.compression:
        cause = (
            f"it is compressed with {file.compression}, so a reader cannot seek to its records; "
            "write a plain copy with convert, and index that"
        )
        raise UsageError(cause, file=file.path)
    if stream.runs is None:
        raise UsageError(
            "an index describes a file as it is stored, so nothing may change its records first"
        )
    return stream.map(index_line())
