"""Sets a tokenizer up to lose and invent nothing."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import tokenizers

from dscli.operations.tokenize.locating import FILE, located
from dscli.runtime.errors import DataError
from dscli.runtime.origins import translate_errors
from dscli.storage.store import read_named

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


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
    takes_spaces: frozenset[int]
    """The added tokens that take in the white space after them."""
    continuation: str
    """What starts a token that goes on with a word, as ## does."""
    digest: str
    decode: Callable[[list[int]], str]


def limit_threads(count: int) -> None:
    """The library has one pool for the process. Before 1.0, its first use fixes its size."""
    if hasattr(tokenizers, "set_max_threads"):
        tokenizers.set_max_threads(count)
    else:
        os.environ.setdefault("RAYON_NUM_THREADS", str(count))


def load_tokenizer(
    name: str, parse_special_tokens: bool, added: Sequence[Any] = (), renames: bool = False
) -> Tokenizer:
    """It gains the `added` tokens that it lacks. `renames` gives special ones secret spellings."""
    with translate_errors():
        path = located(name)
        content = read_named(path)
    try:
        return _compiled(bytes(content), parse_special_tokens, json.dumps(added), renames)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # the library raises Exception itself, and Rust's panics
        detail = repr(error) if isinstance(error, KeyError) else error
        raise DataError(f"this is no sound {FILE}: {detail}", file=path) from None


@lru_cache(maxsize=2)
def _compiled(content: bytes, parse_special_tokens: bool, more: str, renames: bool) -> Tokenizer:
    plain = json.loads(content)
    digest, model = _digest(plain), plain["model"]
    added = plain["added_tokens"] = plain.get("added_tokens") or []
    vocabulary = model["vocab"]
    is_changed = _add(added, json.loads(more), vocabulary)
    largest = max(vocabulary.values()) if isinstance(vocabulary, dict) else len(vocabulary) - 1
    if renames:
        _hide(plain, {each["content"] for each in added if each["special"] and _is_long(each)})
    special = tuple(each["content"] for each in added if each["special"])
    unknown = model.get("unk_token"), model.get("unk_id")
    markers = tuple(
        each["content"]
        for each in added
        if each["special"]
        and _is_long(each)
        and each["content"] not in unknown
        and each["id"] not in unknown
    )
    spellings = {
        each["id"]: each["content"] for each in added if parse_special_tokens or not each["special"]
    }
    hidden = {} if parse_special_tokens else _hide(plain, _found_by_model(model, special))
    is_changed = is_changed or renames or bool(hidden)
    if is_changed or plain.get("truncation") or plain.get("padding") or model.get("dropout"):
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
        frozenset(each["id"] for each in added if each.get("rstrip")),
        model.get("continuing_subword_prefix") or "",
        digest,
        partial(library.decode, skip_special_tokens=False),
    )


def _is_long(token: dict[str, Any]) -> bool:
    return len(token["content"].strip()) > 1


def _add(added: list[Any], more: list[Any], vocabulary: Any) -> bool:
    """As transformers does with the tokens of a tokenizer_config.json. Whether it changed any."""
    known, is_changed = {each["content"]: each for each in added}, False
    if more and isinstance(vocabulary, list):
        vocabulary = {piece: id for id, (piece, _) in enumerate(vocabulary)}
    for token in more:
        if (text := token["content"]) not in known:
            following = max([len(vocabulary), *(each["id"] + 1 for each in added)])
            flags = {flag: bool(token.get(flag)) for flag in _FLAGS}
            known[text] = {"id": vocabulary.get(text, following), "content": text, **flags}
            added.append(known[text])
            is_changed = True
        elif token.get("special") and not known[text]["special"]:
            known[text]["special"] = is_changed = True
    return is_changed


def _digest(plain: dict[str, Any]) -> str:
    """Of what decides the ids, however the file is laid out. Stored files keep it."""
    model = {key: value for key, value in plain["model"].items() if value and key != "dropout"}
    if merges := model.get("merges"):  # the library has written them in two ways
        model["merges"] = [each if isinstance(each, str) else " ".join(each) for each in merges]
    steps = ("added_tokens", "normalizer", "pre_tokenizer", "post_processor")
    parts = [model, *(plain.get(step) or None for step in steps)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _found_by_model(model: dict[str, Any], special: tuple[str, ...]) -> set[str]:
    """The library's `encode_special_tokens` leaves those: T5 would still read </s> as its end."""
    vocabulary = model["vocab"]
    known = {piece for piece, _ in vocabulary} if isinstance(vocabulary, list) else vocabulary
    found = {token for token in special if len(token) > 1 and token in known}
    if "merges" in model and not model.get("ignore_merges"):
        halves = ((token[:at], token[at:]) for token in found for at in range(1, len(token)))
        return {first + second for first, second in halves if first in known and second in known}
    return found


def _hide(plain: dict[str, Any], found: set[str]) -> Mapping[str, str]:
    """Renames special tokens so that no text spells them, and keeps their ids."""
    model = plain["model"]
    vocabulary = model["vocab"]
    if not found:
        return {}
    names = {token: f"{token}{os.urandom(12).hex()}" for token in found}
    if isinstance(vocabulary, list):
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in vocabulary]
    else:
        model["vocab"] = {names.get(piece, piece): id for piece, id in vocabulary.items()}
    if "merges" in model:
        pairs = (each.split(" ") if isinstance(each, str) else each for each in model["merges"])
        model["merges"] = [pair for pair in pairs if found.isdisjoint((*pair, "".join(pair)))]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    for each in plain["added_tokens"]:
        if each["content"] in names:
            each.update(content=names[each["content"]], normalized=False, single_word=False)
    return names
