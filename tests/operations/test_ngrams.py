"""`join --ngrams` and `overlap --ngrams`, against a plain model."""

import json
import random

import pytest

LINE = "train.jsonl eval.jsonl"


def matches(left, right, length):
    if len(right) < min(5, length):
        return bool(right) and left == right
    size = min(length, len(right))
    runs = {tuple(right[at : at + size]) for at in range(len(right) - size + 1)}
    return any(tuple(left[at : at + size]) in runs for at in range(len(left)))


def write(inline, lefts, rights):
    inline.jsonl("train.jsonl", [{"id": n, "text": " ".join(t)} for n, t in enumerate(lefts)])
    inline.jsonl(
        "eval.jsonl", [{"q": n, "question": ", ".join(t).upper()} for n, t in enumerate(rights)]
    )


@pytest.mark.parametrize("seed", range(16))
def test_they_agree_with_the_model(inline, seed):
    draw = random.Random(seed)
    length, memory = draw.choice([2, 5, 7, 9]), "--memory 500" * (seed % 2)
    letters = "ab" if length > 2 else "abcdefghijklmnop"
    lefts, rights = (
        [draw.choices(letters, k=draw.randrange(12)) for _ in range(count)] for count in (60, 20)
    )
    write(inline, lefts, rights)
    pairs = [
        (n, q) for n, a in enumerate(lefts) for q, b in enumerate(rights) if matches(a, b, length)
    ]
    hit, leaked = ({pair[side] for pair in pairs} for side in (0, 1))

    def joined(how):
        line = f"join {LINE} --on text=question --ngrams {length} {memory} --how {how}"
        return [(record["id"], record.get("q")) for record in inline(line).records]

    missed = [(n, None) for n in range(60) if n not in hit]
    assert joined("inner --many") == pairs != []
    assert joined("left --many") == sorted(pairs + missed)
    assert (joined("anti"), joined("semi")) == (missed, [(n, None) for n in sorted(hit)])
    line = f"overlap {LINE} --by text=question --ngrams {length} {memory} --json --limit 99"
    report = json.loads(inline(line, code=1).text)
    assert [side["overlapping"] for side in report["inputs"]] == [len(hit), len(leaked)]
    assert [(each["left"], each["right"]) for each in report["examples"]] == [
        (f"train.jsonl line {min(n for n, to in pairs if to == q) + 1}", f"eval.jsonl line {q + 1}")
        for q in sorted(leaked)
    ]


@pytest.mark.parametrize("memory", ["1GB", "1MB"])
def test_every_planted_run_of_13_is_found_and_none_of_12(inline, memory):
    draw = random.Random(0)

    def words(count):
        return [f"word{draw.getrandbits(60)}" for _ in range(count)]

    rights, lefts = [words(60) for _ in range(2000)], []
    for n, right in enumerate(rights):
        at = draw.choice([0, 20, 47])
        lefts.append(
            words(draw.randrange(2) * 40) + right[at : at + 13 - n % 2] + words(n % 3 * 20)
        )
    write(inline, lefts, rights)
    options = f"text=question --ngrams 13 --memory {memory}"
    clean = inline(f"join {LINE} --on {options} --how anti").records
    assert [record["id"] for record in clean] == list(range(1, 2000, 2))
    train = (inline / "train.jsonl").read_bytes()
    result = inline(f"overlap - eval.jsonl --by {options} --limit 2", code=1, stdin=train)
    assert "1000 of 2000 records in the first, 1000 of 2000 in the second" in result.stderr
    assert result.text.splitlines()[2] == "<stdin> line 3 and eval.jsonl line 3"


def test_short_and_empty_texts(inline):
    write(inline, [["yes"], ["yes", "indeed"], [], ["?"]], [["yes"], [], ["no", "way"], ["?"]])
    result = inline(f"join {LINE} --on text=question --ngrams 13 --how semi")
    assert [record["id"] for record in result.records] == [0]
    assert "eval.jsonl has 2 texts under five words" in result.stderr


def test_overlap_pairs_names_without_ngrams_too(inline):
    inline.jsonl("train.jsonl", [{"text": "a", "x=y": 1}, {"text": "b"}])
    inline.jsonl("eval.jsonl", [{"question": "b", "text": "a", "x=y": 2}])
    inline.tfrecord("eval.tfrecord", [{"question": [b"b"]}])
    for name in ("eval.jsonl", "eval.tfrecord"):
        report = json.loads(
            inline(f"overlap train.jsonl {name} --by text=question --json", code=1).text
        )
        assert report["by"] == ["text=question"]
        assert [each["left"] for each in report["examples"]] == ["train.jsonl line 2"]
    inline(f"overlap {LINE} --by x=y")


@pytest.mark.parametrize("command", [f"join {LINE} --on", f"overlap {LINE} --by"])
def test_refusals(inline, command):
    write(inline, [["a"]], [["a"]])
    assert "one text field" in inline(f"{command} text=question,id=q --ngrams 3", code=2).stderr
    assert "from 1 to" in inline(f"{command} text=question --ngrams 0", code=2).stderr
    assert "need text, not 0" in inline(f"{command} text=q --ngrams 3", code=4).stderr
    assert "no record has" in inline(f"{command} text=questio --ngrams 3", code=2).stderr
