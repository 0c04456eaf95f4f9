"""Where an answer's turn ends: with its end-of-turn token, and before what trails that."""

import re
from itertools import takewhile
from typing import NamedTuple

from dscli.operations.tokenize.chat.messages import answers_in
from dscli.operations.tokenize.chat.probes import Probes, place_of_message
from dscli.operations.tokenize.chat.sandbox import Rendered
from dscli.operations.tokenize.labels import Span

_WORD = re.compile(r"<[^<>\s]*>|\[[^][\s]*]|\w+|.", re.DOTALL)


class Ending(NamedTuple):
    """What follows an answer."""

    end_of_turn: str
    trailer: str


class Endings:
    """Of an earlier answer, and of one that ends the chat."""

    def __init__(self, probes: Probes, specials: re.Pattern[str], eos: str) -> None:
        probe = probes.two_rounds()
        text, spans, (first, second) = probe.text, probes.written(probe), answers_in(probe.chat)
        first_end, last_end = (place_of_message(probe, number)[1] for number in (first, second))
        between, rest = text[first_end : place_of_message(probe, first + 1)[0]], text[last_end:]
        earlier, last = between, rest
        self.follows_loops = probes.loops_tell_turns()
        """Whether a turn is what a loop writes at its message."""
        if self.follows_loops:
            own = text[first_end : spans[first][-1][1]], text[last_end : spans[second][-1][1]]
            if not own[0].strip() and shared_start(between, rest).strip():
                self.follows_loops = False  # the next pass ends the turn
            else:
                earlier, last = own[0], rest if eos and rest.strip() == eos else own[1]
        self.late_token = ""
        """An end-of-turn token that comes only with the next message, and is not its header."""
        if not (earlier if self.follows_loops else rest) and (token := specials.match(between)):
            opening = text[: place_of_message(probe, first - 1)[0]]
            self.late_token = token[0] if token[0] == eos or token[0] not in opening else ""
        ends = _through_token(earlier, specials, eos), _through_token(last, specials, eos)
        if (common := shared_start(*ends).rstrip()) and (common in ends or specials.search(common)):
            ends = common, common
        self.earlier = Ending(ends[0], earlier.removeprefix(ends[0]))
        self.last = Ending(ends[1], rest.removeprefix(ends[1]))
        self.have_token = bool(self.late_token or ends[1] or (ends[0] and self.follows_loops))

    def past_late_token(self, text: str, at: int) -> int:
        return at + len(self.late_token) * text.startswith(self.late_token, at)

    def stop(self, rendered: Rendered, number: int, turn: Span) -> int:
        text, (start, stop) = rendered.text, turn
        is_last = number == len(rendered.chat.messages) - 1
        if is_last and text.endswith("".join(self.last), start):
            return len(text) - len(self.last.trailer)
        if (late := self.past_late_token(text, stop)) > stop:
            return late
        if text.endswith("".join(self.earlier), start, stop):
            return stop - len(self.earlier.trailer)
        trailer = (self.last if is_last else self.earlier).trailer  # a call may end otherwise
        return start + len(text[start:stop].removesuffix(trailer).rstrip())


def shared_start(first: str, second: str) -> str:
    """In whole tags and words: `<think>` and `</think>` share nothing."""
    pairs = zip(_WORD.finditer(first), _WORD.finditer(second), strict=False)
    return "".join(one[0] for one, _ in takewhile(lambda pair: pair[0][0] == pair[1][0], pairs))


def _through_token(text: str, specials: re.Pattern[str], eos: str) -> str:
    """Several special tokens may close a turn, up to white space or the tokenizer's own end."""
    if not (run := re.search(rf"(?:{specials.pattern})(?:\S*?(?:{specials.pattern}))*", text)):
        return text.rstrip()
    return text[: run.start()] + ("".join(run[0].partition(eos)[:2]) if eos else run[0])
