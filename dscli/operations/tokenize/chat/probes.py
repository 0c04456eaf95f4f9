"""Learns a template's habits from what it makes of a few small chats."""

import re
from functools import cached_property
from itertools import product

from dscli.operations.tokenize.chat.messages import ASSISTANT, BadChat, Chat, Message, as_parts
from dscli.operations.tokenize.chat.sandbox import OutOfBounds, Rendered, Template
from dscli.operations.tokenize.labels import Span

_ROLES = {"s": "system", "u": "user", "a": ASSISTANT, "c": ASSISTANT, "t": "tool"}
_ID = "a1b2c3d4e"
_PARAMETERS = {"type": "object", "properties": {"x": {"type": "string", "description": "x"}}}
_TOOL = {
    "type": "function",
    "function": {"name": "f", "description": "f", "parameters": {**_PARAMETERS, "required": ["x"]}},
}


class Probes:
    """A chat is written as its roles' initials, with c for a call of a tool."""

    def __init__(self, template: Template) -> None:
        self._template, self._failure = template, "the template leaves out what messages say"
        found = {
            has_parts: (system, has_tools)
            for has_tools, system, has_parts in product((True, False), ("s", ""), (True, False))
            if self._shows_all(self._render(f"{system}ua", has_tools, has_parts))
        }
        self.needs_text = False in found and True not in found
        self.needs_parts = True in found and False not in found
        self._system, self._has_tools = found.get(self.needs_parts, ("", False))
        calling = self._probe("ucta")
        self.drops_calls = bool(calling and _said(len(self._system) + 1) not in calling.text)

    def _render(self, roles: str, has_tools: bool, has_parts: bool) -> Rendered | None:
        messages = [_message(role, _said(number)) for number, role in enumerate(roles)]
        chat = Chat(list(map(as_parts, messages)) if has_parts else messages)
        try:
            return self._template.render(chat._replace(tools=[_TOOL] if has_tools else None))
        except OutOfBounds:
            raise
        except BadChat as error:
            self._failure = f"on a plain chat, {error}"
            return None

    def _probe(self, roles: str) -> Rendered | None:
        roles = roles if roles.startswith("s") else self._system + roles
        return self._render(roles, self._has_tools or "c" in roles, self.needs_parts)

    def _shows_all(self, probe: Rendered | None) -> bool:
        """Parts must come out as their text, and not as Python or JSON."""
        if not probe or re.search(rf"""text['"]: ?['"]{_said(0)[:-1]}""", probe.text):
            return False
        messages = enumerate(probe.chat.messages)
        return all(_said(at) in probe.text for at, each in messages if each["role"] != "system")

    def merges_answers(self) -> bool:
        """Whether answers in a row become one turn."""
        first, probe = len(self._system) + 1, self._probe("uaau")
        return bool(probe and re.search(rf"{_said(first)}\s*{_said(first + 1)}", probe.text))

    def before_first_answer(self) -> str:
        """What the pass at an answer writes before its content, if the chat starts with it."""
        probe = self._render("au", self._has_tools, self.needs_parts)
        if not (probe and _said(0) in probe.text and (own := probe.spans_by_message().get(0))):
            return ""
        return probe.text[own[0][0] :].partition(_said(0))[0]

    def two_rounds(self) -> Rendered:
        if not (probe := self._probe("uaua")) or not self._shows_all(probe):
            raise BadChat(self._failure if not probe else "the template leaves out some turns")
        return probe

    def written(self, rendered: Rendered) -> dict[int, list[Span]]:
        """What the template's loops wrote at each message, or what follows them for the last."""
        spans, last = rendered.spans_by_message(), len(rendered.chat.messages) - 1
        if self._writes_last_apart and rendered.chat.messages[last]["role"] == ASSISTANT:
            start, stop = rendered.end_of_loops(), len(rendered.text)
            spans.setdefault(last, [(start, stop)] if start < stop else [])
        return spans

    @cached_property
    def _writes_last_apart(self) -> bool:
        probe = self.two_rounds()
        return place_of_message(probe, len(probe.chat.messages) - 1)[0] >= probe.end_of_loops()

    def loops_tell_turns(self) -> bool:
        """Whether a pass at an answer writes that answer, and what no other message says."""
        for probe in filter(None, map(self._probe, ("uaua", "suaua", "uctaua", "uctctau", "uaau"))):
            spans, messages = self.written(probe), probe.chat.messages
            for at in (at for at, each in enumerate(messages) if each["role"] == ASSISTANT):
                own = " ".join(probe.text[start:stop] for start, stop in spans.get(at, ()))
                for number in range(len(messages)):
                    said = _said(number)
                    if own.count(said) != (probe.text.count(said) if number == at else 0):
                        return False
        return True


def place_of_message(probe: Rendered, number: int) -> tuple[int, int]:
    """From where its content first starts to where it last ends."""
    said = _said(number)
    return probe.text.index(said), probe.text.rindex(said) + len(said)


def _said(number: int) -> str:
    """Digits, which no filter of a template changes."""
    return f"80417395{number}"


def _message(initial: str, said: str) -> Message:
    message: Message = {"role": _ROLES[initial], "content": said}
    if initial == "c":
        call = {"id": _ID, "type": "function", "function": {"name": "f", "arguments": {"x": said}}}
        message.update(content="", tool_calls=[call])
    return message | ({"name": "f", "tool_call_id": _ID} if initial == "t" else {})
