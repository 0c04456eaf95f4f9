"""Writes the harness's table of types and its first inputs: python -m tests.fuzz.seeds FOLDER."""

import json
import random
import sys
from pathlib import Path
from unittest.mock import patch

from dscli import kernel
from dscli.formats.tfrecord import placement
from dscli.kernel import rows_from_list
from dscli.schema.nodes import conformer
from tests.fuzz.typed_values import random_type, random_value

FRAMES, LOOSE_EXAMPLE, TYPED_EXAMPLE, JSON_SCAN, JSON_CONFORM, PACKED_VALUE = range(6)
TYPES = 96
SEQUENCE = bytes.fromhex("0a0c0a0a0a016112051a030a0101 12100a0e0a016212090a070a050a03616263")


def cpp_spec(kind, *, name, path, children, length, optional, encoding, **layout):
    """Stands in for the kernel's Node."""
    tag = kind.replace("uint", "u").replace("int", "i").replace("float", "f")
    return (
        f'{{{tag.replace("complex", "c").upper()}, "{name}", "{path}", {length}, {int(optional)}, '
        f"{'NATIVE' if encoding == 'none' else 'RAW'}, {layout['ragged_rank']}, "
        f"{layout['cell_rank']}, {{{', '.join(children)}}}}}"
    )


def seeds_of(rng, schema):
    value = random_value(rng, schema)
    text = json.dumps(value).encode()
    packed = kernel.parse_json().then(conformer(schema, "cast"))(rows_from_list([text]))
    encode = kernel.encode_example(placement.example_node(schema))
    (payload,) = conformer(schema, json_as_text=True).then(encode)(packed).to_list()
    yield from ((JSON_CONFORM, text), (PACKED_VALUE, packed.to_list()[0]), (TYPED_EXAMPLE, payload))
    if rng.random() < 0.2:
        yield from ((LOOSE_EXAMPLE, payload), (LOOSE_EXAMPLE, SEQUENCE), (FRAMES, payload))
        yield JSON_SCAN, text + b"\r\n" + json.dumps([value], indent=1).encode()


def main(folder):
    rng = random.Random(0)
    schemas = [random_type(rng) for _ in range(TYPES)]
    with patch.object(placement, "Node", cpp_spec):
        specs = [placement.example_node(schema) for schema in schemas]
    (folder / "types.inc").write_text(",\n".join(specs) + "\n")
    (folder / "seeds").mkdir(exist_ok=True)
    for number, schema in enumerate(schemas):
        for position, (target, data) in enumerate(seeds_of(rng, schema)):
            (folder / "seeds" / f"{number}-{position}").write_bytes(bytes([target, number]) + data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
