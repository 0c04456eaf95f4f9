"""Each shortcut for usual records gives what the general way gives: bytes, or the same fault."""

import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from dscli import kernel
from dscli.batch.python_values import packed, records_in, stacked_runs
from dscli.expressions import Program, compile_expression
from dscli.formats.tfrecord.placement import example_node
from dscli.kernel import IDENTITY, Fault, rows_from_list
from dscli.schema.nodes import conformer
from dscli.schema.types import Type, list_of, struct

from support import wire
from support.generate import FLOATS, INTEGERS, mutated, random_json
from support.stored_forms import exact

PUNCTUATION = b'{}[]",: \\\n0.e'


def last_of(convert, rows):
    """What becomes of the last row. The ones before it teach the converter their pattern."""
    try:
        return convert(rows).to_list()[-1]
    except Fault as fault:
        assert len(fault.sound) == len(rows) - 1
        return fault.code, fault.message, fault.field


def random_number(rng, kind):
    if kind == "int64":
        return rng.getrandbits(rng.choice([3, 7, 8, 14, 24, 25, 29, 54, 63])) * rng.choice(
            [1, 1, -1]
        )
    if kind == "float32":
        return rng.choice([rng.gauss(0, 1e3)] * 20 + [0.0, -0.0, float("nan"), float("inf")])
    return rng.randbytes(rng.choice([0, 1, 5, 118, 119, 120, 124, 200]))


def random_example(rng, kinds):
    def entry(key, kind):
        counts = [0, 1, 1, 1, 1, 1, 1, 2] if kind == "bytes" else [0, 1, 1, 1, 3, 30, 31, 70]
        values = [random_number(rng, kind) for _ in range(rng.choice(counts))]
        if kind == "bytes":
            feature = wire.delimited(1, *(wire.delimited(1, value) for value in values))
        else:
            number, pack = (2, wire.packed_floats) if kind == "float32" else (3, wire.packed_ints)
            feature = wire.delimited(number, pack(*values) if rng.random() < 0.95 else b"")
        return wire.delimited(1, wire.delimited(1, key.encode()), wire.delimited(2, feature))

    return wire.delimited(1, *(entry(*each) for each in kinds))


def random_kinds(rng):
    keys = rng.choices(["a", "b", "label", "é", "a/b", "image/encoded", "k" * 40, "k" * 130], k=3)
    return [(key, rng.choice(["int64", "float32", "bytes"])) for key in keys[: rng.randint(1, 3)]]


@pytest.mark.slow
def test_an_example_decodes_the_same_after_one_of_its_pattern():
    rng, faults = random.Random(1), 0
    for _ in range(6000):
        kinds = random_kinds(rng)
        decode = kernel.decode_loose_example(rng.choice([[], [], ["a"], ["label", "b"]]))
        first, payload = random_example(rng, kinds), random_example(rng, kinds)
        payload = mutated(rng, payload) if rng.random() < 0.5 else payload
        alone = last_of(decode, rows_from_list([payload]))
        assert last_of(decode, rows_from_list([first, payload])) == alone, payload.hex()
        faults += isinstance(alone, tuple)
    assert 500 < faults < 3000


def test_a_profile_of_features_is_that_of_plain_lists():
    def profile(values):
        observer = kernel.Observer()
        observer.observe(values, IDENTITY)
        return observer.report()["fields"]["x"]

    rng = random.Random(2)
    for _ in range(300):
        kind = rng.choice(["int64", "float32", "bytes"])
        payloads = [random_example(rng, [("x", kind)]) for _ in range(30)]
        loose = kernel.decode_loose_example()(rows_from_list(payloads))
        plain = conformer(struct({"x": list_of(Type(kind), -1)}), "adopt")(loose)
        fast, general = profile(loose), profile(plain)
        del fast["observations"]["feature"]
        if kind == "bytes":  # an empty feature tells its kind, and an empty list does not
            for each in fast, general:
                each["item"]["observations"] = each["item"]["observations"]["bytes"][0]
        assert fast == general


def spelt(rng, members):
    """An object, whose keys may repeat, be escaped, or have space around them."""
    comma, colon = rng.choice([(",", ":"), (",", ":"), (", ", ": "), (" ,", " : "), (",\n", ":")])

    def key(name):
        text = json.dumps(name, ensure_ascii=False)
        if name[-1:].isalpha() and rng.random() < 0.05:
            return f'{text[:-2]}\\u{ord(name[-1]):04x}"'
        return text.replace("/", "\\/") if rng.random() < 0.2 else text

    parts = (key(name) + colon + json.dumps(value) for name, value in members)
    return ("{" + comma.join(parts) + "}").encode()


NAMES = ["a", "label", "label/x", "labels", 'x"label', "a_rather_long_name", "k" * 50, "$b64", ""]


def random_members(rng, names):
    traps = [*NAMES, '"label":', {"label": 1}, [{"a": 2}], "\\", "{", 1, 2, "x" * 20]
    return [(name, rng.choice([random_json(rng, 2), rng.choice(traps)])) for name in names]


def scanned(text, lines_before):
    scanner = kernel.JsonScanner(0, 1 << 20, False)
    try:
        return scanner.feed(text, True).to_list()[lines_before:]
    except Fault as fault:
        return fault.message.partition(" on line")[0]


def test_json_parses_the_same_after_records_with_its_keys():
    rng, parse = random.Random(3), kernel.parse_json()
    for _ in range(6000):
        names, seed = rng.choices(NAMES, k=rng.randrange(5)), rng.randrange(3)
        variants = [names, names, names[:-1], [*names, rng.choice(NAMES)], names[::-1]]
        *earlier, text = (
            spelt(random.Random(seed * rng.randrange(2)), random_members(rng, rng.choice(variants)))
            for _ in range(3)
        )
        text = mutated(rng, text, PUNCTUATION) if rng.random() < 0.4 else text
        alone = last_of(parse, rows_from_list([text]))
        assert last_of(parse, rows_from_list([*earlier, text])) == alone, (earlier, text)
        assert scanned(b"\n".join([*earlier, text]), 2) == scanned(text, 0), (earlier, text)


def test_picked_fields_are_those_of_the_whole_record():
    rng, shorter = random.Random(4), 0
    paths = ["a", "label", "label/x", "a_rather_long_name", "k" * 50, "value", "$b64"]
    for _ in range(12_000):
        wanted = rng.sample(paths, rng.choice([1, 1, 2]))
        names = [*wanted, *rng.choices(NAMES, k=rng.randrange(4))]
        rows = rows_from_list([spelt(rng, random_members(rng, rng.sample(names, len(names))))])
        picked, whole = kernel.pick_json(wanted)(rows), kernel.parse_json()(rows)
        for step in kernel.keep_fields(wanted), kernel.record_key(wanted):
            assert last_of(step, picked) == last_of(step, whole), (wanted, rows.to_list())
        shorter += picked.nbytes < whole.nbytes
    assert shorter > 1000


def test_a_flat_record_encodes_as_it_would_once_conformed():
    def value_of(field):
        if rng.random() < 0.03:
            return random_json(rng, 2)
        if field.kind == "list":
            length = rng.choice([0, 1, 2, 31, 200]) if field.length < 0 else field.length
            return (
                [value_of(field.item) for _ in range(length)]
                if length < 3
                else [value_of(field.item)] * length
            )
        if field.kind == "float32":
            return rng.choice([0.5, 0.1, -3.25e-7, 0.91416687, 0.91416687, 0.123456789012, 7])
        return random_number(rng, "int64") if field.kind == "int64" else "é" * rng.randrange(70)

    def random_field():
        leaf = Type(rng.choice(["int64", "float32", "string", "bytes"]))
        return rng.choice([leaf, leaf, list_of(leaf, -1), list_of(leaf, rng.randrange(3))])

    rng, encoded = random.Random(5), 0
    for _ in range(600):
        fields = {
            key: random_field() for key in rng.sample(["a", "b", "k" * 130], rng.randint(1, 3))
        }
        if rng.random() < 0.3:
            fields = {key: replace(field, optional=True) for key, field in fields.items()}
        schema = struct(fields) if rng.random() < 0.9 else random_field()
        node = example_node(schema)
        general = conformer(schema, json_as_text=True).then(kernel.encode_example(node))
        fast, sound = kernel.encode_flat_example(node, general), []
        for _ in range(8):
            keys = [key for key in fields if rng.random() < 0.95]
            keys = keys[::-1] if rng.random() < 0.1 else keys
            record = value_of(schema) if schema.is_bare else {k: value_of(fields[k]) for k in keys}
            values = kernel.parse_json()(rows_from_list([json.dumps(record).encode()]))
            payload = last_of(general, values)
            assert last_of(fast, values) == payload, (schema, record)
            if isinstance(payload, bytes):
                sound.append(values)
                loose = kernel.decode_loose_example()(rows_from_list([payload]))
                for again in loose, conformer(schema)(values):
                    assert last_of(fast, again) == last_of(general, again), (schema, record)
        if sound:
            together = kernel.join_rows(sound)
            assert fast(together).to_list() == general(together).to_list()
        encoded += len(sound)
    assert encoded > 2000


def test_many_tied_keys_sort_stably_and_deduplicate():
    rng = random.Random(6)
    for _ in range(30):
        stem = "k" * rng.randrange(30)
        keys = [stem + "".join(rng.choices("ab", k=rng.randrange(12))) for _ in range(1500)]
        records = [{"key": key, "at": at} for at, key in enumerate(keys)]
        keyed = kernel.with_key(kernel.record_key(["key"]))(kernel.from_python(records))
        run = kernel.SortedRun([keyed], parts := rng.randint(1, 8))
        for part in range(parts):
            run.sort(part)
        in_order = kernel.strip_keys(run.take(1 << 30))
        assert kernel.to_python(in_order) == sorted(records, key=lambda each: each["key"])
        first = kernel.to_python(kernel.Deduplicator().keep_new(keyed))
        assert [each["at"] for each in first] == [keys.index(key) for key in dict.fromkeys(keys)]


def test_a_comparison_with_a_constant_keeps_the_rows_that_the_whole_term_would():
    def kept(text, rows):
        try:
            return Program(compile_expression(text).tree, 1 << 20).passing(rows, IDENTITY).to_list()
        except Fault as fault:
            return fault.code, fault.sound.to_list()

    rng, numbers = random.Random(7), [*INTEGERS, *FLOATS]
    for _ in range(1500):
        constant = rng.choice([each for each in numbers if math.isfinite(each)])
        test = f"x {rng.choice(['==', '!=', '<', '<=', '>', '>='])} {constant}"
        values = [rng.choice([constant, *rng.sample(numbers, 3)]) for _ in range(8)]
        texts = [json.dumps({"a": 1, "x": value}) for value in [*values, random_json(rng, 2)]]
        rows = kernel.parse_json()(rows_from_list([text.encode() for text in texts]))
        if rng.random() < 0.3:
            payloads = [
                wire.example({"x": rng.choice([[1], [0.1], [255], [1, 2]])}) for _ in values
            ]
            rows = kernel.decode_loose_example()(rows_from_list(payloads))
        assert kept(test, rows) == kept(f"not not ({test})", rows), (test, texts)


def test_a_json_number_fits_float32_exactly_when_it_prints_back():
    rng = np.random.default_rng(8)
    powers = np.float32(2.0) ** np.arange(-40, 70, dtype=np.float32)
    floats = rng.random(4000, np.float32) * np.float32(10.0) ** rng.integers(-12, 22, 4000)
    near = [powers, np.nextafter(powers, np.float32(0)), np.nextafter(powers, 2 * powers), floats]
    texts = []
    for number in np.concatenate(near).astype(np.float32).tolist():
        for places in range(6, 10):
            digits, exponent = f"{number:.{places}e}".replace(".", "").split("e")
            texts += [f"{int(digits) + off}e{int(exponent) - places}" for off in (-1, 0, 1)]
    values = kernel.parse_json()(rows_from_list([text.encode() for text in texts])).to_list()
    for text, value in zip(texts, values, strict=True):
        narrow = np.float32(float(text))
        is_written_out = float(text) == float(narrow) < 2**16
        assert value[9] == (is_written_out or float(text) == float(str(narrow))), text


def test_a_fraction_prints_its_shortest_digits():
    rng = np.random.default_rng(9)
    first, last = np.float32([2**-15, 2]).view(np.uint32)
    drawn = rng.integers(first, last, 50_000, dtype=np.uint32).view(np.float32)
    short = np.float32([n / 10**places for places in range(1, 8) for n in range(1, 1100)])
    floats = np.concatenate([drawn, -drawn[:99], short, np.nextafter(short, np.float32(0))])
    floats = floats[np.abs(floats) > 1e-4]
    rows = rows_from_list([wire.example({"x": floats.tolist()})])
    (line,) = kernel.decode_loose_example().then(kernel.print_json())(rows).to_list()
    assert line.decode()[6:-2].split(",") == [repr(float(str(each))) for each in floats]


def varints_in(data):
    """None if the last is cut short, or one has more than ten bytes."""
    numbers, number, size = [], 0, 0
    for byte in data:
        number, size = number | (byte & 127) << 7 * size, size + 1
        if size > 10:
            return None
        if byte < 128:
            numbers.append((number + 2**63) % 2**64 - 2**63)
            number = size = 0
    return None if size else numbers


def test_long_runs_of_varints_are_those_of_a_plain_loop():
    rng, decode, refused = random.Random(11), kernel.decode_loose_example(), 0
    for _ in range(4000):
        widths = rng.choice([[7], [7, 14, 21], [14, 21, 28], [21] * 40 + [29, 64]])
        numbers = [rng.getrandbits(rng.choice(widths)) for _ in range(rng.randint(1, 90))]
        data = bytearray(b"".join(map(wire.varint, numbers)))
        if rng.random() < 0.3:
            at = rng.randrange(len(data))
            data[at : at + 1] = rng.choice([b"\x80", b"\xff"]) * rng.choice([1, 3, 4, 9, 10])
        feature = wire.delimited(2, wire.delimited(3, wire.delimited(1, bytes(data))))
        payload = wire.delimited(1, wire.delimited(1, wire.delimited(1, b"x"), feature))
        wanted = varints_in(data)
        try:  # the second is read by the pattern of the first
            found = kernel.to_python(decode(rows_from_list([payload] * 2)))
            assert found == [{"x": wanted}] * 2, data.hex()
        except Fault as fault:
            assert wanted is None and "varint is cut short or too long" in fault.message
            refused += 1
    assert 100 < refused < 1000


def test_stacked_runs_are_the_arrays_of_transposed_bundles():
    rng, taken = random.Random(12), 0

    def form():
        dtype = rng.choice(["bool", "uint8", "int32", "int64", "float16", "float32", "complex64"])
        return dtype, rng.choice([(), (), (0,), (1,), (2,), (2, 3), (3, 2), (2, 0)])

    def cell(dtype, shape):
        if rng.random() < 0.02:
            return rng.choice([None, "text", 1.5, [1, 2], {"a": 1}, cell(*form())])
        return np.random.default_rng(rng.randrange(99)).integers(0, 9, shape).astype(dtype)[()]

    def record(forms):
        if None in forms:
            return cell(*forms[None])
        return {name if rng.random() < 0.99 else "z": cell(*forms[name]) for name in forms}

    for _ in range(1500):
        forms = {name: form() for name in rng.choice([[None], ["a"], ["b", "a", ""]])}
        values, size = packed([record(forms) for _ in range(rng.randint(1, 7))]), rng.randint(1, 4)
        if (stacked := stacked_runs(values, size)) is not None:
            general = records_in(kernel.transpose()(kernel.bundle_runs(values, size)))
            assert exact(stacked) == exact(general)
            arrays = stacked[0].values() if isinstance(stacked[0], dict) else stacked[:1]
            assert all(each.flags.carray and each.flags.owndata for each in arrays)
            taken += 1
    assert 1000 < taken < 1450


def test_short_float64s_print_as_python_prints_them():
    rng = random.Random(13)
    sizes = [
        float(f"{rng.randrange(10 ** rng.randint(1, 17))}e{rng.randint(-22, 3)}")
        for _ in range(30_000)
    ]
    edges = [base**power for base in (2.0, 10.0) for power in range(-15, 55)]
    sizes += [*edges, *(math.nextafter(edge, side) for edge in edges for side in (0, math.inf))]
    numbers = np.array([size * rng.choice([1, -1]) for size in sizes])
    (printed,) = kernel.print_json()(packed([numbers])).to_list()
    assert printed.decode()[1:-1].split(",") == list(map(repr, numbers.tolist()))


def test_a_column_of_numbers_parses_as_each_of_its_cells():
    rng, taken = random.Random(14), 0
    for _ in range(20_000):
        digits = "".join(rng.choices("0123456789", k=rng.choice([1, 2, 8, 14, 15, 16, 17])))
        text = mutated(rng, digits.encode(), b"-..0e") if rng.random() < 0.8 else digits.encode()
        dtype = rng.choice(["int64", "float64", "float32", "uint8"])
        general = last_of(kernel.parse_json().then(conformer(Type(dtype))), rows_from_list([text]))
        if found := kernel.parse_numbers(b"", np.array([0, len(text)]).data, text, 1, dtype):
            assert bytes(found) == general[1:], (text, dtype)
            taken += 1
        else:
            assert isinstance(general, tuple) or text != text.strip(), (text, dtype)
    assert 3000 < taken < 15_000
