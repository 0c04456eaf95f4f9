"""Turns a batch of texts into one array of ids."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dscli.kernel import Fault, Rows
from dscli.operations.tokenize.loading import Tokenizer, limit_threads
from dscli.runtime.errors import DataError, TypeConflictError, UsageError, suggestion

Ids: TypeAlias = tuple[NDArray[Any], NDArray[np.int64]]
"""Those of all records end to end, and how many each has."""
Frame: TypeAlias = tuple[list[int], list[int]]
"""The ids before a text, and those after it."""

_PROBES = 1000


class Encoder:
    """It puts the tokenizer's own special tokens around a text itself, so as to double none."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        special_tokens: bool,
        bos: str | None,
        eos: str | None,
        dtype: str,
        threads: int,
    ) -> None:
        self._tokenizer, self._dtype, self._threads = tokenizer, dtype, threads
        self._head, self._tail = _own_frame(tokenizer) if special_tokens else ([], [])
        require_fit(max([tokenizer.largest_id, *self._head, *self._tail]), dtype)
        if (first := self._id("--bos", bos)) is not None and first not in self._head:
            self._head.insert(0, first)
        if (last := self._id("--eos", eos)) is not None and last not in self._tail:
            self._tail.append(last)

    def _id(self, flag: str, token: str | None) -> int | None:
        """Digits are an id, though most tokenizers also have the token 2."""
        if token is None:
            return None
        tokenizer = self._tokenizer
        if not (token.isascii() and token.isdigit()):
            if (found := tokenizer.id_of(token.encode(errors="replace").decode())) is None:
                advice = suggestion(token, tokenizer.special_tokens)
                raise UsageError(f"{flag}: the tokenizer has no token '{token}'{advice}")
            return found
        if len(token) > 10 or int(token) > tokenizer.largest_id:
            raise UsageError(f"{flag}: the tokenizer's ids end at {tokenizer.largest_id}")
        return int(token)

    def __call__(self, strings: list[str], values: Rows, field: str) -> Ids:
        arrays = encode_each(self._tokenizer, strings, self._threads, partial(unfit, values, field))
        head, tail = self._head, self._tail
        if not self._tokenizer.spellings.keys().isdisjoint(head + tail):
            frames = map(self.frame, strings, arrays)
            arrays, head, tail = list(map(framed, arrays, frames)), [], []
        ids, lengths = joined(arrays)
        require_fit(ids.max(initial=0), self._dtype)
        ids = ids.astype(self._dtype)
        for id in reversed(head):
            ids, lengths = np.insert(ids, lengths.cumsum() - lengths, id), lengths + 1
        for id in tail:
            ids, lengths = np.insert(ids, lengths.cumsum(), id), lengths + 1
        return ids, lengths

    def frame(self, text: str, ids: NDArray[Any]) -> Frame:
        """A text that starts or ends with one of the tokens has its own from there on."""
        text, head, tail = text.strip(), self._head, self._tail
        spellings = self._tokenizer.spellings
        for at, id in enumerate(head):
            if id in spellings and text.startswith(spellings[id]) and id in ids:
                head = head[:at]
                break
        for at, id in reversed(list(enumerate(tail))):
            if id in spellings and text.endswith(spellings[id]) and id in ids:
                tail = tail[at + 1 :]
                break
        return head, tail


def require_fit(id: int, dtype: str) -> None:
    if id > np.iinfo(dtype).max:
        raise TypeConflictError(f"the tokenizer has ids up to {id}, past --dtype {dtype}")


def joined(arrays: list[NDArray[Any]]) -> Ids:
    lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
    return np.concatenate(arrays) if arrays else np.zeros(0, np.int64), lengths


def framed(ids: NDArray[Any], frame: Frame) -> NDArray[Any]:
    return np.concatenate([np.array(frame[0], ids.dtype), ids, np.array(frame[1], ids.dtype)])


def unfit(values: Rows, field: str, at: int, cause: str, code: int = DataError.exit_code) -> Fault:
    return Fault(code, cause, field, values.origin(at), values[:at])


def encode_each(
    tokenizer: Tokenizer, strings: list[str], threads: int, fault: Callable[[int, str], Fault]
) -> list[NDArray[Any]]:
    """The ids of each text, with none added."""
    limit_threads(threads)
    if threads > 1:
        with suppress(Exception):  # then one at a time, to find the place
            return list(map(_ids, tokenizer.encode_batch(strings, add_special_tokens=False)))
    encodings: list[Any] = []
    try:
        encodings.extend(tokenizer.encode(text, add_special_tokens=False) for text in strings)
    except Exception as error:
        raise fault(len(encodings), f"the tokenizer cannot encode this text: {error}") from None
    return list(map(_ids, encodings))


def _own_frame(tokenizer: Tokenizer) -> Frame:
    if not (around := list(tokenizer.encode("", add_special_tokens=True).ids)):
        return [], []
    for text in ("a", *filter(None, map(tokenizer.token_of, range(_PROBES)))):
        with suppress(Exception):  # the library's, for a text that it has no tokens for
            bare, whole = (
                list(tokenizer.encode(text, add_special_tokens=adds).ids) for adds in (False, True)
            )
            cuts = [(around[:at], around[at:]) for at in range(len(around) + 1)]
            fitting = [(head, tail) for head, tail in cuts if head + bare + tail == whole]
            if len(fitting) == 1:
                return fitting[0]
    raise UsageError("the tokenizer's template is not understood; use --no-special-tokens")


def _ids(encoding: Any) -> NDArray[Any]:
    """Versions before 1.0 give only a list."""
    if hasattr(encoding, "ids_dlpack"):
        return np.from_dlpack(encoding.ids_dlpack)
    return np.array(encoding.ids, np.int64)
