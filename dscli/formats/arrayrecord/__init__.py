"""ArrayRecord: a TFRecord's payloads in a file with an index, as Grain and TFDS read it."""

from functools import partial

from dscli.formats.arrayrecord.library import library
from dscli.formats.arrayrecord.writing import ArrayRecordSink
from dscli.formats.base import EncodeOptions, Encoding, deferred
from dscli.formats.tfrecord.records import FRAME_BYTES, PayloadFormat
from dscli.nodes.stream import Stream
from dscli.runtime.settings import Settings
from dscli.schema.types import Type

_BLOCK_BYTES, _BLOCK_HEADER_BYTES = 1 << 16, 24
_CHUNK_BYTES = 80
"""At most, for one record: its chunk's header, and its entry in the index."""


class ArrayRecord(PayloadFormat):
    """Its encodings are a TFRecord's, and its sink takes each payload out of its frame."""

    name, title, tfds_name = "arrayrecord", "ArrayRecord", "array_record"
    suffixes = (".array_record", ".arrayrecord")
    magics = (b"\x83\xafp\xd1\r\x88J?",)
    streams = False
    describe = read = pieces = deferred("dscli.formats.arrayrecord.reading")
    seeker = deferred("dscli.formats.arrayrecord.seeking")

    def unsettled_encoding(self, stream: Stream, options: EncodeOptions) -> Encoding | None:
        library()  # before settling reads anything
        framed = super().unsettled_encoding(stream, options)
        return framed and self.from_frames(framed, stream.settings)

    def encoding(self, stream: Stream, schema: Type, options: EncodeOptions) -> Encoding:
        return self.from_frames(super().encoding(stream, schema, options), stream.settings)

    def from_frames(self, framed: Encoding, settings: Settings) -> Encoding:
        library()
        return framed._replace(open_sink=partial(ArrayRecordSink, settings), file_size=_file_size)


def _file_size(records: int, frame_bytes: int) -> int:
    """The records, and then the index, are each padded to a block, and one more block follows."""
    content = frame_bytes + records * (_CHUNK_BYTES - FRAME_BYTES)
    return (content // (_BLOCK_BYTES - _BLOCK_HEADER_BYTES) + 3) * _BLOCK_BYTES
