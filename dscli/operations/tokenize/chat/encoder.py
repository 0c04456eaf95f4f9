"""A batch of chats becomes ids and labels."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import jinja2
from numpy.typing import NDArray

from dscli import kernel
from dscli.batch.field_values import field_reader
from dscli.kernel import Fault, Rows
from dscli.nodes.stream import Stream
from dscli.operations.tokenize.chat.files import DEFAULT, TOOL_USE, ChatFiles, Source
from dscli.operations.tokenize.chat.messages import (
    BadChat,
    BadTemplate,
    messages_in,
    tools_in,
    with_strings,
    without_added_nulls,
)
from dscli.operations.tokenize.chat.rendering import ESCAPE, ChatText, Renderer
from dscli.operations.tokenize.chat.sandbox import GIVEN, Template
from dscli.operations.tokenize.encoder import Ids, encode_each, joined, unfit
from dscli.operations.tokenize.labels import Labeler, any_of, labels_of
from dscli.operations.tokenize.loading import Tokenizer, load_tokenizer
from dscli.runtime.errors import DataError, TypeConflictError, UsageError
from dscli.runtime.origins import explain
from dscli.schema.paths import type_at
from dscli.schema.types import LOOSE, Type

_TOOLS = "tools"
_CONFLICT = TypeConflictError.exit_code


def compile_templates(
    files: ChatFiles, arguments: Mapping[str, Any], today: date
) -> dict[str, Template]:
    variables = {**(files.named_tokens or {}), **arguments}
    templates = {name: _compiled(each, variables, today) for name, each in files.templates.items()}
    names = set[str]().union(*(each.names for each in templates.values()))
    for name in arguments:
        if name in GIVEN:
            raise UsageError(f"--template-arg cannot set {name}")
        if name not in names:
            raise UsageError(f"--template-arg: the template has no variable '{name}'")
    unknown = sorted(names.intersection(("bos_token", "eos_token")) - variables.keys())
    if unknown and files.named_tokens is None:
        raise UsageError(
            f"the template writes {unknown[0]}, and no tokenizer_config.json beside the tokenizer "
            f"says which that is; give --template-arg '{unknown[0]}=TOKEN'"
        )
    return templates


def _compiled(source: Source, variables: Mapping[str, Any], today: date) -> Template:
    try:
        return Template(source.text, variables, today)
    except jinja2.TemplateSyntaxError as error:
        cause = f"the chat template is not sound, at its line {error.lineno}: {error.message}"
    except (RecursionError, SyntaxError):
        cause = "the chat template is nested too deeply"
    raise DataError(cause, file=source.file)


class ChatEncoder:
    def __init__(
        self,
        stream: Stream,
        field: str,
        tokenizer: str,
        files: ChatFiles,
        templates: Mapping[str, Template],
        labels: str,
        escapes: bool,
    ) -> None:
        self._load = partial(load_tokenizer, tokenizer, True, files.added_tokens)
        self.tokenizer = self._load()
        self._field, self._labels_all, self._escapes = field, labels == "all", escapes
        self._threads = stream.settings.threads
        self._labeler = Labeler(self.tokenizer, self._threads)
        self._specials = any_of([t for t in self.tokenizer.special_tokens if len(t.strip()) > 1])
        renderers = {
            name: Renderer(each, labels, self._specials, escapes, stream.settings.warn)
            for name, each in templates.items()
        }
        self._without_tools = renderers[DEFAULT]
        self._with_tools = renderers.get(TOOL_USE, renderers[DEFAULT])
        self._read_chats, self._read_tools = (_reader(stream.schema, f) for f in (field, _TOOLS))

    def __call__(self, values: Rows) -> list[Ids]:
        chats, fault = self._rendered(values), partial(unfit, values, self._field)
        texts = ["" if chat.is_escaped else chat.text for chat in chats]
        arrays = encode_each(self.tokenizer, texts, self._threads, fault)
        apart = [at for at, chat in enumerate(chats) if self._spells_a_token(chat, arrays[at])]
        spans = [chat.spans for chat in chats]
        for at in apart:
            spans[at] = []
        runs = self._labeler(texts, arrays, spans, fault)
        if apart:
            made = self._encoded_apart(
                [chats[at] for at in apart], lambda at, why: fault(apart[at], why)
            )
            for at, (ids, found) in zip(apart, made, strict=True):
                arrays[at], runs[at] = ids, found
        if self._labels_all:
            runs = [[(0, len(ids))] for ids in arrays]
        for at, found in enumerate(runs):
            if not any(start < stop for start, stop in found):
                raise fault(at, "no token is labelled, as the answer gives none", _CONFLICT)
        return [joined(arrays), joined(list(map(labels_of, arrays, runs)))]

    def _rendered(self, values: Rows) -> list[ChatText]:
        chats: list[ChatText] = []
        for stored, tools in zip(self._read_chats(values), self._read_tools(values), strict=True):
            try:
                field = _TOOLS
                tools = tools if tools is None else with_strings(tools_in(tools), str)
                field = self._field
                render = self._without_tools if tools is None else self._with_tools
                chats.append(render(messages_in(stored), tools))
            except (BadChat, RecursionError) as error:
                cause = str(error) if isinstance(error, BadChat) else "it is nested too deeply"
                fault = unfit(values, field, len(chats), cause, _CONFLICT)
                raise (explain(fault) if isinstance(error, BadTemplate) else fault) from None
        return chats

    def _spells_a_token(self, chat: ChatText, ids: NDArray[Any]) -> bool:
        """A normalizer may make a special token of other characters, such as full-width ones."""
        if chat.is_escaped or not self._escapes:
            return chat.is_escaped
        return len(self._labeler.markers_in(ids)) > len(self._labeler.markers.findall(chat.text))

    @cached_property
    def _renamed(self) -> tuple[Tokenizer, Labeler, dict[str, str]]:
        tokenizer = self._load(renames=True)
        names = zip(self.tokenizer.special_tokens, tokenizer.special_tokens, strict=True)
        return tokenizer, Labeler(tokenizer, self._threads), dict(names)

    def _encoded_apart(
        self, chats: list[ChatText], fault: Callable[[int, str], Fault]
    ) -> list[tuple[NDArray[Any], list[tuple[int, int]]]]:
        """By a tokenizer whose special tokens have secret names, which only the template's get."""
        tokenizer, labeler, names = self._renamed
        texts, spans = [], []
        for text, own, _ in chats:
            cuts = [0, *(end for span in own for end in span), len(text)]
            pieces = [
                self._specials.sub(lambda match: names[match[0]], text[start:stop]).replace(
                    ESCAPE, ""
                )
                for start, stop in pairwise(cuts)
            ]
            ends = list(accumulate(map(len, pieces)))
            texts.append("".join(pieces))
            spans.append(list(zip(ends[::2], ends[1::2], strict=False)))
        arrays = encode_each(tokenizer, texts, self._threads, fault)
        return list(zip(arrays, labeler(texts, arrays, spans, fault), strict=True))


def _reader(schema: Type, path: str) -> Callable[[Rows], list[Any]]:
    read, stored = field_reader(path), type_at(schema, path) or LOOSE
    if sum(node.kind == "struct" for node in stored.walk()) < 1 + (path != _TOOLS):
        return lambda values: kernel.to_python(read(values))  # a message's own nulls always go
    return lambda values: [without_added_nulls(v, stored) for v in kernel.to_python(read(values))]
