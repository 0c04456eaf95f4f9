"""Chat templates with the habits of well-known ones, and chats that try them.

Each has `{% generation %}` marks where the assistant speaks, and dscli is given it without them.
The judges import this too.
"""

import random
import re

CALL = "{{ call.function.name }}({{ call.function.arguments | tojson }})"
_SOURCES = {
    # It adds a system turn, trims, and ends a call with another token.
    "headers": r"""
        {{ bos_token }}<|head|>system<|body|>{{ '\n\n' }}
        {% if messages[0].role == 'system' %}
            {{ messages[0].content | trim }}{% set messages = messages[1:] %}
        {% else %}Be of use.{% endif %}
        {% for tool in tools or [] %}{{ '\n' ~ tool | tojson(indent=2) }}{% endfor %}<|end|>
        {% for message in messages %}
            <|head|>{{ message.role }}<|body|>{{ '\n\n' }}
            {% if message.tool_calls %}
                ⟦{% for call in message.tool_calls %}CALL{% endfor %}<|call|>⟧
            {% elif message.role == 'assistant' %}⟦{{ message.content | trim }}<|end|>⟧
            {% else %}{{ message.content | trim }}<|end|>{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|head|>assistant<|body|>{{ '\n\n' }}{% endif %}
    """,
    # It has no generation prompt, and moves the system's text and the tools to the last question.
    "brackets": r"""
        {% set system = messages[0].content if messages[0].role == 'system' %}
        {% set turns = messages | rejectattr('role', 'eq', 'system') | list %}
        {% set last = turns | selectattr('role', 'eq', 'user') | list | last %}
        {{ bos_token }}
        {% for message in turns %}
            {% if message.role == 'user' %}
                {% if message is sameas last and tools %}{{ tools | tojson }}{% endif %}
                [ASK] {{ system ~ '\n\n' if system and message is sameas last }}
                {{ message.content }} [/ASK]
            {% elif message.role == 'tool' %}<|body|> {{ message.content }}<|end|>
            {% elif message.tool_calls %}
                ⟦<|call|> {% for call in message.tool_calls %}CALL{% endfor %}{{ eos_token }}⟧
            {% else %}⟦ {{ message.content | trim }}{{ eos_token }}⟧{% endif %}
        {% endfor %}
    """,
    # It renames the role, folds the system turn into the first, and wants turns to alternate.
    "alternating": r"""
        {{ bos_token }}
        {% set folds = messages[0].role == 'system' %}
        {% for message in messages[1 if folds else 0:] %}
            {% if message.role != loop.cycle('user', 'assistant') %}
                {{ raise_exception('Roles must alternate') }}
            {% endif %}
            {% if message.role == 'user' %}
                <|head|>user{{ '\n' }}{{ messages[0].content ~ '\n\n' if folds and loop.first }}
                {{ message.content | trim }}<|end|>
            {% else %}<|head|>model{{ '\n' }}⟦{{ message.content | trim }}<|end|>⟧{% endif %}
            {{ '\n' }}
        {% endfor %}
        {% if add_generation_prompt %}<|head|>model{{ '\n' }}{% endif %}
    """,
    # It keeps reasoning only after the last question, and gathers the results of tools.
    "reasoning": r"""
        {% set state = namespace(asked=0) %}
        {% for message in messages %}
            {% if message.role == 'user' %}{% set state.asked = loop.index %}{% endif %}
        {% endfor %}
        {% if tools %}<|head|>system{{ '\n' ~ tools | tojson }}<|end|>{{ '\n' }}{% endif %}
        {% for message in messages %}
            {% if message.role == 'assistant' %}
                {% set thought, _, said = message.content.rpartition('</think>') %}
                {% set thought = message.reasoning_content or thought.replace('<think>', '') %}
                <|head|>assistant{{ '\n' }}⟦
                {% if loop.index > state.asked and (thought or loop.last) %}
                    <think>{{ '\n' ~ thought.strip() ~ '\n' }}</think>{{ '\n\n' ~ said.lstrip() }}
                {% else %}{{ said }}{% endif %}
                {% for call in message.tool_calls %}{{ '\n' }}<call>CALL</call>{% endfor %}
                <|end|>⟧{{ '\n' }}
            {% elif message.role == 'tool' %}
                {% if loop.previtem.role != 'tool' %}<|head|>user{% endif %}
                {{ '\n' }}<result>{{ message.content }}</result>
                {% if loop.last or loop.nextitem.role != 'tool' %}<|end|>{{ '\n' }}{% endif %}
            {% else %}<|head|>{{ message.role ~ '\n' ~ message.content }}<|end|>{{ '\n' }}
            {% endif %}
        {% endfor %}
        {% if add_generation_prompt %}
            <|head|>assistant{{ '\n' }}
            {% if enable_thinking is false %}<think>{{ '\n\n' }}</think>{{ '\n\n' }}{% endif %}
        {% endif %}
    """,
    # Its prompt opens reasoning that earlier turns lack.
    "open_reasoning": r"""
        {% for message in messages %}
            <|head|>{{ message.role }}<|body|>
            {% if message.role != 'assistant' %}{{ message.content }}<|end|>
            {% elif loop.last %}
                <think>⟦{{ message.reasoning_content }}</think>{{ message.content }}<|end|>⟧
            {% else %}⟦{{ message.content.split('</think>')[-1] }}<|end|>⟧{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|head|>assistant<|body|><think>{% endif %}
    """,
    # The whole chat ends with a token that is no answer's.
    "closed": r"""
        {% for message in messages %}
            <|head|>{{ message.role }}<|body|>{{ '\n' }}
            {% if message.role == 'assistant' %}⟦{{ message.content }}<|end|>⟧
            {% else %}{{ message.content }}<|end|>{% endif %}{{ '\n' }}
        {% endfor %}
        {{ '<|head|>assistant<|body|>\n' if add_generation_prompt else eos_token }}
    """,
    # Its roles are plain words, so that a token straddles an answer's start.
    "words": r"""
        {% for at in range(messages | length) %}
            {% set message = messages[at] %}
            {% if message.role == 'assistant' %}Answer: ⟦{{ message.content }}{{ eos_token }}⟧
            {% else %}Question: {{ message.content ~ '\n\n' }}{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}Answer: {% endif %}
    """,
    # The model chooses a channel, and the last answer ends with another token.
    "channels": r"""
        {% for message in messages %}
            <|head|>{{ message.role }}
            {% if message.role != 'assistant' %}<|body|>{{ message.content }}<|end|>
            {% elif message.tool_calls %}
                ⟦ to=tool<|body|>{% for call in message.tool_calls %}CALL{% endfor %}<|call|>⟧
            {% else %}⟦
                {% if loop.last and message.thinking %}
                    <|call|>analysis<|body|>{{ message.thinking }}<|end|><|head|>assistant
                {% endif %}
                <|call|>final<|body|>{{ message.content }}
                {{ eos_token if loop.last and not add_generation_prompt else '<|end|>' }}⟧
            {% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|head|>assistant{% endif %}
    """,
    # It always ends with the prompt, and wraps an answer in several tokens.
    "prompting": r"""
        {% for message in messages %}
            <|head|>{{ message.role }}
            {% if message.role == 'assistant' %}
                ⟦<|body|>{{ message.content }}<|call|>done<|end|>⟧
            {% else %}<|body|>{{ message.content }}<|end|>{% endif %}
        {% endfor %}
        <|head|>assistant
    """,
    # It writes the last answer after its loop.
    "last_apart": r"""
        {% set apart = messages[-1].role == 'assistant' %}
        {% for message in (messages[:-1] if apart else messages) %}
            <|head|>{{ message.role }}{{ '\n' }}
            {% if message.role == 'assistant' %}⟦{{ message.content | trim }}<|end|>⟧
            {% else %}{{ message.content }}<|end|>{% endif %}{{ '\n' }}
        {% endfor %}
        {% if apart %}
            <|head|>assistant{{ '\n' }}⟦{{ messages[-1].content }}<|end|>⟧{{ '\n' }}
        {% endif %}
        {% if add_generation_prompt %}<|head|>assistant{{ '\n' }}{% endif %}
    """,
    # The message after an answer writes its end.
    "late_end": r"""
        {% for message in messages %}
            {% if loop.previtem and loop.previtem.role == 'assistant' %}⟦{{ eos_token }}⟧{% endif %}
            {% if message.role == 'assistant' %}<|body|>⟦{{ message.content }}⟧
            {% else %}<|head|>{{ message.content }}<|end|>{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|body|>{% endif %}
    """,
    # Its loop is over copies, and so tells nothing.
    "copies": r"""
        {% set state = namespace(turns=[]) %}
        {% for message in messages %}
            {% set state.turns = state.turns + [(message.role, message.content | trim)] %}
        {% endfor %}
        {% for role, said in state.turns %}
            <|head|>{{ role ~ '\n' }}
            {% if role == 'assistant' %}⟦{{ said }}<|end|>⟧{% else %}{{ said }}<|end|>{% endif %}
            {{ '\n' }}
        {% endfor %}
        {% if add_generation_prompt %}<|head|>assistant{{ '\n' }}{% endif %}
    """,
}
NAMES = list(_SOURCES)
BOS, EOS = "<s>", "</s>"
SPECIALS = [BOS, EOS, "<|head|>", "<|body|>", "<|end|>", "<|call|>", "[ASK]", "[/ASK]"]
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Finds <a> café."}}]
TEXTS = [
    *("", " ", "Yes.", "Yes.", "  padded \n", "\nafter a line", "assistant", "assistant\n"),
    *("Answer: no", "model\nuser", "It is 12 +  3.\n\n1. One", "Où est le café ? 中文 🙂", "é"),
    *("<|head", "|>", "ing words go on", "'s", "{{ 7 * 7 }}"),
]


def template(name, start="", stop=""):
    """`start` and `stop` go around what the assistant says."""
    source = re.sub(r"\n *", "", _SOURCES[name]).replace("CALL", CALL)
    return source.replace("⟦", start).replace("⟧", stop)


def marked(name):
    return template(name, "{% generation %}", "{% endgeneration %}")


def chat(*texts):
    """A user's and the assistant's by turns."""
    return [
        {"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)
    ]


def records(name, count, texts=TEXTS):
    """Seeded chats that the template accepts, with any tools."""
    draw, is_strict = random.Random(name), name == "alternating"

    def say(role, **more):
        return {"role": role, "content": draw.choice(texts), **more}

    def answer():
        match draw.randrange(6):
            case 0:
                return say("assistant", reasoning_content=draw.choice(texts))
            case 1:
                return say("assistant", content=f"<think>\nhm\n</think>\n\n{draw.choice(texts)}")
        return say("assistant")

    def call():
        function = {"name": "look", "arguments": {"for": draw.choice(texts), "at": 1}}
        return say("assistant", tool_calls=[{"type": "function", "function": function}])

    for _ in range(count):
        messages, tools = [say("system")] * (draw.random() < 0.3), None
        for _ in range(draw.choice([1, 1, 2, 3, 3, 3, 3, 20])):
            messages.append(say("user"))
            if not is_strict and draw.random() < 0.2:
                messages += [call(), *(say("tool") for _ in range(draw.choice([1, 2])))]
                tools = TOOLS
            messages += [answer() for _ in range(1 if is_strict else draw.choice([1, 1, 1, 2]))]
        yield {"messages": messages + [say("user")] * (draw.random() < 0.2), "tools": tools}
