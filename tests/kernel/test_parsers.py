"""The kernel's parsers and printers against protobuf, json, repr and numpy."""

import json
import random
import struct

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from dscli import kernel
from dscli.formats.numpy.dtypes import array_codec
from dscli.kernel import Fault, rows_from_fixed, rows_from_list

from support import wire
from support.generate import mutated, random_json
from support.values import canonical, printed_sequence
from support.wire import SequenceExample


def printed(decoder, row):
    try:
        return decoder.then(kernel.print_json())(rows_from_list([row])).to_list()[0].decode()
    except Fault:
        return None


def unknown_field(rng):
    group = wire.tag(7, 3) + wire.tag(1, 0) + b"\x05" + wire.tag(7, 4)
    return rng.choice([b""] * 12 + [wire.tag(9, 0) + b"\x01", wire.delimited(40, b"x"), group])


def random_feature(rng):
    def numbers(draw, packed, unpacked):
        runs = [[draw() for _ in range(rng.randrange(4))] for _ in range(rng.randrange(3))]
        return [rng.choice([packed, unpacked])(*run) for run in runs]

    def one_kind():
        kind = rng.randint(1, 3)
        if kind == 1:
            parts = [wire.delimited(1, rng.randbytes(rng.randrange(4))) for _ in range(2)]
        elif kind == 2:
            parts = numbers(lambda: rng.gauss(0, 1e3), wire.packed_floats, wire.unpacked_floats)
        else:
            parts = numbers(
                lambda: rng.getrandbits(rng.randint(1, 64)), wire.packed_ints, wire.unpacked_ints
            )
        return wire.delimited(kind, unknown_field(rng), *parts)

    return unknown_field(rng) + b"".join(one_kind() for _ in range(rng.choice([0, 1, 1, 1, 2])))


def random_payload(rng):
    """Every liberty that the wire format allows."""

    def entry(value):
        parts = [
            wire.delimited(1, rng.choice(["a", "b", "é", ""]).encode()),
            wire.delimited(2, value),
        ]
        return wire.delimited(1, *rng.sample(parts, rng.choice([1, 2, 2, 2])))

    def part():
        if rng.random() < 0.7:
            return wire.delimited(
                1, *(entry(random_feature(rng)) for _ in range(rng.randint(1, 3)))
            )
        steps = (wire.delimited(1, random_feature(rng)) for _ in range(rng.randrange(3)))
        return wire.delimited(2, entry(b"".join(steps)))

    return b"".join(part() + unknown_field(rng) for _ in range(rng.randint(1, 3)))


def parse_officially(payload):
    try:
        return SequenceExample.FromString(payload)
    except DecodeError:
        return None


def has_unknown_fields(message):
    size = message.ByteSize()
    message.DiscardUnknownFields()
    return message.ByteSize() != size


def test_examples_parse_as_protobuf_parses_them():
    rng = random.Random(1)
    for _ in range(3000):
        payload = random_payload(rng)
        expected = printed_sequence(parse_officially(payload))
        assert canonical(json.loads(printed(kernel.decode_sequence(), payload))) == canonical(
            expected
        )
        as_example = printed(kernel.decode_loose_example(), payload)
        if expected["feature_lists"]:
            assert as_example is None
        else:
            assert canonical(json.loads(as_example)) == canonical(expected["context"])


@pytest.mark.slow
def test_mutated_examples_are_judged_as_protobuf_judges_them():
    rng = random.Random(2)
    rejected = compared = 0
    for _ in range(10_000):
        payload = mutated(rng, random_payload(rng))
        ours, theirs = printed(kernel.decode_sequence(), payload), parse_officially(payload)
        if theirs is None:
            assert ours is None, payload.hex()
            rejected += 1
        # protobuf's own back ends disagree about unknown fields inside a map entry.
        elif not has_unknown_fields(theirs):
            assert ours is not None, payload.hex()
            assert canonical(json.loads(ours)) == canonical(printed_sequence(theirs)), payload.hex()
            compared += 1
    assert rejected > 3000 and compared > 200


def python_json(text):
    """None where Python refuses the text, or makes a string that has no UTF-8 form."""

    def members(pairs):
        json.dumps(pairs, ensure_ascii=False).encode()
        return dict(pairs)

    try:
        value = json.loads(text.decode(), object_pairs_hook=members)
        json.dumps(value, ensure_ascii=False).encode()
    except ValueError:
        return None
    return canonical(value)


def test_json_parses_as_python_parses_it():
    rng = random.Random(3)
    accepted = 0
    for _ in range(10_000):
        layout = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, 1])}
        text = json.dumps(random_json(rng, binary=False), **layout).encode()
        if rng.random() < 0.7:
            text = mutated(rng, text, b'{}[]",:\\.-+eEu0129d \n')
        ours = printed(kernel.parse_json(), text)
        assert (ours and canonical(json.loads(ours))) == python_json(text), text
        accepted += ours is not None
    assert 3000 < accepted < 9000


def test_json_numbers_have_the_value_that_python_gives_them():
    from dscli.kernel import to_python

    rng = random.Random(4)
    texts = [
        f"{rng.choice(['', '-'])}{rng.randrange(10 ** rng.randint(1, 12))}."
        f"{rng.randrange(10 ** rng.randint(1, 12))}"
        f"e{rng.randint(-1, 1) * rng.randrange(rng.choice([9, 290]))}"
        for _ in range(20_000)
    ]
    values = to_python(kernel.parse_json()(rows_from_list([text.encode() for text in texts])))
    assert values == list(map(float, texts))


def print_all(array):
    rows = rows_from_fixed(array.tobytes(), array.itemsize, len(array), 0, 0, 0)
    printer = array_codec(array.dtype, ()).decoder().then(kernel.print_json())
    return [text.decode() for text in printer(rows).to_list()]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_print_with_the_shortest_digits_of_their_width(dtype):
    rng, info = np.random.default_rng(5), np.finfo(dtype)
    if dtype == "float16":
        array = np.arange(2**16, dtype="uint16").view(dtype)
    else:
        powers = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp))
        usual = rng.integers(-(10**6), 10**6, 20_000) * 10.0 ** rng.integers(-12, 14, 20_000)
        patterns = np.frombuffer(rng.bytes(20_000 * info.bits // 8), dtype)
        array = np.concatenate([patterns, powers.astype(dtype), usual.astype(dtype)])
    expected = [
        json.dumps(float(np.format_float_scientific(number, unique=True))) for number in array
    ]
    assert print_all(array) == expected


def test_integers_print_at_every_length():
    edges = [10**power + step for power in range(20) for step in (-1, 0, 1)]
    unsigned = [*edges, 2**64 - 1]
    signed = [-number for number in edges if number < 2**63] + [-(2**63)]
    assert print_all(np.array(unsigned, "uint64")) == list(map(str, unsigned))
    assert print_all(np.array(signed, "int64")) == list(map(str, signed))


def test_a_decimal_fits_float32_only_if_it_prints_back():
    from dscli.schema.nodes import conformer
    from dscli.schema.types import Type

    rng = random.Random(6)
    as_float32 = kernel.parse_json().then(conformer(Type("float32")))
    for _ in range(20_000):
        text = f"{rng.randrange(10 ** rng.randint(5, 10))}e{rng.randint(-20, 12)}"
        if rng.random() < 0.5:
            text = str(np.float32(text))
        number = float(text)
        (narrow,) = struct.unpack("f", struct.pack("f", number))
        fits = number == narrow < 2**16 or number == float(str(np.float32(narrow)))
        assert (printed(as_float32, text.encode()) is not None) == fits, text
