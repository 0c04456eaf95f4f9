"""Inputs that the fuzzer (tests/fuzz) found."""

import pytest

from dscli import kernel
from dscli.kernel import Fault, rows_from_list


def test_a_packed_object_may_not_repeat_a_key():
    """It passed for an object with all its fields, and the encoders read past it."""
    (sound,) = kernel.parse_json()(rows_from_list([b'{"a":{"a":59,"b":true}}'])).to_list()
    assert kernel.validate_values()(rows_from_list([sound])).to_list() == [sound]
    with pytest.raises(Fault, match="not a valid dscli value"):
        kernel.validate_values()(rows_from_list([sound.replace(b"b", b"a")]))


def test_a_byte_order_mark_before_an_array_may_be_cut_by_a_buffer():
    scanner = kernel.JsonScanner(0, 1000, in_array=True)
    found = [row for byte in b"\xef\xbb\xbf[1,2]" for row in scanner.feed(bytes([byte])).to_list()]
    assert found == [b"1", b"2"]


@pytest.mark.parametrize("step", [1, 100])
def test_lines_count_alike_when_a_buffer_cuts_a_mark_between_cr_and_lf(step):
    scanner, text = kernel.JsonScanner(0, 1000, in_array=False), b"{}\r\xef\xbb\xbf\n{}"
    for at in range(0, len(text), step):
        scanner.feed(text[at : at + step])
    assert scanner.line == 3


@pytest.mark.parametrize("step", [1, 100])
def test_salvage_drops_as_much_when_a_buffer_cuts_a_mark_after_a_bracket(step):
    salvager, text = kernel.Salvager(0, 1000, lines=True), b'[\xef\xbb\xbf\n  "a"\n]\n{}\n'
    fed = [salvager.feed(text[at : at + step]) for at in range(0, len(text), step)]
    fed.append(salvager.feed(b"", last=True))
    assert [row for rows, _ in fed for row in rows.to_list()] == [b"{}"]
    assert [(start, stop) for _, gaps in fed for _, start, stop, _ in gaps] == [(0, 13)]


def test_the_largest_integer_rounds_to_a_float_beyond_it(inline):
    inline.jsonl("a.jsonl", [{"x": 1}])
    (record,) = inline("select a.jsonl --set", "x=(2**126 - x + 2**126) / 3").records
    assert record == {"x": (2**127 - 1) / 3}
