import pytest

ARROW_START = b"\xff" * 4


@pytest.fixture(autouse=True)
def numbers(inline):
    for name in ("a.jsonl", "-n", "then"):
        inline.jsonl(name, [1, 2, 3])


@pytest.mark.parametrize(
    "line",
    [
        "take a.jsonl -n 2",
        "take -n2 a.jsonl",
        "take a.jsonl -qn2",
        "take -qn 2 a.jsonl",
        "take --count=2 a.jsonl",
        "take -n 2 a.jsonl --count 2",
        "take -n 2 -- -n then",
        "take a.jsonl -n 2 --deterministic --deterministic --ordered",
    ],
)
def test_spellings_of_an_option(inline, line):
    assert inline(line).records == [1, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "take --cuont 3",
            "No such option: --cuont (Possible options: --count, ",
        ),
        ("take -qx", "No such option: -x;"),
        ("take -n", "Option '-n' requires an argument"),
        ("take --force=1", "Option '--force' does not take a value"),
        ("take --skip=", "Invalid value for '--skip': '' is not a valid int"),
        ("take -n x", "Invalid value for '--count' / '-n'"),
        ("take -n 1 --count 2", "--count takes one value, but is given '1' and '2'"),
        ("take a.jsonl -o b.jsonl -o c.jsonl", "--output takes one value"),
        ("take --deterministic --no-deterministic", "--deterministic and --no-deterministic are"),
        ("batch a.jsonl", "Missing option '--size'"),
        ("count a.jsonl --shards 2", "No such option: --shards"),
        ("cat a.jsonl --threads 1 then cat --threads 2", "--threads applies to every stage"),
    ],
)
def test_mistakes_are_named(inline, line, message):
    assert message in inline(line, code=2).stderr


@pytest.mark.parametrize(
    "line", ["dedup b.jsonl --by", "sort b.jsonl --by", "count b.jsonl --by", "group b.jsonl --by"]
)
def test_names_given_twice_add_up(inline, line):
    inline.jsonl("b.jsonl", [{"a": a, "b": b} for a, b in ((2, 1), (1, 2), (1, 1), (2, 1))])
    assert inline(f"{line} a --by b").text == inline(f"{line} a,b").text != inline(f"{line} b").text


@pytest.mark.parametrize(
    "line", ["conact a.jsonl --to arrow", "take --nope --to=arrow", "take -n x --to arrow -o-"]
)
def test_a_mistyped_producer_does_not_look_like_an_empty_pipe(inline, line):
    assert inline(line, code=2).stdout == ARROW_START


@pytest.mark.parametrize("line", ["cat a.jsonl --to arrow -qo out", "cat -o out -- a.jsonl"])
def test_nothing_is_announced_for_a_file(inline, line):
    assert inline(line.replace("-o out", "-o out.arrow")).stdout == b""
