"""Writes the sample data: a tiny, made-up image dataset. Run `make sample-data`."""

import json
from pathlib import Path

import numpy as np

import dscli

COUNT = 100
SHAPES = ("bar", "cross", "frame", "slash")


def draw(shape: str, rng: np.random.Generator) -> np.ndarray:
    image = rng.integers(0, 48, (8, 8), dtype=np.uint8)
    rows, columns = np.indices(image.shape)
    row, column = rng.integers(2, 6, 2)
    lit = {
        "bar": rows == row,
        "cross": (rows == row) | (columns == column),
        "frame": (rows % 7 == 0) | (columns % 7 == 0),
        "slash": rows + columns == 7,
    }
    image[lit[shape]] = rng.integers(180, 256)
    return image


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(4), [40, 30, 20, 10]))
    np.save(folder / "images.npy", np.stack([draw(SHAPES[label], rng) for label in labels]))
    np.save(folder / "labels.npy", labels)
    with open(folder / "captions.jsonl", "w") as file:
        for number, label in enumerate(labels):
            record = {
                "id": number,
                "user": f"user{rng.integers(12)}",
                "text": f"a {rng.choice(['small', 'bright', 'noisy'])} {SHAPES[label]}",
                "tokens": rng.integers(1, 1000, rng.integers(1, 9)).tolist(),
                "score": round(float(rng.random()), 2),
            }
            print(json.dumps(record), file=file)
    images, captions = (
        dscli.read({"image": folder / "images.npy"}),
        dscli.read(folder / "captions.jsonl"),
    )
    images.zip(dscli.read({"label": folder / "labels.npy"}), captions).write(
        folder / "shapes.tfrecord", shards=2, force=True
    )


if __name__ == "__main__":
    main(Path(__file__).parent)
