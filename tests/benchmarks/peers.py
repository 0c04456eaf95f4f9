"""Each peer at its best. Usage: peers.py JOB OUT INPUT...

Prints the seconds of work, imports excluded, and the count that the job arrived at, if any.
"""

import os
import struct
import sys
import time

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", NO_GCE_CHECK="true")
job, out, *files = sys.argv[1:]

if job.startswith("tf_"):
    import tensorflow as tf

    def records():
        kind = "GZIP" if files[0].endswith(".gz") else ""
        return tf.data.TFRecordDataset(files, kind, buffer_size=1 << 20)

    def batches():
        """Batch inside each file, so that both cores work: the fastest form found."""
        kind = "GZIP" if files[0].endswith(".gz") else ""
        size = 32 if "images" in files[0] else 4096
        return tf.data.Dataset.from_tensor_slices(files).interleave(
            lambda f: tf.data.TFRecordDataset(f, kind, buffer_size=1 << 20).batch(size),
            cycle_length=2,
            num_parallel_calls=2,
            deterministic=False,
        )

    def spec():
        fixed, ragged = tf.io.FixedLenFeature, tf.io.RaggedFeature
        if "tokens" in files[0]:
            return {"id": fixed([], tf.int64), "tokens": ragged(tf.int64)}
        return {
            "id": fixed([], tf.int64),
            "user": fixed([], tf.string),
            "label": fixed([], tf.int64),
            "score": fixed([], tf.float32),
            "emb": fixed([8], tf.float32),
            "tags": ragged(tf.int64),
        }
else:
    import numpy as np
    import polars as pl
    import pyarrow as pa
    from crc32c import crc32c
    from tfx_bsl.coders import example_coder

    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    from support.wire import frame

    def chunks(path):
        with open(path, "rb", buffering=1 << 20) as f:
            chunk = []
            while header := f.read(12):
                chunk.append(f.read(struct.unpack("<QI", header)[0]))
                f.read(4)
                if len(chunk) == 4096:
                    yield chunk
                    chunk = []
            if chunk:
                yield chunk

    def write_examples(f, columns):
        f.write(b"".join(map(frame, example_coder.RecordBatchToExamples(pa.record_batch(columns)))))


def tf_count():
    return batches().reduce(0, lambda n, b: n + tf.size(b)).numpy()


def tf_decode():
    parsed = batches().map(lambda b: tf.io.parse_example(b, spec()), num_parallel_calls=2)
    return parsed.reduce(0, lambda n, b: n + tf.size(b["id"])).numpy()


def tf_copy():
    tf.data.experimental.TFRecordWriter(out).write(records())


def tf_shuffle():
    tf.data.experimental.TFRecordWriter(out).write(records().shuffle(10_000_000, seed=0))


def tf_group():
    rows = (
        batches()
        .map(lambda b: tf.io.parse_example(b, {k: v for k, v in spec().items() if k != "tags"}))
        .unbatch()
    )
    groups = rows.group_by_window(lambda r: r["label"], lambda _, w: w.batch(64), 64)
    return groups.reduce(0, lambda n, _: n + 1).numpy()


def py_count():
    count = 0
    for path in files:
        for chunk in chunks(path):
            count += len(chunk)
            for payload in chunk:
                crc32c(payload)
    return count


def bsl_decode():
    decoder = example_coder.ExamplesToRecordBatchDecoder()
    return sum(decoder.DecodeBatch(chunk).num_rows for path in files for chunk in chunks(path))


def bsl_to_jsonl():
    decoder = example_coder.ExamplesToRecordBatchDecoder()
    with open(out, "wb") as f:
        for path in files:
            for chunk in chunks(path):
                table = pl.from_arrow(decoder.DecodeBatch(chunk))
                table.with_columns(
                    pl.col(pl.List(pl.Binary)).cast(pl.List(pl.String))
                ).write_ndjson(f)


def bsl_from_jsonl():
    table = pl.read_ndjson(files[0]).select(
        pl.concat_list("id"),
        pl.concat_list(pl.col("user").cast(pl.Binary)),
        pl.concat_list("label"),
        pl.concat_list(pl.col("score").cast(pl.Float32)),
        pl.col("emb").cast(pl.List(pl.Float32)),
        "tags",
    )
    with open(out, "wb") as f:
        for part in table.iter_slices(4096):
            arrow = part.to_arrow()
            write_examples(f, {name: arrow[name].combine_chunks() for name in arrow.column_names})


def bsl_from_npy():
    array = np.load(files[0], mmap_mode="r")
    with open(out, "wb") as f:
        for at in range(0, len(array), 4096):
            part = array[at : at + 4096]
            offsets = np.arange(len(part) + 1) * part.shape[1]
            write_examples(f, {"value": pa.LargeListArray.from_arrays(offsets, part.ravel())})


start = time.perf_counter()
count = globals()[job]()
print(time.perf_counter() - start, "" if count is None else count)
