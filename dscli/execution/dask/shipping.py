"""Sends a plan with what the client has found out, so that a worker lists and probes nothing."""

import hashlib
import io
import os
import pickle
import zlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import cloudpickle

from dscli import kernel
from dscli.batch.spool import ByteSpool
from dscli.formats.base import Format
from dscli.formats.registry import FORMATS
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.reading.opening import OpenFile
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import SourceName, adopt_source, name_records, source_name
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url
from dscli.runtime.versions import VERSION
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.store import read_named


class Arrival(NamedTuple):
    """What a worker puts in place of the client's own."""

    settings: Callable[[Settings], Settings]
    for_files: Callable[[Settings], Settings]
    folder: str
    """For copies of the side files."""
    copies: dict[str, str]
    """Receives the path of each, with the client's name for it."""


class _SideFiles(NamedTuple):
    name: str
    contents: dict[str, bytes]
    """By absolute path or URL, the named one first."""

    @staticmethod
    def of(paths: tuple[str, ...]) -> "_SideFiles | None":
        contents = {p if is_url(p) else os.path.abspath(p): bytes(read_named(p)) for p in paths}
        return _SideFiles(paths[0], contents) if paths else None

    def local_path(self, folder: str) -> str:
        """Where it is on shared storage it stays, among the files that it may need."""
        first = next(iter(self.contents))
        if all(os.path.isfile(p) and read_named(p) == kept for p, kept in self.contents.items()):
            return first
        paths = {p: p.partition("?")[0] if is_url(p) else p for p in self.contents}
        copies = {p: os.path.relpath(paths[p], os.path.dirname(paths[first])) for p in paths}
        for path, content in self.contents.items():
            os.makedirs(os.path.dirname(copy := os.path.join(folder, copies[path])), exist_ok=True)
            with open(copy, "wb") as file:
                file.write(content)
        return os.path.join(folder, copies[first])


_arrival: ContextVar[Arrival] = ContextVar("arrival")


def fingerprint(reads: Sequence[Read]) -> str:
    """Equal in two processes that run the same version and see the same inputs."""
    files = (file.info for read in reads for file in read.opened().files.values())
    seen = [(f.path if is_url(f.path) else os.path.abspath(f.path), f.size) for f in files]
    return hashlib.sha256(ascii((VERSION, seen)).encode()).hexdigest()


def packed(plans: Sequence[Plan]) -> bytes:
    nodes = [node for plan in plans for node in plan.walk()]
    opened = [node.read and node.read.opened() for node in nodes]
    side_files = [_SideFiles.of(node.operation.side_files()) for node in nodes]
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump((plans, opened, side_files))
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"the plan cannot be sent to the cluster ({error}); "
            "give map a class that makes what it needs in __init__"
        ) from error
    return zlib.compress(buffer.getbuffer(), 1)


def unpacked(data: bytes, arrival: Arrival) -> list[Plan]:
    token = _arrival.set(arrival)
    try:
        plans, opened, side_files = pickle.loads(zlib.decompress(data))  # from the client, not data
    finally:
        _arrival.reset(token)
    extras = enumerate(zip(opened, side_files, strict=True))

    def completed(node: Plan) -> Plan:
        number, (inputs, files) = next(extras)
        operation = node.operation
        if files:
            path = files.local_path(os.path.join(arrival.folder, str(number)))
            arrival.copies[path] = files.name
            operation = operation.with_side_file(path)
        if isinstance(operation, Read) and inputs is not None:
            operation.keep_opened(inputs)
        return Plan(operation, node.inputs)

    return [Plan.rewritten(plan, completed) for plan in plans]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Codecs hold lambdas. What belongs to this process is made anew in the other."""

    def reducer_override(self, value: Any) -> Any:
        match value:
            case Settings():
                return _settings, ({**vars(value), "reporter": None, "cluster": None},)
            case Source():
                return _source, (value.entry, value.settings, value.compression, value.resumes)
            case Entry(kind="file", version=(int(), int(), int())) if not is_url(value.path):
                return Entry, tuple(value._replace(version=_LocalVersion(value.version)))  # type: ignore[arg-type]
            case OpenFile():
                _name_records(value)
                return _open_file, (tuple(value), source_name(value.info.source))
            case ByteSpool():
                return _spool, (Settings(), value.read(0, value.size))
            case Format() if FORMATS.get(value.name) is value:
                return _format, (value.name,)
        name = "IDENTITY" if value is kernel.IDENTITY else getattr(value, "__name__", None)
        if callable(value) and isinstance(name, str) and getattr(kernel, name, None) is value:
            return getattr, (kernel, name)
        return super().reducer_override(value)


class _LocalVersion(tuple[int, ...]):
    """Size and time alone: each machine's mount of a bucket has inode numbers of its own."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and self[1:] == other[1:]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[1:])


def _settings(state: dict[str, Any]) -> Settings:
    return _arrival.get().settings(Settings(**state))


def _source(entry: Entry, settings: Settings, compression: str | None, resumes: bool) -> Source:
    source = Source(entry, _arrival.get().for_files(settings))
    source.compression, source.resumes = compression, resumes
    return source


def _open_file(parts: tuple[Any, ...], name: SourceName) -> OpenFile:
    _name_records(file := OpenFile(*parts))
    adopt_source(file.info.source, name)
    return file


def _name_records(file: OpenFile) -> None:
    """For messages about records that another process has read."""
    if hasattr(file.format, "name_of"):
        name_records(file.info.source, file.format)


def _spool(settings: Settings, content: bytes) -> ByteSpool:
    (spool := ByteSpool(settings)).append(content)
    return spool


def _format(name: str) -> Format:
    return FORMATS[name]
