"""Seeded generators of values, records and damage."""

import math

STRINGS = [
    "",
    "a",
    "two words",
    "é",
    "名\n",
    '"\\',
    "\U0001f600",
    "nul\0in",
    "2024-01-02",
    "\u2028",
]
INTEGERS = [0, 1, -1, 255, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 2**64]
FLOATS = [0.1, -0.0, 2.5, 1e-7, 1e22, 1e300, 5e-324, 1700000000.123456, math.inf, math.nan]
BINARY = {"$b64": "/9j/"}
KEYS = ["a", "b", "c", "value", "é", "", "a/b"]


def random_json(rng, depth=0, binary=True):
    """Any JSON value, with no regard for types."""
    draw = rng.random()
    if depth < 3 and draw < 0.25:
        return [random_json(rng, depth + 1, binary) for _ in range(rng.randrange(4))]
    if depth < 3 and draw < 0.5:
        keys = rng.sample(KEYS, rng.randrange(4))
        return {key: random_json(rng, depth + 1, binary) for key in keys}
    return rng.choice(
        rng.choice([STRINGS, INTEGERS, FLOATS, [True, False, None, *[BINARY] * binary]])
    )


def random_maker(rng, depth=0):
    """A function that makes values of one rough shape, and now and then strays from it."""
    draw = rng.random()
    if depth < 4 and draw < (0.3 if depth else 0.1):
        item, lengths = random_maker(rng, depth + 1), rng.choice([[2], [1], [0, 1, 2, 3]])

        def make():
            return [item() for _ in range(rng.choice(lengths))]
    elif depth < 3 and draw < (0.5 if depth else 0.95):
        fields = {key: random_maker(rng, depth + 1) for key in rng.sample(KEYS, rng.randint(1, 3))}
        presence = rng.choice([1, 1, 0.8])

        def make():
            return {key: field() for key, field in fields.items() if rng.random() < presence}
    else:
        pool = rng.choice(
            [STRINGS, [*STRINGS, BINARY], INTEGERS, FLOATS, [1, 2, 0.5], [True, False]]
        )
        choices = rng.sample(pool, 2)

        def make():
            return rng.choice(choices)

    strays = rng.choice([0, 0, 0, 0.1])
    return lambda: rng.choice([None, random_json(rng, 2)]) if rng.random() < strays else make()


def mutated(rng, data, alphabet=bytes(range(32)) + b"\x7f\x80\xff"):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.randrange(len(data) + 1)
        new = bytes([rng.choice(alphabet) if rng.random() < 0.8 else rng.randrange(256)])
        removed, added = rng.choice([(1, new), (1, new), (0, new), (1, b"")])
        data[at : at + removed] = added
    return bytes(data)
