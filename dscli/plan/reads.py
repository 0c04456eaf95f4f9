"""The plans that one read's inputs and options make, after the plan `before` them."""

from dataclasses import replace

from dscli.formats.damage import OnDamage
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.reading.config import ReadConfig
from dscli.reading.locate import options_for
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions


def together(read: Read, before: Plan | None = None) -> Plan:
    """All the inputs as one list of files."""
    if not before:
        return Plan(read)
    before.require_one_output()
    read = read if read.paths else read.with_options(every_split=False)
    is_idle = read == Read((), ReadConfig(), ReadOptions(), read.settings)
    return before if is_idle else before.then(read)


def apart(read: Read, before: Plan | None = None) -> list[Plan]:
    """One for each input, `before` being the first."""
    if read.stdin_count > 1:
        raise UsageError("stdin can be an input only once")
    first = [together(read.without_files(), before)] if before else []
    return first + [
        Plan(replace(read, paths=(path,), options=options_for(path, read.paths, read.options)))
        for path in read.paths
    ]


def zipped(read: Read, before: Plan | None, shortest: bool, stack: int | None) -> Plan:
    """The inputs are paired first; --worker, --repeat and the options on fields come after."""
    from dscli.operations.take import Take
    from dscli.operations.zip import Zip

    options, early = read.options, ReadOptions(scalars=read.options.scalars)
    if stack is not None:  # stacked values need one dtype, and the same fields, before they meet
        dtypes = {
            path: text.partition("[")[0]
            for path, text in options.cast.items()
            if text != "json" and not options.decode
        }
        early = replace(early, fill=options.fill, fields=options.fields, cast=dtypes)
    each = read.with_config(input_context=None, add_tfds_id=False).with_options(
        repeat=1, fields=early.fields, cast=early.cast, decode={}, fill=early.fill, schema=None
    )
    each = each.with_options(cast_later=options.cast)
    first = [together(Read((), ReadConfig(), early, read.settings), before)] if before else []
    # The default config keeps the stored order, so there is nothing to guard.
    inputs = apart(replace(each, paired=each.config != ReadConfig()))
    plan = Plan(Zip(shortest, stack, options.fields if stack is None else ()), (*first, *inputs))
    if context := read.config.input_context:
        plan = plan.then(Take(None, *context))
    return together(read.without_files().with_options(scalars=False), plan)


def for_float32(plan: Plan) -> Plan:
    """The same plan, for an output that is rounded to float32."""

    def change(node: Plan) -> Plan:
        if not isinstance(read := node.operation, Read):
            return node
        return Plan(replace(read, settings=replace(read.settings, float32=True)), node.inputs)

    return plan.rewritten(change)


def repaired(read: Read, on_damage: OnDamage | None = None) -> Plan:
    from dscli.operations.repair import Repair

    repair = Repair(read.paths, read.config, read.options, read.settings, on_damage=on_damage)
    return together(read.without_files(), Plan(repair))
