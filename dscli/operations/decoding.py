"""The --tokenizer of `head` and `inspect`."""

from dataclasses import replace

from dscli import kernel
from dscli.kernel import Rows
from dscli.nodes.stream import Stream
from dscli.nodes.watch import with_first_rows
from dscli.reports.tokens import TokenReader, TokenText, as_text, no_tokens, paths_made_by
from dscli.runtime.extras import require_extra
from dscli.schema.paths import choose, nested_fields
from dscli.schema.types import INTEGERS, Type


def token_reader(name: str, schema: Type) -> TokenReader:
    require_extra("text", "--tokenizer", "tokenizers")
    from dscli.operations.tokenize.loading import load_tokenizer

    tokenizer = load_tokenizer(name, parse_special_tokens=True)
    special = set(map(tokenizer.id_of, tokenizer.special_tokens))
    own = paths_made_by(schema, tokenizer.digest, name)
    return TokenReader(tokenizer.decode, tokenizer.largest_id, special, own)


def decoded(stream: Stream, tokenizer: str) -> Stream:
    """Each list of tokens becomes text, which takes in its labels, positions and masks."""
    values = stream.with_json_opened().values()
    reader, merge = token_reader(tokenizer, values.schema), kernel.merge_records(["", ""])

    def require_tokens(first: Rows) -> None:
        if not any(reader.texts(first[at : at + 1])[0] for at in range(len(first))):
            raise no_tokens()

    def shown(row: Rows, texts: list[TokenText]) -> Rows:
        rest = kernel.drop_fields([path for text in texts for path in text.sources])(row)
        made = kernel.from_python([{text.path: _plain(text) for text in texts}], row)
        return merge(kernel.bundle_across([rest, made])) if texts else row

    def step(rows: Rows) -> Rows:
        records = enumerate(reader.texts(rows))
        return rows and kernel.join_rows([shown(rows[at : at + 1], each) for at, each in records])

    record = values.schema.as_record()
    lists = [
        path
        for path, field in nested_fields(record)
        if field.kind == "list"
        and field.element.kind in (*INTEGERS, "bool")
        and not field.element.logical
    ]
    schema = choose(record, lists, keep=False).map(_opened).with_hints(padding=None)
    return with_first_rows(values, require_tokens).map(step, schema=schema)


def _opened(node: Type) -> Type:
    return replace(node, open=True) if node.kind == "struct" else node


def _plain(text: TokenText) -> str | list[str]:
    passages = list(map(as_text, text.passages))
    return passages[0] if text.is_single else passages
