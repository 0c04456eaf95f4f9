"""Finds a tokenizer, and sets it up to lose and invent nothing."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import tokenizers

from dscli.runtime.errors import DataError, StorageError
from dscli.runtime.origins import translate_errors
from dscli.storage.store import read_named, store_for

_FILE = "tokenizer.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)")


class Tokenizer(NamedTuple):
    """The library's, alike in its versions 0.2x and 1.x."""

    encode: Callable[..., Any]
    encode_batch: Callable[..., list[Any]]
    id_of: Callable[[str], int | None]
    token_of: Callable[[int], str | None]
    largest_id: int
    special_tokens: tuple[str, ...]
    markers: tuple[str, ...]
    """Those of them that ordinary text has no reason to spell."""
    spellings: Mapping[int, str]
    """By id, the added tokens that text becomes by spelling them."""
    digest: str


def limit_threads(count: int) -> None:
    """The library has one pool for the process. Before 1.0, its first use fixes its size."""
    if hasattr(tokenizers, "set_max_threads"):
        tokenizers.set_max_threads(count)
    else:
        os.environ.setdefault("RAYON_NUM_THREADS", str(count))


def load_tokenizer(name: str, parse_special_tokens: bool) -> Tokenizer:
    with translate_errors():
        path = located(name)
        content = read_named(path)
    try:
        return _compiled(bytes(content), parse_special_tokens)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # the library raises Exception itself, and Rust's panics
        detail = repr(error) if isinstance(error, KeyError) else error
        raise DataError(f"this is no sound {_FILE}: {detail}", file=path) from None


def content_digest(name: str) -> str:
    return hashlib.sha256(read_named(located(name))).hexdigest()


def located(name: str) -> str:
    if entry := store_for(name).stat(name):
        return os.path.join(name, _FILE) if entry.kind == "folder" else name
    if not _HUB_NAME.fullmatch(name):
        raise StorageError("no such tokenizer file or folder", file=name)
    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(name, _FILE))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        cause = f"no such file or folder, and the Hugging Face Hub gave no {_FILE} ({reason})"
        raise StorageError(cause, file=name) from error


@lru_cache(maxsize=2)
def _compiled(content: bytes, parse_special_tokens: bool) -> Tokenizer:
    plain = json.loads(content)
    model, added = plain["model"], plain.get("added_tokens") or []
    special = tuple(each["content"] for each in added if each["special"])
    vocabulary = model["vocab"]
    largest = max(vocabulary.values()) if isinstance(vocabulary, dict) else len(vocabulary) - 1
    digest, unknown = _digest(plain), (model.get("unk_token"), model.get("unk_id"))
    markers = tuple(
        each["content"]
        for each in added
        if each["special"]
        and len(each["content"].strip()) > 1
        and each["content"] not in unknown
        and each["id"] not in unknown
    )
    spellings = {
        each["id"]: each["content"] for each in added if parse_special_tokens or not each["special"]
    }
    hidden = {} if parse_special_tokens else _hide(plain, special)
    if hidden or plain.get("truncation") or plain.get("padding") or model.get("dropout"):
        plain.update(truncation=None, padding=None)
        model.pop("dropout", None)  # it draws without a seed
        content = json.dumps(plain).encode()
    library: Any = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
    if hasattr(library, "compile"):
        library = library.compile()
        encoders = [
            partial(each, encode_special_tokens=not parse_special_tokens)
            for each in (library.encode, library.encode_batch)
        ]
    else:
        library.encode_special_tokens = not parse_special_tokens
        encoders = [library.encode, library.encode_batch_fast]
    return Tokenizer(
        encoders[0],
        encoders[1],
        lambda token: library.token_to_id(hidden.get(token, token)),
        library.id_to_token,
        max([largest, *(each["id"] for each in added)]),
        special,
        markers,
        spellings,
        digest,
    )


def _digest(plain: dict[str, Any]) -> str:
    """Of what decides the ids, however the file is laid out. Stored files keep it."""
    model = {key: value for key, value in plain["model"].items() if value and key != "dropout"}
    if merges := model.get("merges"):  # the library has written them in two ways
        model["merges"] = [each if isinstance(each, str) else " ".join(each) for each in merges]
    steps = ("added_tokens", "normalizer", "pre_tokenizer", "post_processor")
    parts = [model, *(plain.get(step) or None for step in steps)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _hide(plain: dict[str, Any], special: tuple[str, ...]) -> Mapping[str, str]:
    """Renames the special tokens that the model itself could find in text, and keeps their ids.

    The library's `encode_special_tokens` leaves those: T5 would still read </s> as its end token.
    """
    model = plain["model"]
    vocabulary = model["vocab"]
    is_listed = isinstance(vocabulary, list)
    known = {piece for piece, _ in vocabulary} if is_listed else vocabulary
    found = {token for token in special if len(token) > 1 and token in known}
    if "merges" in model and not model.get("ignore_merges"):
        halves = ((token[:at], token[at:]) for token in found for at in range(1, len(token)))
        found = {first + second for first, second in halves if first in known and second in known}
    if not found:
        return {}
    names = {token: f"{token}{os.urandom(12).hex()}" for token in found}
    if is_listed:
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in vocabulary]
    else:
        model["vocab"] = {names.get(piece, piece): id for piece, id in vocabulary.items()}
    if "merges" in model:
        pairs = (each.split(" ") if isinstance(each, str) else each for each in model["merges"])
        model["merges"] = [pair for pair in pairs if found.isdisjoint((*pair, "".join(pair)))]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    for each in plain["added_tokens"]:
        each["content"] = names.get(each["content"], each["content"])
    return names
