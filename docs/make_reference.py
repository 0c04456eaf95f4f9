"""Writes cli-reference.md from the commands' own help. Run `make docs`."""

from pathlib import Path

from dscli.cli.registry import COMMANDS
from dscli.cli.render.help import help_lines, option_panels, panel_lines

PAGE = Path(__file__).with_name("cli-reference.md")
WIDTH = 96
INTRODUCTION = """\
# Command reference

Generated from `--help` by `make docs`.

    dscli COMMAND [INPUT...] [OPTIONS] [then COMMAND [INPUT...] [OPTIONS]]...

Positionals are always inputs. Data goes to stdout or `-o`, and everything else to stderr. After
`then`, the stream so far is the first input, with its types intact. Sizes are written `64MB`
(10^6) or `64MiB` (2^20). Every seed defaults to 0; `random` draws one and prints it on stderr.
"""


def block(lines):
    return "\n".join(["```text", *((marked + rest).rstrip() for marked, rest in lines), "```"])


def render():
    names = [name for name, entry in COMMANDS.items() if not entry.hidden]
    parts = [INTRODUCTION, " · ".join(f"[{name}](#{name})" for name in names) + "\n"]
    for name in names:
        parts.append(f"## {name}\n\n{block(help_lines(name, WIDTH, shared=False))}\n")
    parts.append("## Shared options\n\nOnly commands that make records take the output options.\n")
    for panel, rows in option_panels("concat").items():
        parts.append(block(panel_lines(panel, rows, WIDTH)) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
