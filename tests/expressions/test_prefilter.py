"""Texts without a pattern's literals never reach RE2, which changes no result."""

import random

import pytest

from dscli.expressions import compile_expression
from dscli.expressions.prefilter import required_literals
from dscli.kernel import from_python
from dscli.runtime.errors import UsageError
from expressions.test_expressions import evaluate_all

PARTS = r"""
    a a a b b b c é 1 , { } ] | | | ( ( ) ) * + ? . ^ $ ab ba (?: (?P<n> (?i) (?s) (?-s: (?i:
    {2} {0} {0,1} {,2} {1,} [ab] [^]a] []|] [[:alpha:]]
    \. \( \| \\ \{ \b \d \x61 \x{62} \141 \pL \p{Ll} \PN \Q \E \z \n
"""


@pytest.mark.parametrize(
    "pattern, literals",
    [
        ("TODO|FIXME", ("TODO", "FIXME")),
        (r"\b(cat|dog)s?\b", ("cat", "dog")),
        (r"https?://\S+", ("http",)),
        (r"\w+@\w+\.com", (".com",)),
        ("colou?r", ("colo",)),
        ("(spam)*|eggs", ()),
        ("(?i)spam", ()),
        ("a|b|c|d|e|f|g", ()),
    ],
)
def test_the_literals_of_a_pattern(pattern, literals):
    assert required_literals(pattern) == literals


def test_no_match_is_lost(seeds):
    spared = 0
    for seed in seeds(3):
        rng = random.Random(seed)
        texts = ["".join(rng.choices("aaabbbcéAB1,{}].(|\\\n", k=at % 9)) for at in range(150)]
        records = from_python([{"s": text, "p": ""} for text in texts])
        for _ in range(150):
            pattern = "".join(rng.choices(PARTS.split(), k=rng.randint(1, 7)))
            try:
                compile_expression(f"matches({pattern!r}, s)")
            except UsageError:
                continue
            if required_literals(pattern):
                calls = "[matches({0}, s), findall({0}, s), sub({0}, '-', s)]"
                constant, computed = map(calls.format, [repr(pattern), f"p + {pattern!r}"])
                assert evaluate_all(constant, records) == evaluate_all(computed, records), pattern
                spared += 1
    assert spared > 30


def test_a_part_is_found_as_python_finds_it(seeds):
    rng = random.Random(seeds(1)[0])
    pairs = [
        {
            name: "".join(rng.choices("aé", k=rng.randrange(most)))
            for name, most in (("s", 120), ("t", 9))
        }
        for _ in range(500)
    ]
    found = evaluate_all("[t in s, s.find(t), s.count(t), s.replace(t, '-')]", from_python(pairs))
    assert found == [
        [t in s, s.find(t), s.count(t), s.replace(t, "-")] for s, t in map(dict.values, pairs)
    ]
