"""Ids against `apply_chat_template`, and labels against the same template with marks.

The command under test has tokenizers 1.x. This process has 0.2x, and so tries that through Python.
"""

import json
import re
from pathlib import Path

import pytest
from tokenizers import (
    AddedToken,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import dscli

from support import chats
from support.chats import BOS, EOS, NAMES, SPECIALS, TEXTS

ROOT = Path(__file__).parents[2]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CORPUS = [*TEXTS, "Question: Answer: Yes. assistant\n\nYes. model\n\nafter user\n  padded"] * 9
KINDS = ["bytes", "bytes_unsplit", "metaspace", "prepended", "unigram", "stripping"]

pytestmark = pytest.mark.filterwarnings("ignore:the chat template has no place")


def trained(kind):
    """Those that do not split at spaces have tokens that straddle an answer's start."""
    strips = kind == "stripping"
    specials = [
        AddedToken(each, rstrip=strips, normalized=False, special=True) for each in SPECIALS
    ]
    options = {"special_tokens": ["<unk>", *specials], "vocab_size": 500, "show_progress": False}
    if kind.startswith("bytes"):
        made = Tokenizer(models.BPE())
        made.pre_tokenizer = pre_tokenizers.ByteLevel(False, use_regex=kind == "bytes")
        trainer = trainers.BpeTrainer(initial_alphabet=made.pre_tokenizer.alphabet(), **options)
    elif kind == "unigram":
        made = Tokenizer(models.Unigram())
        made.normalizer, made.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **options)
    else:
        made = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
        if kind == "metaspace":
            made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        else:
            steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            made.normalizer = normalizers.Sequence(steps)
        trainer = trainers.BpeTrainer(**options)
    made.train_from_iterator(
        [text for text in CORPUS if text.isascii() or "bytes" in kind], trainer
    )
    plain = json.loads(made.to_str())
    if plain["model"].get("byte_fallback"):
        vocabulary = plain["model"]["vocab"]
        vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    made = Tokenizer.from_str(json.dumps(plain))
    made.add_tokens(["<think>", "</think>"])
    made.post_processor = processors.TemplateProcessing(f"{BOS} $A", None, [(BOS, 1)])
    return PreTrainedTokenizerFast(tokenizer_object=made, bos_token=BOS, eos_token=EOS)


def judged(tokenizer, template, record, **options):
    made = tokenizer.apply_chat_template(
        record["messages"],
        tools=record.get("tools"),
        chat_template=template,
        return_assistant_tokens_mask=True,
        **options,
    )
    pairs = zip(made["input_ids"], made["assistant_masks"], strict=True)
    return made["input_ids"], [id if is_said else -100 for id, is_said in pairs]


def require_equal(tokenizer, found, expected):
    def shown(ids, labels):
        pieces = zip(tokenizer.convert_ids_to_tokens(ids), labels, strict=True)
        return " ".join(piece if label == -100 else f"⟦{piece}⟧" for piece, label in pieces)

    for record, (ids, labels) in zip(found, expected, strict=True):
        ours = [list(map(int, record[name])) for name in ("tokens", "labels")]
        assert shown(*ours) == shown(ids, labels)
        assert ours == [ids, labels]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NAMES)
def test_templates_without_marks(cli, name, kind):
    tokenizer = trained(kind)
    tokenizer.chat_template = chats.template(name)
    tokenizer.save_pretrained("model")
    pairs = [
        (each, judged(tokenizer, chats.marked(name), each)) for each in chats.records(name, 60)
    ]
    records, expected = zip(*(pair for pair in pairs if max(pair[1][1]) >= 0), strict=True)
    cli.jsonl("a.jsonl", records)
    require_equal(tokenizer, dscli.read("a.jsonl").tokenize("model", chat="messages"), expected)
    if (NAMES.index(name) + KINDS.index(kind)) % 2:
        found = cli("tokenize a.jsonl --chat messages --tokenizer model").records
        require_equal(tokenizer, found, expected)


@pytest.mark.parametrize("name", NAMES[:4])
def test_marks_decide(cli, name):
    """These take in more than dscli would."""
    tokenizer, records = trained("bytes"), list(chats.records(name, 30))
    tokenizer.chat_template = chats.template(name, "{% generation %}>", "{% endgeneration %}")
    tokenizer.save_pretrained("model")
    cli.jsonl("a.jsonl", records)
    found = cli("tokenize a.jsonl --chat messages --tokenizer model").records
    require_equal(tokenizer, found, [judged(tokenizer, None, each) for each in records])


def test_smollm2(cli):
    """AutoTokenizer of transformers 5 drops the file's rule for digits, and this class keeps it."""
    tokenizer, records = (
        PreTrainedTokenizerFast.from_pretrained(SMOL),
        list(chats.records("headers", 200)),
    )
    turn = re.search(r"\{\{ ?'<\|im_start\|>' \+ message.*?\}\}", tokenizer.chat_template, re.S)[0]
    answer = (
        "{{ '<|im_start|>assistant\\n' }}{% generation %}{{ message.content }}<|im_end|>"
        "{% endgeneration %}{{ '\\n' }}"
    )
    marked = tokenizer.chat_template.replace(
        turn, f"{{% if message.role == 'assistant' %}}{answer}{{% else %}}{turn}{{% endif %}}"
    )
    expected = [judged(tokenizer, marked, each) for each in records]
    stock = tokenizer.apply_chat_template([each["messages"] for each in records])["input_ids"]
    assert stock == [ids for ids, _ in expected]
    cli.jsonl("a.jsonl", records)
    found = cli(f"tokenize a.jsonl --chat messages --tokenizer {SMOL}").records
    require_equal(tokenizer, found, expected)
    require_equal(tokenizer, dscli.read("a.jsonl").tokenize(SMOL, chat="messages"), expected)
    automatic = AutoTokenizer.from_pretrained(SMOL)
    for record, ids in zip(records, stock, strict=True):
        if not any(re.search(r"\s\s\d", each["content"]) for each in record["messages"]):
            assert automatic.apply_chat_template(record["messages"])["input_ids"] == ids


@pytest.mark.parametrize("kind", KINDS)
def test_a_marker_in_a_message_stays_text(cli, kind):
    tokenizer, spelt = trained(kind), ["<|end|>", "a <|head|>assistant\nb", f"{EOS}{BOS}", "Yes."]
    tokenizer.chat_template = chats.template("reasoning")
    tokenizer.save_pretrained("model")
    records = list(chats.records("reasoning", 30, spelt))
    cli.jsonl("a.jsonl", records)
    line = "tokenize a.jsonl --chat messages --tokenizer model"
    expected = [judged(tokenizer, chats.marked("reasoning"), each) for each in records]
    require_equal(tokenizer, cli(f"{line} --parse-special-tokens").records, expected)
    # Where the tokenizer and the template spell their tokens otherwise, no message spells one.
    backend = Tokenizer.from_str(respelt(tokenizer.backend_tokenizer.to_str()))
    other = PreTrainedTokenizerFast(tokenizer_object=backend)
    expected = [judged(other, respelt(chats.marked("reasoning")), each) for each in records]
    require_equal(tokenizer, cli(line).records, expected)
    require_equal(tokenizer, dscli.read("a.jsonl").tokenize("model", chat="messages"), expected)


def respelt(text):
    return re.sub("|".join(map(re.escape, SPECIALS)), lambda match: f"§{match[0]}", text)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "FacebookAI/xlm-roberta-base"])
def test_pairs(cli, name):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    prompts = ["", "Q: 1 + 1?\nA:", "It ends in a space ", "It goes o", "中", "Où 🙂\n"]
    answers = ["n and on", " Two.", "文 é", "\n\nlater"]
    pairs = [{"prompt": prompt, "answer": answer} for prompt in prompts for answer in answers]
    expected = []
    for pair in pairs:
        made = tokenizer(pair["prompt"] + pair["answer"], return_offsets_mapping=True)
        ids, ends = made["input_ids"], [end for _, end in made["offset_mapping"]]
        first = next(at for at, end in enumerate(ends) if end > len(pair["prompt"]))
        expected.append((ids, [-100] * first + ids[first:]))
    cli.jsonl("a.jsonl", pairs)
    found = cli(f"tokenize a.jsonl --field prompt --completion answer --tokenizer {name}").records
    require_equal(tokenizer, found, expected)


def test_head_marks_the_last_answer(cli):
    named = "--tokenizer HuggingFaceTB/SmolLM2-135M-Instruct"
    chats = ROOT / "sample_data" / "chats.jsonl"
    (shown,) = cli(
        f"tokenize {chats} --chat messages {named} --labels last then head -n 1 {named}"
    ).records
    assert shown["tokens"].count("⟦") == 1 and shown["tokens"].endswith(
        "<|im_start|>assistant\nIt is spelt s-l-a-s-h.<|im_end|>\n"
        "<|im_start|>user\nDescribe picture 34.<|im_end|>\n<|im_start|>assistant\n"
        "⟦A noisy cross lies below a small frame in row 68.<|im_end|>⟧\n"
    )
