"""Writes the harness's table of types and its first inputs: python -m tests.fuzz.seeds FOLDER."""

import io
import json
import random
import sys
import tarfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from dscli import kernel
from dscli.formats.numpy import dtypes
from dscli.formats.tfrecord import placement
from dscli.kernel import rows_from_list
from dscli.schema.nodes import conformer
from tests.fuzz.typed_values import random_type, random_value

FRAMES, LOOSE_EXAMPLE, TYPED_EXAMPLE, JSON_SCAN, JSON_CONFORM, PACKED_VALUE = range(6)
NUMPY, COLUMNS, EXPRESSION, TAR, CSV, TENSOR, JPEG = range(6, 13)
TYPES = 96
LEAVES = ["?", "i1", ">i2", "u8", "f2", ">f4", "f8", "g", ">c8", "c16", "S3", "V2", "U2", ">U1"]
DTYPES = [
    *(np.dtype((leaf, shape)) for leaf in LEAVES for shape in [(), (2, 3)]),
    np.dtype([("a", [("b", ">i4", (2,)), ("c", "U2")], (2,)), ("b", "f2", (0,)), ("c", "S2")]),
    np.dtype([("a", "u1"), ("b", ">f8")], align=True),
]
SEQUENCE = bytes.fromhex("0a0c0a0a0a016112051a030a0101 12100a0e0a016212090a070a050a03616263")


def cpp_spec(kind, *, name="", path="", children=(), length=-1, encoding="none", **numbers):
    """Stands in for the kernel's Node."""

    def listed(*names):
        return ", ".join(str(int(numbers.get(name, 0))) for name in names)

    tag = kind.replace("uint", "u").replace("int", "i").replace("float", "f")
    return (
        f'{{{tag.replace("complex", "c").upper()}, "{name}", "{path}", {length}, '
        f"{listed('optional')}, {'NATIVE' if encoding == 'none' else 'RAW'}, "
        f"{listed('ragged_rank', 'cell_rank')}, {{{', '.join(children)}}}, "
        f"{listed('offset', 'width', 'swapped', 'zero_padded')}}}"
    )


def seeds_of(rng, schema, number):
    value = random_value(rng, schema)
    text = json.dumps(value).encode()
    packed = kernel.parse_json().then(conformer(schema, "cast"))(rows_from_list([text]))
    encode = kernel.encode_example(placement.example_node(schema))
    (payload,) = conformer(schema, json_as_text=True).then(encode)(packed).to_list()
    yield from ((JSON_CONFORM, text), (PACKED_VALUE, packed.to_list()[0]), (TYPED_EXAMPLE, payload))
    yield from ((NUMPY, rng.randbytes(2)), (COLUMNS, rng.randbytes(3) + text))
    np.save(array := io.BytesIO(), np.zeros((2, 1), LEAVES[number % len(LEAVES)], "CF"[number % 2]))
    member = tarfile.TarInfo("é.x").tobuf()
    yield TAR, (array.getvalue(), text, b"7", text, b"12 path=b.c\n", member)[number % 6]
    cells = rng.choices([b"", b"-1.5", b"7", b'"a,""b"', b"c" * 20], k=1 + number % 4)
    yield CSV, (b",".join(cells) + rng.choice([b"\n", b"\r\n"])) * rng.choice([1, 2, 66])
    listed = rng.choice([b"\x22\x08", b"\x2a\x08", b"\x3a\x08", b"\x42\x08", b"\x6a\x08"])
    yield TENSOR, bytes([8, number % 24, 0x12, 4, 0x12, 2, 8, 2 << number % 3]) + listed + bytes(8)
    jpeg, noise = io.BytesIO(), Image.frombytes("RGB", (36, 20), rng.randbytes(2160))
    noise.save(jpeg, "JPEG", quality=20, subsampling=number % 3, restart_marker_blocks=number % 4)
    yield JPEG, jpeg.getvalue()
    for _ in range(4):
        yield EXPRESSION, rng.randbytes(16) + (text, packed.to_list()[0], payload)[number % 3]
    if rng.random() < 0.2:
        yield from ((LOOSE_EXAMPLE, payload), (LOOSE_EXAMPLE, SEQUENCE), (FRAMES, payload))
        yield JSON_SCAN, text + b"\r\n" + json.dumps([value], indent=1).encode()


def main(folder):
    rng = random.Random(0)
    schemas = [random_type(rng) for _ in range(TYPES)]
    with patch.object(placement, "Node", cpp_spec), patch.object(dtypes, "Node", cpp_spec):
        (folder / "types.inc").write_text(",\n".join(map(placement.example_node, schemas)))
        (folder / "dtypes.inc").write_text(",\n".join(dtypes.numpy_node(d, ()) for d in DTYPES))
    (folder / "seeds").mkdir(exist_ok=True)
    for number, schema in enumerate(schemas):
        for position, (target, data) in enumerate(seeds_of(rng, schema, number)):
            (folder / "seeds" / f"{number}-{position}").write_bytes(bytes([target, number]) + data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
