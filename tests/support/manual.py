"""Runs a page of the manual from top to bottom, and compares what it prints with what it shows.

docs/contributing/manual.md says how a page marks its blocks. The judges' environments import this
too, so it needs only the standard library.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
GENERATED = [DOCS / "cli-reference.md", DOCS / "python-reference.md"]
PAGES = [
    ROOT / "README.md",
    *(page for page in sorted(DOCS.rglob("*.md")) if page not in GENERATED),
]

_BLOCK = re.compile(
    r"^(?P<mark><!-- not run: .+ -->\n)?"
    r'```(?P<language>\w*)(?: title="(?P<file>.+)")?\n(?P<text>(?:.*\n)*?)```$',
    re.MULTILINE,
)
_STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


@dataclass
class Block:
    language: str
    text: str
    file: str | None
    runs: bool
    start: int  # of its text in the page


def blocks(page):
    return [
        Block(
            found["language"], found["text"], found["file"], not found["mark"], found.start("text")
        )
        for found in _BLOCK.finditer(page.read_text())
    ]


def saved(page, file):
    """The text that the page tells its reader to save under this name."""
    (text,) = (block.text for block in blocks(page) if block.file == file)
    return text


def command(page, words):
    """The page's one command that has these words."""
    steps = (step for block in blocks(page) for step in _STEP.findall(block.text))
    (line,) = (line for line, _ in steps if words in line)
    return line


def calls(page, heading):
    """The two calls in each row of the table under this heading."""
    section = page.read_text().split(f"## {heading}\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.MULTILINE)
    assert len(rows) == section.count("\n| ") - 1 > 0
    return rows


def pages_for(suite):
    """Those that say `<!-- runs with: SUITE -->`, or for None those that name no suite."""

    def named(page):
        found = re.search(
            r"^<!-- runs with: (judges|reference) -->$", page.read_text(), re.MULTILINE
        )
        return found and found[1]

    return [page for page in PAGES if named(page) == suite and any(b.runs for b in blocks(page))]


def name_of(page):
    return str(page.relative_to(ROOT))


def check(page, folder, first=None):
    """Runs the page in a process of its own, in a folder that stands for a clone.

    `first` is a Python file for that process to run beforehand.
    """
    from support.workdir import DSCLI

    shutil.copytree(
        ROOT / "sample_data", folder / "sample_data", ignore=shutil.ignore_patterns("out")
    )
    (tools := folder / ".bin").mkdir()
    (tools / "dscli").symlink_to(DSCLI)
    path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "XDG_CACHE_HOME": str(folder / ".cache"), "COLUMNS": "80"}
    setting_up = f"run_path({first!r}); " if first else ""
    program = f"from runpy import run_path; {setting_up}run_path({__file__!r})['main']()"
    run = [sys.executable, "-c", program, page]
    done = subprocess.run(
        run,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, f"{name_of(page)}:\n{done.stdout}{done.stderr}"


def _shell(script, may_fail=False):
    """What a terminal would show. A `cd` holds for all that follows, Python included."""
    with tempfile.NamedTemporaryFile("r") as folder:
        done = subprocess.run(
            ["bash", "-c", f"trap 'pwd >{folder.name}' EXIT\n{script}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        os.chdir(folder.read().strip() or ".")
    if done.returncode and not may_fail:
        sys.exit(f"exit {done.returncode}: {script}\n{done.stdout}")
    return "".join(f"{line.expandtabs().rstrip()}\n" for line in done.stdout.splitlines())


def _outputs(page):
    """Runs each block. Gives those that show output, each with the text that it should have."""
    names, waiting = {"__name__": "__main__"}, [block for block in blocks(page) if block.runs]
    while waiting:
        block = waiting.pop(0)
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text)
        elif block.language == "console":
            steps = [(line, "dscli: error:" in shown) for line, shown in _STEP.findall(block.text)]
            yield block, "".join(f"$ {line}\n{_shell(line, may_fail)}" for line, may_fail in steps)
        elif block.language == "sh":
            _shell(f"set -eo pipefail\n{block.text}")
        elif block.language == "python":
            above = "\n" * page.read_text()[: block.start].count("\n")
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(above + block.text, page, "exec"), names)
            if waiting and waiting[0].language == "text" and not waiting[0].file:
                yield waiting.pop(0), re.sub(r" +\n", "\n", printed.getvalue())
            elif printed.getvalue():
                sys.exit(
                    f"no text block shows what this prints:\n{block.text}\n{printed.getvalue()}"
                )
        else:
            sys.exit(f"this block neither runs nor says why:\n{block.text}")


def main():
    page = Path(sys.argv[1])
    shown = real = page.read_text()
    for block, text in reversed(list(_outputs(page))):
        real = real[: block.start] + text + real[block.start + len(block.text) :]
    if os.environ.get("UPDATE_MANUAL"):
        page.write_text(real)
    elif real != shown:
        lines = unified_diff(shown.splitlines(True), real.splitlines(True), "shown", "printed")
        sys.exit("".join(lines))
