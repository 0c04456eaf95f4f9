"""A group that spills is put together from segments, and must come out the same."""

import numpy as np
import pytest

import dscli

COUNT = 60_000


def loose(number):
    record = {"k": number % 5 if number % 4 == 0 else 2 + number % 2, "v": number}
    if number % 7 == 0:
        del record["v"]
    if number > COUNT // 2:
        record["a field that comes late"] = {"n": [number]}
    return record


def nested(cli):
    rows = np.zeros(COUNT, [("at", [("k", "i4"), ("x", "f4")]), ("to", [("y", "i8", (2,))])])
    rows["at"]["k"], rows["at"]["x"] = np.arange(COUNT) % 9 == 0, np.arange(COUNT)
    return cli.npy("in.npy", rows)


INPUTS = {
    "k": lambda cli: cli.jsonl("in.jsonl", map(loose, range(COUNT))),
    "at/k": nested,
    "value": lambda cli: cli.jsonl("in.jsonl", ([n % 2] * 3 for n in range(COUNT))),
}


@pytest.mark.parametrize("by", INPUTS)
def test_large_groups_do_not_depend_on_memory(cli, by):
    path = INPUTS[by](cli)
    outputs = []
    for memory in (2**30, 3_000_000, 1):
        groups = dscli.read(path, settings=dscli.Settings(memory=memory)).group(by)
        groups.write(cli / "once.jsonl", force=True)
        groups.group(by).write(cli / "twice.jsonl", force=True)
        outputs.append([(cli / name).read_bytes() for name in ("once.jsonl", "twice.jsonl")])
    assert outputs[0][0].count(b"\n") == (5 if by == "k" else 2)
    assert outputs[0] == outputs[1] == outputs[2]
