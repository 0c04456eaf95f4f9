# ruff: noqa: E501
"""Values that other tools' options take, and what to give ours."""

import re

from dscli.cli.argv import StageWords

# A command, or any; the option and its value; what the error must name; the hint.
INSTEAD = [
    ("", r"--cast (.+)=(int|integer|long|bigint)", r"'\2'", r"write `--cast \1=int64`"),
    ("", r"--cast (.+)=(float|double|number)", r"'\2'", r"write `--cast \1=float64`"),
    ("", r"--cast (.+)=(str|text|varchar|object)", r"'\2'", r"write `--cast \1=string`"),
    ("", r"(--cast|--fill|--rename) ([^=]+?)(?::|->| as | AS )([^=]+)", r"\1 needs", r"write `\1 \2=\3`"),
    ("", r"--to (table|pretty|markdown)", r"'\1'", r"`--to tsv` is the nearest, and dscli inspect draws the fields"),
    ("sort", r"--by (-(\w+)|(\w+)[ :](?i:desc))", r"'\1'", r"write `--by \2\3 --reverse`"),
    ("", r"--by (\w+\([^'=]*\))", r"'\1'", r"a key is a field, which select --set 'key=\1' makes in an earlier stage"),
    ("select", r"--set (\w+)=([^\W\d][\w-]*)", r"field '\2'; there are", r"""text goes in quotes, as in `--set '\1="\2"'`"""),
    ("select", r"--set ([^=']+) (?:as|AS) (\w+)", r"--set needs", r"write `--set '\2=\1'`"),
    ("select", r"--keep \*", r"'*'", r"fields stay unless --keep or --drop is given"),
    ("head", r"--count -\d+", r"--count", r"dscli take --skip K gives the last records, and dscli count how many there are"),
    ("take", r"--skip -\d+", r"--skip", r"dscli count tells how many records there are"),
    ("join", r"--how right", r"'right'", r"swap the inputs, and write `--how left`"),
    ("join", r"--how (outer|full)", r"'\1'", r"`--how left` keeps all of the first input, and --how anti with the inputs swapped gives the rest"),
    ("split", r"--shard(s|-size|-records) .*", r"'--into'", r"to divide records among files, give that option to concat"),
    ("", r"--function lambda\b.*", r"lambda", r"put the function in a file and give FILE.py:NAME, or use an expression in filter --where or select --set"),
]  # fmt: skip


def instead_of_value(cause: str, stage: StageWords) -> str | None:
    given = [f"{each.flag} {text}" for each, texts in stage.given.items() for text in texts]
    for command, pattern, named, hint in INSTEAD:
        for match in filter(None, (re.fullmatch(pattern, each) for each in given)):
            if command in ("", stage.command) and match.expand(named) in cause:
                return match.expand(hint)
    return None
