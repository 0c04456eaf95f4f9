"""Writes Parquet files shaped like published training sets, from what prep_workloads.py wrote.

Usage: corpus_workloads.py FOLDER PREP_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

rng = np.random.default_rng(1)
folder, prep = map(Path, sys.argv[1:])
with open(prep / "documents.jsonl") as lines:
    texts = [json.loads(line)["text"] for line in lines]


def sources(count: int) -> pa.Array:
    return pa.array([f"source{i}" for i in rng.zipf(1.5, count) % 12])


def write(name: str, group_rows: int, **columns: object) -> None:
    pq.write_table(pa.table(columns), folder / f"{name}.parquet", row_group_size=group_rows)


def web() -> None:
    pages = [f"{copy} {text}" for copy in range(5) for text in texts]
    ids = [f"urn:{i:032x}" for i in range(len(pages))]
    write("web", 1000, text=pages, id=ids, source=sources(len(ids)), score=rng.random(len(ids)))


def tokens(rows: int = 100_000) -> None:
    ends = np.append(0, np.minimum(1 + rng.lognormal(5.7, 1, rows), 8192).astype(int).cumsum())
    ids = (rng.zipf(1.2, ends[-1]) % 50_257).astype("i4")
    lists = pa.ListArray.from_arrays(ends.astype("i4"), ids)
    write("tokens", 10_000, input_ids=lists, source=sources(rows))


def chats(rows: int = 200_000) -> None:
    def chat(number: int) -> list[dict[str, str]]:
        picks = rng.integers(0, len(texts), 2 * rng.integers(1, 4))
        turns = [("user", 120), ("assistant", 500)] * (len(picks) // 2)
        return [
            {"role": role, "content": f"{number} {texts[pick][:length]}"}
            for pick, (role, length) in zip(picks, turns, strict=True)
        ]

    messages = list(map(chat, range(rows)))
    write("chats", 10_000, messages=messages, source=sources(rows), score=rng.random(rows))


def pictures() -> None:
    paths = sorted(prep.glob("photos/*/*"))
    images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    write("pictures", 100, image=images, label=[int(path.parent.name[5:]) for path in paths])


def wide(cells: int = 4_000_000) -> None:
    """The same number of cells in two shapes."""
    for width in 200, 20_000:
        values = rng.random((width, cells // width))
        write(f"wide{width}", cells, **{f"c{at}": column for at, column in enumerate(values)})


if __name__ == "__main__":
    folder.mkdir(parents=True, exist_ok=True)
    for make in web, tokens, chats, pictures, wide:
        make()
    (folder / "done").touch()
