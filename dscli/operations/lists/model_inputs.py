"""`pack --for transformers`: rows that a model takes as they are."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from dscli import kernel
from dscli.nodes.stream import Stream
from dscli.runtime.errors import UsageError
from dscli.schema.features import tokenizer_of, with_tokenizer
from dscli.schema.types import Type, list_of, struct

_ID = Type("int64")


def require_fit_for_trainer(
    trainer: str, paths: Sequence[str], segments: bool, pad_values: Mapping[str | None, object]
) -> None:
    if trainer != "transformers":
        raise UsageError(f"--for takes transformers, not '{trainer}'")
    if len(paths) > 2 or "special_tokens_mask" in paths:
        raise UsageError("with --for, --field names the tokens, and then labels or a loss mask")
    if not segments:
        raise UsageError("--for needs the positions, so it cannot go with --no-segments")
    for path, value in pad_values.items():
        if path in paths[1:]:
            raise UsageError(f"--for pads labels with -100, so --pad-value cannot name '{path}'")
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not 0 <= int(value) < 2**63
        ):
            raise UsageError(f"with --for, --pad-value is a token's id, not {value!r}")


def for_transformers(packed: Stream, paths: Sequence[str]) -> Stream:
    """`paths` are those of the tokens, and perhaps of labels or a mask."""
    tokens = packed.schema.fields[paths[0]]
    ids = list_of(with_tokenizer(_ID, tokenizer_of(tokens)), tokens.length)
    schema = struct({"input_ids": ids, "labels": ids, "position_ids": list_of(_ID, tokens.length)})
    has_mask = len(paths) == 2 and kernel.names_a_mask(paths[1])
    return packed.map(kernel.for_transformers(has_mask), schema=schema)
