"""TFDS folders of ArrayRecord files, both ways."""

from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from judge import dscli, plain, printed, write_jsonl

RECORDS = [{"id": i, "text": f"é{i}", "tokens": list(range(i % 4 + 1))} for i in range(40)]


class Counting(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "id": np.int64,
            "text": tfds.features.Text(),
            "tokens": tfds.features.Sequence(np.int32),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return enumerate(RECORDS)


def test_data_source_loads_what_dscli_writes():
    write_jsonl("a.jsonl", RECORDS)
    dscli(
        "split a.jsonl --into train=75,val=25 --consecutive --shards 4",
        *("--tfds", "toy", "--to", "arrayrecord", "-o", "data/toy/1.0.0"),
    )
    assert Path("data/toy/1.0.0/toy-train.array_record-00000-of-00004").exists()
    for split, wanted in [("train", RECORDS[:30]), ("val[2:]", RECORDS[32:])]:
        source = tfds.data_source("toy", data_dir="data", split=split, download=False)
        assert [plain(source[at]) for at in range(len(source))] == list(map(plain, wanted))


def test_dscli_reads_what_tfds_prepares():
    builder = Counting(data_dir="data", file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(num_shards=3))
    for split in ("train", "train[25%:-3]"):
        wanted = [plain(record) for record in builder.as_data_source(split)]
        assert wanted == list(map(plain, printed("cat data --split", split))) != []
    dscli("cat data --tfds counting -o plain")
    assert len(list(tfds.builder_from_directory("plain").as_dataset("train"))) == len(RECORDS)
