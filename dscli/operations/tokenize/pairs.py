"""A prompt and its completion become one list of ids, and its labels."""

from functools import partial

from dscli.kernel import Rows
from dscli.operations.tokenize.encoder import Encoder, Ids, encode_each, framed, joined, unfit
from dscli.operations.tokenize.labels import Labeler, labels_of
from dscli.operations.tokenize.loading import Tokenizer
from dscli.runtime.errors import TypeConflictError


class PairEncoder:
    def __init__(
        self,
        tokenizer: Tokenizer,
        encoder: Encoder,
        field: str,
        labels_all: bool,
        threads: int,
    ) -> None:
        """`field` has the completions."""
        self._tokenizer, self._encoder = tokenizer, encoder
        self._field, self._labels_all, self._threads = field, labels_all, threads
        self._labeler = Labeler(tokenizer, threads)

    def __call__(self, prompts: list[str], completions: list[str], values: Rows) -> list[Ids]:
        fault = partial(unfit, values, self._field)
        texts = list(map(str.__add__, prompts, completions))
        bare = encode_each(self._tokenizer, texts, self._threads, fault)
        spans = [
            [(len(prompt), len(prompt))] if completion and not self._labels_all else []
            for prompt, completion in zip(prompts, completions, strict=True)
        ]
        arrays, labels = [], []
        found = self._labeler(texts, bare, spans, fault)
        for at, (text, ids, runs) in enumerate(zip(texts, bare, found, strict=True)):
            frame = self._encoder.frame(text, ids)
            start = 0 if self._labels_all else len(frame[0]) + (runs[0][0] if runs else len(ids))
            arrays.append(ids := framed(ids, frame))
            if start >= len(ids):
                raise fault(at, "no token is labelled, as it is empty", TypeConflictError.exit_code)
            labels.append(labels_of(ids, [(start, len(ids))]))
        return [joined(arrays), joined(labels)]
