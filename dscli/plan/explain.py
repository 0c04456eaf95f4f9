"""The optimized nodes, as text."""

from collections.abc import Iterator

from dscli.batch.batches import MixedBatches
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.scan import Scan
from dscli.nodes.stream import Choose, Node, Runner, Stream, Task
from dscli.plan.optimizer import optimized, optimized_stream
from dscli.runtime.text import counted, printable
from dscli.schema.paths import lies_under


class Idle(Runner):
    """For lowering without running: a stage that looks at the first records sees none."""

    def execute(self, node: Node, task: Task) -> MixedBatches:
        yield from ()


def explained(root: Node | Stream) -> str:
    """A line for each node, above those of its inputs."""
    if isinstance(root, Node):
        return "\n".join(map(printable, _lines(optimized(root), None, "")))
    stream = optimized_stream(root)
    return "\n".join(map(printable, _lines(stream.node, stream, "")))


def _lines(node: Node, stream: Stream | None, indent: str) -> Iterator[str]:
    name = "Aggregate" if isinstance(node, Aggregate) else type(node).__name__
    details = _of_scan(node, stream) if isinstance(node, Scan) and stream else node.operation
    if isinstance(node, Choose) and node.predicate:
        details += f" {node.predicate.text}"
    yield f"{indent}{name}{': ' * bool(details)}{details}"
    for each in node.inputs:
        yield from _lines(each.node, each, indent + "  ")


def _of_scan(scan: Scan, stream: Stream) -> str:
    first, *others = [file.path for file in stream.files] or ["no file"]
    files = first + f" and {counted(len(others), 'other file')}" * bool(others)
    fields, schema = scan.pushdown.fields, stream.schema
    if schema.kind == "struct" and not schema.open:
        fields = tuple(
            name
            for name in schema.fields
            if fields is None or any(path == name or lies_under(path, name) for path in fields)
        )
    tests = " and ".join(f"({each.text})" for each in scan.pushdown.predicates)
    read = "all" if fields is None else ", ".join(fields) or "none"
    return f"{files}; fields: {read}" + f"; predicate: {tests}" * bool(tests)
