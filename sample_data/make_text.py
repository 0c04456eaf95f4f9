"""Makes a tiny crawl, test questions that leak into it, a tokenizer trained on it, and chats.

The tokenizer is byte-level BPE, as GPT-2 has. The library no longer trains from version 1.0 on.
"""

import json
import random
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

END = "<|endoftext|>"
MERGES = 60
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _VISIBLE]
LETTERS = {byte: chr(byte) for byte in _VISIBLE} | {
    byte: chr(256 + at) for at, byte in enumerate(_OTHERS)
}


def sentence(draw: random.Random) -> str:
    def thing() -> str:
        look = draw.choice(["small", "bright", "noisy", "faint", "wide"])
        return f"{look} {draw.choice(['bar', 'cross', 'frame', 'slash'])}"

    place = draw.choice(["above", "below", "beside", "behind"])
    return f"A {thing()} lies {place} a {thing()} in row {draw.randrange(100)}."


def write_texts(folder: Path) -> list[str]:
    draw = random.Random(0)
    pages = [[sentence(draw) for _ in range(draw.randrange(2, 12))] for _ in range(40)]
    texts = [" ".join(page) for page in pages]
    texts += [f"{text.upper()} Share this." for text in texts if len(text) > 500][:3]
    questions = [" ".join(each) for each in (pages[7][:2], [sentence(draw), sentence(draw)])]
    for name, field, values in (("crawl", "text", texts), ("eval", "question", questions)):
        lines = (json.dumps({field: value}) + "\n" for value in values)
        (folder / f"{name}.jsonl").write_text("".join(lines))
    return texts


def exchange(draw: random.Random) -> tuple[str, str]:
    shape, row = draw.choice(["bar", "cross", "frame", "slash"]), draw.randrange(2, 50)
    return draw.choice(
        [
            (f"A {shape} lies in row {row}. Which row is below it?", f"Row {row + 1}."),
            (f"How do you spell {shape}?", f"It is spelt {'-'.join(shape)}."),
            (f"Describe picture {row}.", sentence(draw)),
        ]
    )


def write_chats(folder: Path) -> None:
    draw, lines = random.Random(0), []
    for _ in range(48):
        turns = (
            zip(("user", "assistant"), exchange(draw), strict=True)
            for _ in range(draw.randrange(1, 3))
        )
        messages = [{"role": role, "content": text} for turn in turns for role, text in turn]
        lines.append(json.dumps({"messages": messages}) + "\n")
    (folder / "chats.jsonl").write_text("".join(lines))


def merged(word: tuple[str, ...], pair: tuple[str, str]) -> tuple[str, ...]:
    pieces: list[str] = []
    for piece in word:
        if pieces and (pieces[-1], piece) == pair:
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return tuple(pieces)


def train(texts: list[str]) -> list[tuple[str, str]]:
    found = (word for text in texts for word in re.findall(r" ?\w+", text))
    words = [tuple(LETTERS[byte] for byte in word.encode()) for word in found]
    merges = []
    while len(merges) < MERGES and (pairs := Counter(p for word in words for p in pairwise(word))):
        merges.append(pairs.most_common(1)[0][0])
        words = [merged(word, merges[-1]) for word in words]
    return merges


def main(folder: Path) -> None:
    write_chats(folder)
    merges = train(write_texts(folder))
    pieces = dict.fromkeys([END, *LETTERS.values(), *map("".join, merges)])
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": END, "special": True, **flags}],
        "pre_tokenizer": bytewise,
        "decoder": bytewise,
        "model": {
            "type": "BPE",
            "vocab": {piece: id for id, piece in enumerate(pieces)},
            "merges": merges,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer) + "\n")


if __name__ == "__main__":
    main(Path(__file__).parent)
