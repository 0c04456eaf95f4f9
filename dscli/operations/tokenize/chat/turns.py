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

from dscli.operations.tokenize.chat.endings import Endings, shared_start
from dscli.operations.tokenize.chat.messages import ASSISTANT, BadChat, Message, answers_in
from dscli.operations.tokenize.chat.probes import Probes, place_of_message
from dscli.operations.tokenize.chat.sandbox import Rendered, Template
from dscli.operations.tokenize.labels import Span

_REASONING = re.compile(r"\W*(channel\W*)?\w*?(think|thought|reason|analysis)", re.IGNORECASE)
_OPEN, _CLOSE = (f"{os.urandom(12).hex()}{end}" for end in "oc")
_MARK = re.compile(f"{_OPEN}|{_CLOSE}")
_SHORT_CHAT = 32


def _uncertain(why: object) -> NoReturn:
    raise BadChat(
        f"where the assistant speaks is not certain: {why}; "
        "give a --template with {% generation %} marks"
    )


def _is_empty(message: Message) -> bool:
    return not any(value for name, value in message.items() if name != "role")


class MarkedTurns:
    """By the template's own `{% generation %}` marks."""

    def __init__(self, template: Template) -> None:
        self._template = template

    def spans(self, rendered: Rendered, only_last: bool) -> list[Span]:
        marked = self._template.render(rendered.chat, marks=(_OPEN, _CLOSE))
        marks, depth, start, spans = list(_MARK.finditer(marked.text)), 0, 0, list[Span]()
        since = None
        if only_last and (answers := answers_in(marked.chat)):  # a turn may have several marks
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

    def __init__(self, template: Template, probes: Probes, specials: re.Pattern[str]) -> None:
        self._template, self._probes = template, probes
        try:
            probe = probes.two_rounds()
        except BadChat as error:
            _uncertain(error)
        self.endings = Endings(probes, specials, template.eos)
        self._merges = probes.merges_answers()
        number = answers_in(probe.chat)[0]
        plain, prompted = (template.render(probe.chat.first(number), p).text for p in (False, True))
        self._fixed_prompt = prompted.removeprefix(plain) if template.has_fixed_prompt else ""
        self._header = ""
        """What starts an answer's turn. It serves where the template gives no prompt."""
        start = self.spans(probe, only_last=False)[0][0]
        if self.endings.follows_loops:
            self._header = probe.text[probes.written(probe)[number][0][0] : start]
        lead = probe.text[start : place_of_message(probe, number)[0]]
        may_be_header = re.search(r"\w", lead) and not _REASONING.match(lead)
        if may_be_header and prompted == plain and not self._header:
            _uncertain(f"the template has no generation prompt, yet an answer follows {lead!r}")
        before, header = probes.before_first_answer(), self._header
        self._preamble = before.rpartition(header)[0] if header else before.removesuffix(lead)
        """What only the first pass writes, such as a system turn of the template's own."""

    def spans(self, rendered: Rendered, only_last: bool) -> list[Span]:
        written = self._probes.written(rendered) if self.endings.follows_loops else {}
        spans, prompts = list[Span](), dict[str, str]()
        turns: list[list[int]] = []
        for number in answers_in(rendered.chat):
            is_joined = self._merges and not written and turns and turns[-1][-1] == number - 1
            turns.append([turns.pop()[0] if is_joined else number, number])
        for number, last in turns[-1 if only_last else 0 :]:
            if own := written.get(number):
                own[0] = self._start(rendered, number, own[0], prompts), own[0][1]
                own[-1] = own[-1][0], self.endings.stop(rendered, number, own[-1])
                spans += own
            elif not (written and _is_empty(rendered.chat.messages[number])):
                spans.append(self._by_beginnings(rendered, number, last))
        return spans

    def _start(self, rendered: Rendered, number: int, turn: Span, prompts: dict[str, str]) -> int:
        """`prompts` has the latest one after each role, lest a long chat take quadratic time."""
        messages, (start, stop) = rendered.chat.messages, turn
        if not number and rendered.text.startswith(self._preamble, start):
            start += len(self._preamble)
        elif not number and not self._header:
            _uncertain("the chat starts with an answer, and the template with text of its own")
        after = messages[number - 1]["role"] if number else ""
        if after == ASSISTANT:
            start = self.endings.past_late_token(rendered.text, start)
        if self._fixed_prompt and rendered.text.startswith(self._fixed_prompt, start, stop):
            return start + len(self._fixed_prompt)
        if number < _SHORT_CHAT or after not in prompts:
            has_header = not number or rendered.text.startswith(self._header, start)
            prompts[after] = self._prompt(rendered, number, start) or self._header * has_header
        prompt, text = prompts[after], rendered.text[start:stop]
        if text.startswith(prompt):
            return start + len(prompt)
        shared, content = shared_start(prompt, text), messages[number].get("content")
        rest = prompt.removeprefix(shared)
        if shared and (rest.isspace() or _REASONING.match(rest) or _REASONING.search(shared)):
            return start + len(shared)  # they differ only in the reasoning
        said = content.strip() if isinstance(content, str) else ""
        said = said or self.endings.earlier.end_of_turn
        if said and text.removeprefix(shared).lstrip().startswith(said):
            return start + len(shared)
        _uncertain(f"message {number} does not start with the generation prompt {prompt[:80]!r}")

    def _prompt(self, rendered: Rendered, number: int, start: int) -> str:
        """The generation prompt after the earlier messages, or what of it lies past `start`."""
        before = rendered.chat.first(number)
        with suppress(BadChat):  # many templates refuse a chat with no user yet
            prompted = self._template.render(before, prompt=True)
            if rendered.text.startswith(prompted.text):
                return prompted.text[start:]
            if after_the_loop := prompted.text[prompted.end_of_loops() :]:
                return after_the_loop
            plain = self._template.render(before)
            if prompted.text.startswith(plain.text[: (end := plain.end_of_loops())]):
                return prompted.text[end:]
        return self._header

    def _by_beginnings(self, rendered: Rendered, number: int, last: int) -> Span:
        """Of the turn that the messages from `number` to `last` make."""
        chat, text = rendered.chat, rendered.text
        try:
            prompted = self._template.render(chat.first(number), prompt=True).text
            answered = self._template.render(chat.first(last + 1)).text
        except BadChat as error:
            _uncertain(f"on the chat up to message {number}, {error}")
        answered = answered.removesuffix(self.endings.last.trailer)
        if not (text.startswith(answered) and answered.startswith(prompted)):
            _uncertain(f"the template rewrites message {number}, or those before it")
        if answered == prompted and chat.messages[number].get("content"):
            _uncertain(f"the template leaves out message {number}")
        return len(prompted), self.endings.past_late_token(text, len(answered))
