"""Runs the commands of the docs, and compares what they print with the page."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["recipes.md", "text.md", "ci.md", "corpus.md"])
def test_the_recipes_print_what_the_page_shows(cli, name):
    shutil.copytree(ROOT / "sample_data", cli / "sample_data")
    page = (ROOT / "docs" / name).read_text()
    for path, script in re.findall(r"Save this as `(.+?)`.*?```sh\n(.*?)```", page, re.DOTALL):
        (cli / path).parent.mkdir(exist_ok=True)
        (cli / path).write_text(script)
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    for command, shown in steps:
        if "array_record" in command and not find_spec("array_record"):  # as on Python 3.10
            continue
        result = cli.shell(command)
        assert result.stderr + result.text.expandtabs() == shown, command


def test_the_readme_runs(cli):
    shutil.copytree(ROOT / "sample_data", cli / "sample_data")
    blocks = re.findall(
        r"^```(sh|python)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S
    )
    (_, installing), (_, commands), (_, program) = blocks
    assert installing.startswith("make demo")
    cli.shell(f"set -e\n{commands}")
    run = [sys.executable, "-c", program]
    env = {**os.environ, "XDG_CACHE_HOME": str(cli / "cache")}
    printed = subprocess.run(run, cwd=cli.path, env=env, capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines()[0] == program.rpartition("  # ")[2].strip()
