"""How a file's content or name picks its compression and its format."""

import re

from dscli.formats import foreign
from dscli.formats.base import Evidence, Format
from dscli.formats.jsonl import TEXT_ADVICE, is_json_text
from dscli.formats.registry import DEFAULT, FORMATS, format_of_name
from dscli.runtime.errors import DataError
from dscli.storage import compression
from dscli.storage.source import Source

_BINARY_ADVICE = (
    "--from names the format, such as raw:uint16 for bare tokens, "
    "or jsonl with --encoding utf-16-le"
)
_BINARY = re.compile(rb"[\0-\x08]")
_IMPOSTORS: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    b"/annex/objects/": "a git-annex pointer; fetch the file with git annex get",
    (b"<!doctype html", b"<html", b"<head"): "an HTML page, probably saved by a failed download",
    (b"<?xml", b"<error>"): "an XML document, probably saved by a failed download",
}


def identify(source: Source, told: Format | None, trusts_name: bool = False) -> Format:
    """Finds the compression, which it sets on `source`, and the format.

    With `trusts_name`, text is of the format that its name says, even if it is JSON too.
    """
    by_name = format_of_name(source.name)
    named = told or by_name
    source.compression = None
    for format in [told] if told else FORMATS.values():
        if format.claims(source, bool(told)):
            return format
    head = _head(source, named)
    evidence, format = _likeliest(head, by_name)
    # A first record's length can look like a compression's magic number, as can safetensors'.
    method = compression.detect(head) if evidence < Evidence.SURE else None
    if method and not (head[8:9] == b"{" and foreign.by_content(head)):
        source.compression = method
        try:
            head = _head(source, named)
        except compression.CompressionError as error:
            # zlib's mark is two letters, such as "x ".
            if not (method == "zlib" and named and named.takes_any_text and head[:2].isascii()):
                error.place = _first_place(named)
                raise
            source.compression = None
        evidence, format = _likeliest(head, by_name)
    elif not head and (suffix := compression.split_suffix(source.name)[1]):
        # Even no records compress to some bytes, so whatever wrote this died first.
        cause = f"{compression.SUFFIXES[suffix.lower()]} stream truncated: the file is empty"
        raise DataError(cause, file=source.name, place=_first_place(by_name))
    if not head:
        return named or DEFAULT
    if evidence < Evidence.SURE:
        _refuse_impostor(source, named, evidence)
    if format is DEFAULT and by_name and by_name.takes_any_text and not told:
        if trusts_name or not _is_json(source):
            return by_name
        source.settings.note(
            f"{source.name}: it holds JSON objects or lists, so it is read as JSONL; "
            f"--from {by_name.name} reads it as {by_name.title}"
        )
    if told or evidence:
        return told or format
    found = (name for name, each in FORMATS.items() if each.suffixes and not each.takes_any_text)
    cause = f"not {', '.join(found)}: it starts with {head[:16]!r}; "
    cause += _BINARY_ADVICE if _BINARY.search(head[:1024]) else TEXT_ADVICE
    raise DataError(cause, file=source.name, place="byte 0")


def _is_json(source: Source) -> bool:
    chunks = [source.head(1)] if source.live else source.peek()
    return is_json_text(chunks, source.settings.max_record_size)


def _likeliest(head: bytes, by_name: Format | None) -> tuple[Evidence, Format]:
    """Among equals the name decides, and then the registry's order."""
    best, likeliest = (Evidence.NAMED, by_name) if by_name else (Evidence.NONE, DEFAULT)
    for format in (by_name, *FORMATS.values()):
        if format and (evidence := format.detect(head, format is by_name)) > best:
            best, likeliest = evidence, format
        if best == Evidence.SURE:
            break
    return best, likeliest


def _head(source: Source, named: Format | None) -> bytes:
    """Twelve bytes, without waiting for more from a pipe that has sent one whole line of text."""
    head = source.head(1)
    is_line = 1 < len(head) < 12 and head.endswith(b"\n")
    if not (named and named.takes_any_text and head.rstrip().decode("latin-1").isprintable()):
        is_line = is_line and bool(DEFAULT.detect(head, False))
    return head if is_line or len(head) >= 12 else source.head(12)


def _first_place(format: Format | None) -> str:
    return "line 1" if format and format.unit == "line" else "record 0, byte 0"


def _refuse_impostor(source: Source, named: Format | None, evidence: Evidence) -> None:
    head = source.head(1)
    start = head[:256].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    found = [what for magic, what in _IMPOSTORS.items() if start.startswith(magic)]
    is_plain_text = named and named.takes_any_text and not named.suffixes
    if is_plain_text and start.startswith(b"<"):
        return
    if not is_plain_text and re.match(rb"0 \d+\r?\n", start):
        found.append("a TFRecord's index; name the TFRecord itself")
    if not evidence or _BINARY.search(head[:1024]):
        is_unknown = evidence < Evidence.NAMED and not named
        plain_name = compression.split_suffix(source.name)[0]
        if what := foreign.by_content(head) or (is_unknown and foreign.by_suffix(plain_name)):
            if not named:
                raise DataError(f"not a format that dscli reads: it is {what}", file=source.name)
            found.append(what)
    if source.compression and (inner := compression.detect(head)):
        found.append(f"{inner} data inside {source.compression} data; decompress it once first")
    if found:
        expected = named.title if named else "data"
        cause = f"not {'an' if expected[0] in 'AN' else 'a'} {expected} file: it is {found[0]}"
        raise DataError(cause, file=source.name, place=_first_place(named))
