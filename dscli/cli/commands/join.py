from typing import Annotated

from dscli.cli.stage import Stage
from dscli.operations.join import Join, key_pairs
from dscli.plan.join import joined
from dscli.plan.plan import Plan
from dscli.runtime.options import option, parse_names


def run(
    stage: Stage,
    on: Annotated[
        tuple[str, ...],
        option("--on F[,G]", "The key's fields; LEFT=RIGHT where names differ.", parse=parse_names),
    ],
    how: Annotated[
        str,
        option(
            "--how HOW",
            "A record without a match is exit 1 (strict, the default), dropped (inner) or kept "
            "(left). semi and anti only filter: they keep the matched, or the unmatched.",
        ),
    ] = "strict",
    many: Annotated[
        bool, option("--many", "Give one record for each of several matches, and not exit 1.")
    ] = False,
    ngrams: Annotated[
        int | None, option("--ngrams N", "Texts match if they share N words in a row.")
    ] = None,
) -> Plan:
    """Adds the second input's fields to the first's records, by a key.

    The first's order is kept. Keys are equal by value, and a missing or NaN key
    matches nothing. Options that order or divide files apply to the first input. Those
    on fields apply after joining, but for a --cast of a key.

    The second's key is not repeated. Where other names clash, NAME=INPUT puts an input's fields
    under a name.

    Example:
        dscli join features.csv labels.parquet --on id

    Memory: holds the second input up to --memory; beyond that, both spill to --tmp.
    """
    return joined(stage.read, stage.before, Join(key_pairs(on), how, many, ngrams))
