"""Runs dscli, and brings its values and TensorFlow's to one form."""

import base64
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from support.workdir import Workdir


def dscli(command, *more):
    return Workdir(Path.cwd())(command, *more).text


def printed(command, *more):
    def restore_bytes(pairs):
        return base64.b64decode(pairs["$b64"]) if list(pairs) == ["$b64"] else pairs

    lines = dscli(command, *more).split("\n")[:-1]
    return [json.loads(line, object_hook=restore_bytes) for line in lines]


def write_jsonl(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def plain(value):
    """Python values, with text as bytes and a list of objects as an object of lists."""
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    if isinstance(value, tf.Tensor | np.ndarray | np.generic):
        return plain(np.asarray(value, object if value.dtype == tf.string else None).tolist())
    if isinstance(value, dict):
        return {name: plain(field) for name, field in value.items()}
    if isinstance(value, list | tuple | tf.data.Dataset):
        return _transposed([plain(item) for item in value])
    return value.encode() if isinstance(value, str) else value


def _transposed(items):
    if items and isinstance(items[0], dict):
        return {name: _transposed([item[name] for item in items]) for name in items[0]}
    return items


def load(folder, split="train", **options):
    """The records in stored order, unless a read_config says otherwise."""
    options.setdefault("read_config", tfds.ReadConfig(interleave_cycle_length=1))
    return list(tfds.builder_from_directory(str(folder)).as_dataset(split=split, **options))


def prepare(folder, features, splits, shards=1, **info):
    """Has TFDS encode the records, and write their metadata."""
    features = tfds.features.FeaturesDict(features)
    Path(folder).mkdir(parents=True)
    infos = []
    for name, records in splits.items():
        runs = np.array_split(np.arange(len(records)), shards)
        for number, run in enumerate(runs):
            path = f"{folder}/ds-{name}.tfrecord-{number:05}-of-{shards:05}"
            with tf.io.TFRecordWriter(path) as writer:
                for position in run:
                    writer.write(features.serialize_example(records[position]))
        infos.append(tfds.core.SplitInfo(name, [len(run) for run in runs], num_bytes=0))
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=features,
        split_infos=infos,
        version="1.0.0",
        check_data=False,
        **info,
    )


def features_in(folder):
    return tfds.builder_from_directory(str(folder)).info.features


def parser_for(path):
    """What `inspect --tf-spec` defines."""
    defined = {}
    exec(dscli("inspect --all --tf-spec", path), defined)
    return defined
