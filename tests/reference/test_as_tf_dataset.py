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
