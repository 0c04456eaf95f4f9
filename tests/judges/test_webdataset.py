"""The webdataset package reads what dscli writes, and dscli reads what it writes."""

import io

import numpy as np
import webdataset as wds
from PIL import Image

import dscli

PIXELS = np.arange(48, dtype="u1").reshape(4, 4, 3)


def encoded(format):
    Image.fromarray(PIXELS).save(file := io.BytesIO(), format)
    return file.getvalue()


def load(urls, *decoders):
    samples = wds.WebDataset(urls, shardshuffle=False).decode(*decoders)
    return [{k: v for k, v in each.items() if k == "__key__" or k[0] != "_"} for each in samples]


def same(found, wanted):
    assert len(found) == len(wanted)
    for one, other in zip(found, wanted, strict=True):
        assert one.keys() == other.keys()
        for name, value in one.items():
            np.testing.assert_equal(value, other[name], name)


def test_what_it_writes(cli):
    samples = [
        {
            "__key__": f"{'long/' * 30}é{i}",
            "jpg": encoded("JPEG"),
            "cls": i,
            "en.txt": f"é {i}",
            "json": {"a": [i, 0.1], "b": None},
            "npy": np.full((i + 1, 2), i, "f2"),
        }
        for i in range(7)
    ]
    with wds.ShardWriter("x-%06d.tar", maxcount=3) as writer:
        for sample in samples:
            writer.write(sample)
    shards = "x-{000000..000002}.tar"
    same(load(shards), samples)
    same(list(dscli.read(shards)), samples)
    cli(f"cat {shards} -o copy.tar.gz")
    same(load("copy.tar.gz"), samples)
    cli(f"cat {shards} -o via.parquet")
    cli("cat via.parquet -o again.tar")
    same(load("again.tar"), samples)


def test_it_decodes_every_kind_of_field(cli):
    cli.jsonl("a.jsonl", range(5))

    def record(i):
        tokens = np.arange(i + 1, dtype="u2")
        return {
            "image": encoded("PNG"),
            "label": i,
            "tokens": tokens,
            "text": "é",
            "meta": {"a": i},
        }

    dscli.read("a.jsonl").map(record).write("a.tar", shards=2)
    wanted = [
        {
            "__key__": f"{i:09}",
            "image.png": PIXELS,
            "label.cls": i,
            "tokens.npy": np.arange(i + 1),
            "text.txt": "é",
            "meta.json": {"a": i},
        }
        for i in range(5)
    ]
    found = load("a-{00000..00001}-of-00002.tar", "rgb8")
    same(found, wanted)
    assert found[0]["tokens.npy"].dtype == np.uint16
