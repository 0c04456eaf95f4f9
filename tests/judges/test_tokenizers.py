"""The ids of public tokenizers, which download by name."""

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

ENDS = {
    "openai-community/gpt2": "<|endoftext|>",
    "google-t5/t5-small": "</s>",
    "google-bert/bert-base-uncased": "[SEP]",
    "FacebookAI/xlm-roberta-base": "</s>",
}
TEXTS = [
    "",
    " ",
    "Hello,  world!\n\tIt's 3 < 4.",
    "A long document goes on and on. " * 3000,
    "中文分词。日本語のテキスト、한국어",
    "Ελληνικά, русский, العربية, हिन्दी 🙂",
]


@pytest.mark.parametrize("name", ENDS)
def test_ids_equal_the_librarys(cli, name):
    library = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    library.no_truncation(), library.no_padding()
    end, line = ENDS[name], f"tokenize a.jsonl --tokenizer {name}"
    texts = [*TEXTS, f"it ends with {end} and goes on"]
    cli.jsonl("a.jsonl", [{"text": text} for text in texts])

    def expected(**options):
        return [library.encode(text, **options).ids for text in texts]

    def found(options=""):
        return [record["tokens"] for record in cli(f"{line} {options}").records]

    assert found("--parse-special-tokens") == expected()
    assert found()[:-1] == expected()[:-1]
    *bare, spelt = found(f"--no-special-tokens --eos '{end}'")
    end_id = library.token_to_id(end)
    assert bare == [[*ids, end_id] for ids in expected(add_special_tokens=False)[:-1]]
    assert spelt.index(end_id) == len(spelt) - 1
