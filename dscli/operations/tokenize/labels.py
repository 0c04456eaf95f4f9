"""From spans of a text to its tokens, without offsets, which tokenizers 1.0 does not give."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dscli.kernel import Fault
from dscli.operations.tokenize.encoder import encode_each
from dscli.operations.tokenize.loading import Tokenizer
from dscli.schema.features import IGNORED

Span: TypeAlias = tuple[int, int]

_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    """It finds the longest. As a tree, it takes no longer for a thousand special tokens."""

    def tree(words: list[str]) -> str:
        groups = groupby(filter(None, words), lambda word: word[0])
        branches = [re.escape(first) + tree([word[1:] for word in rest]) for first, rest in groups]
        is_plain = len(branches) + ("" in words) == 1
        return "".join(branches) if is_plain else f"(?:{'|'.join(branches)}){'?' * ('' in words)}"

    return re.compile(tree(sorted(set(words))) if words else "(?!)")


class Labeler:
    """It encodes the text up to each end of a span, and sees where that parts from the whole.

    No token reaches across a special one, so it need only start from the last of those.
    """

    def __init__(self, tokenizer: Tokenizer, threads: int) -> None:
        self._tokenizer, self._threads = tokenizer, threads
        markers = set(tokenizer.markers)
        parsed = {id: token for id, token in tokenizer.spellings.items() if token in markers}
        self.markers = any_of(list(parsed.values()))
        self._is_marker = np.zeros(tokenizer.largest_id + 2, bool)
        self._is_marker[list(parsed)] = True

    def markers_in(self, ids: NDArray[Any]) -> list[int]:
        return self._is_marker.take(ids, mode="clip").nonzero()[0].tolist()

    def __call__(
        self,
        texts: Sequence[str],
        arrays: Sequence[NDArray[Any]],
        spans: Sequence[Sequence[Span]],
        fault: Callable[[int, str], Fault],
    ) -> list[list[Span]]:
        """For each text and its ids, the runs of tokens that overlap its spans."""
        leads = list(map(self._leads, texts, arrays, spans))
        first_in = {lead: at for at in range(len(leads))[::-1] for _, lead in leads[at]}
        places = list(first_in.values())
        encoded = encode_each(
            self._tokenizer, list(first_in), self._threads, lambda at, why: fault(places[at], why)
        )
        ids_of = {lead: ids.tolist() for lead, ids in zip(first_in, encoded, strict=True)}
        found = []
        for text, ids, own_spans, own in zip(texts, arrays, spans, leads, strict=True):
            runs = []
            for (start, _), (first, before), (last, through) in zip(
                own_spans, own[::2], own[1::2], strict=True
            ):
                first = self._around(ids, first, ids_of[before])[0]
                if (
                    first
                    and text[start].isspace()
                    and ids[first - 1] in self._tokenizer.takes_spaces
                ):
                    first -= 1
                runs.append((first, self._around(ids, last, ids_of[through])[1]))
            found.append(runs)
        return found

    def _leads(self, text: str, ids: NDArray[Any], spans: Sequence[Span]) -> list[tuple[int, str]]:
        """For each end of a span: a token before it, and the text from there up to it."""
        starts, tokens = (
            [match.start() for match in self.markers.finditer(text)],
            self.markers_in(ids),
        )
        if len(starts) != len(tokens):  # one may count only as a word of its own
            starts, tokens = [], []
        starts, tokens = [0, *starts], [0, *tokens]
        ends = [end for span in spans for end in span]
        anchors = (max(0, bisect_left(starts, end) - 1) for end in ends)
        return [(tokens[at], text[starts[at] : end]) for at, end in zip(anchors, ends, strict=True)]

    def _around(self, ids: NDArray[Any], start: int, lead: list[int]) -> Span:
        """The tokens that straddle the end of `lead`: none, unless the whole is cut elsewhere."""
        same = ids[start : start + len(lead)].tolist()
        if same == lead:
            return start + len(lead), start + len(lead)
        pairs = enumerate(zip(same, lead, strict=False))
        shared = next((at for at, (one, other) in pairs if one != other), len(same))
        rest = b"".join(map(self._piece, lead[shared:]))
        for at in range(start + shared, len(ids)):
            if not rest.startswith(piece := self._piece(int(ids[at]))):
                return at, at + bool(rest)
            rest = rest[len(piece) :]
        return len(ids), len(ids)

    def _piece(self, id: int) -> bytes:
        """Its part of the text as the model sees it."""
        token = self._tokenizer.token_of(id) or ""
        if byte := _BYTE.fullmatch(token):
            return bytes.fromhex(byte[1])
        return token.removeprefix(self._tokenizer.continuation).encode()


def labels_of(ids: NDArray[Any], runs: Iterable[Span]) -> NDArray[np.int64]:
    labels = np.full(len(ids), IGNORED, np.int64)
    for start, stop in runs:
        labels[start:stop] = ids[start:stop]
    return labels
