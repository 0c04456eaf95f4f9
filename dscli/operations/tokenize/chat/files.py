"""Finds a tokenizer's chat templates, and the special tokens that they may name."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from dscli.operations.tokenize.locating import beside
from dscli.runtime.errors import MALFORMED, DataError, StorageError, UsageError, suggestion
from dscli.storage.store import read_named, store_for

_CONFIG, _TOKEN_MAP = "tokenizer_config.json", "special_tokens_map.json"
_TEMPLATE, _PROCESSOR_TEMPLATE = "chat_template.jinja", "chat_template.json"
_NAMED_TEMPLATES = "additional_chat_templates"
_LISTS = ("additional_special_tokens", "extra_special_tokens")
DEFAULT, TOOL_USE = "default", "tool_use"


class Source(NamedTuple):
    text: str
    file: str | None


class ChatFiles(NamedTuple):
    templates: dict[str, Source]
    """The default one, and any for chats with tools."""
    named_tokens: dict[str, str] | None
    """Such as eos_token. None if no file tells."""
    added_tokens: list[dict[str, Any]]
    """As in a tokenizer.json, which may lack some of them."""

    def mentions(self, name: str) -> bool:
        return any(name in source.text for source in self.templates.values())

    def contents(self) -> list[Any]:
        texts = {name: source.text for name, source in self.templates.items()}
        return [texts, self.named_tokens, self.added_tokens]


def read_chat_files(tokenizer: str, template: str | None) -> ChatFiles:
    """`template` is a file, or the name of one of the tokenizer's."""
    find = partial(beside, tokenizer)
    config = _object_in(config_path := find(_CONFIG))
    if "added_tokens_decoder" not in config:
        config |= _object_in(find(_TOKEN_MAP))
    try:
        if template is not None and store_for(template).stat(template):
            templates = _chosen(_in_file(template), None, template)
        else:
            found = _own_files(find, template) or _listed(config, config_path)
            templates = _chosen(found or _in_file(find(_PROCESSOR_TEMPLATE)), template, tokenizer)
        named = _named_tokens(config) if config else None
        return ChatFiles(templates, named, _added_tokens(config))
    except MALFORMED as error:
        cause = f"its chat template or special tokens are malformed: {error!r}"
        raise DataError(cause, file=config_path or template) from None


def _own_files(find: Callable[[str], str | None], wanted: str | None) -> dict[str, Source]:
    """These come before a template in the configuration, as in transformers."""
    names = {DEFAULT: _TEMPLATE}
    for name in (TOOL_USE, wanted):
        if name and name.isidentifier():
            names[name] = f"{_NAMED_TEMPLATES}/{name}.jinja"
    paths = {name: find(file) for name, file in names.items()}
    return {name: Source(_text_in(path), path) for name, path in paths.items() if path}


def _in_file(path: str | None) -> dict[str, Source]:
    if path is None or path.endswith(".json"):
        return _listed(_object_in(path), path)
    return {DEFAULT: Source(_text_in(path), path)}


def _listed(config: dict[str, Any], path: str | None) -> dict[str, Source]:
    match listed := config.get("chat_template") or {}:
        case str():
            listed = {DEFAULT: listed}
        case list():
            listed = {each["name"]: each["template"] for each in listed}
    return {name: Source("" + text, path) for name, text in listed.items()}


def _chosen(own: dict[str, Source], name: str | None, owner: str) -> dict[str, Source]:
    if name is not None:
        if name not in own:
            advice = suggestion(name, own) if len(own) > 1 else ""
            raise StorageError(f"no such template file{advice}", file=name)
        return {DEFAULT: own[name]}
    if not any(source.text.strip() for source in own.values()):
        cause = "it has no chat template; name a chat model's tokenizer, or give --template FILE"
        raise UsageError(cause, file=owner)
    if DEFAULT not in own:
        cause = f"it has no default chat template; choose one with --template: {', '.join(own)}"
        raise UsageError(cause, file=owner)
    return {each: own[each] for each in (DEFAULT, TOOL_USE) if each in own}


def _named_tokens(config: dict[str, Any]) -> dict[str, str]:
    extra = config.get("extra_special_tokens")
    named = {name: token for name, token in config.items() if name.endswith("_token")}
    named |= extra if isinstance(extra, dict) else {}
    return {name: _spelling(each) for name, each in named.items() if isinstance(each, str | dict)}


def _added_tokens(config: dict[str, Any]) -> list[dict[str, Any]]:
    numbered = sorted(config.get("added_tokens_decoder", {}).items(), key=lambda pair: int(pair[0]))
    listed = (
        each for name in _LISTS if isinstance(config.get(name), list) for each in config[name]
    )
    special = [*_named_tokens(config).values(), *map(_spelling, listed)]
    return [
        *({**token, "content": _spelling(token), "id": int(id)} for id, token in numbered),
        *({"content": token, "special": True} for token in special if token),
    ]


def _spelling(token: Any) -> str:
    return "" + (token if isinstance(token, str) else token["content"])


def _text_in(path: str) -> str:
    try:
        return bytes(read_named(path)).decode("utf-8-sig")
    except UnicodeError:
        raise DataError("it is not UTF-8", file=path) from None


def _object_in(path: str | None) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return {**json.loads(_text_in(path))} if path else {}
    except MALFORMED as error:
        raise DataError(f"it is not a JSON object: {error}", file=path) from None
