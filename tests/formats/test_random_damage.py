"""Random damage gives the right records or a clear refusal, never a crash."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from dscli.schema.types import DTYPES
from formats.test_stored_files import RECORDS

from support.generate import mutated
from support.values import lines
from support.workdir import ok, run

TABLE = np.zeros((3, 2), [("id", ">u2"), ("box", "f4", (2,)), ("name", "U2")])


@pytest.mark.mostly_slow(every=2)
@pytest.mark.parametrize("name", ["t.tfrecord", "t.npz", "t.npy", "t.arrow"])
def test_damaged_bytes(name, seeds):
    np.save("table.npy", TABLE)
    ok("cat", "table.npy", "-o", name, "--no-sidecar")
    whole, expected = Path(name).read_bytes(), ok("cat", name).stdout
    for seed in seeds(120):
        Path(name).write_bytes(mutated(random.Random(seed), whole, b"\0\x01\xff()[],'09-<|OUV"))
        result = run("cat", name)
        if result.code:
            assert result.code == 3 and name in result.stderr, (seed, result.stderr)
        else:
            assert result.stdout == expected or name in ("t.npy", "t.arrow"), seed  # no checksums


def test_a_field_name_with_no_utf8_form():
    np.save("t.npy", np.zeros(1, [("\ud800", "i1")]))
    assert run("cat", "t.npy").code == 3


def nodes_of(plain):
    yield plain
    for child in [*plain.get("fields", []), *filter(None, [plain.get("item")])]:
        yield from nodes_of(child)


@pytest.mark.slow
def test_an_edited_sidecar(seeds):
    ok("cat", "-o", "t.tfrecord", stdin=lines(RECORDS))
    path = Path("_t~tfrecord.dscli.json")
    sound = path.read_text()
    hints = [{"encoding": "zlib"}, {"encoding": "none"}, {"cell_rank": "1"}, {"with_shape": ""}]
    edits = [
        *({"kind": kind} for kind in (*DTYPES, "loose")),
        *({"length": length} for length in (-2, -1, 0, 1, 2**30)),
        *({flag: True} for flag in ("optional", "open", "even")),
        *({"hints": hint} for hint in (*hints, {"numpy": "|V0"}, {"numpy": "<M8[x]"})),
        *({"name": name} for name in ("", "id", "\ud800")),
        {"kind": "struct", "fields": []},
        {"kind": "list", "length": 2**30, "item": {"kind": "struct", "fields": []}},
        {
            "kind": "list",
            "length": 2**30,
            "item": {"kind": "list", "length": 0, "item": {"kind": "string"}},
        },
    ]
    for seed in seeds(150):
        rng, plain = random.Random(seed), json.loads(sound)
        for _ in range(rng.randint(1, 2)):
            rng.choice(list(nodes_of(plain["schema"]))).update(
                json.loads(json.dumps(rng.choice(edits)))
            )
        path.write_text(json.dumps(plain))
        result = run("cat", "t.tfrecord", "--to", rng.choice(["jsonl", "arrow", "parquet", "npy"]))
        assert result.code in (0, 1, 3, 4), (seed, result.stderr)
