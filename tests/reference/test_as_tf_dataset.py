import json

import numpy as np
import tensorflow as tf

import dscli


def test_tensors_keep_their_dtype_shape_and_count(tmp_path):
    images = np.arange(24, dtype=np.uint8).reshape(4, 3, 2)
    np.save(tmp_path / "a.npy", images)
    dataset = dscli.read(tmp_path / "a.npy").as_tf_dataset()
    assert dataset.element_spec == tf.TensorSpec([3, 2], tf.uint8)
    assert len(dataset) == 4
    assert np.array_equal(list(dataset.repeat(2).as_numpy_iterator()), [*images, *images])


def test_ragged_and_nested_fields(tmp_path):
    records = [
        {"text": "é", "tokens": [1, 2], "rows": [[1], []], "chat": [{"role": "a", "ok": True}]},
        {"text": "", "tokens": [], "rows": [[2, 3]], "chat": []},
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    first, second = dscli.read(tmp_path / "a.jsonl").as_tf_dataset()
    assert first["text"].numpy() == "é".encode()
    assert (first["tokens"].numpy().tolist(), second["tokens"].numpy().tolist()) == ([1, 2], [])
    assert (first["rows"].to_list(), second["rows"].to_list()) == ([[1], []], [[2, 3]])
    assert first["chat"]["role"].numpy().tolist() == [b"a"]
    assert first["chat"]["ok"].dtype == tf.bool


def test_batches_are_dense_though_the_last_is_short_and_their_padding_differs():
    data = dscli.from_records([{"x": np.zeros((2, 3), "f4"), "ids": [1] * n} for n in range(1, 6)])
    padded = data.batch(2, pad=True).as_tf_dataset()
    assert padded.element_spec["x"] == tf.TensorSpec([None, 2, 3], tf.float32)
    assert padded.element_spec["ids"] == tf.TensorSpec([None, None], tf.int64)
    assert [batch["ids"].shape for batch in padded] == [(2, 2), (2, 4), (1, 5)]
    assert next(iter(data.batch(2).as_tf_dataset()))["ids"].to_list() == [[1], [1, 1]]


def test_bfloat16_keeps_its_values():
    array = np.array([[1, 2.5], [3, 4]], tf.bfloat16.as_numpy_dtype)
    for data in {"x": array}, [{"x": row} for row in array]:
        assert [each["x"].tolist() for each in dscli.from_records(data)] == [[1, 2.5], [3, 4]]
