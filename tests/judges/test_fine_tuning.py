"""transformers judges packed rows, and docs/fine-tuning.md runs as it stands."""

import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub.constants import HF_HUB_CACHE
from safetensors.torch import load_file
from torch.utils.data import DataLoader, IterableDataset, default_convert

import dscli

from support import manual

PAGE = manual.DOCS / "fine-tuning.md"


@pytest.fixture(autouse=True)
def own_cache(cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)  # which would move too
    monkeypatch.setenv("XDG_CACHE_HOME", str(cli / "cache"))


@pytest.fixture(autouse=True)
def one_thread():
    """On models this small, more threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def tiny_model(family="llama", attention=None, vocabulary=50):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": vocabulary}
    # Large weights, so that what a token attends to shows in its loss.
    config = transformers.AutoConfig.for_model(family, initializer_range=0.5, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return model.eval()


def documents(labelled):
    rng, records = random.Random(0), []
    for length in [1, 32, 2, *(rng.randrange(2, 20) for _ in range(20))]:
        tokens, prompt = rng.choices(range(50), k=length), rng.randrange(length) * labelled
        records.append({"tokens": tokens, "labels": [-100] * prompt + tokens[prompt:]})
    return records


@torch.no_grad()
def loss_one_by_one(model, records):
    total = count = 0
    for record in records:
        logits = model(torch.tensor([record["tokens"]])).logits[0, :-1]
        targets = torch.tensor(record["labels"])[1:]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
        count += (targets != -100).sum().item()
    return pytest.approx(total / count, rel=1e-5)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("field", ["tokens", "tokens,labels"])
@torch.no_grad()
def test_packed_rows_have_the_loss_of_their_documents(cli, attention, field):
    model, records = tiny_model(attention=attention), documents(labelled="labels" in field)
    cli.jsonl("a.jsonl", records)
    cli(f"pack a.jsonl --length 32 --field {field} --for transformers -o rows.parquet")
    (batch,) = map(default_convert, dscli.read("rows.parquet").batch(100))
    expected = loss_one_by_one(model, records)
    assert 1 < len(batch["input_ids"]) < len(records)
    assert model(**batch, use_cache=False).loss.item() == expected

    # What the page warns of.
    ones = torch.ones_like(batch["input_ids"])
    assert model(**batch).loss.item() != expected
    assert model(**batch, use_cache=False, attention_mask=ones).loss.item() != expected
    args = transformers.TrainingArguments("out", use_cpu=True)
    assert transformers.Trainer(model, args).compute_loss(model, batch).item() == expected


@pytest.mark.parametrize(
    "family", ["mistral", "qwen3", "gemma3_text", "gpt2", "bloom", "mpt", "mamba"]
)
@torch.no_grad()
def test_the_models_that_the_page_names(cli, family):
    model, records = tiny_model(family), documents(labelled=True)
    rows = dscli.read(cli.jsonl("a.jsonl", records)).pack(
        32, field=["tokens", "labels"], for_="transformers"
    )
    (batch,) = map(default_convert, rows.batch(100))
    agrees = model(**batch, use_cache=False).loss.item() == loss_one_by_one(model, records)
    assert agrees == (family not in ("bloom", "mpt", "mamba"))


@torch.no_grad()
def test_padded_batches_have_it_too(cli):
    model, records = tiny_model(), documents(labelled=True)
    for record in records:  # on the left, a first token would be predicted from the padding
        record["labels"][0] = -100
    data = dscli.read(cli.jsonl("a.jsonl", records))
    for side in ("left", "right"):
        (batch,) = map(
            default_convert, dscli.Loader(data, len(records), pad_side=side, pad_mask=True)
        )
        result = model(batch["tokens"], attention_mask=batch["tokens_mask"], labels=batch["labels"])
        assert result.loss.item() == loss_one_by_one(model, records)


class Wrapped(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)


def test_a_data_loader_gives_each_batch_once_or_refuses(cli):
    loader = dscli.Loader(dscli.read(cli.jsonl("a.jsonl", [{"id": n} for n in range(24)])), 4)
    options = {"batch_size": None, "num_workers": 2}
    for dataset, reason in ((loader, "batch_at"), (Wrapped(loader), "the same batches")):
        batches = iter(DataLoader(dataset, **options))
        with pytest.raises(dscli.UsageError, match=reason):
            next(batches)
        batches._shutdown_workers()  # left to the garbage collector, it waits ten seconds
    counted = DataLoader(range(12), collate_fn=loader.batch_at, **options)
    expected = [batch["id"].tolist() for _ in range(2) for batch in loader]
    assert [batch["id"].tolist() for batch in counted] == expected
    assert sorted(id for batch in expected[:6] for id in batch) == list(range(24))


def test_a_resumed_trainer_sees_the_same_batches(cli):
    """Its 16 batches span three epochs, so it resumes within one and at the end of one."""
    records = [{"tokens": [id] * 4} for id in range(13)]
    rows = dscli.read(cli.jsonl("a.jsonl", records)).pack(4, for_="transformers")
    rows.write("out/train.parquet")
    exec(manual.saved(PAGE, "out/train.py"), page := {"__name__": "train"})

    def ids_seen(folder, steps, checkpoint=None):
        seen = []

        class Watched(page["Trainer"]):
            def training_step(self, model, inputs, *rest):
                seen.append(inputs["input_ids"][:, 0].tolist())
                return super().training_step(model, inputs, *rest)

        sizes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
        args = transformers.TrainingArguments(
            folder, use_cpu=True, max_steps=steps, save_steps=1, **sizes
        )
        Watched(tiny_model(), args).train(checkpoint)
        return seen

    whole = ids_seen("whole", 8)
    first, second = ([id for ids in whole[at : at + 6] for id in ids] for at in (0, 6))
    assert len(whole) == 16 and len(set(first)) == len(set(second)) == 12 and first != second
    assert ids_seen("short", 4) == whole[:8]
    for folder, step in (("whole", 1), ("whole", 3), ("short", 4)):
        assert ids_seen("resumed", 8, f"{folder}/checkpoint-{step}") == whole[2 * step :]


def outcome(folder):
    state = json.loads(Path(folder, "checkpoint-4", "trainer_state.json").read_text())
    losses = [entry["loss"] for entry in state["log_history"]]
    return losses, load_file(Path(folder, "checkpoint-4", "model.safetensors"))


def test_the_page(cli, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    manual.check(PAGE, cli.path)
    (losses, weights), (resumed_losses, resumed_weights) = map(
        outcome, ("out/whole", "out/resumed")
    )
    assert resumed_losses == losses and len(losses) == 4 and losses[-1] < losses[0]
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)

    (commands,) = (block.text for block in manual.blocks(PAGE) if block.language == "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run_on_two_processes(
        f"{commands.splitlines()[0]}\nexec python out/train.py $options --output_dir out/two "
        "--per_device_train_batch_size 1 --resume_from_checkpoint out/whole/checkpoint-2 "
        "--dataloader_num_workers 2 --use_cpu --ddp_backend gloo",
        {**os.environ, "PATH": path},
    )
    assert outcome("out/two")[0] == pytest.approx(losses, rel=1e-5)

    model = tiny_model(vocabulary=49152)
    unpacked = dscli.read("sample_data/chats.jsonl").tokenize(
        "HuggingFaceTB/SmolLM2-135M-Instruct", chat="messages"
    )
    chats = [{name: record[name].tolist() for name in ("tokens", "labels")} for record in unpacked]
    rows = dscli.read("out/train.parquet").indexed()
    args = transformers.TrainingArguments(
        "out", use_cpu=True, per_device_train_batch_size=len(rows)
    )
    trainer = transformers.Trainer(model, args, train_dataset=rows)
    with torch.no_grad():
        (batch,) = trainer.get_train_dataloader()
        assert trainer.compute_loss(model, batch).item() == loss_one_by_one(model, chats)


def run_on_two_processes(script, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {**env, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    env |= {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(["bash", "-ec", script], env={**env, "RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
