"""`dedup --near`, against exact Jaccard similarity."""

import json
import random
import re
import unicodedata
from itertools import combinations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli


def shingles(text):
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return {tuple(words[at : at + 5]) for at in range(max(1, len(words) - 4))}


def jaccard(first, second):
    ours, theirs = shingles(first), shingles(second)
    return len(ours & theirs) / len(ours | theirs)


def text_of(draw, count):
    return [f"w{draw.randrange(10**6)}" for _ in range(count)]


def edited(draw, words, edits):
    words = list(words)
    for _ in range(edits):
        words[draw.randrange(len(words))] = text_of(draw, 1)[0]
    return words


def kept(inline, texts, options=""):
    inline.jsonl("a.jsonl", [{"id": n, "text": text} for n, text in enumerate(texts)])
    return [record["id"] for record in inline(f"dedup a.jsonl --near text {options}").records]


@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_planted_pairs(inline, threshold):
    draw = random.Random(0)
    firsts = [text_of(draw, draw.choice([30, 100, 250])) for _ in range(1500)]
    edits = (draw.randrange(2 + int(len(words) * (1 - threshold) / 6)) for words in firsts)
    seconds = [edited(draw, *each) for each in zip(firsts, edits, strict=True)]
    texts = list(map(" ".join, firsts + seconds))
    left = set(kept(inline, texts, f"--threshold {threshold}"))
    pairs = [(jaccard(texts[n], texts[1500 + n]), 1500 + n not in left) for n in range(1500)]

    def share_found(low, high):
        found = [is_found for similarity, is_found in pairs if low <= similarity < high]
        assert len(found) > 50
        return sum(found) / len(found)

    assert left >= set(range(1500))
    assert share_found(0, threshold) == 0
    assert share_found(threshold, threshold + 0.04) >= 0.9
    assert share_found(0.9, 1) >= 0.99 and share_found(1, 2) == 1


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("seed", range(8))
def test_the_first_of_each_connected_cluster_is_kept(inline, seed):
    draw = random.Random(seed)
    # Windows of one text, in groups whose ends are linked only through their middles.
    words, starts = text_of(draw, 1200), draw.sample(2 * list(range(0, 400, 10)), 80)
    texts = [" ".join(words[at : at + 200]) for at in starts if at % 100 < 60]
    roots = list(range(len(texts)))
    for first, second in combinations(range(len(texts)), 2):
        if jaccard(texts[first], texts[second]) >= 0.7:
            low, high = sorted((roots[first], roots[second]))
            roots = [low if root == high else root for root in roots]
    options = f"--threshold 0.7 --report r.jsonl {'--memory 2kB --threads 1' * (seed % 2)}"
    assert kept(inline, texts, options) == sorted(set(roots))

    def place(n):
        return {"file": "a.jsonl", "record": n, "line": n + 1}

    assert list(map(json.loads, (inline / "r.jsonl").read_text().splitlines())) == [
        {"dropped": place(n), "kept": place(root)} for n, root in enumerate(roots) if n != root
    ]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("The Straße, at ＮＯＯＮ: ﬁve words!", "the STRASSE at noon\nfive_words", True),  # noqa: RUF001
        ("今天天气很好我们去公园", "今天 天气 很好,我们去公园。", True),
        ("one two three", "One, two, three.", True),
        ("one two three four", "one two three four five", False),
        ("काम", "कीम", False),
        ("!!!", "???", False),
        ("", "", True),
        (None, None, False),
        ("a b c d e f g h", "a b c d e f g h i", True),  # exactly 0.8
    ],
)
def test_words(inline, first, second, same):
    assert kept(inline, [first, second]) == ([0] if same else [0, 1])


@pytest.mark.slow
def test_many_copies_and_many_pages_of_one_template(inline):
    draw = random.Random(0)
    words = text_of(draw, 60)
    copies = [" ".join([*words, str(n)]) for n in range(20_000)]
    pages = [" ".join(words[:30] + text_of(draw, 8)) for _ in range(1500)]
    assert kept(inline, copies + pages + pages) == [0, *range(20_000, 21_500)]


def test_records_pass_untouched_from_a_pipe_or_python(inline):
    lines = b'{"text": "a b", "x": 1.0}\n{"text":"A B"}\n'
    assert inline("dedup - --near text", stdin=lines).stdout == lines.split(b"\n")[0] + b"\n"
    inline.tfrecord("a.tfrecord", [{"text": [b"a b"]}, {"text": [b"A b"]}, {"text": [b"c"]}])
    assert dscli.read("a.tfrecord").dedup(near="text").count() == 2
    assert kept(inline, []) == []


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--near n", 4, "need text, not int64"),
        ("--near txt", 2, "no record has the field"),
        ("--near text --by n", 2, "--by"),
        ("--near text --threshold 80", 2, "as in 0.8"),
        ("--threshold 0.5", 2, "needs --near"),
        ("--report r", 2, "needs --near"),
        ("--near text --report notes.txt", 2, "only an older report"),
        ("--near text --report a.parquet", 2, "input"),
    ],
)
def test_refusals(inline, options, code, message):
    pq.write_table(pa.table({"text": ["a"], "n": [1]}), "a.parquet")
    (inline / "notes.txt").write_text("mine")
    assert message in inline(f"dedup a.parquet {options}", code=code).stderr
