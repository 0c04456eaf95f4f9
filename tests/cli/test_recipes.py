"""Runs the commands of the docs, and compares what they print with the page."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["recipes.md", "text.md", "ci.md"])
def test_the_recipes_print_what_the_page_shows(cli, name):
    shutil.copytree(ROOT / "sample_data", cli / "sample_data")
    page = (ROOT / "docs" / name).read_text()
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    for command, shown in steps:
        if "array_record" in command and not find_spec("array_record"):  # as on Python 3.10
            continue
        result = cli.shell(command)
        assert result.stderr + result.text.expandtabs() == shown, command
