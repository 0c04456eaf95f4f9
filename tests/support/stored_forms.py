"""The same few records in every format and form, for tests of random access."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

import dscli

from support.images import write_photos
from support.values import lines
from support.wire import write_examples

COUNT = 41


def records(first=0, count=COUNT):
    return [
        {"id": n, "label": n % 3, "tokens": list(range(n % 4 + 1)), "text": f"é{n % 7}"}
        for n in range(first, first + count)
    ]


def exact(value):
    """Equal only for the same types, dtypes, shapes, values and order of fields."""
    if isinstance(value, dict):
        return [(name, exact(field)) for name, field in value.items()]
    if isinstance(value, list):
        return tuple(map(exact, value))
    if isinstance(value, np.ndarray | np.generic):
        return type(value).__name__, value.dtype.str, value.shape, value.tobytes()
    return type(value).__name__, value


def _arrow(path, new, table, **options):
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=7)


def write_forms(folder):
    """By name: the input, its options, and whether it is read in place."""
    folder, rows, forms = Path(folder), records(), {}

    def add(name, in_place=True, path=None, **options):
        forms[name] = str(folder / (path or name)), options, in_place

    (folder / "a.jsonl").write_bytes(lines(rows))
    add("a.jsonl")
    typed = dscli.read(folder / "a.jsonl")
    for name in "a.tfrecord", "a.arrow", "a.tar":
        typed.write(folder / name)
        add(name)
    for name in "a.jsonl.gz", "a.tfrecord.zst", "a.parquet":
        typed.write(folder / name)
        add(name, in_place=False)
    typed.write(folder / "s.tfrecord", shards=3)
    add("s.tfrecord@3")
    typed.write(folder / "tfds", tfds="numbers", shards=4)
    add("tfds", split="train[3:30]+train[:5]", path="tfds")
    add("tfds in its order", path="tfds", config=dscli.ReadConfig(order="tfds"), split="train")
    shuffled = dscli.ReadConfig(shuffle_files=True, interleave_cycle_length=2, add_tfds_id=True)
    add("shuffled files", path="s.tfrecord@3", config=shuffled, repeat=2)
    add("one worker", path="s.tfrecord@3", config=dscli.ReadConfig(input_context=(1, 2)))
    add("cast", path="a.jsonl", cast={"id": "int16"}, fields=["id", "label"], fill={"label": 0})
    add("some columns", path="a.arrow", fields=["id", "label"])

    write_examples(folder / "loose.tfrecord", rows)
    add("loose.tfrecord")
    add("scalars", path="loose.tfrecord", scalars=True)
    (folder / "array.json").write_text(json.dumps(rows, indent=2))
    add("array.json")
    odd = (json.dumps(row) + ["\r\n", "\n\n", "", " \r"][row["id"] % 4] for row in rows)
    (folder / "odd.jsonl").write_bytes("".join(odd).encode("utf-8-sig"))
    add("odd.jsonl")
    (folder / "wide.jsonl").write_bytes(lines(rows).decode().encode("utf-16"))
    add("wide.jsonl", in_place=False)
    (folder / "empty.jsonl").touch()
    add("empty.jsonl")
    mixed = [str(folder / name) for name in ("a.tfrecord", "a.parquet", "empty.jsonl", "a.arrow")]
    forms["mixed"] = mixed, {}, False

    table = pa.Table.from_pylist(rows)
    coded = table.set_column(3, "text", table["text"].dictionary_encode())
    _arrow(folder / "stream.arrow", pa.ipc.new_stream, table)
    add("stream.arrow")
    _arrow(folder / "coded.arrow", pa.ipc.new_file, coded)
    add("coded.arrow")
    _arrow(folder / "coded stream.arrow", pa.ipc.new_stream, coded)
    add("coded stream.arrow", in_place=False)
    _arrow(folder / "lz4.arrow", pa.ipc.new_file, table, compression="lz4")
    add("lz4.arrow", in_place=False)

    flat = typed.select(["id", "label"])
    for name in "a.npy", "a.npz", "a.csv":
        flat.write(folder / name)
        add(name, in_place=name == "a.npy")
    np.save(folder / "fortran.npy", np.asfortranarray(np.arange(60.0).reshape(10, 3, 2)))
    add("fortran.npy", in_place=False)
    np.arange(120, dtype="<u2").tofile(folder / "raw.bin")
    add("raw.bin", format="raw:uint16[4]")
    documents = typed.select(["tokens", "document"], set={"document": "id // 3"})
    documents.write(folder / "tokens.bin", to="megatron")
    add("tokens.bin")
    (folder / "a.txt").write_text("".join(f"line {n}\n" for n in range(COUNT)))
    add("a.txt", in_place=False, format="text")
    write_photos(folder / "photos", [f"{'ab'[n % 2]}/{n}.jpg" for n in range(9)])
    add("photos")
    try:
        typed.write(folder / "a.array_record")
        add("a.array_record")
    except dscli.UsageError:  # the package needs Python 3.11
        pass
    return forms
