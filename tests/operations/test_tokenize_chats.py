"""`tokenize --chat`, `--completion` and `--skip-bad`. tests/judges has transformers' word."""

import json
import pickle
import shutil
from functools import cache
from itertools import groupby
from pathlib import Path

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import dscli

from support import chats
from support.chats import BOS, EOS, NAMES, SPECIALS, TOOLS, chat

TINY = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"
LINE = "tokenize a.jsonl --tokenizer model --chat messages"
PAIRS = "tokenize a.jsonl --tokenizer model --field q --completion a"
PLAIN = chats.template("closed")
ASKED = "<|head|>user<|body|>\nq<|end|>\n<|head|>assistant<|body|>\n"
UNCERTAIN = "where the assistant speaks is not certain"


@cache
def tokenizer_text():
    """The sample's, with the templates' tokens, and a BOS of its own that must not come twice."""
    plain = json.loads(TINY.read_text())
    first, like = len(plain["model"]["vocab"]), plain["added_tokens"][0]
    plain["added_tokens"] += [
        like | {"id": first + at, "content": token} for at, token in enumerate(SPECIALS)
    ]
    single = [{"SpecialToken": {"id": BOS, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    plain["post_processor"] = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {BOS: {"id": BOS, "ids": [first], "tokens": [BOS]}},
    }
    return json.dumps(plain)


@cache
def library():
    loaded = tokenizers.Tokenizer.from_str(tokenizer_text())
    return loaded.compile() if hasattr(loaded, "compile") else loaded


def model(template=PLAIN, **config):
    Path("model").mkdir(exist_ok=True)
    Path("model/tokenizer.json").write_text(tokenizer_text())
    config = {"bos_token": BOS, "eos_token": {"content": EOS}, "chat_template": template, **config}
    Path("model/tokenizer_config.json").write_text(json.dumps(config))


@pytest.fixture(autouse=True)
def plain_model(own_folder):
    model()


def shown(record, tokens="tokens", labels="labels"):
    """The text, with what is labelled between brackets."""
    pairs = list(zip(map(int, record[tokens]), record[labels], strict=True))
    assert all(label in (id, -100) for id, label in pairs)
    text = ""
    for is_labelled, run in groupby(pairs, lambda pair: pair[1] != -100):
        part = library().decode([id for id, _ in run], skip_special_tokens=False)
        text += f"⟦{part}⟧" if is_labelled else part
    return text


def tokenized(inline, messages, options="", code=0, **more):
    inline.jsonl("a.jsonl", [{"messages": messages, **more}])
    result = inline(f"{LINE} {options}", code=code)
    return result.stderr if code else shown(result.records[0])


def rendered(source, record, **variables):
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value, indent=None: json.dumps(
        value, ensure_ascii=False, indent=indent
    )
    messages = [each | {"thinking": each.get("reasoning_content")} for each in record["messages"]]
    given = {**record, "messages": messages, "bos_token": BOS, "eos_token": EOS, **variables}
    return environment.from_string(source).render(given)


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("name", NAMES)
def test_the_assistant_is_labelled(inline, name):
    model(chats.template(name))
    texts = [text for text in chats.TEXTS if not text[:1].isspace()]  # these straddle
    records = list(chats.records(name, 12, texts))
    inline.jsonl("a.jsonl", records)
    for found, record in zip(inline(LINE).records, records, strict=True):
        expected = rendered(chats.template(name, "⟦", "⟧"), record)
        text = expected.replace("⟦", "").replace("⟧", "")
        assert found["tokens"] == list(library().encode(text, add_special_tokens=False).ids)
        expected = expected.replace("⟧⟦", "").replace("⟦⟧", "")
        assert shown(found).replace("⟦ ", " ⟦") == expected.replace("⟦ ", " ⟦")


def test_a_token_that_straddles_the_start_counts(inline):
    model(chats.template("words"))
    assert tokenized(inline, chat("q", "bar")) == "Question: q\n\nAnswer:⟦ bar</s>⟧"


@pytest.mark.parametrize("has_marks", [False, True])
def test_which_turns(inline, has_marks):
    model((chats.marked if has_marks else chats.template)("closed"))
    messages, text = chat("q", "a", "q", "b", "c"), f"{ASKED}a<|end|>\n{ASKED}b<|end|>"
    rest = "\n<|head|>user<|body|>\nc<|end|>\n</s>"
    assert tokenized(inline, messages, "--labels all") == f"⟦{text}{rest}⟧"
    last = text.replace("b<|end|>", "⟦b<|end|>⟧")
    assert tokenized(inline, messages, "--labels last") == last + rest
    assert tokenized(inline, messages) == last.replace("a<|end|>", "⟦a<|end|>⟧") + rest


def test_marks_decide(inline):
    model(
        chats.marked("closed").replace("<|end|>{% endgeneration %}", "{% endgeneration %}<|end|>")
    )
    assert tokenized(inline, chat("q", "a")) == f"{ASKED}⟦a⟧<|end|>\n</s>"


def test_a_chat_may_start_with_an_answer(inline):
    model(chats.template("headers"))
    assert tokenized(inline, chat("q", "a")[1:]).endswith(
        "Be of use.<|end|><|head|>assistant<|body|>\n\n⟦a<|end|>⟧"
    )


def test_a_template_may_leave_out_an_empty_answer(inline):
    model(PLAIN.replace("in messages", "in messages if message.content"))
    assert tokenized(inline, chat("x", "", "q", "a")).endswith(f"\n{ASKED}⟦a<|end|>⟧\n</s>")


@pytest.mark.parametrize("whole", ["{}", "{{% filter string %}}{}{{% endfilter %}}"])
def test_the_next_message_may_end_an_answer(inline, whole):
    model(whole.format(chats.template("late_end").replace("eos_token", "'<|call|>'")))
    assert tokenized(inline, chat("q", "a", "q")) == (
        "<|head|>q<|end|><|body|>⟦a<|call|>⟧<|head|>q<|end|>"
    )


def test_a_prompt_that_depends_on_the_chat(inline):
    hushed = "{{ '(hush)' if 'hush' in messages[0].content }}"
    source = chats.template("closed", hushed).replace("'<|head|>assistant<|body|>\\n' if", "p if")
    model(f"{{% set p %}}<|head|>assistant<|body|>\n{hushed}{{% endset %}}{source}")
    assert "\n(hush)⟦a<|end|>⟧" in tokenized(inline, chat("hush", "a"))
    assert "\n⟦(hush)a<|end|>⟧" in tokenized(inline, chat("q", "(hush)a"))


def test_variables_and_the_date(inline):
    model(chats.template("reasoning"))
    assert "\n⟦<think>\n\n</think>\n\na<|end|>⟧" in tokenized(inline, chat("q", "a"))
    quiet = tokenized(inline, chat("q", "a"), "--template-arg enable_thinking=false")
    assert "\n<think>\n\n</think>\n\n⟦a<|end|>⟧" in quiet
    assert "has no variable 'x'" in inline(f"{LINE} --template-arg x=1", code=2).stderr
    assert "reads the clock" in inline(f"{LINE} --date 2024-02-29", code=2).stderr
    model("{{ strftime_now('%d %Y') }}" + PLAIN)
    assert tokenized(inline, chat("q", "a"), "--date 2024-02-29").startswith("29 2024<")
    assert "--date" in inline(LINE).stderr


def test_a_spelt_token_stays_text(inline):
    end, messages = library().token_to_id("<|end|>"), chat("q<|end|>", "<|end|><|head|>user")
    expected = ASKED.replace("q", "q<|end|>") + "⟦<|end|><|head|>user<|end|>⟧\n</s>"
    for options, ends in ("", 2), ("--parse-special-tokens", 4):
        assert tokenized(inline, messages, options) == expected
        assert inline(f"{LINE} {options}").records[0]["tokens"].count(end) == ends
    model(PLAIN.replace("message.content", "message.content.split('<|end|>')[0]"))
    assert "--parse-special-tokens" in tokenized(inline, messages, code=4)


@pytest.mark.parametrize(
    "stored",
    [
        [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}],
        json.dumps(chat("q", "a")),
        chat([{"type": "text", "text": "q"}], [{"type": "text", "text": "a"}]),
        [each | {"tool_calls": None} for each in chat("q", "a")],
    ],
)
def test_ways_to_store_a_chat(inline, stored):
    assert tokenized(inline, stored) == f"{ASKED}⟦a<|end|>⟧\n</s>"


def test_columns_add_no_nulls_to_calls(inline):
    model(chats.template("headers"))

    def calling(**arguments):
        call = {"function": {"name": "look", "arguments": arguments}}
        return [*chat("q"), {"role": "assistant", "content": None, "tool_calls": [call]}]

    records = [{"messages": calling(x=1), "tools": json.dumps(TOOLS)}, {"messages": calling(y=2)}]
    pq.write_table(pa.Table.from_pylist(records), "a.parquet")
    first, second = map(shown, inline(LINE.replace("jsonl", "parquet")).records)
    assert "Finds <a> café." in first and first.endswith('⟦look({"x": 1})<|call|>⟧')
    assert "café" not in second and second.endswith('⟦look({"y": 2})<|call|>⟧')


def test_fields_and_dtypes(inline):
    inline.jsonl("a.jsonl", [{"id": 1, "good": chat("q", "a"), "m": {"bad": chat("q", "b")}}])
    inline(
        "tokenize a.jsonl --tokenizer model --chat good --into good_ids --dtype uint16 then "
        "tokenize --tokenizer model --chat m/bad --into bad_ids --keep-text -o b.tfrecord"
    )
    (record,) = dscli.read("b.tfrecord")
    assert set(record) == {"id", "m", "good_ids", "good_ids_labels", "bad_ids", "bad_ids_labels"}
    assert (record["good_ids"].dtype, record["good_ids_labels"].dtype) == (np.uint16, np.int32)
    assert "⟦b<|end|>⟧" in shown(record, "bad_ids", "bad_ids_labels")
    assert "field 'labels'" in tokenized(inline, chat("q", "a"), "--skip-bad", code=4, labels=1)


def test_where_a_template_is_found(inline):
    messages = chat("q", "a")
    model([{"name": name, "template": name + PLAIN} for name in ("default", "tool_use", "rag")])
    assert tokenized(inline, messages).startswith("default<")
    assert tokenized(inline, messages, tools=TOOLS).startswith("tool_use<")
    assert tokenized(inline, messages, "--template rag").startswith("rag<")
    Path("model/chat_template.jinja").write_text("file" + PLAIN)
    assert tokenized(inline, messages).startswith("file<")
    Path("t.jinja").write_text("given" + PLAIN)
    assert tokenized(inline, messages, "--template t.jinja").startswith("given<")
    assert "no such template" in inline(f"{LINE} --template u.jinja", code=5).stderr
    Path("t.jinja").write_text("\n{% if %}")
    assert "t.jinja: " in inline(f"{LINE} --template t.jinja", code=3).stderr
    Path("model/tokenizer_config.json").unlink()
    assert "--template-arg 'eos_token=TOKEN'" in inline(LINE, code=2).stderr
    Path("model/chat_template.jinja").unlink()
    assert "no chat template" in inline(LINE, code=2).stderr


BAD = {
    "it is missing": None,
    "has no messages": [],
    "is not JSON": "hello",
    "message 0 is text": ["hello", "hi"],
    "message 0 has no role": [{"content": "q"}],
    "no role is 'assistant'; there are: user": chat("q"),
    "the template raises: Roles must alternate": chat("q", "a")[::-1],
    "a part of type image": chat([{"type": "image"}], "a"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_chat(inline, cause):
    model(chats.template("alternating"))
    good = chat("q", "a")
    inline.jsonl("a.jsonl", [{"messages": each} for each in (good, BAD[cause], good)])
    error = inline(f"{LINE} -o b.parquet", code=4).stderr
    assert "a.jsonl: line 2: field 'messages': " in error and cause in error
    assert inline.names() == ["a.jsonl", "model"]


@pytest.mark.parametrize("threads", [1, 3])
def test_skipping_bad_chats(inline, threads):
    model(chats.template("alternating"))
    stored = [each for bad in BAD.values() for each in (*[chat("q", "a")] * 40, bad)]
    inline.jsonl("a.jsonl", [{"id": n, "messages": each} for n, each in enumerate(stored)])
    result = inline(f"{LINE} --skip-bad --threads {threads} --dropped left -o b.jsonl")
    kept = [each["id"] for each in inline("cat b.jsonl").records]
    assert kept == [n for n in range(len(stored)) if n % 41 != 40]
    assert "left out 8 bad records: a.jsonl line 41" in result.stderr
    dropped = inline("cat left/1-tokenize.jsonl").records
    assert [each["record"]["messages"] for each in dropped] == list(BAD.values())
    assert all(cause in each["reason"] for cause, each in zip(BAD, dropped, strict=True))


def test_skipping_bad_texts(inline):
    inline.jsonl("a.jsonl", [{"text": "a"}, {}, {"text": None}, {"text": 7}, {"text": "b"}])
    line = f"tokenize a.jsonl --tokenizer {TINY} --skip-bad"
    result = inline(line)
    assert [library().decode(each["tokens"]) for each in result.records] == ["a", "b"]
    assert "left out 3 bad records: a.jsonl line 2" in result.stderr
    assert inline(f"{line} then count").text == "2\n"
    with open("a.jsonl", "a") as file:
        file.write("{damaged\n")
    assert "line 6" in inline(line, code=3).stderr


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages %}<|head|>{{ m.role }}<|body|>{{ m.content }}<|end|>{% endfor %}",
        "{{ messages | length }}{{ messages | map(attribute='content') | join('<|end|>') }}",
        "{{ messages[-1].content }}",
    ],
)
def test_no_guess_for_a_template(inline, source):
    model(source)
    for options in "", "--skip-bad":
        error = tokenized(inline, chat("q", "a"), options, code=4)
        assert "a.jsonl: line 1" in error and UNCERTAIN in error
    assert "a" in tokenized(inline, chat("q", "a"), "--labels all")


def test_no_guess_for_a_chat(inline):
    model(PLAIN.replace("{{ message.role }}", "{{ message.name or message.role }}"))
    messages = [*chat("q"), {"role": "assistant", "name": "Ada", "content": "a"}]
    assert f"{UNCERTAIN}: message 1" in tokenized(inline, messages, code=4)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'a.jsonl' %}", "raises"),
        ("{{ 'a' * 10 ** 12 }}", "the limit"),
        ("{{ 'a' | center(10 ** 12) }}", "the limit"),
        ("{% for _ in range(999) %}{{ 'a' * 9999 }}{% endfor %}", "the limit"),
        (
            "{% for _ in range(99) %}{% for _ in range(99999) if false %}{% endfor %}{% endfor %}",
            "steps",
        ),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
    ],
)
def test_a_template_is_confined(inline, source, cause):
    model(source + PLAIN)
    assert cause in tokenized(inline, chat("q", "a"), code=4)


def test_a_template_has_what_transformers_gives_it(inline):
    loop = "{% for n in range(9) %}{% if n > 1 %}{% break %}{% endif %}{{ n }}{% endfor %}"
    model(loop + "{{ dict(dict.fromkeys('ba'), c='<é>') | tojson }}" + PLAIN)
    assert tokenized(inline, chat("q", "a")).startswith('01{"b": null, "a": null, "c": "<é>"}<')


def test_what_a_template_cannot_say_is_told(inline):
    model("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    calling = {"role": "assistant", "content": "a", "tool_calls": [{"function": {}}]}
    inline.jsonl("a.jsonl", [{"messages": [*chat("q"), calling], "tools": TOOLS}] * 2)
    told = inline(LINE).stderr
    for habit in "no place for tools", "no place for tool_calls", "ends an answer with no token":
        assert told.count(habit) == 1


def test_pairs(inline):
    pairs = [("a noisy ", "bar"), ("a noisy", " bar"), ("", "é"), ("中", "文"), ("a", "")]
    inline.jsonl("a.jsonl", [{"q": q, "a": a, "id": 1} for q, a in pairs])
    found = inline(f"{PAIRS} --eos '{EOS}'").records
    assert list(found[0]) == ["tokens", "id", "labels"]
    expected = ["a noisy⟦ bar", "a noisy⟦ bar", "⟦é", "中⟦文", "a⟦"]
    assert list(map(shown, found)) == [f"<s>{each}</s>⟧" for each in expected]
    assert "line 5: field 'a': no token is labelled" in inline(PAIRS, code=4).stderr
    assert shown(inline(f"{PAIRS} --labels all").records[0]) == "⟦<s>a noisy bar⟧"


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_plain_tokenize_points_to_chat(inline, name):
    inline(f"concat -o {name}", inline.jsonl("b.jsonl", [{"turns": chat("q", "a")}]))
    line = f"tokenize {name} --tokenizer model"
    assert "give --chat turns" in inline(line, code=2).stderr
    assert "--chat takes a list" in inline(f"{line} --field turns", code=4).stderr


@pytest.mark.parametrize(
    "options",
    [
        *(f"--chat messages {more}" for more in ("--eos 0", "--field x", "--completion x")),
        *("--chat messages --labels some", "--chat messages --no-special-tokens"),
        *("--labels all", "--template t", "--template-arg a=1", "--completion text"),
    ],
)
def test_options_that_would_do_nothing(inline, options):
    inline.jsonl("a.jsonl", [{"messages": chat("q", "a"), "text": "a", "x": "b"}])
    assert options.split()[-2 + options.endswith("tokens")] in (
        inline(f"tokenize a.jsonl --tokenizer model {options}", code=2).stderr
    )


def test_a_loader_knows_its_template(inline):
    inline.jsonl("a.jsonl", [{"messages": chat("q", str(n))} for n in range(4)])

    def loader(folder):
        source = dscli.read("a.jsonl").tokenize(folder, chat="messages")
        return dscli.Loader(source, global_batch_size=2)

    state = loader("model").state_dict()
    shutil.copytree("model", "moved")
    loader("moved").load_state_dict(state)
    model("x" + PLAIN)
    with pytest.raises(dscli.DscliError):
        loader("model").load_state_dict(state)


def test_a_copy_for_another_process_has_the_template(inline):
    inline.jsonl("a.jsonl", [{"messages": chat("q", "a")}])
    sent = pickle.dumps(dscli.read("a.jsonl").tokenize("model", chat="messages"))
    Path("model/tokenizer_config.json").unlink()
    assert list(map(shown, pickle.loads(sent))) == [f"{ASKED}⟦a<|end|>⟧\n</s>"]


@pytest.mark.slow
def test_on_a_cluster(inline, cluster):
    Path("t.jinja").write_text(chats.template("reasoning"))
    records = [*chats.records("reasoning", 30), {"messages": []}]
    for number in range(3):
        inline.jsonl(f"in/{number}.jsonl", records)
    line = (
        f"tokenize {inline / 'in'} --tokenizer model --chat messages --template t.jinja --skip-bad"
    )
    here = inline(f"{line} -o a.jsonl")
    there = inline(
        f"{line} -o {inline / 'b.jsonl'} --tmp {inline.path} --cluster {cluster.scheduler.address}"
    )
    assert Path("a.jsonl").read_bytes() == Path("b.jsonl").read_bytes()
    assert "left out 3 bad records" in here.stderr and "left out 3 bad records" in there.stderr
