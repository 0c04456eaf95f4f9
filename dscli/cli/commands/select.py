from typing import Annotated

from dscli.api.dataset import Dataset
from dscli.cli.parsing import option, parse_pairs
from dscli.cli.stage import Stage


def run(
    stage: Stage,
    keep: Annotated[
        list[str] | None,
        option("--keep", metavar="A,B", help="Keep only these, and what is renamed or set."),
    ] = None,
    drop: Annotated[
        list[str] | None, option("--drop", metavar="A,B", help="Leave these fields out.")
    ] = None,
    rename: Annotated[
        list[str] | None, option("--rename", metavar="OLD=NEW", help="Rename or move a field.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        option("--set", metavar="F=EXPR", help="Add or replace a field; see filter for EXPR."),
    ] = None,
) -> Dataset:
    """Keep, drop, rename or compute fields.

    Fields are renamed first, then set in the order given, then kept or dropped.
    Every option can be repeated, and nested fields are written a/b.

    Example:
        dscli select train.jsonl --rename text=prompt --set 'size=len(tokens)' --drop tokens

    Memory: streams, a few batches at a time.
    """
    return stage.dataset().select(
        keep=",".join(keep) if keep else None,
        drop=",".join(drop) if drop else None,
        rename=parse_pairs("--rename", rename),
        set=parse_pairs("--set", assignments),
    )
