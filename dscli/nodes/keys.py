"""Puts a key before each row: bytes that are equal when the values are, and sort as they do."""

from collections.abc import Sequence
from functools import partial

from dscli import kernel
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.stream import Stream


def key_adder(
    stream: Stream,
    paths: Sequence[str] = (),
    *,
    reverse: bool = False,
    before: kernel.Converter = kernel.IDENTITY,
) -> kernel.Converter:
    """Puts the key of the fields at `paths`, or of the whole record, before each untouched row."""
    key = stream.codec.decoder(paths).then(before).then(kernel.record_key(paths, reverse))
    return kernel.with_key(key)


def keyed(
    stream: Stream, paths: Sequence[str], before: kernel.Converter = kernel.IDENTITY
) -> Stream:
    """For a stage that brings equal keys together, missing ones too."""
    return unambiguous(stream.map(key_adder(stream, paths, before=before)), paths)


def whole_key(
    paths: Sequence[str], unwrap_lists: bool = False, skip_nulls: bool = False
) -> kernel.Converter:
    """From a value to a key that equals nothing if a field of it is missing or NaN.

    Without `paths`, it is the record's own, in which null and NaN are values like any other.
    """
    key = partial(kernel.record_key, unwrap_lists=unwrap_lists, skip_nulls=skip_nulls)
    return kernel.complete_key([key([path]) for path in paths]) if paths else key()
