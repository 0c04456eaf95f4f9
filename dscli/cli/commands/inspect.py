import json
from functools import partial
from typing import Annotated, Any

from dscli.api.tf_spec import parser_of
from dscli.cli.stage import Stage
from dscli.cli.terminal import print_line
from dscli.nodes.look import GLANCE
from dscli.nodes.stream import Node, Stream
from dscli.operations.decoding import token_reader
from dscli.reports.inspect.merging import sampling
from dscli.reports.inspect.outputs import inspect_and_write
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option
from dscli.writing.document import handed_out


def run(
    stage: Stage,
    whole: Annotated[
        bool, option("--all", "Read every record: exact counts, ranges and means.")
    ] = False,
    as_json: Annotated[
        bool, option("--json", "Print the findings as JSON, which --schema reads.")
    ] = False,
    tf_spec: Annotated[
        bool, option("--tf-spec", "Print Python code that parses the records in TensorFlow.")
    ] = False,
    html: Annotated[
        str | None, option("--html FILE", "Also write a page of charts and images.")
    ] = None,
    write_stats: Annotated[
        str | None,
        option(
            "--write-stats FILE", "Read every record, and write what encode and check --drift need."
        ),
    ] = None,
    force: Annotated[
        bool, option("--force", "Replace an existing --html or --write-stats file.")
    ] = False,
    tokenizer: Annotated[
        str | None,
        option(
            "--tokenizer NAME", "Show the first records' tokens as text, with ⟦the labelled part⟧."
        ),
    ] = None,
) -> None:
    """Shows the files, fields and values of the first 1,000 records.

    It reads fewer if they pass 64 MB or have over 1,000 fields. Charts, and figures marked ~ or +,
    are from a seeded sample of what it read. Of images and sounds it reads only the headers: check
    --images decodes. The --html page is one file with no script, and shows uint8 arrays as
    pictures.

    --tf-spec parses TFRecords as they are, and otherwise the one that dscli would write. A field
    that all the records read have is required there, so add --all if a later one may lack it. One
    that some lack is a list of one value or none, unless --fill gives it a value.

    --tokenizer marks the tokens that are in the loss, by labels or a mask, and any whose labels are
    other tokens. It shows the fields that tokenize made, those with an F_labels, and tokens,
    input_ids and token_ids.

    Example:
        dscli inspect shards/ --all --html report.html

    Memory: a sample of at most 32 MB, whatever is read. --write-stats also counts
    values, within --memory.
    """
    outputs = [path for path in (html, write_stats) if path is not None]
    if tf_spec and (as_json or outputs):
        raise UsageError(
            "--tf-spec prints only code, so it cannot go with --json, --html or --write-stats"
        )
    if as_json and "-" in outputs:
        flag = "--html" if html == "-" else "--write-stats"
        raise UsageError(f"--json and {flag} - would both print to stdout")
    is_drawn = not (as_json or tf_spec or {"-", "/dev/stdout"} & set(outputs))
    if tokenizer is not None and not is_drawn:
        raise UsageError("--tokenizer is for the printed report; head --tokenizer gives JSON")
    if force and not outputs:
        raise UsageError("--force needs --html or --write-stats")
    if stage.cluster is not None and (tf_spec or not (whole or write_stats is not None)):
        raise UsageError("with --cluster, inspect needs --all or --write-stats, and no --tf-spec")
    executor = stage.with_every_split().single()
    if tf_spec:
        code = parser_of(executor.plan, handed_out(executor.stream), whole)
        stage.reporter.stop_drawing()
        print_line(code.removesuffix("\n"))
        return
    if "-" in outputs:
        stage.reporter.stop_drawing()
    run_report = partial(executor.report, "inspect", look=GLANCE)
    stream = executor.stream
    reader = None if tokenizer is None else token_reader(tokenizer, stream.schema)
    inspection = inspect_and_write(stream, run_report, whole, html, write_stats, force, reader)
    stage.reporter.stop_drawing()
    if as_json:
        print_line(_json_text(inspection.to_json()))
    elif is_drawn:
        from dscli.reports.inspect.drawing import drawn

        print_line(drawn(inspection), is_styled=True)


def _json_text(findings: dict[str, Any]) -> str:
    """Each file and each field gets one line."""
    texts = {name: json.dumps(value) for name, value in findings.items() if name != "fields"}
    fields = [f"{json.dumps(name)}: {json.dumps(one)}" for name, one in findings["fields"].items()]
    texts["files"] = _block("[", list(map(json.dumps, findings["files"])), "]")
    texts["fields"] = _block("{", fields, "}")
    return _block("{", [f'"{name}": {text}' for name, text in texts.items()], "}")


def _block(opening: str, items: list[str], closing: str) -> str:
    inside = ",\n".join(items).replace("\n", "\n  ")
    return f"{opening}\n  {inside}\n{closing}" if items else opening + closing


def report(stream: Stream, **others: object) -> Node:
    return sampling(stream, whole=False, gathers=False)
