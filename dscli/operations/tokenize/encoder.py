"""Turns a batch of texts into one array of ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscli.kernel import Rows, to_python
from dscli.operations.tokenize.loading import Tokenizer
from dscli.runtime.errors import DataError, TypeConflictError, UsageError, suggestion
from dscli.runtime.origins import error_at


class Encoder:
    def __init__(
        self,
        tokenizer: Tokenizer,
        special_tokens: bool,
        bos: str | None,
        eos: str | None,
        dtype: str,
        is_parallel: bool,
    ) -> None:
        self._tokenizer, self._dtype, self._is_parallel = tokenizer, dtype, is_parallel
        self._options = {"add_special_tokens": special_tokens}
        self._require_fit(tokenizer.largest_id)
        self._bos, self._eos = self._id("--bos", bos), self._id("--eos", eos)

    def _require_fit(self, id: int) -> None:
        if id > np.iinfo(self._dtype).max:
            raise TypeConflictError(f"the tokenizer has ids up to {id}, past --dtype {self._dtype}")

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

    def __call__(self, texts: Rows) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """All the ids end to end, and how many each text has."""
        arrays = list(map(_ids, self._encodings(texts)))
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
        ids = np.concatenate(arrays) if arrays else np.zeros(0, np.int64)
        self._require_fit(ids.max(initial=0))
        ids = ids.astype(self._dtype)
        if self._bos is not None:
            ids, lengths = np.insert(ids, lengths.cumsum() - lengths, self._bos), lengths + 1
        if self._eos is not None:
            ids, lengths = np.insert(ids, lengths.cumsum(), self._eos), lengths + 1
        return ids, lengths

    def _encodings(self, texts: Rows) -> list[Any]:
        strings = to_python(texts)
        if self._is_parallel:
            try:
                return self._tokenizer.encode_batch(strings, **self._options)
            except Exception:
                pass  # one at a time, to find the place
        encodings: list[Any] = []
        try:
            encodings.extend(self._tokenizer.encode(text, **self._options) for text in strings)
        except Exception as error:
            cause = f"the tokenizer cannot encode this text: {error}"
            raise error_at(DataError, texts.origin(len(encodings)), cause) from None
        return encodings


def _ids(encoding: Any) -> NDArray[Any]:
    """Versions before 1.0 give only a list."""
    if hasattr(encoding, "ids_dlpack"):
        return np.from_dlpack(encoding.ids_dlpack)
    return np.array(encoding.ids, np.int64)
