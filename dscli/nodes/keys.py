"""Puts a key before each row: bytes that are equal when the values are, and sort as they do."""

from collections.abc import Sequence
from functools import partial

from dscli import kernel
from dscli.batch.keyed import keying
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.stream import Paths, Stream


def with_keys(stream: Stream, key: kernel.Converter, paths: Sequence[str]) -> Stream:
    """`key` takes a value, and reads the fields at `paths`, or else the whole record."""
    add_keys = kernel.with_key(stream.codec.decoder(paths).then(key))
    return stream.map(keying(add_keys, paths), Paths(paths or None, passes_on=True))


def keyed(
    stream: Stream,
    paths: Sequence[str],
    before: kernel.Converter = kernel.IDENTITY,
    reverse: bool = False,
) -> Stream:
    """For a stage that brings equal keys together, missing ones too."""
    key = before.then(kernel.record_key(paths, reverse))
    return unambiguous(with_keys(stream, key, paths), paths, reverse=reverse)


def whole_key(
    paths: Sequence[str], unwrap_lists: bool = False, skip_nulls: bool = False
) -> kernel.Converter:
    """From a value to a key that equals nothing if a field of it is missing or NaN.

    Without `paths`, it is the record's own, in which null and NaN are values like any other.
    """
    key = partial(kernel.record_key, unwrap_lists=unwrap_lists, skip_nulls=skip_nulls)
    return kernel.complete_key([key([path]) for path in paths]) if paths else key()
