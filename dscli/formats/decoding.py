"""Turns the bytes of a text file into UTF-8."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.options import option
from dscli.storage.source import Source

PANEL = "CSV and text"
ENCODING_ADVICE = "; name its encoding, as in --encoding cp1252"
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}


@dataclass(frozen=True)
class TextOptions:
    encoding: Annotated[
        str | None,
        option(
            "--encoding NAME",
            "Of files without a byte-order mark, such as cp1252. Default: UTF-8.",
            panel=PANEL,
        ),
    ] = None

    def __post_init__(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise UsageError(f"--encoding '{self.encoding}' is no text encoding") from None


class DecodingError(DataError):
    pass


def marked_encoding(head: bytes, told: str | None = None) -> str:
    """A byte-order mark outranks what is `told`, which may be meant for other inputs."""
    marked = (name for mark, name in _MARKS.items() if head.startswith(mark))
    found = next(marked, codecs.lookup(told or "utf-8").name)
    return "utf-8-sig" if found == "utf-8" else found


def encoding_of(source: Source, told: str | None) -> str:
    head = source.head(1)
    encoding = marked_encoding(head if head.endswith(b"\n") else (head := source.head(4)), told)
    if not told and encoding == "utf-8-sig" and 0 in head[:4]:  # such text is valid UTF-8
        cause = "it starts with zero bytes, but no byte-order mark; name its encoding"
        raise DataError(f"{cause}, as in --encoding utf-16-le", file=source.name, place="line 1")
    return encoding


def as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yields all the sound text before it raises an error, so the caller knows the line."""
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chain(filter(None, chunks), [b""]):
        state = decoder.getstate()
        if encoding.startswith("utf-8") and state == (b"", 0) and chunk.isascii():
            yield chunk
            continue
        try:
            text = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            cause = f"not valid {encoding.upper().removesuffix('-SIG')}: "
            if not isinstance(error, UnicodeDecodeError):
                raise DecodingError(f"{cause}{error}") from None
            decoder.setstate(state)
            yield decoder.decode(chunk[: error.start - len(error.object)]).encode()
            byte = error.object[error.start]
            raise DecodingError(f"{cause}{error.reason} (0x{byte:02X})") from None
        yield text


def placed(error: DataError, file: str, line: int) -> DataError:
    """For an error from `as_utf8` or its chunks, in a format that has --encoding."""
    error.file, error.place = file, f"line {line}"
    if isinstance(error, DecodingError):
        error.cause += ENCODING_ADVICE
    return error
