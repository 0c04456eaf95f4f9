"""What a user would pick for text, photos and loading.

Usage: prep_peers.py PEER:JOB DATA OUT, where DATA is what prep_workloads.py wrote. It prints the
seconds of work, imports excluded, and the count that the job arrived at, if it writes no file.
"""

import io
import json
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

(peer, job), data, out = sys.argv[1].split(":"), Path(sys.argv[2]), sys.argv[3]
documents = str(data / "documents.jsonl")


def texts():
    with open(documents) as lines:
        return [json.loads(line)["text"] for line in lines]


def with_datasets():
    import datasets
    from tokenizers import Tokenizer

    datasets.disable_progress_bars()

    def tokenize():
        tokenizer = Tokenizer.from_file(str(data / "tokenizer.json")).compile()
        return len(
            datasets.Dataset.from_json(documents, cache_dir=f"{out}-cache").map(
                lambda texts: {"tokens": [each.ids for each in tokenizer.encode_batch(texts)]},
                batched=True,
                input_columns="text",
                remove_columns="text",
                new_fingerprint="bench",
            )
        )

    def load():
        rows = datasets.load_from_disk(str(data / "rows.hf")).shuffle(seed=0, keep_in_memory=True)
        return sum(len(batch["id"]) for batch in rows.with_format("numpy").iter(64))

    return {"tokenize": tokenize, "load": load}[job]


def with_datasketch():
    from datasketch import MinHash, MinHashLSH

    def shingles(text):
        words = re.findall(r"[^\W_]+", text.casefold())
        return {" ".join(words[at : at + 5]).encode() for at in range(max(1, len(words) - 4))}

    def work():
        """It confirms no candidate, and writes nothing."""
        index = MinHashLSH(threshold=0.8, num_perm=128)
        for number, sketch in enumerate(MinHash.generator(map(shingles, texts()), num_perm=128)):
            if not index.query(sketch):
                index.insert(number, sketch)

    return work


def with_grain():
    import grain
    import numpy as np

    from support.wire import Example, read_payloads

    def parse(payload):
        features = Example.FromString(payload).features.feature
        return {name: np.array(each.int64_list.value) for name, each in features.items()}

    def load():
        source = grain.sources.ArrayRecordDataSource([str(data / "rows.array_record")])
        batches = grain.MapDataset.source(source).shuffle(0).map(parse).batch(64)
        return sum(len(each["id"]) for each in batches.to_iter_dataset(grain.ReadOptions(0, 0)))

    def pack():
        """It writes nothing. Grain cuts no list itself."""
        lists = (parse(each)["tokens"] for each in read_payloads(data / "tokens.tfrecord"))
        pieces = [
            {"tokens": each[at : at + 2048]} for each in lists for at in range(0, len(each), 2048)
        ]
        source = grain.MapDataset.source(pieces).to_iter_dataset(grain.ReadOptions(0, 0))
        options = {"length_struct": {"tokens": 2048}, "num_packing_bins": 128}
        for _ in grain.experimental.BestFitPackIterDataset(source, **options):
            pass

    return {"load": load, "pack": pack}[job]


def photo_record(path):
    from PIL import Image

    from support.wire import example, frame

    content = path.read_bytes()
    if job == "resize":
        image, small = Image.open(io.BytesIO(content)), io.BytesIO()
        image.draft("RGB", (341, 256))
        image.resize((341, 256), Image.BICUBIC).save(small, "JPEG", quality=90)
        content = small.getvalue()
    label = int(path.parent.name[5:])
    return frame(example({"image": [content], "label": [label], "path": [os.fsencode(path)]}))


def with_script():
    photo_record(next(data.glob("photos/*/*")))  # for its imports

    def work():
        with ProcessPoolExecutor() as pool, open(out, "wb") as file:
            paths = sorted(data.glob("photos/*/*"))
            is_slow = job == "resize"
            file.writelines(
                pool.map(photo_record, paths, chunksize=32) if is_slow else map(photo_record, paths)
            )

    return work


if __name__ == "__main__":
    work = globals()[f"with_{peer}"]()
    start = time.perf_counter()
    count = work()
    print(time.perf_counter() - start, count if isinstance(count, int) else "null")
