"""`tokenize`: text becomes token ids."""

from dataclasses import dataclass, replace
from typing import Annotated

from dscli import kernel
from dscli.batch.steps import apply_steps
from dscli.kernel import Rows
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream
from dscli.nodes.watch import watched
from dscli.operations.base import Operation, Scope
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.options import option
from dscli.schema.editing import renamed_type, with_field
from dscli.schema.features import with_tokenizer
from dscli.schema.paths import type_at
from dscli.schema.types import INTEGERS, TEXT, Type, list_of


@dataclass(frozen=True)
class Tokenize(Operation):
    """Replaces text with its token ids, by a tokenizer of the Hugging Face library.

    Nothing is cut or padded, whatever the tokenizer's file says. It needs the extra `text`.

    Example:
        dscli tokenize docs/ --tokenizer openai-community/gpt2 --eos '<|endoftext|>'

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

    scope = Scope.ONE_TO_ONE
    is_costly = True

    @property
    def made(self) -> tuple[str, ...]:
        return (self.into,)

    def identity(self) -> "Tokenize":
        from dscli.operations.tokenize.loading import content_digest

        return replace(self, tokenizer=content_digest(self.tokenizer), split_special_tokens=False)

    def side_files(self) -> tuple[str, ...]:
        from dscli.operations.tokenize.loading import located

        return (located(self.tokenizer),)

    def with_side_file(self, path: str) -> "Tokenize":
        return replace(self, tokenizer=path)

    def build(self, stream: Stream) -> Stream:
        self._require_sound(stream.schema)
        require_extra("text", "tokenize", "tokenizers")
        from dscli.operations.tokenize.encoder import Encoder
        from dscli.operations.tokenize.loading import load_tokenizer
        from dscli.operations.tokenize.rendered import RenderedGuard

        tokenizer = load_tokenizer(self.tokenizer, self.parse_special_tokens)
        encode = Encoder(
            tokenizer, self.special_tokens, self.bos, self.eos, self.dtype, stream.settings.threads
        )
        to_text = kernel.text_to_tokenize(self.field, self.into)
        guard = None
        if tokenizer.markers and not (self.parse_special_tokens or self.split_special_tokens):
            decode = stream.codec.decoder([self.field]).then(to_text)
            guard = RenderedGuard(tokenizer.markers, decode, self.field)
            stream = watched(stream, guard.judged, only_checks=True)
        renames = {} if self.keep_text or self.into == self.field else {self.field: self.into}
        rename = kernel.rename_fields(renames) if renames else kernel.IDENTITY

        def tokenized(values: Rows) -> Rows:
            texts, fault = apply_steps([to_text], values)
            strings = kernel.to_python(texts)
            if guard and (chat := guard.first_chat(strings, texts)):
                texts, strings, fault = chat.sound, strings[: len(chat.sound)], chat
            ids, lengths = encode(strings, texts)
            sound = rename(values[: len(texts)])
            rows = kernel.set_arrays(sound, self.into, self.dtype, ids.data, lengths.data)
            if fault:
                fault.sound = rows
                raise fault
            return rows

        values = requiring_fields(stream, [self.field]).with_json_opened().values()
        schema = renamed_type(values.schema, renames) if renames else values.schema
        if schema.kind == "loose" and self.into != self.field:
            schema = schema.as_record()
        id = with_tokenizer(Type(self.dtype), tokenizer.digest)
        return values.map(tokenized, schema=with_field(schema, self.into, list_of(id)))

    def _require_sound(self, schema: Type) -> None:
        if not self.field or not self.into:
            raise UsageError("a field's name is empty")
        if self.dtype not in INTEGERS:
            raise UsageError(f"--dtype is one of {', '.join(INTEGERS)}, not '{self.dtype}'")
        if self.parse_special_tokens and self.split_special_tokens:
            raise UsageError("give either --parse-special-tokens or --split-special-tokens")
        if self.keep_text and self.into == self.field:
            raise UsageError("with --keep-text, --into must differ from --field")
        text, taken = type_at(schema, self.field), type_at(schema, self.into)
        is_unknown = not text or text.kind in ("loose", "json") or str(text) == "null"
        if text and not is_unknown and (text.kind not in TEXT or text.logical):
            raise TypeConflictError(f"tokenize needs text, not {text}", field=self.field)
        if self.into != self.field and taken and taken.element.kind != "loose":
            cause = "the tokens would overwrite this field; name another with --into"
            raise TypeConflictError(cause, field=self.into)
