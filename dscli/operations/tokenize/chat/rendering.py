"""One chat becomes text, with the spans that are to be labelled."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from dscli.operations.tokenize.chat.messages import (
    ASSISTANT,
    BadChat,
    BadTemplate,
    Chat,
    Message,
    as_parts,
    as_text,
    is_parts,
    strings_in,
    with_strings,
)
from dscli.operations.tokenize.chat.probes import Probes
from dscli.operations.tokenize.chat.sandbox import Rendered, Template
from dscli.operations.tokenize.chat.turns import MarkedTurns, Turns
from dscli.operations.tokenize.labels import Span

ESCAPE = os.urandom(12).hex()
"""Within a special token that a message spells, it keeps that apart from the template's own."""


class ChatText(NamedTuple):
    text: str
    spans: list[Span]
    is_escaped: bool


class Renderer:
    def __init__(
        self,
        template: Template,
        labels: str,
        specials: re.Pattern[str],
        escapes: bool,
        warn: Callable[[str], None],
    ) -> None:
        self._template, self._labels, self._specials = template, labels, specials
        self._escapes, self._warn = escapes, warn
        self._told = set[str]()

    @cached_property
    def _probes(self) -> Probes:
        with _for_every_chat():
            return Probes(self._template)

    @cached_property
    def _turns(self) -> MarkedTurns | Turns:
        if self._template.has_marks:
            return MarkedTurns(self._template)
        with _for_every_chat():
            turns = Turns(self._template, self._probes, self._specials)
        if not turns.endings.have_token:
            self._tell("ends an answer with no token, so the labels do not teach a model to stop")
        return turns

    def __call__(self, messages: list[Message], tools: list[Any] | None) -> ChatText:
        said = [each.get("content") for each in messages]
        is_plain = not tools and all(
            len(message) == 2 and type(content) is str
            for message, content in zip(messages, said, strict=True)
        )
        if self._probes.needs_parts:
            messages = list(map(as_parts, messages))
        elif self._probes.needs_text and not is_plain:
            messages = list(map(as_text, messages))
        if is_plain:
            whole = "\0".join([*said, *(each["role"] for each in messages)])  # type: ignore[list-item]
        else:
            self._tell_losses(messages, tools)
            whole = "\0".join([*strings_in([messages, tools]), *map(_parts_joined, messages)])
        rendered = self._template.render(Chat(messages, tools, len(whole) + 32 * len(messages)))
        if spelt := self._escapes and self._specials.search(whole):
            rendered = self._escaped(rendered, spelt[0])
        if self._labels == "all":
            return ChatText(rendered.text, [], bool(spelt))
        spans = self._turns.spans(rendered, only_last=self._labels == "last")
        if not (spans := [(start, stop) for start, stop in spans if start < stop]):
            raise BadChat(_no_labels(messages))
        return ChatText(rendered.text, spans, bool(spelt))

    def _escaped(self, plain: Rendered, token: str) -> Rendered:
        messages = list(map(self._escaped_message, plain.chat.messages))
        tools = with_strings(plain.chat.tools, self._escape)
        size = plain.chat.size * len(ESCAPE)
        rendered = self._template.render(Chat(messages, tools, size))
        if rendered.text.replace(ESCAPE, "") != plain.text:
            raise BadChat(
                f"a message spells a special token, such as '{token}', on which the template acts, "
                "so it cannot stay text; --parse-special-tokens makes it that token"
            )
        return rendered

    def _escaped_message(self, message: Message) -> Message:
        escaped: Message = with_strings(message, self._escape)
        if self._specials.search(_parts_joined(escaped)):  # only together do they spell one
            for part in escaped["content"]:
                if text := part.get("text", "").rstrip():
                    part["text"] = text + ESCAPE + part["text"][len(text) :]
        return escaped

    def _escape(self, text: str) -> str:
        while self._specials.search(text):  # one may lie within another
            text = self._specials.sub(lambda match: _broken(match[0]), text)
        return text

    def _tell_losses(self, messages: list[Message], tools: list[Any] | None) -> None:
        if tools and "tools" not in self._template.names:
            self._tell("has no place for tools, and leaves them out")
        if self._probes.drops_calls and any(each.get("tool_calls") for each in messages):
            self._tell("has no place for tool_calls, and leaves them out")

    def _tell(self, habit: str) -> None:
        if habit not in self._told:
            self._warn(f"the chat template {habit}")
            self._told.add(habit)


@contextmanager
def _for_every_chat() -> Iterator[None]:
    try:
        yield
    except BadChat as error:
        raise BadTemplate(*error.args) from None


def _no_labels(messages: list[Message]) -> str:
    roles = dict.fromkeys(each["role"] for each in messages)
    if ASSISTANT in roles:
        return "no token is labelled, as the template writes or marks nothing for the assistant"
    return f"no token is labelled, as no role is '{ASSISTANT}'; there are: {', '.join(roles)}"


def _broken(token: str) -> str:
    """Not at its ends, where white space may be trimmed."""
    at = len(token) - len(token.lstrip()) + 1
    return token[:at] + ESCAPE + token[at:]


def _parts_joined(message: Message) -> str:
    parts = message.get("content")
    texts = (part.get("text") for part in parts) if parts and is_parts(parts) else ()
    return "".join(text.strip() for text in texts if isinstance(text, str))
