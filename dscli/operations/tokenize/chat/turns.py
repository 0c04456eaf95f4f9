"""Finds where the assistant speaks in a rendered chat.

Searching for an answer's text fails where a template trims it, or a user quotes it. Rendering
ever longer beginnings fails where a template rewrites earlier turns. So a turn is what the
template's loop wrote at that message, less the generation prompt and what trails the end-of-turn
token. Only where the loops tell nothing must the chat start with its own beginnings.
"""

import os
import re
from contextlib import suppress
from typing import NoReturn

from dscli.operations.tokenize.chat.messages import ASSISTANT, BadChat, Chat
from dscli.operations.tokenize.chat.probes import (
    Ending,
    Probes,
    endings,
    place_of_message,
    shared_start,
)
from dscli.operations.tokenize.chat.sandbox import Rendered, Template
from dscli.operations.tokenize.labels import Span

_OPENS_REASONING = re.compile(r"\W*(channel\W*)?\w*?(think|thought|reason|analysis)", re.IGNORECASE)
_OPEN, _CLOSE = (f"{os.urandom(12).hex()}{end}" for end in "oc")
_MARK = re.compile(f"{_OPEN}|{_CLOSE}")
_SHORT_CHAT = 32


def _uncertain(why: object) -> NoReturn:
    raise BadChat(
        f"where the assistant speaks is not certain: {why}; "
        "give a --template with {% generation %} marks"
    )


def _answers(chat: Chat) -> list[int]:
    return [number for number, each in enumerate(chat.messages) if each["role"] == ASSISTANT]


class MarkedTurns:
    """By the template's own `{% generation %}` marks."""

    def __init__(self, template: Template) -> None:
        self._template = template

    def spans(self, rendered: Rendered, only_last: bool) -> list[Span]:
        marked = self._template.render(rendered.chat, marks=(_OPEN, _CLOSE))
        marks, depth, start, spans = list(_MARK.finditer(marked.text)), 0, 0, list[Span]()
        since = None
        if only_last and (answers := _answers(marked.chat)):  # a turn may have several marks
            since = next((at for at, _ in marked.spans_by_message().get(answers[-1], ())), None)
        for count, mark in enumerate(marks):
            at = mark.start() - count * len(_OPEN)
            start = start if depth else at
            depth += 1 if mark[0] == _OPEN else -1
            if not depth and mark.start() >= (since or 0):
                spans.append((start, at))
        if depth or _MARK.sub("", marked.text) != rendered.text:
            raise BadChat("the template changes text after it has marked it with {% generation %}")
        return spans[-1:] if only_last and since is None else spans


class Turns:
    """For a template without marks. It raises BadChat if its plainest chat is uncertain."""

    def __init__(self, template: Template, probes: Probes, specials: re.Pattern[str], eos: str):
        self._template = template
        try:
            probe = probes.two_rounds()
        except BadChat as error:
            _uncertain(error)
        self._follows_loops = probes.loops_tell_turns()
        self._learn_endings(probe, specials, eos)
        self._learn_header(probe)

    @property
    def ends_turns(self) -> bool:
        return bool(self._earlier.end_of_turn or self._last.end_of_turn)

    def _learn_endings(self, probe: Rendered, specials: re.Pattern[str], eos: str) -> None:
        text, spans, (first, second) = probe.text, probe.spans_by_message(), _answers(probe.chat)
        first_end, last_end = (place_of_message(probe, number)[1] for number in (first, second))
        between, rest = text[first_end : place_of_message(probe, first + 1)[0]], text[last_end:]
        earlier, last = between, rest
        if self._follows_loops:
            own = text[first_end : spans[first][-1][1]], text[last_end : spans[second][-1][1]]
            if not own[0].strip() and shared_start(between, rest).strip():
                self._follows_loops = False  # the next pass ends the turn
            else:
                earlier, last = own[0], rest if eos and rest.strip() == eos else own[1]
        earlier_end, last_end_of_turn = endings(earlier, last, specials, eos)
        self._earlier = Ending(earlier_end, earlier.removeprefix(earlier_end))
        self._last = Ending(last_end_of_turn, rest.removeprefix(last_end_of_turn))

    def _learn_header(self, probe: Rendered) -> None:
        """What stands before an answer, for turns before which the template gives no prompt."""
        self._header, number = "", _answers(probe.chat)[0]
        before = probe.chat.first(number)
        start = self.spans(probe, only_last=False)[0][0]
        if self._follows_loops:
            self._header = probe.text[probe.spans_by_message()[number][0][0] : start]
        lead = probe.text[start : place_of_message(probe, number)[0]]
        if re.search(r"\w", lead) and not _OPENS_REASONING.match(lead):
            prompted, plain = (
                self._template.render(before, prompt).text for prompt in (True, False)
            )
            if prompted == plain:
                _uncertain(f"the template has no generation prompt, yet an answer follows {lead!r}")

    def spans(self, rendered: Rendered, only_last: bool) -> list[Span]:
        written = rendered.spans_by_message() if self._follows_loops else {}
        spans, prompts = list[Span](), dict[str, str]()
        for number in _answers(rendered.chat)[-1 if only_last else 0 :]:
            if not (own := written.get(number)):
                spans.append(self._by_beginnings(rendered, number))
                continue
            own[0] = self._start(rendered, number, own[0], prompts), own[0][1]
            own[-1] = own[-1][0], self._stop(rendered, number, own[-1])
            spans += own
        return spans

    def _start(self, rendered: Rendered, number: int, turn: Span, prompts: dict[str, str]) -> int:
        """`prompts` has the latest one after each role, lest a long chat take quadratic time."""
        messages, (start, stop) = rendered.chat.messages, turn
        after = messages[number - 1]["role"] if number else ""
        if number < _SHORT_CHAT or after not in prompts:
            prompts[after] = self._prompt(rendered, number, start) or self._header_in(
                rendered, start
            )
        prompt, text = prompts[after], rendered.text[start:stop]
        if text.startswith(prompt):
            return start + len(prompt)
        shared, content = shared_start(prompt, text), messages[number].get("content")
        rest = prompt.removeprefix(shared)
        if shared and (rest.isspace() or _OPENS_REASONING.match(rest)):
            return start + len(shared)  # the turn was written without its reasoning
        said = content.strip() if isinstance(content, str) else ""
        if said and text.removeprefix(shared).lstrip().startswith(said):
            return start + len(shared)
        _uncertain(f"message {number} does not start with the generation prompt {prompt[:80]!r}")

    def _header_in(self, rendered: Rendered, start: int) -> str:
        return self._header if rendered.text.startswith(self._header, start) else ""

    def _prompt(self, rendered: Rendered, number: int, start: int) -> str:
        """The generation prompt after the earlier messages, or what of it lies past `start`."""
        before = rendered.chat.first(number)
        with suppress(BadChat):  # many templates refuse a chat with no user yet
            prompted = self._template.render(before, prompt=True)
            if rendered.text.startswith(prompted.text):
                return prompted.text[start:]
            if after_the_loop := prompted.text[_end_of_messages(prompted) :]:
                return after_the_loop
            plain = self._template.render(before)
            if prompted.text.startswith(plain.text[: (end := _end_of_messages(plain))]):
                return prompted.text[end:]
        return self._header

    def _stop(self, rendered: Rendered, number: int, turn: Span) -> int:
        text, (start, stop) = rendered.text, turn
        is_last = number == len(rendered.chat.messages) - 1
        if is_last and text.endswith("".join(self._last), start):
            return len(text) - len(self._last.trailer)
        if text.endswith("".join(self._earlier), start, stop):
            return stop - len(self._earlier.trailer)
        trailer = (self._last if is_last else self._earlier).trailer
        return start + len(text[start:stop].removesuffix(trailer).rstrip())

    def _by_beginnings(self, rendered: Rendered, number: int) -> Span:
        chat, text = rendered.chat, rendered.text
        try:
            prompted = self._template.render(chat.first(number), prompt=True).text
            answered = self._template.render(chat.first(number + 1)).text
        except BadChat as error:
            _uncertain(f"on the chat up to message {number}, {error}")
        answered = answered.removesuffix(self._last.trailer)
        if not (text.startswith(answered) and answered.startswith(prompted)):
            _uncertain(f"the template rewrites message {number}, or those before it")
        if answered == prompted and chat.messages[number].get("content"):
            _uncertain(f"the template leaves out message {number}")
        return len(prompted), len(answered)


def _end_of_messages(rendered: Rendered) -> int:
    ends = (spans[-1][1] for spans in rendered.spans_by_message().values())
    return max(ends, default=len(rendered.text))
