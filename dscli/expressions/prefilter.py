"""Literals of which a pattern's every match holds one. A text without them is spared RE2."""

import re
from itertools import groupby

_MOST = 6
"""Each is looked for in a pass of its own, which is some ten times as quick as RE2's."""
_TOKEN = r"""(?sx)
    (?P<unsure> \\Q | \(\?[a-zU-]*i )
  | \(\?[a-zU-]*\)  # after flags, a repeat is of what came before them
  | (?P<open> \( (?: \?P?<\w+> | \?[a-zU-]*: | (?!\?) ) )
  | (?P<end> [|)] )
  | (?P<repeat> [*+?] | \{\d*,?\d*\} )
  | (?P<other> [.^$] | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]
      | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\\d+ | \\[a-zA-Z] )
  | \\?(?P<literal> [^(] | (?<=\\)\( )
"""
Literals = tuple[str, ...]
"""None at all means that nothing is required."""
_Atom = str | Literals


def required_literals(pattern: str) -> Literals:
    """They mean nothing if RE2 refuses the pattern."""
    groups: list[list[list[_Atom]]] = [[[]]]  # those that are open, as their branches
    at = 0
    while at < len(pattern):
        token = re.compile(_TOKEN).match(pattern, at)
        if not token or token["unsure"] or (token["end"] == ")" and len(groups) == 1):
            return ()
        atoms, at = groups[-1][-1], token.end()
        if token["literal"]:
            atoms.append(token["literal"])
        elif token["open"]:
            groups.append([[]])
        elif token["end"] == "|":
            groups[-1].append([])
        elif token["end"]:
            closed = groups.pop()
            groups[-1][-1].append(_of_branches(closed))
        elif token["repeat"]:
            atoms[-1:] = [()]
        elif token["other"]:
            atoms.append(())
    return _of_branches(groups[0])


def _of_branches(branches: list[list[_Atom]]) -> Literals:
    each = list(map(_of_atoms, branches))
    found = tuple({literal: None for own in each for literal in own})
    return found if all(each) and len(found) <= _MOST else ()


def _of_atoms(atoms: list[_Atom]) -> Literals:
    """The choice whose literals are likely the rarest."""
    choices: list[Literals] = []
    for kind, run in groupby(atoms, type):
        if kind is str:
            choices.append(("".join(map(str, run)),))
        else:
            choices += filter(None, map(tuple, run))
    return max(choices, key=lambda own: (min(4, *map(len, own)), -len(own)), default=())
