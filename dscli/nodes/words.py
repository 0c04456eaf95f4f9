"""The words of texts: runs of letters and digits, after NFKC and case folding."""

import unicodedata
from collections.abc import Callable
from functools import cache, partial

from dscli import kernel
from dscli.batch.steps import ColumnStep, Step, apply_steps
from dscli.kernel import Rows
from dscli.nodes.stream import Paths, Stream
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.schema.paths import type_at
from dscli.schema.types import TEXT

_LETTER, _MARK, _WORD, _JOINER, _BASE, _LEADER, _FOLLOWER = range(1, 8)
"""`kernel/words/words.hpp` explains these."""
_LAST_LETTER = 0x33FFF
_HAN_KANA_AND_YI = (
    (0x3005, 0x3007),
    (0x3040, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x9FFF),
    (0xA000, 0xA48F),
    (0xF900, 0xFAFF),
    (0x1AFF0, 0x1B16F),
    (0x20000, _LAST_LETTER),
)
_WITHOUT_SPACES = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A00, 0x1AAF),  # Buginese, Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0xA980, 0xA9FF),  # Javanese, Myanmar
    (0xAA60, 0xAADF),  # Myanmar, Tai Viet
)
_IN_CLUSTERS = {_LEADER: "เแโใไເແໂໃໄ", _FOLLOWER: "ะาๅະາຽ", _JOINER: "\u1039\u17d2\u1a60"}
_LONGEST_NGRAM = 1000


@cache
def _classes() -> bytes:
    """A mark, such as a vowel sign of Hindi, belongs to the word that it follows."""
    kinds = {"L": _LETTER, "N": _LETTER, "M": _MARK}
    categories = map(unicodedata.category, map(chr, range(_LAST_LETTER + 1)))
    classes = bytearray(kinds.get(category[0], 0) for category in categories)
    for first, last in _HAN_KANA_AND_YI:
        classes[first : last + 1] = classes[first : last + 1].replace(
            bytes([_LETTER]), bytes([_WORD])
        )
    for first, last in _WITHOUT_SPACES:
        for point in range(first, last + 1):
            if chr(point).isalpha():
                classes[point] = _BASE
    for kind, characters in _IN_CLUSTERS.items():
        for point in map(ord, characters):
            classes[point] = kind
    return bytes(classes)


def _words(texts: Rows) -> Rows:
    wide = kernel.to_python(kernel.texts_to_fold(texts))
    folded = list(map(str.casefold, map(partial(unicodedata.normalize, "NFKC"), wide)))
    return kernel.split_words(texts, kernel.from_python(folded), _classes() if wide else b"")


def require_text(stream: Stream, path: str) -> None:
    field = type_at(stream.schema, path)
    if field and field.kind not in (*TEXT, "loose", "json") and str(field) != "null":
        raise TypeConflictError(f"words need text, not {field}", field=path)


def with_words(stream: Stream, path: str, make: Callable[[Rows, Rows], Rows]) -> Step:
    """A step that gives what `make` makes of the stream's rows, and of their words at `path`."""
    require_text(stream, path)
    to_text = stream.codec.decoder([path]).then(kernel.text_or_null(path))

    def step(rows: Rows) -> Rows:
        texts, fault = apply_steps([to_text], rows)
        made = make(rows[: len(texts)], _words(texts))
        if fault:
            fault.sound = made
            raise fault
        return made

    return step


def words_at(stream: Stream, path: str) -> Stream:
    """Each row is a record's words, as `kernel/words/words.hpp` describes them."""
    step = with_words(stream, path, lambda rows, words: words)
    return stream.map(ColumnStep(step, lambda columns: step(columns.rows([path]))), Paths([path]))


def require_ngrams(length: int, keys: int, flag: str) -> None:
    if not 0 < length <= _LONGEST_NGRAM:
        raise UsageError(f"--ngrams must be from 1 to {_LONGEST_NGRAM}, not {length}")
    if keys != 1:
        raise UsageError(f"with --ngrams, {flag} names one text field, or left=right")


def note_short_texts(name: str, settings: Settings, counts: list[int]) -> None:
    if count := sum(counts):
        settings.note(
            f"{name} has {counted(count, 'text')} under five words, which only equal ones match"
        )
