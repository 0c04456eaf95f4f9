"""Decides which results are kept, and what of the plan goes into their keys."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from dscli.execution.checkpoint.node import CHECKS, Keep
from dscli.execution.checkpoint.units import is_told_by_files, piece_count
from dscli.nodes.exchange import AdaptiveExchange, Broadcast, Exchange
from dscli.nodes.meters import Meter
from dscli.nodes.scan import Scan
from dscli.nodes.store import Store
from dscli.nodes.stream import LOCAL, Choose, Map, Node, PerPartition, Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.read import Read
from dscli.plan.digests import arguments_of, digest, is_known
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.urls import is_url

_PER_RECORD = (Scope.ONE_TO_ONE, Scope.PER_RECORD)
_LIBRARIES = ("jinja2", "numpy", "pillow", "pyarrow", "simplejpeg", "tokenizers")
"""Those whose version may change a result."""


class Checkpoint:
    """The client makes it, so that a cluster's workers have the same keys."""

    def __init__(self, folder: str, plan: Plan) -> None:
        self._folder = folder if is_url(folder) else os.path.abspath(folder)
        nodes = list(plan.walk())
        self._identities = [_identity_of(node.operation) for node in nodes]
        self._ends = set[int]()
        """The last steps before the first that needs other records too, if they are worth it."""
        has_costly = any(node.operation.is_costly for node in nodes)
        for first in (at for at, node in enumerate(nodes) if node.read and not node.inputs):
            last = first
            while last + 1 < len(nodes) and _follows_per_record(nodes[last + 1]):
                last += 1
            run = [node.operation for node in nodes[first : last + 1]]
            filters = any(each.scope is Scope.PER_RECORD for each in run)
            if not any(each.is_costly for each in run) and (filters or not (has_costly or first)):
                self._ends.add(last)

    def identity(self, step: int, streams: Sequence[Stream]) -> str:
        """Of an operation that was lowered from and to these. Empty if its work is not kept."""
        if streams[-1].live:
            raise UsageError(
                "--checkpoint cannot know whether a pipe or a generator gives the same records "
                "again; write them to a file first"
            )
        settings = streams[-1].settings
        types = [
            [repr(each.schema), each.codec.name, repr(each.codec.row_type), each.from_python]
            for each in streams
        ]
        own = self._identities[step]
        return own and digest([own, types, settings.float32, settings.max_record_size])

    def placed(
        self,
        operation: Operation,
        inputs: Sequence[Stream],
        stream: Stream,
        own: Sequence[Node],
        meter: Meter,
        drops: bool,
    ) -> Stream:
        def kept(top: Stream, floors: Sequence[Stream], by: str) -> Stream:
            keys = tuple(each.node.key for each in floors)
            node = Keep((top,), self._folder, keys, by, drops, one_to_one=True, meter=meter)
            return replace(top, node=node)

        def by_partition(top: Stream) -> Stream:
            scan = _floor(top, CHECKS)
            if isinstance(scan.node, Scan) and is_told_by_files(scan.node):
                scan.node.piece_count = piece_count
                return kept(top, [scan], "files")
            return top if (floor := _floor(top, ())) is top else kept(top, [floor], "content")

        if not operation.is_costly:
            return by_partition(stream) if meter.step in self._ends else stream
        # Its results are kept where a second pass would find them.
        store = next(node for node in reversed(own) if isinstance(node, Store))
        (top,) = store.inputs
        exchanges = any(isinstance(n, AdaptiveExchange | Broadcast | Exchange) for n in own)
        if not exchanges and operation.scope is not Scope.STREAM:
            store.inputs = (by_partition(top),)
        elif top.runner is LOCAL and top.documents == inputs[0].documents:
            store.inputs = (kept(top, inputs, "whole"),)
        return stream


def _follows_per_record(plan: Plan) -> bool:
    return len(plan.inputs) == 1 and not plan.read and plan.operation.scope in _PER_RECORD


def _floor(stream: Stream, passed: tuple[type, ...]) -> Stream:
    """The first stream beneath the nodes that treat each row on its own."""
    while (node := stream.node).meter and node.meter.identity and len(node.inputs) == 1:
        is_check = isinstance(node, passed) and getattr(node, "only_checks", False)
        if not (is_check or _treats_each_row(node)):
            break
        stream = node.inputs[0]
    return stream


def _treats_each_row(node: Node) -> bool:
    if isinstance(node, Map):  # any other depends on where its batches end
        return node.one_to_one or isinstance(node, Choose)
    return type(node) is PerPartition and not any(getattr(n, "work", None) for n in node.needs)


def _identity_of(operation: Operation) -> str:
    if not (operation.is_costly or operation.scope in _PER_RECORD):
        return ""
    if isinstance(read := operation, Read):
        # What these make of one file depends on the others.
        sees_others = read.options.fill or read.options.scalars or read.config.add_tfds_id
        if sees_others or read.obstacle or not read.config.assert_cardinality:
            return ""
    arguments, code = arguments_of(operation), operation.code_identity()
    if code is None and not is_known(arguments):
        if operation.is_costly:
            raise UsageError(
                f"--checkpoint cannot know what decides the results of {operation.name}"
            )
        return ""
    return digest([_software(), arguments, repr(code)])


@cache
def _software() -> str:
    """dscli's own code, since two commits may have one version."""
    package, found = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *package.glob("kernel/*.so")]):
        found.update(path.read_bytes())
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found.update(f"{name} {version(name)}".encode())
    return found.hexdigest()
