"""Words in scripts that put no spaces between them."""

import json
import random

import pytest

SYLLABLES = {
    "Thai": "เรา ไป กิน ข้าว ที่ บ้าน น้ำ มาก แล้ว จะ",
    "Lao": "ເຮົາ ໄປ ກິນ ເຂົ້າ ຢູ່ ບ້ານ ນ້ຳ ຫຼາຍ ແລ້ວ ຈະ",
    "Khmer": "ខ្ញុំ ទៅ ផ្ទះ ញ៉ាំ បាយ ទឹក ច្រើន ហើយ នៅ ថ្ងៃ",
    "Myanmar": "ကျွန် တော် အိမ် ကို သွား မယ် ရေ များ ပြီ စား",
    "Tibetan": "ང་ ཁྱིམ་ ལ་ འགྲོ་ གི་ ཡིན་ ཆུ་ མང་ པོ་ ཟ་",
}


@pytest.mark.parametrize("script", SYLLABLES)
def test_copies_and_leaks_are_found(inline, script):
    text, other = (random.Random(seed).choices(SYLLABLES[script].split(), k=400) for seed in (1, 2))
    copy = [*text[:200], *other[:2], *text[201:]]
    documents = [{"id": n, "text": "".join(each)} for n, each in enumerate([text, copy, other])]
    inline.jsonl("a.jsonl", documents)
    assert [record["id"] for record in inline("dedup a.jsonl --near text").records] == [0, 2]

    inline.jsonl("a.jsonl", documents[:1])
    questions = [text[50:90], other[50:90], text[300:306]]
    inline.jsonl("b.jsonl", [{"text": "".join(each)} for each in questions])
    report = json.loads(inline("overlap a.jsonl b.jsonl --by text --ngrams 13 --json", code=1).text)
    assert [each["right"] for each in report["examples"]] == ["b.jsonl line 1", "b.jsonl line 3"]


def test_a_letter_keeps_its_vowels_and_what_is_stacked_on_it(inline):
    inline.jsonl("a.jsonl", [{"text": "เราไปกินabc๑๒ខ្ញុំទៅ"}])
    assert (
        "เรา ไป กิ น abc๑๒ ខ្ញុំ ទៅ"
        in inline("overlap a.jsonl a.jsonl --by text --ngrams 7", code=1).text
    )
