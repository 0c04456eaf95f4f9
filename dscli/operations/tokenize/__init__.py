"""`tokenize`: text, chats, or prompts with their completions become token ids."""

import dataclasses
import datetime
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.tokenize.chat.files import ChatFiles, read_chat_files
from dscli.operations.tokenize.locating import content_digest, located
from dscli.operations.tokenize.records import TAKEN, Destination, Encode
from dscli.operations.tokenize.rendered import FOR_CHATS, advise_on_field, texts_of
from dscli.runtime.errors import TypeConflictError, UsageError, suggestion
from dscli.runtime.extras import require_extra
from dscli.runtime.options import option, parse_literal_pairs
from dscli.schema.paths import type_at
from dscli.schema.types import INTEGERS, TEXT, Type

_LABELS = ("assistant", "last", "all")
_CLOCK = "strftime_now"


@dataclass(frozen=True)
class Tokenize(Operation):
    """Replaces text with its token ids, by a Hugging Face tokenizer.

    Nothing is cut or padded, whatever the tokenizer's file says. It needs the extra `text`.
    With --chat or --completion it adds `labels`: the token where the model is to learn, else -100.

    Example:
        dscli tokenize docs/ --tokenizer openai-community/gpt2 --eos '<|endoftext|>'
        dscli tokenize chats.jsonl --chat messages --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct

    Memory: streams.
    """

    tokenizer: Annotated[
        str,
        option(
            "--tokenizer NAME", "A tokenizer.json, its folder, or a name on the Hugging Face Hub."
        ),
    ]
    field: Annotated[str, option("--field F", "The text. Default: text.")] = "text"
    into: Annotated[str, option("--into F", "The field for the ids. Default: tokens.")] = "tokens"
    keep_text: Annotated[bool, option("--keep-text", "Keep the text beside the ids.")] = False
    special_tokens: Annotated[
        bool,
        option(
            "--no-special-tokens",
            "Leave out those that the tokenizer adds, such as [CLS].",
            parse=lambda flag, on: not on,
        ),
    ] = True
    bos: Annotated[str | None, option("--bos TOKEN", "A token or an id to put first, once.")] = None
    eos: Annotated[str | None, option("--eos TOKEN", "A token or an id to put last, once.")] = None
    dtype: Annotated[
        str, option("--dtype T", "Of the ids. uint16 suits token files. Default: int32.")
    ] = "int32"
    parse_special_tokens: Annotated[
        bool,
        option("--parse-special-tokens", "Let text that spells a special token become that token."),
    ] = False
    split_special_tokens: Annotated[
        bool,
        option("--split-special-tokens", "Keep such text as text, even if it looks like chats."),
    ] = False
    chat: Annotated[
        str | None, option("--chat F", "A list of messages, for the tokenizer's chat template.")
    ] = None
    completion: Annotated[
        str | None, option("--completion F", "Text that follows --field. Only it is labelled.")
    ] = None
    labels: Annotated[
        str | None,
        option("--labels WHICH", "assistant for its turns, last, or all. Default: assistant."),
    ] = None
    template: Annotated[
        str | None,
        option("--template FILE", "Another chat template, or the name of one of the tokenizer's."),
    ] = None
    template_args: Annotated[
        Mapping[str, Any] | None,
        option(
            "--template-arg NAME=VALUE",
            "A variable of the template, as JSON or text, such as enable_thinking=false.",
            parse=parse_literal_pairs,
            repeats=True,
        ),
    ] = None
    date: Annotated[
        str | None, option("--date YYYY-MM-DD", "For a template that writes today's date.")
    ] = None
    skip_bad: Annotated[
        bool,
        option("--skip-bad", "Leave out records that cannot be tokenized, and count them."),
    ] = False
    today: datetime.date = dataclasses.field(default_factory=datetime.date.today, compare=False)
    """Read once, so that all processes of a run agree."""
    carried: ChatFiles | None = dataclasses.field(default=None, compare=False, repr=False)
    """In a copy for another process, which may not see the files."""

    is_costly = True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "carried": self._chat_files() if self.chat else None}

    @property
    def scope(self) -> Scope:
        return Scope.PER_RECORD if self.skip_bad else Scope.ONE_TO_ONE

    @property
    def made(self) -> tuple[str, ...]:
        """The ids, and any labels."""
        if self.chat is None and self.completion is None:
            return (self.into,)
        return self.into, "labels" if self.into == "tokens" else f"{self.into}_labels"

    @property
    def _inputs(self) -> tuple[str, ...]:
        if self.chat is not None:
            return (self.chat,)
        return (self.field,) if self.completion is None else (self.field, self.completion)

    def identity(self) -> "Tokenize":
        same = replace(self, tokenizer=content_digest(self.tokenizer), split_special_tokens=False)
        if self.chat is None:
            return same
        files = self._chat_files()
        digest = hashlib.sha256(json.dumps(files.contents(), sort_keys=True).encode()).hexdigest()
        day = self._day().isoformat() if files.mentions(_CLOCK) else None
        return replace(same, template=digest, date=day, carried=files)

    def side_files(self) -> tuple[str, ...]:
        return (located(self.tokenizer),)

    def with_side_file(self, path: str) -> "Tokenize":
        return replace(self, tokenizer=path)

    def build(self, stream: Stream) -> Stream:
        self._require_sound_options()
        self._require_sound_types(stream.schema)
        require_extra("text", "tokenize", "tokenizers", *(["jinja2"] if self.chat else []))

        stream, encode, digest = self._for_chats(stream) if self.chat else self._for_texts(stream)
        advise = suggestion if self.chat else advise_on_field
        values = requiring_fields(stream, self._inputs, advise=advise).with_json_opened().values()
        kept = self._inputs if self.keep_text else ()
        destination = Destination(self._inputs, kept, self.made, self.dtype)
        return destination.stream(values, encode, digest, self.skip_bad)

    def _for_texts(self, stream: Stream) -> tuple[Stream, Encode, str]:
        from dscli.operations.tokenize.encoder import Encoder
        from dscli.operations.tokenize.loading import load_tokenizer
        from dscli.operations.tokenize.pairs import PairEncoder

        tokenizer = load_tokenizer(self.tokenizer, self.parse_special_tokens)
        threads, digest = stream.settings.threads, tokenizer.digest
        encoder = Encoder(tokenizer, self.special_tokens, self.bos, self.eos, self.dtype, threads)
        is_decided = self.parse_special_tokens or self.split_special_tokens
        markers = () if is_decided else tokenizer.markers
        stream, texts = texts_of(stream, self.field, markers)
        if self.completion is None:
            return stream, lambda values: [encoder(texts(values), values, self.field)], digest
        stream, completions = texts_of(stream, self.completion, markers)
        pairs = PairEncoder(tokenizer, encoder, self.completion, self.labels == "all", threads)
        return stream, lambda values: pairs(texts(values), completions(values), values), digest

    def _for_chats(self, stream: Stream) -> tuple[Stream, Encode, str]:
        from dscli.operations.tokenize.chat.encoder import ChatEncoder, compile_templates
        from dscli.operations.tokenize.encoder import require_fit

        path, files, day = located(self.tokenizer), self._chat_files(), self._day()
        if self.date is not None and not files.mentions(_CLOCK):
            raise UsageError("--date is for a template that reads the clock, and this one does not")
        templates = compile_templates(files, self.template_args or {}, day)
        labels, escapes = self.labels or _LABELS[0], not self.parse_special_tokens
        chats = ChatEncoder(stream, self._inputs[0], path, files, templates, labels, escapes)
        require_fit(chats.tokenizer.largest_id, self.dtype)
        if self.date is None and files.mentions(_CLOCK):
            stream.settings.warn(
                f"the chat template writes today's date; --date {day} makes this run repeatable"
            )
        return stream, chats, chats.tokenizer.digest

    def _chat_files(self) -> ChatFiles:
        return self.carried or read_chat_files(self.tokenizer, self.template)

    def _day(self) -> datetime.date:
        try:
            return self.today if self.date is None else datetime.date.fromisoformat(self.date)
        except ValueError:
            raise UsageError(f"--date is written YYYY-MM-DD, not '{self.date}'") from None

    def _require_sound_options(self) -> None:
        if not all((*self._inputs, self.into)):
            raise UsageError("a field's name is empty")
        if self.dtype not in INTEGERS:
            raise UsageError(f"--dtype is one of {', '.join(INTEGERS)}, not '{self.dtype}'")
        if self.parse_special_tokens and self.split_special_tokens:
            raise UsageError("give either --parse-special-tokens or --split-special-tokens")
        if self.keep_text and set(self.made) & set(self._inputs):
            raise UsageError("with --keep-text, --into must differ from --field")
        if self.completion == self.field and self.chat is None:
            raise UsageError("--completion must differ from --field")
        if self.labels not in (None, *_LABELS):
            raise UsageError(f"--labels is assistant, last or all, not '{self.labels}'")
        if self.labels and len(self.made) == 1:
            raise UsageError("--labels is for --chat or --completion")
        for_chats = {
            "--template": self.template,
            "--template-arg": self.template_args,
            "--date": self.date,
        }
        for_texts = {
            "--field": None if self.field == "text" else self.field,
            "--completion": self.completion,
            "--bos": self.bos,
            "--eos": self.eos,
            "--no-special-tokens": None if self.special_tokens else True,
        }
        for flag, value in (for_texts if self.chat else for_chats).items():
            if value is not None and self.chat:
                raise UsageError(f"{flag} is not for --chat, whose template makes the whole text")
            if value is not None:
                raise UsageError(f"{flag} is for --chat")

    def _require_sound_types(self, schema: Type) -> None:
        for name in self._inputs:
            found = type_at(schema, name)
            if not found or found.kind in ("loose", "json") or str(found) == "null":
                continue
            is_text = found.kind in TEXT and not found.logical
            if self.chat and not is_text and found.kind != "list":
                raise TypeConflictError(f"--chat needs a list of messages, not {found}", field=name)
            if not self.chat and not is_text:
                advice = FOR_CHATS if found.element.kind in ("struct", "json") else ""
                raise TypeConflictError(f"tokenize needs text, not {found}{advice}", field=name)
        for name in self.made:
            taken = type_at(schema, name)
            if name not in self._inputs and taken and taken.element.kind != "loose":
                raise TypeConflictError(TAKEN, field=name)
