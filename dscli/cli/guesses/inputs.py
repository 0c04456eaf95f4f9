"""Words that stand where inputs do, and were meant as an output or as an option's value."""

import glob
import os
import re
import shlex

from dscli.cli.argv import StageWords
from dscli.cli.options import all_parameters
from dscli.cli.registry import COMMANDS
from dscli.formats.registry import FORMATS, format_of_name
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.options import parse_names
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions

_NAMES = r"[^\W\d][\w/]*(,[\w/]+)*"
# The commands, what the word looks like, and the option that it is for.
_MEANT_FOR = [
    ("head take sample mix", r"\d+", "--count"),
    ("sample", r"0?\.\d+", "--fraction"),
    ("batch", r"\d+", "--size"),
    ("resize", r"\d+(x\d+)?", "--size"),
    ("pack", r"\d+", "--length"),
    ("repeat", r"\d+", "--times"),
    ("shuffle", r"\d+", "--seed"),
    ("mix", r"[\d.]+(,[\d.]+)+", "--weights"),
    ("map filter", r"[\w./-]+:\w+", "--function"),
    ("filter", r".+", "--where"),
    ("check", r".*[=<>( ].*", "--require"),
    ("sort group dedup count overlap", _NAMES, "--by"),
    ("join", rf"{_NAMES}(=\w+)?", "--on"),
    ("select", r"[\w/]+ ?=[^=].*", "--set"),
    ("select", _NAMES, "--keep"),
    ("split", r"\w+=[\d.]+(,\w+=[\d.]+)+", "--into"),
    ("tokenize", r"[\w.-]+(/[\w.-]+)?", "--tokenizer"),
    ("extract", r".*\{.*", "--output"),
]
_OPERATOR = re.compile(r"[=!<>]=?|and|or|not|in|is|[-+*/%]")


def instead_of_input(error: DscliError, stage: StageWords, stages: list[StageWords]) -> str | None:
    strays = list(filter(_names_nothing, stage.inputs))
    for word in strays:
        if not _may_be_about(error, word, stage.command):
            continue
        if _is_like_a_path(word):
            hint = _as_output(word, stage, stages)
        else:
            has_input = len(strays) < len(stage.inputs) or stage is not stages[0]
            hint = _as_syntax(word, stage, has_input) or _as_value(word, strays, stage, has_input)
            if stage.command == "convert" or stage.last(WriteOptions, "to"):
                hint = hint or _as_output(word, stage, stages)
        if hint:
            return hint
    return None


def _names_nothing(word: str) -> bool:
    """Anything that may be an input is given the benefit of the doubt."""
    for path in {word, word.partition("=")[2]} - {""}:
        stem = re.sub(r"@\d+$", "", path)
        if path == "-" or is_url(path) or "\0" in path:
            return False
        if os.path.lexists(path) or (".npz:" in path and os.path.lexists(path.rpartition(":")[0])):
            return False
        if next(
            glob.iglob(path if stem == path else f"{glob.escape(stem)}*", recursive=True), None
        ):
            return False
    return True


def _may_be_about(error: DscliError, word: str, command: str) -> bool:
    if isinstance(error, UsageError):  # an option is missing, or there is an input too many
        return command in ("join", "repair", "index") or not _is_like_a_path(word)
    return error.file in (word, word.partition("=")[2]) or command == "check"


def _is_like_a_path(word: str) -> bool:
    return bool(format_of_name(word)) or word.endswith("/")


def _as_output(word: str, stage: StageWords, stages: list[StageWords]) -> str | None:
    is_last = stage is stages[-1] and word == stage.inputs[-1] and "*" not in word
    has_input = len(stages) > 1 or len(stage.inputs) > 1
    flags = {
        each.flag for each in all_parameters(COMMANDS[stage.command]) if each not in stage.given
    }
    if is_last and has_input and "--output" in flags:
        return f"to write it, give `-o {shlex.quote(word)}`"
    return None


def _as_syntax(word: str, stage: StageWords, has_input: bool) -> str | None:
    """A command without its `then`, an option without its dashes, or SQL."""
    command, after = COMMANDS[stage.command], stage.inputs[stage.inputs.index(word) + 1 :]
    flags = {each.flag: each.option for each in all_parameters(command)}
    chained = after[0] if after and word in ("|", "and", "&&", "+") else word
    if stage.command == "select" and "from" in map(str.lower, after):
        return "there is no SQL, so write `dscli select INPUT --keep F,G`"
    if not has_input:
        is_on_hub = re.fullmatch(r"[\w-]+/[\w-]+", word) and not os.path.isdir(
            os.path.dirname(word)
        )
        return f"a dataset on the Hugging Face Hub is hf://datasets/{word}" if is_on_hub else None
    if command.writes and chained in COMMANDS:
        return f"to chain a command, write `then {chained}`"
    if command.writes and word in FORMATS:
        return f"write `--to {word}`"
    if (option := flags.get(f"--{word}")) and option.metavar and after:
        return f"write `--{word} {shlex.quote(after[0])}`"
    if stage.command == "sort" and word.lower() == "desc":
        return "for the largest first, write `--reverse`"
    return None


def _as_value(word: str, strays: list[str], stage: StageWords, has_input: bool) -> str | None:
    are_names = all(re.fullmatch(f"{_NAMES},?", each) for each in strays)
    names = ",".join(each.rstrip(",") for each in strays)
    for parameter, texts in stage.given.items():
        flag, option = parameter.flag, parameter.option
        if (option.metavar or "").endswith("EXPR") and any(map(_OPERATOR.fullmatch, strays)):
            whole = shlex.quote(" ".join([texts[-1], *strays]))
            return f"quote the whole expression: `{flag} {whole}`"
        if option.parse is parse_names and are_names and has_input:
            return f"join the names with commas: `{flag} {texts[-1].rstrip(',')},{names}`"
    if not has_input and re.fullmatch(r"[^\W\d][\w./-]*", word):
        return None  # a folder that is not there
    if stage.command == "sample" and re.fullmatch(r"\d\d?%", word):
        word = str(int(word[:-1]) / 100)
    given = {each.flag for each in stage.given}
    for commands, pattern, flag in _MEANT_FOR:
        if stage.command in commands.split() and flag not in given and re.fullmatch(pattern, word):
            value = names if are_names and pattern == _NAMES else word
            return f"only inputs stand alone, so write `{flag} {shlex.quote(value)}`"
    return None
