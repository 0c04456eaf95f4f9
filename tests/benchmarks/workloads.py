"""Write the benchmark inputs into a folder. Needs numpy, crc32c, protobuf and orjson."""

import gzip
import sys
from pathlib import Path

import numpy as np
import orjson

sys.path.append(str(Path(__file__).parents[1]))
from support.wire import example, frame

rng = np.random.default_rng(0)


def tabular(i):
    return {
        "id": [i],
        "user": [b"user%d" % rng.integers(50_000)],
        "label": [int(rng.integers(10))],
        "score": [float(rng.random())],
        "emb": rng.random(8).tolist(),
        "tags": rng.integers(0, 1000, rng.integers(1, 6)).tolist(),
    }


def tokens(i):
    return {"id": [i], "tokens": rng.integers(0, 32_000, rng.integers(64, 512)).tolist()}


def images(i):
    return {
        "id": [i],
        "label": [int(rng.integers(1000))],
        "image": [rng.bytes(int(rng.integers(50_000, 150_000)))],
    }


def main(out: Path) -> None:
    for make, distinct, total in (
        (tabular, 50_000, 4_000_000),
        (tokens, 5_000, 400_000),
        (images, 500, 8_000),
    ):
        pool = [frame(example(make(i))) for i in range(distinct)]
        (out / make.__name__).mkdir(parents=True, exist_ok=True)
        for shard in range(8):
            picks = rng.integers(0, distinct, total // 8)
            (out / make.__name__ / f"d.tfrecord-{shard:05d}-of-00008").write_bytes(
                b"".join(pool[j] for j in picks)
            )
    (out / "tabular_gz").mkdir(exist_ok=True)
    for path in sorted((out / "tabular").iterdir()):
        (out / "tabular_gz" / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 4))

    def line(i):
        row = tabular(i)
        return orjson.dumps(
            {
                "id": i,
                "user": row["user"][0].decode(),
                "label": row["label"][0],
                "score": np.float32(row["score"][0]),
                "emb": np.float32(row["emb"]),
                "tags": row["tags"],
            },
            option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE,
        )

    lines = [line(i) for i in range(50_000)]
    (out / "tabular.jsonl").write_bytes(
        b"".join(lines[j] for j in rng.integers(0, 50_000, 2_000_000))
    )
    np.save(out / "vectors.npy", rng.random((2_000_000, 64), dtype=np.float32))
    write_awkward(out)


def write_awkward(out: Path) -> None:
    """Inputs on which a reader might fall off a cliff."""
    np.save(out / "labels.npy", rng.integers(0, 10, 2_000_000))
    with open(out / "one.tfrecord", "wb") as file:
        for path in sorted((out / "tabular").iterdir()):
            file.write(path.read_bytes())
    with open(out / "sparse.jsonl", "wb") as file:
        for keys in rng.integers(0, 5_000, (500_000, 10)).tolist():
            file.write(orjson.dumps({f"key{key}": key for key in keys}) + b"\n")
    (out / "tiny").mkdir(exist_ok=True)
    shard = b"".join(frame(example(tabular(i))) for i in range(10))
    for number in range(10_000):
        (out / "tiny" / f"d.tfrecord-{number:05d}-of-10000").write_bytes(shard)
    (out / "done").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
