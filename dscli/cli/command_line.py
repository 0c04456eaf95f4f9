"""Turns a command line into a plan, and runs that."""

import json
import os
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple, cast

from dscli.cli.argv import StageWords, read_argv, require_commands
from dscli.cli.options import ConfigFile, Group, Parameter, RunOptions
from dscli.cli.registry import COMMANDS
from dscli.cli.stage import Stage
from dscli.cli.terminal import TerminalReporter, print_line
from dscli.formats.registry import option_groups, parse_format
from dscli.kernel import limit_arenas
from dscli.operations.read import Read
from dscli.plan.lowering import build, named
from dscli.plan.optimizer import Write
from dscli.plan.plan import Plan
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import StorageError, TypeConflictError, UsageError
from dscli.runtime.options import RandomSeed
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.paths import lies_within
from dscli.writing.stdout import announce

Arguments = dict[Group, dict[str, Any]]

_BYTES_PER_ARENA = 128 << 20
"""Of --memory. An arena may keep 32 MiB that nothing uses."""


class CommandLine(NamedTuple):
    last: Stage
    arguments: dict[str, Any]
    """The last command's own."""
    write: WriteOptions
    run: RunOptions

    def plan(self) -> Plan:
        """Of a command line that makes records."""
        target = COMMANDS[self.last.command].load()
        if isinstance(target, type):
            return self.last.plan().then(target(**self.arguments))
        return cast(Plan, target(self.last, **self.arguments))


def run_command_line(words: list[str], reporter: TerminalReporter) -> None:
    try:
        _run(words, reporter)
    except (UsageError, StorageError) as error:
        from dscli.cli.guesses.hints import add_hint

        add_hint(error, read_argv(words))
        raise


def _run(words: list[str], reporter: TerminalReporter) -> None:
    line = parse(words, reporter)
    stage, command = line.last, COMMANDS[line.last.command]
    if (memory := stage.read.settings.memory) < Settings.memory:
        limit_arenas(max(1, memory // _BYTES_PER_ARENA))
    if line.run.plan and line.run.explain:
        raise UsageError("give either --plan or --explain")
    if line.run.plan:
        _print_slices(line)
    elif line.run.explain:
        _explain(line)
    elif line.write.needs_accounts or (reporter.is_watched and command.counts):
        from dscli.execution.accounts.run import Run

        with Run(stage.read.settings, line.write).reported(words) as run:
            _perform(line._replace(last=replace(stage, run=run)))
        if reporter.is_watched:
            from dscli.cli.render.steps import table_of

            reporter.show(table_of(run.steps()))
    else:
        _perform(line)


def _perform(line: CommandLine) -> None:
    if (command := COMMANDS[line.last.command]).writes:
        _write(line)
    else:
        command.load()(line.last, **line.arguments)


def _write(line: CommandLine) -> None:
    if line.write.to_stdout and os.isatty(1):
        line.last.reporter.stop_drawing()  # the records themselves show progress
    plan = line.plan()
    plan = plan.rewritten(_streamed) if _goes_out_as_read(plan, line.write) else plan
    try:
        run.write(plan) if (run := line.last.run) else line.last.executor(plan).write(line.write)
    except TypeConflictError as error:
        if _is_of_a_made_field(error, plan) and re.search("--cast|--fill", error.cause):
            error.cause += (
                f" ({line.last.command} makes this field, so a --cast or --fill for it "
                "goes on a further stage: then concat --cast ...)"
            )
        raise


def _is_of_a_made_field(error: TypeConflictError, plan: Plan) -> bool:
    if error.is_of_input or not error.field:
        return False
    if (made := plan.operation.made) is not None:
        return lies_within(error.field, made)
    # It may make any field, but the error may as well be of an earlier step that names this one.
    earlier = [each for source in plan.inputs for each in source.walk()]
    named = [path for each in earlier for path in each.operation.fields or ()]
    named += [path for each in earlier if each.read for path in each.read.options.cast]
    return not lies_within(error.field, named) and "on the input" not in error.cause


def _goes_out_as_read(plan: Plan, write: WriteOptions) -> bool:
    if not write.to_stdout or (write.to and not parse_format(write.to, "--to")[0].keeps_loose):
        return False
    return not any(len(node.inputs) > 1 or node.operation.reorders for node in plan.walk())


def _streamed(plan: Plan) -> Plan:
    return Plan(plan.read.with_options(streamed=True), plan.inputs) if plan.read else plan


def parse(words: list[str], reporter: TerminalReporter) -> CommandLine:
    """Checks every stage's options. It opens no input."""
    stages = read_argv(words)
    _announce_output(stages)
    require_commands(stages)
    values = [_values(stage, reporter) for stage in stages]
    shared = _by_group(_shared(values))
    run = RunOptions(**shared[RunOptions])
    reporter.quiet = run.quiet
    _check_tmp(shared[Settings].get("tmp"), shared[Settings].get("cluster"))
    arguments = list(map(_by_group, values))
    configs = [_read_config(each, shared[Settings]) for each in arguments]
    for given, config in zip(arguments, configs, strict=True):
        if "shuffle_seed" in given[ReadConfig] and not config.shuffle_files:
            raise UsageError("--shuffle-seed needs --shuffle-files")
    float32 = arguments[-1][WriteOptions].get("float32", False)
    settings = Settings(**shared[Settings], reporter=reporter, float32=float32)

    line: CommandLine | None = None
    for written, given, config in zip(stages, arguments, configs, strict=True):
        name, command = written.command, COMMANDS[written.command]
        if written is not stages[-1] and not command.writes:
            raise UsageError(f"{name} makes no records, so it must be the last stage")
        if written is not stages[-1] and given[WriteOptions]:
            raise UsageError(f"{name}: -o and the other output options belong on the last stage")
        if settings.cluster is not None and not run.plan:
            _require_parallel(name)
        paths = tuple(written.inputs or ([] if line else [_stdin_for(name)]))
        read = Read(paths, config, ReadOptions(**given[ReadOptions]), settings)
        earlier = (*line.last.earlier, line.last.read) if line else ()
        stage = Stage(name, read, line.plan() if line else None, earlier, reporter)
        line = CommandLine(stage, given[command.load()], WriteOptions(**given[WriteOptions]), run)
    assert line
    return line


def _announce_output(stages: list[StageWords]) -> None:
    """Comes before any check, since a consumer must see even a mistyped command fail."""
    to, output, compress = (
        stages[-1].last(WriteOptions, name) for name in ("to", "output", "compress")
    )
    only_prints = any(
        stage.wants_help or stage.last(RunOptions, "plan") or stage.last(RunOptions, "explain")
        for stage in stages
    )
    if to and output in (None, "-") and not only_prints:
        announce(to, compress)


def _values(stage: StageWords, reporter: TerminalReporter) -> dict[Parameter, Any]:
    if stage.mistakes:
        raise stage.usage_error(stage.mistakes[0])
    if stage.wants_help:
        from dscli.cli.render.help import print_help

        print_help(stage.command)
        raise SystemExit(0)
    values = stage.values()
    for parameter, value in values.items():
        if isinstance(value, RandomSeed):
            reporter.tell(f"{parameter.flag} {value}")
    return values


def _by_group(values: dict[Parameter, Any]) -> Arguments:
    arguments: Arguments = defaultdict(dict)
    for parameter, value in values.items():
        arguments[parameter.group][parameter.name] = value
    for owner, writing in ((ReadOptions, False), (WriteOptions, True)):
        own = {
            name: value
            for group in option_groups(writing)
            for name, value in arguments[group].items()
        }
        if own:
            arguments[owner]["format_options"] = own
    return arguments


def _shared(stages: list[dict[Parameter, Any]]) -> dict[Parameter, Any]:
    shared: dict[Parameter, Any] = {}
    for each, value in (item for values in stages for item in values.items()):
        if each.group in (Settings, RunOptions) and shared.setdefault(each, value) != value:
            raise UsageError(f"{each.flag} applies to every stage, and is given two values")
    return shared


def _check_tmp(tmp: str | None, cluster: str | None) -> None:
    if tmp is not None and is_url(tmp) and cluster is None:
        raise UsageError("--tmp is a local folder, unless --cluster is given")
    if tmp is not None and not is_url(tmp) and not os.path.isdir(tmp):
        raise StorageError("--tmp is not a folder", file=tmp)


def _read_config(given: Arguments, settings: dict[str, Any]) -> ReadConfig:
    """Its file may also give the `settings` their threads."""
    if (path := ConfigFile(**given[ConfigFile]).path) is None:
        return ReadConfig(**given[ReadConfig])
    from dscli.reading.config_file import load_read_config

    stored, threads = load_read_config(path)
    if threads:
        settings.setdefault("threads", threads)
    return ReadConfig(**{**stored, **given[ReadConfig]})


def _require_parallel(name: str) -> None:
    if not (COMMANDS[name].writes or COMMANDS[name].parallel):
        able = ", ".join(key for key, each in COMMANDS.items() if each.parallel)
        raise UsageError(f"{name} cannot run on a cluster; a chain there ends in -o, {able}")


def _stdin_for(name: str) -> str:
    if os.isatty(0):
        raise UsageError(f"{name} has no input: name a file, pipe data in, or give - to type it")
    return "-"


def _plans_of(line: CommandLine) -> list[Plan]:
    command, looking = COMMANDS[line.last.command], line.last.with_every_split()
    if command.writes:
        return [line.plan()]
    return looking.plans() if command.apart else [looking.plan()]


def _explain(line: CommandLine) -> None:
    from dscli.plan.explain import Idle, explained

    name, command = line.last.command, COMMANDS[line.last.command]
    plans = line.last.two_plans() if command.apart else _plans_of(line)
    streams = [build(plan, Idle()) for plan in plans]
    if command.parallel:
        root = named(command.load("report")(*streams, **line.arguments), name)
    else:
        output = (line.write.output or "stdout") if command.writes else name
        root = Write(tuple(streams), operation=output)
    print_line(explained(root))


def _print_slices(line: CommandLine) -> None:
    if line.write != WriteOptions():
        raise UsageError("--plan writes nothing, so it takes no output options")
    reads = [node.read for plan in _plans_of(line) for node in plan.walk() if node.read]
    entries = [
        {"file": each.filename, "skip": each.skip, "take": each.take}
        for read in reads
        for each in read.slices()
    ]
    if entries:
        print_line("\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries))
