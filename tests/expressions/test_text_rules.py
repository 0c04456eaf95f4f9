"""What cleaning text needs of expressions, and the manual's rules, against plain Python."""

import json
import math
import operator
import random
import re
import struct
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from dscli.kernel import Fault, from_python
from dscli.runtime.errors import UsageError
from expressions.test_expressions import evaluate, evaluate_all, from_json, program

from support import manual

TESTS = ["isupper", "islower", "isalpha", "isdigit", "isalnum", "isspace"]
ALPHABETS = [
    *("AZÉΣЖⒶ", "azßςжªⓐ", "09٣²①", "ǅᾈ½Ⅷ五中\U0001f600\u0301_\0ý", " \t\xa0\u3000\x1f"),
    "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029\u2027\u202a",
]


def texts(count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        anything = chr(rng.choice([rng.randrange(0xD800), rng.randrange(0xE000, 0x20000)]))
        letters = "".join(rng.sample([*ALPHABETS, anything], rng.randint(1, 3)))
        yield "".join(rng.choices(letters, k=rng.choice([0, 1, 2, 3, 12])))


@pytest.mark.parametrize("call", [*(f"{t}()" for t in TESTS), "splitlines()", "splitlines(True)"])
def test_methods_are_pythons_for_text_and_bytes(call):
    given = [*texts(600), "a\r\n\r\r\nb\n"]
    given += [text.encode() for text in given]
    found = evaluate_all(f"s.{call}", from_python([{"s": s} for s in given]))
    assert found == [eval(f"s.{call}") for s in given]


@pytest.mark.slow
def test_every_character_is_classed_as_python_does():
    points = [chr(n) for n in range(0x20000) if not 0xD800 <= n < 0xE000] + [chr(sys.maxunicode)]
    text = "[" + ", ".join(f"s.{name}()" for name in TESTS) + ", s.splitlines()]"
    found = evaluate_all(text, from_python([{"s": s} for s in points]))
    assert found == [[*(getattr(s, name)() for name in TESTS), s.splitlines()] for s in points]


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"[^ \n]+", r"\d", "", "(?s).", "(a)|(z)", "(?P<x>[A-Z])(?:.)", r"\((a)|[(]|ß"),
        *("(.)(.)?(.)?", "(?i)(a)+", "^.", "(?m)^.", "a{,1}z", "nowhere", r"[]()]|\0"),
    ],
)
def test_findall_is_pythons(pattern):
    given = [*texts(200), "(az)"]
    found = evaluate_all(f"findall({pattern!r}, s)", from_python([{"s": s} for s in given]))
    wanted = [re.findall(pattern, s, re.ASCII) for s in given]
    assert found == json.loads(json.dumps(wanted))


@pytest.mark.parametrize("pattern", ["(?s).", "(?s)(.)(.)", r"[^\x00]+"])
def test_findall_takes_any_bytes(pattern):
    rng = random.Random(0)
    given = [bytes(rng.choices(b"\0a\xfd\xfe\xff", k=n % 9)) for n in range(100)]
    found = evaluate_all("findall(p, s)", from_python([{"s": s, "p": pattern} for s in given]))
    wanted = [re.findall(pattern.encode(), s) for s in given]
    assert found == [[list(m) if type(m) is tuple else m for m in each] for each in wanted]


POOLS = [[0, 1, 2, 1.0, True, 2.5, -0.0, 2**53, 2**53 + 1, 2.0**53, None], ["", "a", "é", "ab"]]


@pytest.mark.parametrize("pool", POOLS)
def test_sets_and_counts_are_pythons(pool):
    rng = random.Random(0)
    records = [{name: rng.choices(pool, k=rng.randrange(7)) for name in "abc"} for _ in range(300)]
    values = from_json(*records)
    combined = [f"set(a) {sign} set(b)" for sign in "&|-^"]
    for text in ["set(a)", "{x for x in a if x} - (set(b) or set(c))", "set()", *combined]:
        found = evaluate_all(text, values)
        assert [(len(each), set(each)) for each in found] == [
            (len(wanted := eval(text, dict(record))), wanted) for record in records
        ]
    compared = [f"set(a) {sign} set(b)" for sign in ("==", "!=", "<", "<=", ">", ">=")]
    for text in [*compared, "set(a) <= set(b) < set(c)", "len(set(zip(a, b)))", "not set(a)"]:
        assert evaluate_all(text, values) == [eval(text, dict(record)) for record in records]
    lists = [record["a"] for record in records]
    assert evaluate_all("counts(a)", values) == [list(map(a.count, a)) for a in lists]
    pairs = [[a[at : at + 3] for at in range(len(a) - 2)] for a in lists]
    assert evaluate_all("ngrams(a, 3)", values) == pairs


def test_a_set_is_stored_in_order_and_keeps_what_its_items_mean(inline):
    mixed = {"x": [None, "b", [1], math.nan, 2, "a", math.nan, 1]}
    assert repr(evaluate("set(x)", from_json(mixed))) == "[1, 2, nan, 'a', 'b', [1], None]"
    inline.jsonl("a.jsonl", [{"a": "2024-03-01", "b": "2024-01-01"}])
    line = "select a.jsonl --cast a=date --cast b=date --set 'c=[str(x) for x in {a, b, a}]'"
    assert inline(line).records[0]["c"] == ["2024-01-01", "2024-03-01"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("set(a)[0]", "sorted"),
        ("set(a) + b", "sorted"),
        ("set(a) == b", r"write set\(b\)"),
        ("a & {1}", r"write set\(a\)"),
        ("a & b", "did you mean `and`"),
        ("isdigit(a)", "is a method"),
        ("findall('(', a)", "invalid"),
        (f"findall('{'(a)' * 10}', a)", "at most 9 groups"),
    ],
)
def test_mistakes_are_told_before_any_record(text, said):
    with pytest.raises(UsageError, match=said):
        program(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("set(a) & {'1'}", "never equal"),
        ("set([m])", "cannot be in a set"),
        ("hash(m)", "has no hash"),
        ("a.isdigit()", "is not text"),
        ("ngrams(a, 0)", "at least 1"),
        ("ngrams(range(5000), 2500)", "passes the limit"),
    ],
)
def test_values_that_do_not_fit_are_refused(text, said):
    with pytest.raises(Fault, match=said):
        evaluate(text, from_json({"a": [1, 2], "m": {"k": 1}}))


def test_hash_is_xxh64_for_ever():
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

    def hashed(value):
        return evaluate("hash(x)", from_python([{"x": value}]))

    assert [hashed(""), hashed("abc")] == [0xEF46DB3751D8E999 % 2**63, 0x44BC2CF5AD770999]
    rng = random.Random(0)
    for size in range(130):  # a zstd frame ends in the low half of it
        data = rng.randbytes(size)
        frame = zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})
        assert struct.pack("<I", hashed(data) % 2**32) == frame[-4:]
    spelt = {"17": [17, 17.0], "1": [True], "0": [-0.0], "0.1": [0.1], "None": [None]}
    spelt |= {str(-(2**70)): [-(2**70), -(2.0**70)], "inf": [math.inf], "é": ["é".encode()]}
    for text, values in spelt.items():
        assert set(map(hashed, values)) == {hashed(text)}
    assert hashed(["a", [1]]) == hashed(struct.pack("<2Q", hashed("a"), hashed([1])))


def pages(count):
    """Each is prose with one flaw, to a degree that may or may not pass."""
    rng = random.Random(0)
    stops = ["The", "be", "to", "of", "and", "that", "have", "with"]
    vocabulary = ["".join(rng.choices("abcdéßжλ", k=rng.randint(2, 9))) for _ in range(400)]
    odd = ["#", "...", "12", "a", "x" * 40, "[1]", "[edit]", "JavaScript", "use of cookies"]
    for number in range(count):
        flaw, share = rng.randrange(16), rng.random()
        words = vocabulary + stops * (0 if flaw == 9 else 8)
        words += [odd[flaw]] * int(1500 * share**3) if flaw < len(odd) else []
        words += (
            [" ".join(rng.choices(words, k=rng.randint(2, 11)))] * int(25 * share) * (flaw == 10)
        )
        words += [" ".join(rng.choices(words, k=2))] * int(300 * share) * (flaw == 15)
        lines = []
        for _ in range(rng.randint(0, 20)):
            line = " ".join(rng.choices(words, k=rng.randint(1, 25)))
            line = " • " * (flaw == 11 and rng.random() < 2 * share) + line
            line += (
                "… " if flaw == 12 and rng.random() < share else rng.choice([".", "?", '."', ""])
            )
            lines.append(
                rng.choice(lines) if flaw == 13 and lines and rng.random() < share else line
            )
        lines += [rng.choice(["Lorem Ipsum", "f() {"])] * (flaw == 14)
        ends = rng.choices(["\n", "\r\n", "\n\n", "\n\n\n"][: rng.randint(2, 4)], k=len(lines))
        yield {"id": number, "text": "".join(map(operator.add, lines, ends))}


def repeats_parts(parts):
    seen, repeats = set(), []
    for part in (parts := [part.strip() for part in parts if part.strip()]):
        repeats += [part] if part in seen else []
        seen.add(part)
    size = sum(map(len, parts))
    return 10 * len(repeats) > 3 * len(parts) or 5 * sum(map(len, repeats)) > size


def broken_gopher_rule(text):
    words, lines = text.split(), text.splitlines()
    count, size = len(words), sum(map(len, words))

    def grams(n):
        return [tuple(words[at : at + n]) for at in range(count - n + 1)]

    def top_share(n):
        times, length = max((c, sum(map(len, gram))) for gram, c in Counter(grams(n)).items())
        return times * length / size if times > 1 else 0

    def repeated_share(n):
        times, is_covered = Counter(grams(n)), [False] * count
        for at, gram in enumerate(grams(n)):
            if times[gram] > 1:
                is_covered[at : at + n] = [True] * n
        return sum(len(word) for word, yes in zip(words, is_covered, strict=True) if yes) / size

    stops = "the be to of and that have with"
    limits = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.1}
    rules = [
        lambda: not 50 <= count <= 100_000,
        lambda: not 3 <= size / count <= 10,
        lambda: any(10 * len(re.findall(symbol, text)) > count for symbol in ("#", r"\.\.\.|…")),
        lambda: sum(bool(re.match(r"\s*[•*-]", line)) for line in lines) / len(lines) > 0.9,
        lambda: sum(bool(re.search(r"(\.\.\.|…)\s*$", line)) for line in lines) / len(lines) > 0.3,
        lambda: sum(any(map(str.isalpha, word)) for word in words) / count < 0.8,
        lambda: sum(stop in map(str.lower, words) for stop in stops.split()) < 2,
        lambda: repeats_parts(text.split("\n")) or repeats_parts(re.split("\n{2,}", text)),
        lambda: top_share(2) > 0.2 or top_share(3) > 0.18 or top_share(4) > 0.16,
        lambda: any(repeated_share(n) > most for n, most in limits.items()),
    ]
    return next((number for number, is_broken in enumerate(rules, 1) if is_broken()), None)


def cleaned_as_c4(text):
    if "{" in text or "lorem ipsum" in text.lower():
        return None
    notices = ["javascript", "terms of use", "privacy policy", "cookie policy"]
    notices += ["uses cookies", "use of cookies", "use cookies"]
    kept = []
    for line in re.sub(r"\[[0-9]*\]|\[edit\]|\[citation needed\]", "", text).splitlines():
        is_prose = len(line.split()) >= 5 and line.strip()[-1] in '.!?"'
        if is_prose and not any(notice in line.lower() for notice in notices):
            kept.append(line.strip())
    ends = [
        word for word in " ".join(kept).split() if word.removesuffix('"').endswith(tuple(".!?"))
    ]
    return "\n".join(kept) if len(ends) >= 3 else None


def records_in(path):
    return list(map(json.loads, Path(path).read_text().splitlines()))


@pytest.mark.slow
def test_the_manuals_rules_are_those_of_plain_python(cli):
    crawl = list(pages(400))
    cli.jsonl("crawl.jsonl", crawl)
    cleaning, corpus = manual.DOCS / "cleaning.md", manual.DOCS / "corpus.md"
    Path("quality.py").write_text(manual.saved(cleaning, "out/quality.py"))
    Path("topic.txt").write_text("be\nof\n")
    by_function = re.sub("sample_data/|out/", "", manual.command(cleaning, "--function"))
    cli.shell(by_function.replace("then count", "-o topical.jsonl"))
    cli.shell(f"set -- crawl.jsonl c4.jsonl\n{manual.saved(cleaning, 'out/c4.sh')}")
    cli.shell(f"set -- crawl.jsonl -o gopher.jsonl\n{manual.saved(corpus, 'out/gopher.sh')}")

    broken = [broken_gopher_rule(page["text"]) for page in crawl]
    assert set(broken) == {None, *range(1, 11)}
    assert records_in("gopher.jsonl") == [p for p, no in zip(crawl, broken, strict=True) if not no]
    cleaned = [{**page, "text": text} for page in crawl if (text := cleaned_as_c4(page["text"]))]
    assert records_in("c4.jsonl") == cleaned and 100 < len(cleaned) < 350
    topical = [p for p in crawl if sum(map(p["text"].split().count, ("be", "of"))) >= 3]
    assert records_in("topical.jsonl") == topical != []
