"""Writes the sample data: tiny, made-up images, captions and tables. Run `make sample-data`."""

import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image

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


def write_photos(folder: Path) -> None:
    """A folder for each class, as people sort their photos."""
    rng = np.random.default_rng(1)
    for shape, count in zip(SHAPES[:2], (12, 8), strict=True):
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(1, count + 1):
            tinted = draw(shape, rng)[..., None] * rng.uniform(0.3, 1, 3)
            size = (32, 24) if number % 3 else (24, 32)
            image = Image.fromarray(tinted.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)
            image.save(folder / shape / f"{number}.jpg", optimize=True)


def write_sales(path: Path) -> None:
    rng = np.random.default_rng(2)
    with open(path, "w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["date", "zip", "item", "units", "price"])
        for day in np.sort(rng.integers(1, 32, 40)):
            place = rng.choice(["02134", "10001", "60614", "94110"])
            item = f"{rng.choice(SHAPES)}, {rng.choice(['small', 'large'])}"
            price = f"{rng.integers(4, 80) / 4:.2f}"
            rows.writerow([f"2024-03-{day:02}", place, item, rng.integers(1, 10), price])


def write_shops(path: Path) -> None:
    """As a German spreadsheet saves a table."""
    areas = {"02134": "81,5", "10001": "240", "60614": "132,25", "94110": "64"}
    kinds = ("street", "mall", "mall", "outlet")
    rows = (
        f"{zip_};{kind};{area}" for (zip_, area), kind in zip(areas.items(), kinds, strict=True)
    )
    path.write_text("\n".join(["zip;shop;area", *rows, ""]))


def write_sensors(path: Path) -> None:
    """Two days of hourly readings, in order of arrival: some come late, and two never."""
    rng, lines = np.random.default_rng(3), []
    for sensor, usual in {"boiler": 61, "cellar": 12, "roof": 18}.items():
        for hour in range(48):
            degrees = usual + 4 * np.sin(hour / 24 * 2 * np.pi) + rng.normal(0, 0.4)
            time = np.datetime64("2024-03-01T00:00:00") + np.timedelta64(hour, "h")
            if sensor != "roof" or hour not in (20, 21):
                line = f"{time},{sensor},{degrees:.1f},{int(degrees > usual + 3.5)}"
                lines.append((hour + rng.exponential(0.8), line))
    rows = (line for _, line in sorted(lines))
    path.write_text("\n".join(["time,sensor,degrees,alarm", *rows, ""]))


def main(folder: Path) -> None:
    write_photos(folder / "photos")
    write_sales(folder / "sales.csv")
    write_shops(folder / "shops.csv")
    write_sensors(folder / "sensors.csv")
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
