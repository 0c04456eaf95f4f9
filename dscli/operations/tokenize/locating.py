"""Finds a tokenizer's files, in a folder or on the Hugging Face Hub."""

import hashlib
import os
import re

from dscli.runtime.errors import StorageError
from dscli.storage.store import read_named, store_for

FILE = "tokenizer.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)")


def content_digest(name: str) -> str:
    return hashlib.sha256(read_named(located(name))).hexdigest()


def located(name: str) -> str:
    if entry := store_for(name).stat(name):
        return os.path.join(name, FILE) if entry.kind == "folder" else name
    return _downloaded(name, FILE)


def beside(name: str, file: str) -> str | None:
    """Another of its files, if it has that."""
    if entry := store_for(name).stat(name):
        path = os.path.join(name if entry.kind == "folder" else os.path.dirname(name), file)
        return path if store_for(path).stat(path) else None
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return _downloaded(name, file)
    except StorageError as error:
        if isinstance(error.__cause__, EntryNotFoundError):
            return None
        raise


def _downloaded(name: str, file: str) -> str:
    if not _HUB_NAME.fullmatch(name):
        raise StorageError("no such tokenizer file or folder", file=name)
    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(name, file))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        cause = f"no such file or folder, and the Hugging Face Hub gave no {file} ({reason})"
        raise StorageError(cause, file=name) from error
