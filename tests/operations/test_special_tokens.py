"""`tokenize` doubles no special token, splits none that is meant, and says which ids it made."""

import json
from pathlib import Path

import pytest
import tokenizers

import dscli

TOKENS = ["<s>", "</s>", "<|turn|>", "<unk>", "a", "b"]
BOS, EOS, TURN, UNKNOWN, A, B = range(6)
LINE = "tokenize a.jsonl --tokenizer t.json"
CHAT = "<|turn|> a <|turn|> b <|turn|>\n"


def tokenizer(path="t.json", template="$", tokens=TOKENS, indent=None):
    ids = {token: id for id, token in enumerate(tokens)}
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token="<unk>"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    made.add_special_tokens(tokens[:4])
    text = {"Sequence": {"id": "A", "type_id": 0}}
    pieces = [{"SpecialToken": {"id": name, "type_id": 0}} for name in template.split()]
    pieces[template.split().index("$")] = text
    plain = json.loads(made.to_str())
    plain["post_processor"] = {
        "type": "TemplateProcessing",
        "single": pieces,
        "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {t: {"id": t, "ids": [ids[t]], "tokens": [t]} for t in tokens[:4]},
    }
    Path(path).write_text(json.dumps(plain, indent=indent, sort_keys=bool(indent)))


def texts(inline, *given):
    return inline.jsonl("a.jsonl", [{"text": text} for text in given])


@pytest.mark.parametrize(
    ("template", "options", "text", "ids"),
    [
        ("<s> $ </s>", "--bos <s> --eos </s>", "a", [BOS, A, EOS]),
        ("<s> $ </s>", "--bos 0 --eos 1", "", [BOS, EOS]),
        ("<s> $", "--bos <|turn|> --eos <s>", "a", [TURN, BOS, A, BOS]),
        ("$", "--bos </s> --eos </s>", "", [EOS, EOS]),
        ("<s> $ </s>", "--no-special-tokens --bos <s>", "a", [BOS, A]),
        ("<s> $ </s>", "--parse-special-tokens", "<s>a</s>\n", [BOS, A, EOS]),
        ("<s> $ </s>", "--parse-special-tokens", "a <s> </s> b", [BOS, A, BOS, EOS, B, EOS]),
        ("$", "--parse-special-tokens --bos 0 --eos </s>", "<s> a </s>", [BOS, A, EOS]),
        ("<s> $", "--parse-special-tokens --bos <|turn|>", "<s> a", [TURN, BOS, A]),
        ("<s> $", "", "<s> a", [BOS, UNKNOWN, A]),
    ],
)
def test_each_end_has_its_token_once(inline, template, options, text, ids):
    tokenizer(template=template)
    texts(inline, "b", text)
    assert inline(f"{LINE} {options}").records[1]["tokens"] == ids


@pytest.mark.parametrize("options", ["--threads 1 --override-buffer-size 20", "--threads 2"])
@pytest.mark.parametrize(
    ("given", "line"),
    [([CHAT], 1), (["a"] * 300 + [CHAT], 301), (["b", "a </s>", "a </s>"] * 50, 2)],
)
def test_rendered_text_needs_a_choice(inline, given, line, options):
    tokenizer()
    texts(inline, *given)
    error = inline(f"{LINE} {options} -o b.jsonl", code=2).stderr
    assert f"line {line}:" in error and "--parse-special-tokens" in error
    for flag, is_parsed in (("parse", True), ("split", False)):
        last = inline(f"{LINE} --{flag}-special-tokens").records[-1]["tokens"]
        assert (last[-1] in (TURN, EOS)) == is_parsed


@pytest.mark.slow
def test_rendered_text_is_noticed_however_it_is_read(inline, cluster):
    tokenizer()
    path = texts(inline, *["a </s>"] * 9)
    with pytest.raises(dscli.UsageError, match="9 of the first 9 texts"):
        dscli.read(path).tokenize("t.json").indexed(cache="cache")[3]
    there = f"--tokenizer t.json --cluster {cluster.scheduler.address} -o b.jsonl"
    assert "9 of the first 9 texts" in inline(f"tokenize {path} {there}", code=2).stderr
    inline(f"tokenize {texts(inline, 'a', 'b')} {there}")
    assert inline("cat b.jsonl").records == [{"tokens": [A]}, {"tokens": [B]}]


def test_a_chat_stops_only_what_reaches_it(inline):
    tokenizer()
    texts(inline, *["a"] * 300, CHAT)
    assert len(inline(LINE, code=2).records) == 300
    assert len(inline(f"{LINE} then take -n 300").records) == 300


def test_mentions_stay_text(inline):
    tokenizer()
    texts(inline, "<s> a </s>", f"a {CHAT}", *["<unk> a <unk> b <unk>"] * 9)
    found = {id for record in inline(f"{LINE} --strict").records for id in record["tokens"]}
    assert found == {UNKNOWN, A, B}


@pytest.mark.parametrize("suffix", ["tfrecord", "parquet", "arrow", "npy", "npz", "tar", "idx"])
@pytest.mark.parametrize("then", ["", "then pack --length 2 --no-segments"])
def test_ids_of_two_tokenizers_do_not_mix(inline, suffix, then):
    tokenizer()
    tokenizer("same.json", indent=2)
    tokenizer("other.json", tokens=[*TOKENS[:4], "b", "a"])
    texts(inline, "a b", "b a")
    for name in ("t", "same", "other"):
        inline(f"tokenize a.jsonl --tokenizer {name}.json {then} -o {name}.{suffix}")
    assert len(inline(f"concat t.{suffix} same.{suffix}").records) == 4
    assert "tokenizers" in inline(f"concat t.{suffix} other.{suffix}", code=4).stderr


@pytest.mark.parametrize("threads", [1, 3])
def test_the_librarys_pool_has_the_runs_threads(inline, threads):
    tokenizer()
    texts(inline, "a")
    inline(f"{LINE} --threads {threads}")
    assert tokenizers.get_max_threads() == threads
