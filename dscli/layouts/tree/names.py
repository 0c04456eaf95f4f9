"""The names that mean something in a folder of images."""

from dscli.formats.registry import format_of_name
from dscli.layouts.files.names import data_files
from dscli.storage.base import Entry

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def is_skipped(name: str) -> bool:
    """What file browsers and archivers leave behind."""
    return name.startswith(".") or name.lower() in ("thumbs.db", "__macosx")


def is_named_as_data(path: str) -> bool:
    is_data = format_of_name(path) and data_files([Entry(path, "file")])
    return bool(is_data) and not is_metadata(path)


def is_metadata(path: str) -> bool:
    return path.rpartition("/")[2].lower() in _METADATA


def as_text(path: str) -> str:
    """Bytes that are not UTF-8 become escapes such as \\xe9."""
    if path.isascii():
        return path
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")
