"""`matches`, `findall` and `sub`, by pyarrow's RE2, called once for each pattern and batch.

Which texts reach a pattern depends on the tests and loops around it, and on earlier searches. So
each search has an *asker*: the same tree, cut down to those, which only notes the texts.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dscli.expressions.tree import NONE, Node
from dscli.kernel import Rows, Searches, Term, gather_questions
from dscli.runtime.errors import UsageError

_LITERAL = rb"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]"
"""Quotes, escapes and classes, in which nothing has its usual meaning."""
_OPEN_BOUND = re.compile(_LITERAL + rb"|\{(,\d*\})", re.S)
"""Python's `{,3}`, which RE2 takes for text."""
_GROUP = re.compile(_LITERAL + rb"|(\((?!\?)|\(\?P?<)", re.S)
_MARK_MATCHES = b"\\\xff"
"""`kernel/expressions/searches.hpp` explains this."""


def askers(node: Node) -> Iterator[Node]:
    """One for each search, in the order in which they run."""
    for at, operand in enumerate(node.operands):
        for asker in askers(operand):
            yield _reached(node, at, asker)
    if node.operation == "search":
        yield replace(node, operation="ask")


def _reached(node: Node, at: int, asker: Node) -> Node:
    """Runs `asker` whenever `node` would run its operand `at`."""
    before = node.operands[:at]
    match node.operation, at:
        case ("and" | "or", _) | ("for", 2) | ("when", 1):
            return replace(node, operands=(*before, asker))
        case "if", 1 | 2:
            return replace(
                node, operands=(before[0], *((asker, NONE) if at == 1 else (NONE, asker)))
            )
        case "chain", _ if at > 1:
            return Node("and", node.source, (replace(node, operands=before), asker))
        case "comprehension" | "generator", _:
            return Node("attempt", node.source, (Node("generator", node.source, (asker,)),))
    return asker


def answered(values: Rows, terms: Sequence[Term], limit: int) -> Searches:
    """The searches that the askers' `terms` make on a batch."""
    searches = Searches()
    for term in terms:
        gather_questions(values, term, limit, searches)
        for pattern, replacement, is_bytes, offsets, data, longest in searches.questions():
            texts = _array(offsets, data, is_bytes)
            try:
                answers = _answers(texts, pattern, replacement, longest, limit)
            except pa.ArrowInvalid as error:
                searches.reject(pattern, replacement, is_bytes, _complaint(error))
            else:
                searches.answer(pattern, replacement, is_bytes, *answers)
    return searches


def require_valid(search: Node) -> None:
    """Tries a constant pattern and replacement, so that a mistake is told before any record."""
    pattern, *replacement, _ = (operand.value for operand in search.operands)
    if not isinstance(pattern, str):
        return
    new = replacement[0].encode() if replacement and isinstance(replacement[0], str) else None
    new = _MARK_MATCHES if search.name == "findall" else new
    try:
        _answers(_array(bytes(16), b"", False), pattern.encode(), new, 0, 2**62)
    except pa.ArrowInvalid as error:
        raise UsageError(f"in `{search.source}`: {_complaint(error)}") from None


def _complaint(error: Exception) -> str:
    return (
        f"{str(error).replace('Invalid', 'invalid', 1).rstrip('.')}; patterns are RE2's, which has "
        "no lookaround and no backreferences, and a replacement names a group as \\1"
    )


def _array(offsets: bytes, data: bytes, is_bytes: bool) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    kind = pa.large_binary() if is_bytes else pa.large_string()
    return pa.Array.from_buffers(kind, len(offsets) // 8 - 1, buffers)


def _answers(
    texts: Any, pattern: bytes, replacement: bytes | None, longest: int, limit: int
) -> tuple[Any, Any, Any]:
    """As `Searches.answer` takes them."""
    pattern = _OPEN_BOUND.sub(lambda found: b"{0" + found[1] if found[1] else found[0], pattern)
    if replacement is None:
        return pc.match_substring_regex(texts, pattern).cast(pa.uint8()).buffers()[1], b"", b""
    fits = b"\1" * len(texts)
    if replacement == _MARK_MATCHES:
        _, offsets, data = _with_matches_marked(texts, pattern).buffers()
        return fits, offsets, data or b""
    if longest + (longest + 1) * len(replacement) > limit:
        within = _replaced_sizes(texts, pattern, replacement) <= limit
        texts, fits = pc.if_else(within, texts, pa.scalar(b"").cast(texts.type)), within.tobytes()
    _, offsets, data = pc.replace_substring_regex(texts, pattern, replacement).buffers()
    return fits, offsets, data or b""


def _with_matches_marked(texts: Any, pattern: bytes) -> Any:
    count = sum(map(bool, _GROUP.findall(pattern)))
    if count > 9:
        raise pa.ArrowInvalid("findall takes at most 9 groups, and (?:...) makes none")
    groups = [b"\\%d" % number for number in range(1, count + 1) or [0]]
    marked = pc.replace_substring_regex(texts, pattern, b"\xfd%b\xff" % b"\xfe".join(groups))
    if texts.type != pa.large_binary():
        return marked
    with_zeros = pc.replace_substring_regex(texts, pattern, b"\0%b\0" % b"\0".join(groups))
    return pc.binary_join_element_wise(marked, with_zeros, pa.scalar(b"", texts.type))


def _replaced_sizes(texts: Any, pattern: bytes, replacement: bytes) -> Any:
    """What the results would measure, from replacements that cannot grow much."""

    def sizes(small: bytes) -> Any:
        return pc.binary_length(pc.replace_substring_regex(texts, pattern, small)).to_numpy()

    parts, kept = re.findall(rb"\\.?|.", replacement, re.DOTALL), sizes(b"")
    groups = [part for part in parts if part[1:].isdigit()]
    total = kept + (sizes(b"x") - kept) * (len(parts) - len(groups))
    return total + sum((sizes(group) - kept) * groups.count(group) for group in set(groups))
