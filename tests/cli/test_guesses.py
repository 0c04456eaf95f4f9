"""A wrong guess gets the right spelling in one line, and that spelling works."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from dscli.cli.guesses import commands, options
from dscli.cli.options import all_parameters
from dscli.cli.registry import COMMANDS

SAMPLES = Path(__file__).parents[2] / "sample_data"
RECORDS = [
    {"F": f"w{i % 3}", "G": i, "OLD": i, "text": "a bar", "tokens": [i, 1]} for i in range(6)
]
STAND_INS = {
    "INPUT": "a.jsonl",
    "TOKENS": "a.jsonl",
    "OTHER": "b.jsonl",
    "OUTPUT": "out.jsonl",
    "IMAGES": str(SAMPLES / "photos"),
    "TOKENIZER": str(SAMPLES / "tokenizer.json"),
    "FILE.py:NAME": "f.py:same",
    "EXPR": "G>=0",
    "FORMAT": "jsonl",
    "DIR": "folder",
    "N": "2",
    "K": "1",
}
NEEDED = {
    "batch": "a.jsonl --size 2",
    "diff": "a.jsonl a.jsonl",
    "extract": "a.jsonl --field F -o {index}.txt",
    "filter": "a.jsonl --where G>=0 --function f.py:passes",
    "group": "a.jsonl --by F --window 2",
    "join": "a.jsonl keyed.jsonl --on F",
    "map": "a.jsonl --function f.py:same",
    "mix": "a.jsonl b.jsonl --count 4",
    "overlap": "a.jsonl b.jsonl",
    "pack": "a.jsonl --length 4 --method concat",
    "repeat": "a.jsonl --times 2",
    "replay": "a.jsonl --batch 2 --step 0 --cache folder",
    "resize": "IMAGES --size 8",
    "sample": "a.jsonl --count 2",
    "split": "a.jsonl --into a=1,b=1 -o {split}.out.jsonl",
    "tokenize": "texts.jsonl --tokenizer TOKENIZER",
}
"""What a command cannot run without, beside the option that is tried."""
VALUES = {
    ("pack", "--field"): ["tokens"],
    ("resize", "--field"): ["image"],
    ("filter", "--function"): ["f.py:passes"],
}


@pytest.fixture(autouse=True)
def files(inline):
    inline.jsonl("a.jsonl", RECORDS)
    inline.jsonl("b.jsonl", [{**each, "F": "other", "G": each["G"] + 9} for each in RECORDS])
    inline.jsonl("keyed.jsonl", [{"F": f"w{i}", "H": i} for i in range(3)])
    inline.jsonl("side.jsonl", [{"H": i} for i in range(6)])
    inline.jsonl("texts.jsonl", [{"text": "a bar", "F": "a bar"}])
    (inline / "a.csv").write_text("F,G\nx,1\ny,2\n")
    (inline / "folder").mkdir()
    (inline / "f.py").write_text(
        "same = lambda record: record\npasses = lambda record: record['G'] >= 0\n"
    )


def words_of(line):
    return [STAND_INS.get(word, word) for word in shlex.split(line)]


def refusal(inline, line, code=2):
    result = inline(line, code=code)
    assert result.stderr.count("\n") == 1 and not result.stdout
    return result.stderr


def offered(message):
    return re.findall(r"`([^`]+)`", message)


@pytest.mark.mostly_slow(every=6)
@pytest.mark.parametrize("names", commands.INSTEAD, ids=lambda names: names.split()[0])
def test_what_is_offered_for_a_command_runs(inline, names):
    lines = offered(refusal(inline, f"{names.split()[-1].replace('_', '-')} a.jsonl"))
    assert lines and all(line.startswith("dscli ") for line in lines)
    for line in lines:
        other = {"join": "keyed.jsonl", "zip": "side.jsonl", "diff": "a.jsonl"}.get(line.split()[1])
        line = line.replace("tokenize INPUT", "tokenize texts.jsonl")
        if "--append" in line:
            shutil.copy("a.jsonl", "out.jsonl")
        inline("", *words_of(line.replace("OTHER", other or "OTHER"))[1:])


def test_no_name_is_ours_or_has_two_hints():
    names = " ".join(commands.INSTEAD).split()
    assert len(names) == len(set(names)) and not set(names) & set(COMMANDS)


SPELLINGS = sorted(
    {
        (command, usage)
        for spellings in options.INSTEAD.values()
        for owners, _, usage in map(options.parts_of, spellings)
        for command in owners or ["concat"]
    }
)


@pytest.mark.mostly_slow(every=12)
@pytest.mark.parametrize(("command", "usage"), SPELLINGS)
def test_what_is_offered_for_an_option_runs(inline, command, usage):
    flag, *value = words_of(usage)
    is_of_csv = flag in ("--delimiter", "--no-header", "--columns", "--null")
    words = words_of(NEEDED.get(command, "a.csv" if is_of_csv else "a.jsonl"))
    replaced = "--count" if flag == "--fraction" else flag
    if replaced in words:
        del words[words.index(replaced) : words.index(replaced) + 2]
    if re.match("--(force|shard|checkpoint)", flag):
        words += ["-o", "out.jsonl"]
    if (command, flag) == ("count", "--drop-remainder"):
        words += ["--batch", "2"]
    inline(command, *words, flag, *VALUES.get((command, flag), value))


REMARKS = [
    *(("concat", flags) for flags in options.REMARKS if "--version" not in flags),
    *options.OF_ONE_COMMAND,
]


@pytest.mark.parametrize(("command", "flags"), REMARKS)
def test_what_a_remark_offers_runs(inline, command, flags):
    start = f"{command} {NEEDED.get(command, 'a.jsonl')}"
    message = inline("", *words_of(start), flags.split()[0], code=2).stderr
    assert message.count(";") > 1
    for line in offered(message):
        if line != "not":
            inline("", *words_of(line[6:] if line.startswith("dscli ") else f"{start} {line}"))


@pytest.mark.parametrize("command", ["head", "count", "inspect", "check", "dedup"])
@pytest.mark.parametrize("flag", ["--where", "--top", "--exclude", "--sort-by", "--frac"])
@pytest.mark.mostly_slow(every=6)
def test_a_chain_that_is_offered_runs(inline, command, flag):
    (line,) = offered(refusal(inline, f"{command} a.jsonl {flag}"))
    if not line.startswith("-"):
        inline("", *words_of(line.replace("... then", "INPUT then").removesuffix("..."))[1:])


def test_columns_in_another_order_are_not_taken_for_new_names(inline):
    assert "would rename the columns" in refusal(inline, "head a.csv --columns G,F")
    assert inline("head a.csv --columns G,F --header -n 1").records == [{"G": "x", "F": 1}]


@pytest.mark.slow
def test_only_options_that_the_command_takes_are_offered():
    flags = set(" ".join(options.INSTEAD).split())
    for name, command in COMMANDS.items():
        own = {
            flag
            for each in all_parameters(command)
            for flag in "/".join(each.option.names).split("/")
        }
        for flag in flags - own:
            if (hint := options.instead_of_option(flag, name)).startswith("; write `-"):
                assert {usage.split()[0] for usage in offered(hint)} <= own, (name, flag)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("SELECT a.jsonl", "did you mean 'select'?"),
        ("a.jsonl", "as in `dscli head a.jsonl`"),
        ("'SELECT * FROM a'", "there is no SQL"),
        ("frobnicate", "`dscli --help` lists them"),
        ("formats", "`dscli help formats`"),
        ("help tail", "`dscli take INPUT --skip K`"),
        ("help wirting", "did you mean 'writing'?"),
        ("help --shards", "`dscli help writing`"),
        ("help csv", "`dscli help formats`"),
        ("--threads 2 count a.jsonl", "options go after the command"),
        ("-V", "`dscli --version`"),
        ("head a.jsonl --limit 2", "write `--count N`"),
        ("head -3 a.jsonl", "write `-n N`"),
        ("sort a.jsonl --limit 2", "`dscli sort ... then take --count N`"),
        ("count a.jsonl --limit 2", "`dscli take INPUT --count N then count ...`"),
        ("head a.jsonl --where G>1", "`dscli filter INPUT --where EXPR then head ...`"),
        ("check a.jsonl --where G>1", "write `--require EXPR`"),
        ("cat a.jsonl --format csv", "write `--to FORMAT` or `--from FORMAT`"),
        ("count a.jsonl --format csv", "write `--from FORMAT`;"),
        ("cat a.jsonl -o b.jsonl --overwrite", "write `--force`"),
        ("batch a.jsonl --batch-size 2", "write `--size N`"),
        ("batch a.jsonl --size 2 --drop_remainder", "write `--drop-remainder`"),
        ("count a.jsonl -o n.txt", "count writes no records"),
        ("sort -n a.jsonl", "numbers sort as numbers already"),
        ("head --input a.jsonl", "inputs need no option"),
        ("head a.jsonl --columns F", "write --fields"),
        ("head a.csv --columns F", "write --fields"),
        ("split a.jsonl --shards 2 -o out.jsonl", "give that option to concat"),
        ("sort a.jsonl --by 'len(F)'", "select --set 'key=len(F)'"),
        ("head a.jsonl -n -2", "dscli take --skip K"),
    ],
)
def test_hints(inline, line, hint):
    assert hint in refusal(inline, line)


@pytest.mark.parametrize(
    ("start", "wrong", "right"),
    [
        ("convert a.csv", "b.parquet", "-o b.parquet"),
        ("convert a.jsonl", "a.json", "-o a.json"),
        ("head a.jsonl then sort", "out.jsonl.gz", "-o out.jsonl.gz"),
        ("filter a.jsonl", "'G > 1'", "--where 'G > 1'"),
        ("filter a.jsonl", "'G == 1'", "--where 'G == 1'"),
        ("filter a.jsonl", "'G * 2 > 1'", "--where 'G * 2 > 1'"),
        ("filter a.jsonl", "--where G == 1", "--where 'G == 1'"),
        ("filter a.jsonl", "f.py:passes", "--function f.py:passes"),
        ("batch a.jsonl", "32", "--size 32"),
        ("head a.jsonl", "3", "--count 3"),
        ("sort a.jsonl then head", "3", "--count 3"),
        ("sample a.jsonl", "0.5", "--fraction 0.5"),
        ("sort a.jsonl", "G", "--by G"),
        ("sort a.jsonl --by G", "desc", "--reverse"),
        ("sort a.jsonl", "head", "then head"),
        ("count a.jsonl", "F", "--by F"),
        ("join a.jsonl keyed.jsonl", "F", "--on F"),
        ("select a.jsonl", "F,G", "--keep F,G"),
        ("select a.jsonl", "--keep F G", "--keep F,G"),
        ("select a.jsonl", "H=G+1", "--set H=G+1"),
        ("split a.jsonl -o {split}.csv --fields F", "x=2,y=1", "--into x=2,y=1"),
        ("mix a.jsonl b.jsonl", "1,1", "--weights 1,1"),
        ("convert a.csv", "to tsv", "--to tsv"),
        ("cat a.csv --to jsonl", "out", "-o out"),
        ("select a.jsonl", "--set 'len(F) AS n'", "--set 'n=len(F)'"),
        ("convert a.csv", "tsv", "--to tsv"),
        ("sort a.jsonl", "by G", "--by G"),
        ("sort a.jsonl", "F G", "--by F,G"),
        ("cat a.jsonl", "and head", "then head"),
        ("sample a.jsonl", "50%", "--fraction 0.5"),
        ("cat a.csv", "--cast G=int", "--cast G=int64"),
        ("cat a.csv", "--cast G=double", "--cast G=float64"),
        ("cat a.csv", "--cast G=text", "--cast G=string"),
        ("select a.jsonl", "--rename F:H", "--rename F=H"),
        ("select a.jsonl", "--set H=web", "--set 'H=\"web\"'"),
        ("sort a.jsonl", "--by -G", "--by G --reverse"),
        ("sort a.jsonl", "--by 'G DESC'", "--by G --reverse"),
        ("join a.jsonl keyed.jsonl --on F", "--how right", "--how left"),
        ("head a.csv", "--to table", "--to tsv"),
        ("check a.jsonl", "'G < 9'", "--require 'G < 9'"),
    ],
)
def test_a_misplaced_word_or_another_tools_value(inline, start, wrong, right):
    result = inline(f"{start} {wrong}", code=None)
    assert result.code in (2, 5) and offered(result.stderr) == [right]
    inline(f"{start} {right}")


@pytest.mark.parametrize(
    "line",
    [
        "sort gone",
        "sort gone.jsonl a.jsonl",
        "count a.jsonl gone.jsonl",
        "cat a.jsonl gone.jsonl -o out.jsonl",
        "cat a.jsonl 'gone/*.jsonl'",
        "sort a.jsonl folder --memory lots",
        "cat a.jsonl gone.jsonl --memory lots",
    ],
)
def test_an_input_that_is_only_missing_gets_no_hint(inline, line):
    result = inline(line, code=None)
    assert result.code in (2, 5) and not offered(result.stderr)


def test_only_a_field_that_a_step_made_is_sent_to_a_further_stage(inline):
    (inline / "odd.csv").write_text("x\n" + "1\n" * 9 + "several\n")
    inline.jsonl("gaps.jsonl", [{"x": 1}, {"x": None}])
    for start in (
        "map odd.csv",
        "select odd.csv --set x=x+1 then map",
        "filter gaps.jsonl --where x>0 then map",
    ):
        message = refusal(inline, f"{start} --function f.py:same -o out.parquet", code=4)
        assert re.search("--cast|--fill", message) and "makes this field" not in message
    assert "makes this field" not in refusal(inline, "select odd.csv --set x=x+1 -o o.npy", code=4)
    assert "makes this field" in refusal(
        inline, "select gaps.jsonl --set y=x --keep y -o o.npy", code=4
    )
