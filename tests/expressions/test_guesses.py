"""Another language's spelling gets Python's, which keeps the records that were meant."""

import re

import pytest

RECORDS = [
    {"x": 1, "label": "cat", "y": None, "day": "2024-10-01", "a b": 1, "zip": "02134"},
    {"x": 2, "label": "dog", "y": 1, "day": "2024-10-20", "a b": 2, "zip": "10001"},
    {"x": 3, "label": "Big cat", "y": 5, "day": "2025-01-01", "a b": 3, "zip": "10001"},
]


@pytest.fixture(autouse=True)
def records(inline):
    inline.jsonl("a.jsonl", RECORDS)


def offered(inline, *words):
    message = inline(*words, code=2).stderr
    assert message.count("\n") == 1
    return next(iter(re.findall(r"as in `(.*)`", message)), None)


@pytest.mark.parametrize(
    ("guess", "right", "kept"),
    [
        ("x = 1", "x == 1", [1]),
        ("x <> 1 AND NOT label = 'a = b'", "x != 1 and not label == 'a = b'", [2, 3]),
        ("WHERE y IS NULL", "y is None", [1]),
        ("y IS NOT NULL OR x IN (1)", "y is not None or x in [1]", [1, 2, 3]),
        ("y == NULL", "y is None", [1]),
        ("x BETWEEN 2 AND 3", "2 <= x <= 3", [2, 3]),
        ("x NOT BETWEEN 2 AND 3", "not 2 <= x <= 3", [1]),
        ("label LIKE '%cat%'", '"cat" in label', [1, 3]),
        ("label NOT LIKE 'c%'", 'not label.startswith("c")', [2, 3]),
        ("label ILIKE 'BIG%'", 'label.lower().startswith("big")', [3]),
        ("label LIKE '_a%'", 'matches("(?s)^.a.*$", label)', [1]),
        ("LENGTH(TRIM(label)) > 3", "len(label.strip()) > 3", [3]),
        ("LOWER(label) = 'big cat'", "label.lower() == 'big cat'", [3]),
        ("COALESCE(y, 9) > 4", "(9 if y is None else y) > 4", [1, 3]),
        ("CAST(zip AS INT) < 9999", "int(zip) < 9999", [1]),
        ("CASE WHEN x = 1 THEN 0 ELSE y END > 1", "(0 if x == 1 else y) > 1", [3]),
        ("`a b` > 2", 'field("a b") > 2', [3]),
        ('"label" = \'cat\' OR "a b" > 2', "label == 'cat' or field(\"a b\") > 2", [1, 3]),
        ("label RLIKE '^d'", "matches('^d', label)", [2]),
        ("label CONTAINS 'og'", "'og' in label", [2]),
        ("x -gt 2", "x > 2", [3]),
        ("x => 3", "x >= 3", [3]),
        ('.label | test("^d")', 'matches("^d", label)', [2]),
        ('.label | contains("og")', '"og" in label', [2]),
        ("/^d/.test(label)", 'matches("^d", label)', [2]),
        ("label != no-name", 'label != "no-name"', [1, 2, 3]),
        ("x > 2;", "x > 2", [3]),
        ("x ≥ 3", "x >= 3", [3]),
        ("label == “dog”", 'label == "dog"', [2]),
        ("(x > 2) IS TRUE", "(x > 2) == True", [3]),
        ("SUBSTR(label, 2, 2) = 'og'", "label[1:3] == 'og'", [2]),
        ("CONCAT(label, '!') = 'dog!'", "(label + '!') == 'dog!'", [2]),
        ('has("y")', "y is not None", [2, 3]),
        ('label.indexOf("c") > 0', 'label.find("c") > 0', [3]),
        ("label.match(/^d/)", 'matches("^d", label)', [2]),
        ('label.str.startswith("d")', 'label.startswith("d")', [2]),
        (".x > 1", "x > 1", [2, 3]),
        ('select(.label == "cat" and .y == null)', 'label == "cat" and y is None', [1]),
        ("(.label | length) > 3", "len(label) > 3", [3]),
        ('.["a b"] > 2', 'field("a b") > 2', [3]),
        ("$x > 1 && is_present($y)", "x > 1 and y is not None", [2, 3]),
        ('$label =~ "^d"', 'matches("^d", label)', [2]),
        ("x > 1 && y < 2", "x > 1 and y < 2", [2]),
        ("x === 1 || !(x !== 3)", "x == 1 or not (x != 3)", [1, 3]),
        ("label.length > 3", "len(label) > 3", [3]),
        ('label.toLowerCase().includes("big")', '"big" in label.lower()', [3]),
        ('label.startsWith("d")', 'label.startswith("d")', [2]),
        ("r => r.x > 2", "x > 2", [3]),
        ("x > 1 ? y > 1 : false", "y > 1 if x > 1 else False", [3]),
        ("Math.abs(x - 3) < 1", "abs(x - 3) < 1", [3]),
        ('(df.x > 1) & ~(df["label"] == "dog")', '(x > 1) and not (label == "dog")', [3]),
        ('row["x"] > 2', "x > 2", [3]),
        ('lambda r: r["x"] > 2', "x > 2", [3]),
        ('pl.col("y").is_null()', "y is None", [1]),
        ("y.notna()", "y is not None", [2, 3]),
        ("x.isin([1, 3])", "x in [1, 3]", [1, 3]),
        ("x.between(2, 3)", "2 <= x <= 3", [2, 3]),
        ('label.str.contains("c.t")', 'matches("c.t", label)', [1, 3]),
        ("label.str.len() > 3", "len(label) > 3", [3]),
        ("label == cat", 'label == "cat"', [1]),
        ("label = cat", 'label == "cat"', [1]),
        ("label == Big cat", 'label == "Big cat"', [3]),
        ("label in (cat, dog) and x > 1", 'label in ("cat", "dog") and x > 1', [2]),
        ("cat in label", '"cat" in label', [1, 3]),
        ("label.startswith(d)", 'label.startswith("d")', [2]),
        ("day > 2024-10-11", 'day > "2024-10-11"', [2, 3]),
        ("day >= 2025-01-01", 'day >= "2025-01-01"', [3]),
        ("zip == 02134", 'zip == "02134"', [1]),
    ],
)
def test_a_guess_is_respelt(inline, guess, right, kept):
    better = offered(inline, "filter a.jsonl --where", guess)
    if guess == "label = cat":  # only the records tell that cat is no field
        better = offered(inline, "filter a.jsonl --where", better)
    assert better == right
    assert [each["x"] for each in inline("filter a.jsonl --where", right).records] == kept


@pytest.mark.parametrize("guess", ["lable == 1", "1 == lable", "min(x, key=y)", "x +", "x = = 1"])
def test_another_mistake_is_not_respelt(inline, guess):
    assert offered(inline, "filter a.jsonl --where", guess) is None


@pytest.mark.parametrize("guess", ["x > 1, x < 3", "x in [1], 2"])
def test_a_list_of_tests_is_not_taken_for_true(inline, guess):
    assert "always true" in inline("filter a.jsonl --where", guess, code=2).stderr


@pytest.mark.parametrize("guess", ['"x" == "a"', 'x > 0 and "x" != 1', '"x" is not None'])
def test_a_name_in_quotes_is_not_compared_as_text(inline, guess):
    assert "the field is written `x`" in inline("filter a.jsonl --where", guess, code=2).stderr


def test_spaces_around_the_name_of_a_new_field_are_not_part_of_it(inline):
    assert inline("select a.jsonl --set 'n = x + 1' --keep n then head -n 1").records == [{"n": 2}]


@pytest.mark.parametrize(
    ("start", "guess"),
    [
        ("select a.jsonl --set", "z=label == cat"),
        ("check a.jsonl --require", "label == cat"),
        ("count a.jsonl --sum", "label == cat"),
    ],
)
def test_every_command_with_expressions_gives_the_hint(inline, start, guess):
    assert offered(inline, start, guess) == 'label == "cat"'
