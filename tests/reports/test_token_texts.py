"""`head --tokenizer` and `inspect --tokenizer` show tokens as text, and their mask."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from support.workdir import DSCLI

FILE = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"
LIBRARY = Tokenizer.from_file(str(FILE)).compile()
WITH = f"--tokenizer {FILE}"
END = "<|endoftext|>"


def ids(text):
    return list(LIBRARY.encode(text).ids)


def chat(question, answer, names=("tokens", "labels")):
    asked, answered = ids(question), ids(answer)
    lists = [*asked, *answered, *ids("\n")], [*[-100] * len(asked), *answered, -100]
    return dict(zip(names, lists, strict=True))


def shown(inline, *records, before="head a.jsonl"):
    inline.jsonl("a.jsonl", records)
    return inline(f"{before} {WITH}").records


@pytest.mark.parametrize(
    "names", [("tokens", "labels"), ("input_ids", "labels"), ("chosen", "chosen_labels")]
)
@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "tfrecord"])
def test_the_labelled_part_is_marked(inline, names, suffix):
    record = {"id": 7, "other": [1, 2], **chat("Où? ", f"Là 🙂{END}", names)}
    inline(f"concat -o b.{suffix}", inline.jsonl("a.jsonl", [record]))
    text = f"Où? ⟦Là 🙂{END}⟧\n"
    assert inline(f"head b.{suffix} {WITH}").records == [{"id": 7, "other": [1, 2], names[0]: text}]
    report = inline(f"inspect b.{suffix} {WITH}").text
    assert text.replace("\n", "↵") in report and "\x1b" not in report
    assert f"{len(ids(f'Là 🙂{END}'))} labelled" in report


def test_pairs_masks_nested_and_bare_lists(inline):
    pair = chat("a", "b", ("good", "good_labels")) | chat("a", "c", ("bad", "bad_labels"))
    assert shown(inline, pair) == [{"good": "a⟦b⟧\n", "bad": "a⟦c⟧\n"}]
    masked = {"input_ids": ids("x-y"), "attention_mask": [1, 1, 1], "loss_mask": [0, 0, 1]}
    assert shown(inline, masked) == [{"input_ids": "x-⟦y⟧"}]
    assert shown(inline, {"m": {"n": 1, **chat("a", "b")}}) == [
        {"m": {"n": 1}, "m/tokens": "a⟦b⟧\n"}
    ]
    assert shown(inline, ids("bare"), []) == [{"value": "bare"}, {"value": ""}]


@pytest.mark.parametrize("options", ["", "--for transformers"])
def test_packed_rows_show_their_documents_and_little_padding(inline, options):
    before = f"pack a.jsonl --field tokens,labels --length 500 {options} then"
    (row,) = shown(inline, chat("q?", "z"), chat("?", "y"), before=f"{before} head")
    assert list(row.values()) == [["q?⟦z⟧\n", "?⟦y⟧\n", f"⟨{END}, 493 times⟩"]]
    assert inline(f"{before} inspect {WITH}").text.count(END) == 1


def test_padded_batches(inline):
    before = "batch a.jsonl --size 2 --pad-side left --pad-mask then head"
    (batch,) = shown(inline, chat("q?" * 4, "z"), chat("?", "y"), before=before)
    assert batch["tokens"] == ["q?q?q?q?⟦z⟧\n", f"⟨{END}, 7 times⟩?⟦y⟧\n"]


def test_faults_of_a_mask_can_be_seen(inline):
    tokens = ids("x-y!")
    shifted, empty, padded = shown(
        inline,
        {"tokens": tokens, "labels": [-100, *tokens[2:], -100]},
        {"tokens": [0, 0, *tokens, 99999, -1, -1], "labels": [-100] * 9},
        {"tokens": [*tokens, *[0] * 9], "labels": [*[-100] * 4, *[0] * 9]},
    )
    assert shifted == {"tokens": "x⟦-y⟨labels: y!⟩⟧!"}
    assert empty == {"tokens": f"{END}{END}x-y!⟨99999⟩⟨-1, 2 times⟩"}
    assert padded == {"tokens": f"x-y!⟦⟨{END}, 9 times⟩⟧"}
    assert "9 tokens · 0 labelled" in inline(f"inspect a.jsonl {WITH}").text


def test_a_long_record_keeps_the_edges_of_its_mask(inline):
    inline.jsonl("a.jsonl", [chat("长" * 3000 + " asked:", "first " + "word " * 3000 + "last")])
    text = inline(f"inspect a.jsonl {WITH}").text.partition("as text")[2]
    assert re.search(r"asked:\s*⟦\s*first", text) and "last⟧" in text and text.count("\n") < 20


def test_only_the_tokenizer_that_made_the_ids_shows_them(inline):
    inline.jsonl("a.jsonl", [{"text": "a bar"}])
    inline(f"tokenize a.jsonl {WITH} --into mine -o b.parquet")
    assert inline(f"head b.parquet {WITH}").records == [{"mine": "a bar"}]
    other = json.loads(FILE.read_text())
    other["model"]["merges"].pop()
    (inline / "other.json").write_text(json.dumps(other))
    for command in ("head", "inspect"):
        error = inline(f"{command} b.parquet --tokenizer other.json", code=4)
        assert "another tokenizer" in error.stderr and not error.stdout
        assert "select --rename" in inline(f"{command} a.jsonl {WITH}", code=4).stderr
    inline(f"inspect b.parquet {WITH} --json", code=2)


@pytest.mark.parametrize("command", ["head", "inspect"])
def test_text_neither_controls_a_terminal_nor_forges_a_mark(inline, command):
    inline.jsonl("a.jsonl", [chat("\x1b[2J\x9b\u202e\r⟦no⟧", "yes")])
    text = inline(f"{command} a.jsonl {WITH}").text
    assert not set(text) & set("\x1b\x9b\u202e\r") and "⟦no" not in text and "⟦yes⟧" in text


@pytest.mark.slow
def test_a_terminal_gets_colour_too(cli):
    cli.jsonl("a.jsonl", [chat("a", "yes")])
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    line = [DSCLI, "inspect", "a.jsonl", *WITH.split()]
    subprocess.run(line, stdout=theirs, env={**env, "TERM": "xterm"}, check=True)
    assert "\x1b[1;32m⟦yes⟧\x1b[0m" in os.read(ours, 1 << 16).decode()
    for descriptor in (ours, theirs):
        os.close(descriptor)


@pytest.mark.slow
def test_on_a_cluster(inline, cluster):
    line = f"head {inline.jsonl('a.jsonl', [chat('a', 'b')] * 3)} -n 2 {WITH}"
    inline(f"{line} --cluster {cluster.scheduler.address} -o b.jsonl")
    assert inline("cat b.jsonl").records == [{"tokens": "a⟦b⟧\n"}] * 2
