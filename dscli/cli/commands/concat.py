from dataclasses import replace

from dscli.cli.stage import Stage
from dscli.plan.plan import Plan
from dscli.plan.reads import together


def run(stage: Stage) -> Plan:
    """Converts inputs, one after another. Also called cat and convert.

    Loose inputs of one format are copied without being compared. Otherwise their
    fields must agree, unless --union is given.

    Example:
        dscli concat a.jsonl b.npz -o all.tfrecord

    Memory: streams.
    """
    return together(replace(stage.read, is_step=True), stage.before)
