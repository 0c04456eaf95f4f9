"""Rules from nodes to nodes. None changes a record, or an error about one that is read."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

from dscli.batch.pushdown import Predicate, Pushdown
from dscli.nodes.scan import Scan
from dscli.nodes.stream import Choose, Map, Node, Stream

Root = TypeVar("Root", bound=Node)


class Write(Node):
    """The root of a run that takes its input's records, with all their fields."""


def optimized(root: Root) -> Root:
    if getattr(root, "verifies", False):
        return root
    return _push_fields(rewritten(root, _push_predicate))


def optimized_stream(stream: Stream) -> Stream:
    return optimized(Write((stream,))).inputs[0]


def rewritten(root: Root, change: Callable[[Node, Node], Node]) -> Root:
    """`change` gets each node as it was, and with its children rewritten."""
    made: dict[Node, Node] = {}
    for node in root.walk():
        own = node
        if any(made[child] is not child for child in node.children):
            inputs = tuple(replace(each, node=made[each.node]) for each in node.inputs)
            own = replace(node, inputs=inputs, needs=tuple(made[each] for each in node.needs))
        made[node] = change(node, own)
    return cast(Root, made[root])


def _push_predicate(old: Node, node: Node) -> Node:
    """A reader may skip what a filter would drop, if nothing between them sees those records."""
    if isinstance(node, Choose) and node.predicate:
        return replace(node, inputs=(_skipping(node.inputs[0], node.predicate),))
    return node


def _skipping(stream: Stream, predicate: Predicate) -> Stream:
    node = stream.node
    if isinstance(node, Scan) and node.cycle == 1:  # else the turns depend on every record
        predicates = (*node.pushdown.predicates, predicate)
        scan = _narrowed(node, node.pushdown._replace(predicates=predicates))
        return replace(stream, node=scan, count=None, runs=None)
    if isinstance(node, Map) and (node.only_narrows or getattr(node, "predicate", None)):
        if node.meter and node.meter.counts:  # only a scan's own count is known without reading
            return stream
        below = _skipping(node.inputs[0], predicate)
        return replace(stream, node=replace(node, inputs=(below,)), count=None)
    return stream


def _push_fields(root: Root) -> Root:
    """A reader may leave out the fields that no node above it needs."""
    wanted: dict[Node, dict[str, None] | None] = defaultdict(dict, {root: None})
    for node in reversed(list(root.walk())):
        own, passes_on = node.fields
        above = wanted[node] if passes_on else {}
        for below in (each.node for each in node.inputs):
            if own is None or above is None or (others := wanted[below]) is None:
                wanted[below] = None
            else:
                wanted[below] = {**others, **dict.fromkeys(own), **above}

    def change(old: Node, node: Node) -> Node:
        if isinstance(node, Scan) and (fields := wanted[old]) is not None:
            return _narrowed(node, node.pushdown._replace(fields=tuple(fields)))
        return node

    return rewritten(root, change)


def _narrowed(scan: Scan, pushdown: Pushdown) -> Scan:
    return replace(scan, reader=scan.reader.narrowed(pushdown), pushdown=pushdown)
