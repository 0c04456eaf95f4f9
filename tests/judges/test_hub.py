"""hf:// gives the bytes that huggingface_hub does, and the splits that `datasets` does."""

import json
import os
from pathlib import Path

import datasets
import pytest
from huggingface_hub import HfApi, hf_hub_download

from support.hub import Hub
from support.servers import FileServer

MODEL = "openai-community/gpt2"
CARD = """---
configs:
- config_name: one
  data_files:
  - {split: train, path: ["b/*", "a/**"]}
  - {split: hard, path: c.jsonl}
- config_name: two
  data_dir: a
---
"""


def test_the_files_of_a_public_model(cli):
    merges = Path(hf_hub_download(MODEL, "merges.txt")).read_text().splitlines()
    records = cli(f"concat hf://{MODEL}/m*.txt --from text").records
    assert [each["text"] for each in records] == merges
    commit = HfApi().model_info(MODEL).sha
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    assert cli(f"concat hf://{MODEL}@{commit}/config.json").records == [config]
    assert "no such file" in cli(f"count hf://{MODEL}/configs.json", code=5).stderr


@pytest.mark.parametrize(
    ("config", "names"),
    [
        ("one", "a/train a/x/test b/1 b/2 c d"),
        ("two", "a/train a/test b/1 c"),
        ("default", "data/train-00000-of-00001 data/odd-00000-of-00001-ab test"),
        ("default", "train/1 train/2 valid/1"),
        ("default", "a/1 b/1"),
    ],
)
def test_splits(cli, config, names):
    files = {f"{name}.jsonl": json.dumps({"name": name}) + "\n" for name in names.split()}
    files["README.md"] = "No card" if config == "default" else CARD
    for path, text in files.items():
        (cli / "set" / path).parent.mkdir(parents=True, exist_ok=True)
        (cli / "set" / path).write_text(text)
    expected = datasets.load_dataset(str(cli / "set"), config, cache_dir=cli / "cache")
    with FileServer().running() as cdn, Hub(cdn).running() as hub:
        hub.push("me/set", files)
        env = {**os.environ, "HF_ENDPOINT": hub.url, "HF_TOKEN": "", "HF_HOME": str(cli / "home")}
        for split, records in expected.items():
            line = f"concat hf://datasets/me/set:{config} --split {split}"
            assert cli(line, env=env).records == list(records)
