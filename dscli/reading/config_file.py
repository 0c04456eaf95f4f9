"""Reads a ReadConfig from JSON or TOML, under TFDS's own field names."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError, suggestion
from dscli.storage.store import read_named

_AUTOTUNE = -1
_SORTS = ("name", "size", "reverse")
_KINDS = {bool: "true or false", int: "an integer", str: "a string", dict: "a table"}

_DECLARED: dict[str, type] = {
    **{name: bool if type(value) is bool else int for name, value in vars(ReadConfig()).items()},
    "experimental_interleave_sort_fn": str,
    "input_context": dict,
    "options": dict,
}
_FIELDS = {name: _DECLARED[name] for name in sorted(_DECLARED.keys() - {"order", "deterministic"})}
_CONTEXT = {"input_pipeline_id": int, "num_input_pipelines": int, "num_replicas_in_sync": int}
_OPTIONS = {"deterministic": bool, "threads": int, "threading": dict}
_THREADING = {"private_threadpool_size": int}

# In TFDS, None turns these off instead of leaving them at their defaults.
_NULL_IS_ONE = (
    "interleave_block_length",
    "num_parallel_calls_for_decode",
    "num_parallel_calls_for_interleave_files",
)


def load_read_config(path: str) -> tuple[dict[str, Any], int | None]:
    """The fields for `ReadConfig` that the file sets, and the number of threads if it sets that."""
    try:
        fields, threads = _translate(_parse(read_named(path), path))
        ReadConfig(**fields)
    except UsageError as error:
        raise UsageError(error.cause, file=path, field=error.field) from None
    return fields, threads


def _parse(data: bytes, path: str) -> Any:
    is_json = path.endswith(".json") or (
        not path.endswith(".toml") and data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    )
    try:
        text = data.decode("utf-8-sig")
        if is_json:
            return json.loads(text)
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not valid {'JSON' if is_json else 'TOML'}: {error}") from None


def _checked(table: Any, kinds: Mapping[str, type], parent: str = "") -> dict[str, Any]:
    """The table without its nulls."""
    if not isinstance(table, dict):
        raise UsageError("a ReadConfig is an object of field names and values")
    for name, value in table.items():
        field = parent + name
        if name not in kinds:
            raise UsageError(f"ReadConfig has no such field{suggestion(name, kinds)}", field=field)
        if value is not None and type(value) is not kinds[name]:
            raise UsageError(f"it must be {_KINDS[kinds[name]]}, not {value!r}", field=field)
    return {name: value for name, value in table.items() if value is not None}


def _translate(table: Any) -> tuple[dict[str, Any], int | None]:
    fields = _checked(table, _FIELDS)
    if table.get("interleave_cycle_length", 1) in (None, _AUTOTUNE):
        cause = "null and -1 make the order depend on the CPU; give a number, or leave it out"
        raise UsageError(cause, field="interleave_cycle_length")
    if fields.get("experimental_interleave_sort_fn", "name") not in _SORTS:
        cause = f"a file cannot name code to run: it is one of {', '.join(_SORTS)}"
        raise UsageError(cause, field="experimental_interleave_sort_fn")
    for name in _NULL_IS_ONE:
        if name in table and table[name] is None:
            fields[name] = 1
        elif name.startswith("num_parallel") and fields.get(name) == _AUTOTUNE:
            del fields[name]
    if "input_context" in fields:
        context = _checked(fields["input_context"], _CONTEXT, "input_context.")
        fields["input_context"] = (
            context.get("input_pipeline_id", 0),
            context.get("num_input_pipelines", 1),
        )
    options = _checked(fields.pop("options", {}), _OPTIONS, "options.")
    if "deterministic" in options:
        fields["deterministic"] = options["deterministic"]
    threading = _checked(options.get("threading", {}), _THREADING, "options.threading.")
    threads = options.get("threads", threading.get("private_threadpool_size") or None)
    if threads is not None and threads < 1:
        raise UsageError(f"it needs at least 1 thread, not {threads}", field="options")
    return {**fields, "order": "tfds"}, threads
