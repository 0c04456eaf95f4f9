"""`tokenize`, against the library. tests/judges has the real tokenizers."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import dscli

TINY = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"
END = "<|endoftext|>"
LINE = f"tokenize a.jsonl --tokenizer {TINY}"


def library(path=TINY):
    loaded = tokenizers.Tokenizer.from_file(str(path))
    return loaded.compile() if hasattr(loaded, "compile") else loaded


def changed(**changes):
    Path("t.json").write_text(json.dumps({**json.loads(TINY.read_text()), **changes}))
    return "t.json"


def ids(inline, text, options):
    inline.jsonl("a.jsonl", [{"text": text}])
    return inline(f"tokenize a.jsonl {options}").records[0]["tokens"]


@pytest.mark.parametrize("threads", [1, 3])
def test_ids_are_the_librarys(inline, threads):
    draw = random.Random(0)
    words = ["a", " noisy", " bar", "\n", "é", "中文", "🙂", "\0", " "]
    texts = ["".join(draw.choices(words, k=draw.choice([0, 1, 9, 9000]))) for _ in range(300)]
    inline.jsonl("a.jsonl", [{"id": n, "text": text, "z": 0.10} for n, text in enumerate(texts)])
    found, encode = (
        inline(f"{LINE} --bos 7 --eos '{END}' --threads {threads}").records,
        library().encode,
    )
    assert found == [
        {"id": n, "tokens": [7, *encode(text).ids, 0], "z": 0.1} for n, text in enumerate(texts)
    ]
    assert list(found[0]) == ["id", "tokens", "z"]


def test_fields_and_dtypes(inline):
    inline.jsonl("a.jsonl", [{"m": {"body": "a bar"}}, {"m": {"body": ""}}])
    expected = library().encode("a bar").ids
    inline(f"{LINE} --field m/body --into ids --keep-text --dtype uint16 -o b.tfrecord")
    first, second = dscli.read("b.tfrecord")
    assert (first["m"], first["ids"].tolist()) == ({"body": "a bar"}, expected)
    assert first["ids"].dtype == second["ids"].dtype == np.uint16
    inline.tfrecord("c.tfrecord", [{"text": [b"a bar"]}])
    (record,) = dscli.read("c.tfrecord").tokenize(TINY.parent, into="text")
    assert (record["text"].tolist(), record["text"].dtype) == (expected, np.int32)
    inline.jsonl("a.jsonl", ["a bar"])
    inline(f"{LINE} --field value -o d.parquet")
    assert pq.read_table("d.parquet").to_pylist() == [{"tokens": expected}]


def test_nothing_is_cut_or_padded(inline):
    cutting = {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    padding = {"strategy": {"Fixed": 99}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": END}
    path = changed(truncation=cutting, padding=padding)
    assert len(library(path).encode("x" * 9).ids) == 99
    assert len(ids(inline, "x" * 9, f"--tokenizer {path}")) == 9


def test_the_tokenizers_own_special_tokens(inline):
    path = changed(post_processor={"type": "BertProcessing", "sep": [END, 0], "cls": [END, 0]})
    plain = ids(inline, "a bar", f"--tokenizer {path} --no-special-tokens")
    assert ids(inline, "a bar", f"--tokenizer {path}") == [0, *plain, 0] and 0 not in plain


LETTERS = sorted(set(END + "a"))
WHOLE = {"vocab": {piece: id for id, piece in enumerate([END, "?", *LETTERS])}, "unk_token": "?"}
PREFIXES = [END[:end] for end in range(2, len(END))]


@pytest.mark.parametrize(
    "model",
    [
        None,
        {"type": "Unigram", "unk_id": 1, "vocab": [[piece, -1.0] for piece in WHOLE["vocab"]]},
        {"type": "WordLevel", **WHOLE},
        {"type": "BPE", **WHOLE, "merges": [], "ignore_merges": True},
        {
            "type": "BPE",
            "vocab": {piece: id for id, piece in enumerate([END, *LETTERS, *PREFIXES])},
            "merges": [[piece[:-1], piece[-1]] for piece in [*PREFIXES, END]],
        },
    ],
)
def test_text_that_spells_a_special_token_stays_text(inline, model):
    spaces = {"pre_tokenizer": {"type": "WhitespaceSplit"}, "decoder": None}
    options = f"--tokenizer {changed(model=model, **spaces) if model else TINY} --eos '{END}'"
    found = ids(inline, f"a {END} a", options)
    assert found.count(0) == 1 and found[-1] == 0
    assert ids(inline, f"a {END} a", f"{options} --parse-special-tokens").count(0) == 2


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--tokenizer ./absent", 5, "no such tokenizer"),
        ("--tokenizer absent.json", 5, "no such tokenizer"),
        ("--tokenizer .", 5, "tokenizer.json"),
        ("--tokenizer a.parquet", 3, "no sound tokenizer.json"),
        ("--tokenizer broken.json", 3, "no sound tokenizer.json"),
        ("--field n", 4, "needs text, not int64"),
        ("--field txt", 2, "no record has the field 'txt'"),
        ("--into n", 4, "--into"),
        ("--eos '<eos>'", 2, END),
        ("--bos 99999", 2, "ids end at"),
        ("--dtype uint8", 4, "past --dtype uint8"),
        ("--dtype float32", 2, "uint16"),
        ("--keep-text --into text", 2, "must differ"),
    ],
)
def test_refusals_come_before_any_record(inline, options, code, message):
    pq.write_table(pa.table({"text": ["a"], "n": [1]}), "a.parquet")
    Path("broken.json").write_text(TINY.read_text().replace('"BPE"', '"ABC"'))
    options += f" --tokenizer {TINY}" * ("--tokenizer" not in options)
    result = inline(f"tokenize a.parquet {options}", code=code)
    assert message in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": 7}, "needs text, not 7"),
        ({"text": {"$b64": "/w=="}}, "not UTF-8"),
        ({"text": "a", "tokens": []}, "--into"),
        ({}, "--fill"),
    ],
)
def test_a_bad_record_is_named_after_the_sound_ones(inline, record, message):
    inline.jsonl("a.jsonl", [{"text": "a"}, record])
    result = inline(LINE, code=4)
    assert len(result.records) == 1 and "line 2" in result.stderr and message in result.stderr
    if message == "--fill":
        assert inline(f"{LINE} --fill 'text=\"\"'").records[1] == {"tokens": []}
