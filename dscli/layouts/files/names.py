"""The names of files that stand beside data and are none."""

import os
import re
from collections.abc import Iterable

from dscli.formats.registry import format_of_name
from dscli.storage.base import Entry

_NOT_DATA = r"(?is)[_.].*|.*\.(index|idx|tfindex|md|lock)"
_PROSE = (
    r"(?s)(?i:(readme|licen[cs]e)([-_.].*)?|citation\.(cff|bib))"
    r"|(COPYING|NOTICE|AUTHORS|CHANGELOG|CITATION)(\..*)?"
)
_CHECKSUMS = r"(?is)_success|(md5|sha\d*|b2|check)sums?(\..*)?|.*\.((md5|sha\d+)(sums?)?|crc)"
_DESCRIPTION = (
    r"(?is)((\d+_|dataset[-_]|.*\.)?(manifest|metadata|meta|stats|schema)"
    r"|config|attributes|dataset_infos?|datapackage|croissant)\.json"
)
_TABLE_OF_FILES = r"(?i)(metadata|manifest)\.(csv|tsv|jsonl|parquet)"


def is_boilerplate(name: str) -> bool:
    """A README, a licence, checksums, or the mark of a finished job. license.csv is data."""
    is_prose = re.fullmatch(_PROSE, name) and not format_of_name(name)
    return bool(is_prose or re.fullmatch(_CHECKSUMS, name))


def data_files(listed: Iterable[Entry]) -> list[Entry]:
    named = ((os.path.basename(entry.path), entry) for entry in listed if entry.kind == "file")
    return [
        entry
        for name, entry in named
        if not (re.fullmatch(_NOT_DATA, name) or is_boilerplate(name))
    ]


def is_code(name: str) -> bool:
    return name.endswith((".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml"))


def is_description(name: str) -> bool:
    """One JSON document about a dataset, such as manifest.json."""
    return name[-5:].lower() == ".json" and bool(re.fullmatch(_DESCRIPTION, name))


def tells_of_others(name: str) -> bool:
    """A description, or a table with a row for each of some other files."""
    return is_description(name) or bool(re.fullmatch(_TABLE_OF_FILES, name))
