"""Checks every stage of a command line, and then runs them."""

import json
import os
from dataclasses import replace
from itertools import pairwise
from typing import Any

from dscli.api.dataset import Dataset
from dscli.api.request import ReadRequest
from dscli.cli.app import Parsed, command_function, inputs_of, parse_stage, split_stages
from dscli.cli.read_options import read_config, read_options
from dscli.cli.registry import COMMANDS
from dscli.cli.run_options import run_options, write_options
from dscli.cli.stage import Stage
from dscli.cli.terminal import TerminalReporter, print_line
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.settings import Settings
from dscli.runtime.write_options import WriteOptions
from dscli.storage.store import is_url


def run_chain(words: list[str], reporter: TerminalReporter) -> None:
    split = list(split_stages(words))
    _announce_arrow_pipe(words, split[-1][1])
    parsed = [parse_stage(name, rest) for name, rest in split]
    shared = _shared_options(parsed)
    reporter.quiet = shared.pop("quiet", False)
    cluster, plans = shared.pop("cluster", None), shared.pop("plan", False)
    stages = _stages(parsed, shared, reporter)
    if plans:
        _print_plans(stages)
    elif cluster is not None:
        from dscli.cli.cluster import run

        run(cluster, stages)
    else:
        if COMMANDS[stages[-1].command].writes and stages[-1].write.to_stdout and os.isatty(1):
            reporter.stop_drawing()  # the records themselves show progress
        if (dataset := build(stages)) is not None:
            dataset._write(stages[-1].write)


def build(stages: list[Stage]) -> Dataset | None:
    """Calls each stage's command. Datasets are lazy, so only a reporting one does work."""
    dataset = None
    earlier: tuple[Stage, ...] = ()
    for stage in stages:
        stage = replace(stage, before=dataset, earlier=earlier)
        earlier += (stage,)
        dataset = command_function(stage.command)(stage, **stage.arguments)
    return dataset


def _announce_arrow_pipe(words: list[str], last: list[str]) -> None:
    """Comes before any check, since a consumer must see even a mistyped command fail."""
    flat = [
        part for word in last for part in (word.split("=", 1) if word.startswith("--") else [word])
    ]
    values = dict(pairwise(flat))
    names_file = any(word.startswith("-o") or word == "--output" for word in flat)
    to_stdout = not names_file or "-" in (values.get("-o"), values.get("--output"))
    if "--to" in values and to_stdout and not {"--help", "-h", "--plan"} & set(words):
        from dscli.writing.stdout import announce

        announce(values["--to"], values.get("--compress"))


def _shared_options(parsed: list[Parsed]) -> dict[str, Any]:
    shared: dict[str, Any] = {}
    for stage in parsed:
        for name, value in run_options(**stage.arguments_of(run_options)).items():
            if shared.setdefault(name, value) != value:
                raise UsageError(
                    f"--{name.replace('_', '-')} applies to every stage, and is given two values"
                )
    tmp = shared.get("tmp")
    if tmp is not None and is_url(tmp) and "cluster" not in shared:
        raise UsageError("--tmp is a local folder, unless --cluster is given")
    if tmp is not None and not is_url(tmp) and not os.path.isdir(tmp):
        raise StorageError("--tmp is not a folder", file=tmp)
    return shared


def _stages(
    parsed: list[Parsed], shared: dict[str, Any], reporter: TerminalReporter
) -> list[Stage]:
    configs = [read_config(reporter, **stage.arguments_of(read_config)) for stage in parsed]
    for _, threads in configs:
        if threads:
            shared.setdefault("threads", threads)
    settings = Settings(**shared, reporter=reporter)
    stages = []
    for stage, (config, _) in zip(parsed, configs, strict=True):
        name, is_last = stage.command, stage is parsed[-1]
        if not is_last and not COMMANDS[name].writes:
            raise UsageError(f"{name} makes no records, so it must be the last stage")
        given = stage.arguments_of(write_options) if COMMANDS[name].writes else {}
        if not is_last and any(value not in (None, False) for value in given.values()):
            raise UsageError(f"{name}: -o and the other output options belong on the last stage")
        options = read_options(**stage.arguments_of(read_options))
        request = ReadRequest(inputs_of(stage), config, options, settings)
        stages.append(
            Stage(
                name,
                stage.arguments_of(command_function(name)),
                request,
                write_options(**given),
                reporter,
            )
        )
    return [stages[0].with_stdin(), *stages[1:]]


def _print_plans(stages: list[Stage]) -> None:
    if stages[-1].write != WriteOptions():
        raise UsageError("--plan writes nothing, so it takes no output options")
    lines = []
    for stage in stages:
        request = (stage if COMMANDS[stage.command].writes else stage.with_every_split()).request
        if stage.command == "zip":
            request = replace(request, config=replace(request.config, input_context=None))
        is_per_input = stage.command in ("zip", "mix", "diff", "overlap")
        for inputs in (
            [[text] for text in request.inputs] if is_per_input else filter(None, [request.inputs])
        ):
            for piece in replace(request, inputs=inputs).plan():
                entry = {"file": piece.filename, "skip": piece.skip, "take": piece.take}
                lines.append(json.dumps(entry, separators=(",", ":")))
    if lines:
        print_line("\n".join(lines))
