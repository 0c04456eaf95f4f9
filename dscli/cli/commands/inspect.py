import json
from typing import Annotated

from dscli.cli.parsing import option
from dscli.cli.stage import Stage
from dscli.cli.terminal import print_line
from dscli.core.errors import UsageError


def run(
    stage: Stage,
    whole: Annotated[
        bool, option("--all", help="Read every record: exact counts, ranges and means.")
    ] = False,
    as_json: Annotated[
        bool, option("--json", help="Print the findings as JSON, which --schema reads.")
    ] = False,
    tf_spec: Annotated[
        bool, option("--tf-spec", help="Print Python code that parses the records in TensorFlow.")
    ] = False,
    html: Annotated[
        str | None,
        option("--html", metavar="FILE", help="Also write a page of charts and images."),
    ] = None,
    force: Annotated[bool, option("--force", help="Replace an existing --html file.")] = False,
) -> None:
    """Show the files, fields and values of a dataset, from its first 1,000 records.

    Example:
        dscli inspect shards/ --all --html report.html

    Memory: a sample of at most 32 MB, whatever is read.
    """
    if tf_spec and (as_json or html is not None):
        raise UsageError("--tf-spec prints only code, so it cannot go with --json or --html")
    if as_json and html == "-":
        raise UsageError("--json and --html - would both print to stdout")
    if force and html is None:
        raise UsageError("--force needs --html")
    dataset = stage.with_every_split().dataset()
    if tf_spec:
        code = dataset.tf_spec(all=whole)
        stage.reporter.stop_drawing()
        print_line(code.removesuffix("\n"))
        return
    if html == "-":
        stage.reporter.stop_drawing()
    inspection = dataset.inspect(all=whole, html=html, force=force)
    stage.reporter.stop_drawing()
    if as_json:
        print_line(json.dumps(inspection.to_json(), indent=2))
    elif html not in ("-", "/dev/stdout"):
        from dscli.cli.inspection import drawn

        print_line(drawn(inspection))
