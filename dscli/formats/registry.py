"""The list of formats, and how a file's content or name picks one."""

import os
import re
from importlib import import_module
from typing import NamedTuple, cast

from dscli.formats.base import Format
from dscli.kernel import starts_with_frame
from dscli.runtime.errors import DataError, UsageError, suggestion
from dscli.runtime.origins import Unit
from dscli.storage import compression
from dscli.storage.shard_names import parse_shard
from dscli.storage.source import Source


class FormatEntry(NamedTuple):
    name: str
    """Also the name of its module."""
    suffixes: tuple[str, ...]
    magics: tuple[bytes, ...] = ()
    unit: Unit = "record"
    variants: tuple[str, ...] = ()
    pipe_start: bytes = b""
    read_options: type | None = None
    write_options: type | None = None

    def load(self) -> Format:
        return cast(Format, import_module(f"dscli.formats.{_MODULES[self.name]}"))


_MODULES = {
    "tfrecord": "tfrecord.records",
    "jsonl": "jsonl",
    "npy": "numpy.npy",
    "npz": "numpy.npz",
    "arrow": "arrow.ipc",
    "parquet": "arrow.parquet",
}
_TFRECORD_SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record")
FORMATS = {
    entry.name: entry
    for entry in (
        FormatEntry("tfrecord", _TFRECORD_SUFFIXES, (), "byte", ("example", "sequence", "raw")),
        FormatEntry("jsonl", (".jsonl", ".ndjson", ".json"), (), "line", ("array", "values")),
        FormatEntry("npy", (".npy",), (b"\x93NUMPY",), "byte"),
        FormatEntry("npz", (".npz",), (b"PK\x03\x04", b"PK\x05\x06")),
        FormatEntry("arrow", (".arrow",), (b"ARROW1", b"\xff" * 4), pipe_start=b"\xff" * 4),
        FormatEntry("parquet", (".parquet",), (b"PAR1",)),
    )
}
_BUILT_IN = tuple(FORMATS.values())

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    b"/annex/objects/": "a git-annex pointer; fetch the file with git annex get",
    b"<!doctype html": "an HTML page, probably saved by a failed download",
    b"<html": "an HTML page, probably saved by a failed download",
    b"<head": "an HTML page, probably saved by a failed download",
    b"<?xml": "an XML document, probably saved by a failed download",
    b"<error>": "an XML document, probably saved by a failed download",
    b"\x83\xafp\xd1\r\x88j?": "an ArrayRecord (Riegeli) file; write the dataset as TFRecord",
    b"\x89hdf\r\n": "an HDF5 file",
    b"\xfd7zxz": "xz data; pipe it through xz -dc",
    b"bzh9": "bzip2 data; pipe it through bzip2 -dc",
    b"\x04\x22m\x18": "lz4 data; pipe it through lz4 -dc",
    b"obj\x01": "an Avro file",
    b"\x89png": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    **{
        bytes([0x80, protocol, opcode]): "a pickle, which dscli never loads"
        for protocol, opcode in (
            (2, 99),
            (2, 125),
            (2, 93),
            (3, 99),
            (3, 125),
            (3, 93),
            (4, 0x95),
            (5, 0x95),
        )
    },
}


def register(format: FormatEntry) -> None:
    """Adds a format to this process, or replaces the one of its name."""
    FORMATS[format.name] = format


def registered() -> tuple[FormatEntry, ...]:
    """What another process must `register` to have the same formats."""
    return tuple(format for format in FORMATS.values() if format not in _BUILT_IN)


def option_groups(writing: bool) -> list[type]:
    """The dataclasses that declare the formats' own options."""
    groups = (each.write_options if writing else each.read_options for each in FORMATS.values())
    return list(dict.fromkeys(filter(None, groups)))


def parse_format(text: str, option: str) -> tuple[FormatEntry, str]:
    """Reads `tfrecord:raw` as a format and its variant."""
    name, _, variant = text.lower().partition(":")
    entry = FORMATS.get(name) or format_of_name(f"file.{name}")
    if not entry or (variant and variant not in entry.variants):
        known = [*FORMATS, *(f"{e.name}:{kind}" for e in FORMATS.values() for kind in e.variants)]
        raise UsageError(f"{option} '{text}' is not a format{suggestion(text, known)}")
    return entry, variant


def format_of_name(path: str) -> FormatEntry | None:
    shard = parse_shard(path)
    plain, _ = compression.split_suffix(shard.set_name if shard else path)
    suffix = os.path.splitext(plain)[1].lower()
    return next((entry for entry in FORMATS.values() if suffix in entry.suffixes), None)


def identify(source: Source, told: FormatEntry | None) -> FormatEntry:
    """Finds the compression, which it sets on `source`, and the format."""
    source.compression = None
    head = _head(source)
    # A plain TFRecord's first length can look like any magic number.
    if not starts_with_frame(head) and (codec := compression.detect(head)):
        source.compression = codec
        try:
            head = _head(source)
        except compression.CompressionError as error:
            error.place = _first_place(told or format_of_name(source.name))
            raise
    elif not head and (suffix := compression.split_suffix(source.name)[1]):
        # Even no records compress to some bytes, so whatever wrote this died first.
        cause = f"{compression.SUFFIXES[suffix.lower()]} stream truncated: the file is empty"
        raise DataError(cause, file=source.name, place=_first_place(format_of_name(source.name)))
    if starts_with_frame(head):
        return told or FORMATS["tfrecord"]
    found = next((entry for entry in FORMATS.values() if head.startswith(entry.magics)), None)
    if found or not head:
        return told or found or format_of_name(source.name) or FORMATS["jsonl"]
    named = told or format_of_name(source.name)
    _refuse_impostor(source, named)
    if told:
        return told
    if _looks_like_json(head):
        return FORMATS["jsonl"]
    if named:
        return named
    if head[4:8] == bytes(4):  # a TFRecord's first length, whose checksum is wrong or cut off
        return FORMATS["tfrecord"]
    cause = f"not {', '.join(FORMATS)}: it starts with {head[:16]!r}; --from names the format"
    raise DataError(cause, file=source.name, place="byte 0")


def _head(source: Source) -> bytes:
    """Twelve bytes, without waiting for more from a pipe that has sent one whole line of JSON."""
    head = source.head(1)
    if len(head) < 12 and not (head.endswith(b"\n") and len(head) > 1 and _looks_like_json(head)):
        return source.head(12)
    return head


def _first_place(entry: FormatEntry | None) -> str:
    return "line 1" if entry and entry.unit == "line" else "record 0, byte 0"


def _refuse_impostor(source: Source, named: FormatEntry | None) -> None:
    head = source.head(1)
    start = head[:256].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    found = [what for magic, what in _IMPOSTORS.items() if start.startswith(magic)]
    if re.match(rb"0 \d+\r?\n", start):
        found.append("a TFRecord's index; name the TFRecord itself")
    if head[257:263] in (b"ustar\0", b"ustar ") and head[99] == 0:
        found.append("a tar archive; unpack it first")
    if source.compression and (inner := compression.detect(head)):
        found.append(f"{inner} data inside {source.compression} data; decompress it once first")
    if found:
        expected = (
            "data" if not named else "TFRecord" if named.name == "tfrecord" else named.name.upper()
        )
        cause = f"not {'an' if expected[0] in 'AN' else 'a'} {expected} file: it is {found[0]}"
        raise DataError(cause, file=source.name, place=_first_place(named))


def _looks_like_json(head: bytes) -> bool:
    from dscli.formats.jsonl import text_encoding

    text = head[:64].decode(text_encoding(head) or "utf-8-sig", "ignore")
    if any(letter < " " and letter not in "\t\r\n" for letter in text[:12]):
        return False
    start = text.lstrip(" \t\r\n")
    words = ("true", "false", "null", "NaN", "Infinity")
    return not start or start[0] in '{["-0123456789' or start.startswith(words)
