"""A record's messages and tools, however they were stored, in the form that templates expect."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from dscli.batch.field_values import only
from dscli.schema.types import Type

Message: TypeAlias = dict[str, Any]

ASSISTANT = "assistant"
_SHAREGPT_ROLES = {
    "human": "user",
    "observation": "tool",
    "function_response": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "function_call"), ASSISTANT),
}
_REASONING = ("reasoning_content", "thinking", "reasoning")
_KINDS = {dict: "an object", list: "a list", str: "text", bytes: "bytes", type(None): "null"}


class BadChat(Exception):
    """Why one chat cannot be tokenized."""


class BadTemplate(BadChat):
    """Why no chat can be, so that leaving this one out is no cure."""


class Chat(NamedTuple):
    messages: list[Message]
    tools: list[Any] | None = None
    size: int = 0
    """About how many characters it has."""

    def first(self, count: int) -> "Chat":
        return Chat(self.messages[:count], self.tools, self.size)


def answers_in(chat: Chat) -> list[int]:
    return [number for number, each in enumerate(chat.messages) if each["role"] == ASSISTANT]


def messages_in(value: Any) -> list[Message]:
    if value is None:
        raise BadChat("it is missing")
    if not isinstance(messages := _parsed(only(value) if _is_text(only(value)) else value), list):
        raise BadChat(f"--chat needs a list of messages, not {_kind(messages)}")
    if not messages:
        raise BadChat("the chat has no messages")
    return [_message(each, number) for number, each in enumerate(messages)]


def tools_in(value: Any) -> list[Any] | None:
    """A list of schemas, in which the whole or each may be JSON text."""
    if value is None or only(value) in ("", b"") or (tools := _parsed(value, "tools")) is None:
        return None
    tools = [_parsed(each, "tools") for each in (tools if isinstance(tools, list) else [tools])]
    tools = tools[0] if len(tools) == 1 and isinstance(tools[0], list) else tools
    if others := [each for each in tools if not isinstance(each, dict)]:
        raise BadChat(f"a tool must be an object, not {_kind(others[0])}")
    return tools


def _message(stored: Any, number: int) -> Message:
    """As in transformers, a null is no field, and reasoning goes by each of its names."""
    if not isinstance(stored, dict):
        raise BadChat(f"message {number} is {_kind(stored)}, not an object with a role and content")
    message: Message = {
        name: value if type(value) is str else with_strings(value, str)
        for name, value in stored.items()
        if value is not None
    }
    if "role" not in message and isinstance(message.get("from"), str):
        _read_sharegpt(message)
    if not isinstance(message.get("role"), str):
        raise BadChat(f"message {number} has no role; it has: {', '.join(message) or 'nothing'}")
    if len(message) == 2 and type(message.get("content")) is str:
        return message
    if is_parts(content := message.get("content", "")):
        message["content"] = [{k: v for k, v in part.items() if v is not None} for part in content]
    if name := next((name for name in _REASONING if name in message), None):
        return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message


def _read_sharegpt(message: Message) -> None:
    speaker = message.pop("from")
    message["role"] = _SHAREGPT_ROLES.get(speaker.lower(), speaker.lower())
    if "value" in message:
        message["content"] = message.pop("value")
    if speaker == "function_call":
        calls = _parsed(message.get("content"), "a function_call")
        calls = calls if isinstance(calls, list) else [calls]
        message.update(content="", tool_calls=[{"type": "function", "function": c} for c in calls])


def is_parts(content: Any) -> bool:
    """Whether it is a list such as [{"type": "text", "text": "Hi"}]."""
    return isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content)


def as_parts(message: Message) -> Message:
    content = message.get("content")
    is_text = isinstance(content, str)
    return {**message, "content": [{"type": "text", "text": content}]} if is_text else message


def as_text(message: Message) -> Message:
    """A tool's result may be any JSON, which only looks like parts."""
    if not is_parts(parts := message.get("content", "")):
        return message
    others = [part["type"] for part in parts if not isinstance(part.get("text"), str)]
    if message["role"] in ("tool", "ipython") and (others or not parts):
        return message
    if others:
        raise BadChat(f"the template takes only text, and a message has a part of type {others[0]}")
    return {**message, "content": "".join(part["text"] for part in parts)}


def without_added_nulls(value: Any, stored: Type) -> Any:
    """In columns, each object has the fields of all the others, as nulls."""
    if stored.kind == "list" and isinstance(value, list):
        return [without_added_nulls(each, stored.item) for each in value]
    if stored.kind != "struct" or not isinstance(value, dict):
        return value
    fields = stored.fields
    return {
        name: without_added_nulls(each, fields[name]) if name in fields else each
        for name, each in value.items()
        if each is not None or name not in fields
    }


def strings_in(value: Any) -> Iterator[str]:
    """Keys too. Any other value counts as a few characters."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from [each] if isinstance(each, str) else strings_in(each)
    yield "    "


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Changes each text in it, keys too. Bytes are text, as an Example has no other."""
    if isinstance(value, dict):
        return {change(name): with_strings(each, change) for name, each in value.items()}
    if isinstance(value, list):
        return [with_strings(each, change) for each in value]
    try:
        return (
            change(value.decode() if isinstance(value, bytes) else value)
            if _is_text(value)
            else value
        )
    except UnicodeError:
        raise BadChat("it holds bytes that are not UTF-8") from None


def _parsed(value: Any, what: str = "a list of messages") -> Any:
    try:
        return json.loads(value) if _is_text(value) else value
    except (ValueError, RecursionError) as error:
        raise BadChat(f"text stands for {what}, and is not JSON ({error})") from None


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes)


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "a number")
