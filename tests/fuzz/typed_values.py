"""Random types, and JSON values that fit them."""

from dataclasses import replace

from dscli.schema.types import INTEGERS, VARIES, Type, list_of, struct

DTYPES = (
    "bool",
    *INTEGERS,
    "float16",
    "float32",
    "float64",
    "complex64",
    "string",
    "bytes",
    "json",
)


def random_type(rng, depth=0, in_list=False):
    draw = rng.random()
    if depth < 4 and draw < (0.35 if depth else 0.1):
        length = rng.choice([VARIES, VARIES, VARIES, 0, 1, 2, 3])
        found = list_of(random_type(rng, depth + 1, True), length)
    elif depth < 3 and draw < (0.55 if depth else 0.95):
        names = "abc"[: rng.randint(1, 3)]
        found = struct({name: random_type(rng, depth + 1, in_list) for name in names})
    else:
        found = Type(rng.choice(DTYPES))
    return replace(found, optional=bool(depth) and not in_list and rng.random() < 0.3)


def random_value(rng, schema):
    kind = schema.kind
    if schema.optional and rng.random() < 0.2:
        return None
    if kind == "struct":
        present = [item for item in schema.children if not item[1].optional or rng.random() < 0.8]
        return {name: random_value(rng, child) for name, child in present or schema.children}
    if kind == "list":
        length = schema.length if schema.length >= 0 else rng.randrange(4)
        return [random_value(rng, schema.item) for _ in range(length)]
    if kind in INTEGERS:
        bits = int(kind.rpartition("t")[2])
        least = 0 if kind.startswith("u") else -(2 ** (bits - 1))
        return rng.choice([least, least + 2**bits - 1, rng.randrange(100)])
    choices = {
        "bool": [True, False],
        "complex64": [[0.5, -2.0]],
        "string": ["", "text", "é\n"],
        "bytes": ["", "raw", {"$b64": "/9j/"}],
        "json": [1, "a", [1, {"b": None}]],
    }
    return rng.choice(choices.get(kind, [0.0, -1.5, 0.25, float("inf")]))
