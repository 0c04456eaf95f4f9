"""The keys and values in the names of partitions."""

_NULL = "__HIVE_DEFAULT_PARTITION__"


def keys_in(path: str) -> list[tuple[str, str | None]]:
    """Of the folders in it that are KEY=VALUE."""
    parts = (name.partition("=") for name in path.split("/") if not name.startswith("."))
    return [
        (_unescaped(key), None if value == _NULL else _unescaped(value))
        for key, equals, value in parts
        if key and equals
    ]


def _unescaped(text: str) -> str:
    """What is not UTF-8 stays as it is spelt, so that two names never become one."""
    from urllib.parse import unquote

    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    try:
        return unquote(text, errors="strict")
    except UnicodeError:
        return text
