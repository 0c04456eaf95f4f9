"""Another build prints and writes the very bytes that the usual one does.

`make test-aarch64` and `make test-clang` run this with their build, and name the usual one.
"""

import hashlib
import json
import os
import random
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dscli.kernel import _native

from support.workdir import Workdir

SAMPLES = Path(__file__).parents[2] / "sample_data"
USUAL = os.environ["DSCLI_USUAL"]
assert Path(_native.__file__).parents[2] != SAMPLES.parent, "this is the usual build itself"

LINES = [
    "concat floats.npz",
    "concat numbers.jsonl -o out/a.tfrecord",
    "concat numbers.jsonl -o out/a.csv",
    "concat numbers.jsonl -o out/a.parquet",
    "concat numbers.jsonl -o out/a.arrow",
    "concat captions.jsonl -o out/a.tar",
    "concat sensors.csv -o out/a.npy",
    "concat shapes.tfrecord@2 --fields id,tokens",
    "concat numbers.jsonl --fields small --cast small=float16 -o out/a.npy",
    "select numbers.jsonl --set 'a=small * small + small' --set 'b=round(small, 3)'"
    " --set 'c=float(str(real))' --set 'd=sqrt(abs(real))' --set 'e=whole % 7'"
    " --set 'f=text.upper()' --set 'g=int(small * 1000)'",
    "filter numbers.jsonl --where 'real < whole and len(text) > 3'",
    "sort numbers.jsonl --by real",
    "sort numbers.jsonl --by text,whole --reverse",
    "sort floats.npz --by single",
    "shuffle numbers.jsonl --seed 1",
    "shuffle numbers.jsonl --seed 1 --buffer 100",
    "sample numbers.jsonl --count 50 --seed 1",
    "sample sensors.csv --balance alarm --seed 1",
    "mix captions.jsonl numbers.jsonl --weights 0.3,0.7 --seed 1",
    "split numbers.jsonl --into a=80,b=20 --by real -o 'out/{split}.jsonl'",
    "split numbers.jsonl --into a=80,b=20 --by text -o 'out/{split}.jsonl'",
    "split photos --into a=80,b=20 --stratify label -o 'out/{split}.tfrecord'",
    "resize photos --size 21 -o out/a.tfrecord",
    "resize photos --size 13x17 --crop random --flip --seed 1 -o out/a.tfrecord",
    "count numbers.jsonl --by text",
    "group captions.jsonl --by user",
    "join sales.csv shops.csv --on zip",
    "batch captions.jsonl --size 8 --pad",
    "dedup crawl.jsonl --near text",
    "overlap crawl.jsonl eval.jsonl --ngrams 8 --by text=question --json",
    "tokenize crawl.jsonl --tokenizer tokenizer.json --eos 0 then pack --length 64",
    "inspect numbers.jsonl --all --json",
    "inspect floats.npz --write-stats out/stats.json",
    "inspect ids.npy --write-stats out/stats.json",
    "replay numbers.jsonl --batch 8 --step 3 --seed 1 --cache ../cache",
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = shutil.copytree(SAMPLES, tmp_path_factory.mktemp("inputs") / "data")
    draw, bits = random.Random(0), np.random.default_rng(0)
    records = (
        {
            "real": draw.uniform(-1, 1) * 10.0 ** draw.randint(-320, 300),
            "small": round(draw.uniform(-100, 100), draw.randint(0, 17)),
            "whole": draw.randint(-(2**63), 2**63 - 1) >> draw.randrange(64),
            "text": "".join(draw.choices('ab "\\,\né߷中😀', k=draw.randrange(40))),
        }
        for _ in range(2000)
    )
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    (folder / "numbers.jsonl").write_text(text, "utf-8")
    widths = {"half": 2, "single": 4, "double": 8}
    floats = {
        name: np.frombuffer(bits.bytes(size << 14), f"f{size}") for name, size in widths.items()
    }
    np.savez(folder / "floats.npz", **floats)
    np.save(folder / "ids.npy", np.arange(110_000) + 2**62 + 1)  # too many to list
    return folder


def written(folder):
    files = (path for path in (folder / "out").rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): digest(path.read_bytes()) for path in files}


def digest(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("line", LINES)
def test_a_command_gives_the_same_bytes(inputs, tmp_path, line):
    ours, usual = (shutil.copytree(inputs, tmp_path / name / "data") for name in ("ours", "usual"))
    expected = subprocess.run(f"{USUAL} {line}", shell=True, cwd=usual, capture_output=True)
    assert expected.stdout or written(usual), expected.stderr
    found = Workdir(ours, in_process=True)(line, code=expected.returncode)
    assert found.stdout.splitlines(True) == expected.stdout.splitlines(True)
    assert written(ours) == written(usual)


def test_the_demo_prints_the_same(tmp_path):
    def demo(command):
        (tmp_path / "dscli").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (tmp_path / "dscli").chmod(0o755)
        env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.check_output(["bash", SAMPLES / "demo.sh"], env=env, text=True)

    assert demo(shlex.quote(os.environ["DSCLI"])) == demo(USUAL)
