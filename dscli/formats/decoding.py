"""Turns the bytes of a text file into UTF-8."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated

from dscli.runtime.dataclasses import dataclass
from dscli.runtime.errors import DataError, UsageError
from dscli.runtime.options import option
from dscli.storage.source import Source

PANEL = "CSV and text"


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


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if the text starts as one of them."""
    found = json.detect_encoding(head)
    # Without a mark, zeros that do not alternate may as well be the length in a cut TFRecord.
    alternates = [byte > 0 for byte in head[:4]] in ([1, 0, 1, 0], [0, 1, 0, 1])
    return found if alternates or found in ("utf-16", "utf-32") else None


def marked_encoding(head: bytes, told: str | None) -> str:
    """A byte-order mark outranks what is `told`, which may be meant for other inputs."""
    is_marked = head.startswith(codecs.BOM_UTF8)
    return wide_encoding(head) or (not is_marked and told) or "utf-8-sig"


def encoding_of(source: Source, told: str | None) -> str:
    head = source.head(1)
    return marked_encoding(head if head.endswith(b"\n") else source.head(4), told)


def as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yields all the sound text before it raises an error, so the caller knows the line."""
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chain(filter(None, chunks), [b""]):
        state = decoder.getstate()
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
        error.cause += "; name its encoding, as in --encoding cp1252"
    return error
