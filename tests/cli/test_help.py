"""The help fits a screen, its examples are right, and the references are made from it."""

import os
import re
import runpy
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

import dscli
from dscli.cli.command_line import parse
from dscli.cli.options import all_parameters, parameters_of
from dscli.cli.registry import COMMANDS
from dscli.cli.terminal import TerminalReporter
from dscli.cli.topics import topics
from dscli.expressions import compile_expression
from dscli.formats.registry import FORMATS

from .test_start_up import imported_by

REFERENCE = runpy.run_path(str(Path(__file__).parents[2] / "docs/make_reference.py"))


@pytest.fixture(autouse=True)
def columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def examples_in(text):
    return re.findall(r"^  (dscli .*)", re.sub(r" \\\n +", " ", text), re.MULTILINE)


def flags_listed(text):
    names = re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE)
    return {flag for name in names for flag in re.findall(r"(?<!\S)--?[\w-]+", name)}


def flags_of(parameters):
    return {flag for each in parameters for name in each.option.names for flag in name.split("/")}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_fits_a_screen_and_has_only_its_own_options(inline, name):
    text = inline(f"{name} --help").text
    assert len(text.splitlines()) <= 50 and max(map(len, text.splitlines())) <= 80
    assert "\nMemory: " in text and "dscli help reading, writing, expressions" in text
    assert flags_listed(text) == flags_of(parameters_of(COMMANDS[name].load()))
    written = re.findall(r"^ +(dscli .*)", COMMANDS[name].help, re.MULTILINE)
    assert examples_in(text) == written != []


def test_the_main_help_fits_a_screen_with_a_line_for_each_command(inline):
    text = inline("--help").text
    assert len(text.splitlines()) <= 50 and max(map(len, text.splitlines())) <= 80
    for name, command in COMMANDS.items():
        assert command.hidden or f"  {name:10}{command.summary}" in text.splitlines()
    assert all(name in text for name in topics())
    assert text == inline("help").text == inline("-h").text == inline("", code=2).text
    assert inline("help sort").text == inline("sort -h").text == inline("--help sort").text


def test_the_topics_have_every_shared_option_and_format(inline):
    texts = {name: inline(f"help {name}").text for name in topics()}
    everything = "".join(texts.values())
    assert flags_listed(everything) == flags_of(all_parameters(None))
    assert max(map(len, everything.splitlines())) <= 80
    assert "--int96-unit" in texts["reading"] and "--formulas" in texts["writing"]
    assert all(name in texts["formats"] for name in FORMATS)
    assert not set(texts) & set(COMMANDS)


@pytest.mark.parametrize("subject", ["", *COMMANDS, *topics()])
def test_the_examples_parse(inline, monkeypatch, subject):
    """Every stage's options are checked, as is every expression. No input is opened."""
    monkeypatch.setattr("dscli.cli.command_line.CommandLine.plan", lambda line: None)
    if subject == "encode":
        inline("inspect --write-stats stats.json", stdin='{"island": "a", "mass": 1, "length": 2}')
    for example in examples_in(inline(f"help {subject}").text):
        words = shlex.split(example)[1:]
        line = parse(words, TerminalReporter())
        if isinstance(target := COMMANDS[line.last.command].load(), type):
            target(**line.arguments)
        for flag, value in pairwise(words):
            if flag in ("--where", "--require", "--sum", "--set"):
                compile_expression(value.partition("=")[2] if flag == "--set" else value)


@pytest.mark.parametrize("page", REFERENCE["PAGES"], ids=lambda page: page.name)
def test_the_references_are_not_stale(page):
    assert page.read_text() == REFERENCE["PAGES"][page](), "run make docs"


def test_the_python_reference_has_every_public_name():
    page = next(page for page in REFERENCE["PAGES"] if "python" in page.name).read_text()
    assert all(f"dscli.{name}" in page for name in dscli.__all__)
    for kind in (dscli.Dataset, dscli.Loader):
        for name in (name for name in dir(kind) if not name.startswith("_")):
            assert f"### {kind.__name__}.{name}\n" in page or f"| `{name}` |" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("dscli gro", "group"),
        ("dscli group --win", "--window"),
        ("dscli group --int96", "--int96-unit"),
        ("dscli help expr", "expressions"),
        ("dscli head a.jsonl then so", "sort"),
        ("dscli head a.jsonl then sort then batch --bucket", "--bucket-by"),
    ],
)
def test_shell_completion(cli, typed, offered):
    bash = {"COMP_WORDS": typed.replace(" ", "\n"), "COMP_CWORD": str(typed.count(" "))}
    assert cli("", env={**os.environ, **bash, "_DSCLI_COMPLETE": "complete_bash"}).text.split() == [
        offered
    ]


@pytest.mark.slow
def test_completion_in_zsh(cli):
    asked = {
        "_TYPER_COMPLETE_ARGS": "dscli cat a then sort --rev",
        "_DSCLI_COMPLETE": "complete_zsh",
    }
    assert '"--reverse":"The largest first."' in cli("", env={**os.environ, **asked}).text


@pytest.mark.slow
def test_neither_help_nor_a_sound_command_loads_typer_or_the_guesses(cli):
    cli.jsonl("a.jsonl", [{"x": 1}])
    lines = ["--version", "--help", "sort -h", "help reading", "filter a.jsonl --where x>0"]
    code = f"from dscli.cli.main import run; assert not any(run(x.split()) for x in {lines})"
    imported = imported_by(cli, "-c", code)
    assert not [name for name in imported if re.search("typer|pydantic|guesses", name)]
