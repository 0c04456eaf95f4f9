"""--cluster: turns the parsed stages into a job, or says why they cannot be one."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from dscli.api.dataset import Dataset
from dscli.api.request import ReadRequest
from dscli.cli.app import command_function
from dscli.cli.parsing import parse_seed
from dscli.cli.registry import COMMANDS
from dscli.cli.stage import Stage
from dscli.cli.terminal import TerminalReporter
from dscli.executors.cluster import Job, run_on_cluster
from dscli.executors.cluster.recipe import Chain, Phase, Step
from dscli.runtime.errors import UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.settings import Reporter, Settings
from dscli.runtime.write_options import WriteOptions
from dscli.stream.stream import Stream

if TYPE_CHECKING:
    from dscli.reports.check.check import Scan
    from dscli.reports.check.findings import CheckReport, Findings
    from dscli.reports.check.survey import FileSurvey
    from dscli.reports.count import Count

_SUPPORTED = ("concat", "filter", "select", "shuffle", "count", "check")


def run(address: str, stages: list[Stage]) -> None:
    _refuse_unsupported(stages)
    require_extra("cluster", "--cluster", "distributed")
    last = stages[-1]
    if last.command == "check" and len(stages) == 1:
        staged = replace(last, scanner=partial(_scan_files, address, last))
        command_function("check")(staged, **last.arguments)
        return
    chain = Chain(_legs(stages), last.request.settings)
    cycle = stages[0].request.config.cycle_length(chain.first.ordered)
    if cycle != 1 and (COMMANDS[last.command].writes or len(chain.phases) > 1):
        raise UsageError("--cluster cannot interleave files (--cycle-length, --order tfds)")
    if COMMANDS[last.command].writes:
        from dscli.executors.cluster.output import write

        run_on_cluster(address, Job(chain, partial(write, last.write)))
        return
    if last.arguments.get("workers") and len(chain.last.runs or ()) > len(chain.files):
        raise UsageError("with --cluster, count --workers cannot read a file twice")
    dataset = _ClusterDataset(address, chain)
    command_function(last.command)(
        _ClusterStage(**{**vars(last), "before": dataset, "earlier": tuple(stages[:-1])}),
        **last.arguments,
    )


def _refuse_unsupported(stages: list[Stage]) -> None:
    for stage in stages:
        if COMMANDS[stage.command].module not in _SUPPORTED:
            raise UsageError(
                f"{stage.command} cannot run on a cluster; these can: {', '.join(_SUPPORTED)}"
            )
        request, arguments = stage.request, stage.arguments
        refused = {
            "stdin": any(text == "-" or text.endswith("=-") for text in request.inputs),
            "inputs after then": stage is not stages[0] and request.inputs,
            "--repeat": request.options.repeat != 1,
            "--repeat-filenames": request.config.repeat_filenames,
            "--no-deterministic": not request.config.deterministic,
            "shuffle --buffer": arguments.get("buffer") is not None,
            "count --by": arguments.get("by") is not None,
            "count --fast": arguments.get("fast"),
        }
        if what := next((name for name, is_given in refused.items() if is_given), None):
            raise UsageError(f"--cluster cannot be used with {what}")


def _legs(stages: list[Stage]) -> list[Phase]:
    phases: list[Phase] = []
    steps: list[Step] = []
    for stage in stages:
        is_transform = stage.command in ("filter", "select")
        request = (stage if COMMANDS[stage.command].writes else stage.with_every_split()).request
        request = replace(request, settings=replace(request.settings, reporter=Reporter()))
        command, arguments = (stage.command, stage.arguments) if is_transform else ("concat", {})
        steps.append(partial(_build_stage, command, arguments, request))
        if stage.command == "shuffle":
            phases.append(
                Phase(steps, parse_seed("--seed", stage.arguments["seed"], stage.reporter))
            )
            steps = []
    return [*phases, Phase(steps)]


def _build_stage(
    command: str,
    arguments: dict[str, Any],
    request: ReadRequest,
    before: Stream | None,
    settings: Settings,
) -> Stream:
    """Workers call this too."""
    request = replace(request, settings=settings)
    stage = Stage(
        command,
        arguments,
        request,
        WriteOptions(),
        TerminalReporter(),
        Dataset(before) if before else None,
    )
    dataset: Dataset = command_function(command)(stage, **arguments)
    return dataset._stream


class _ClusterStage(Stage):
    """A last stage whose read options are already part of the chain."""

    counts_by_file = True

    def dataset(self) -> Dataset:
        assert self.before
        return self.before


class _ClusterDataset(Dataset):
    def __init__(self, address: str, chain: Chain) -> None:
        super().__init__(chain.last)
        self._address = address
        self._chain = chain

    def count_files(self, *, fast: bool = False) -> "Count":
        from dscli.executors.cluster.audits import count

        return run_on_cluster(self._address, Job(self._chain, count))

    def check(self, *, require: str | Iterable[str] = ()) -> "CheckReport":
        from dscli.reports.check.check import check_stream

        texts = [require] if isinstance(require, str) else list(require)
        return check_stream(
            self._stream,
            texts,
            lambda stream, surveys, findings: _scan(
                self._address, self._chain, texts, surveys, findings
            ),
        )


def _scan(
    address: str,
    chain: Chain,
    require: list[str],
    surveys: "list[FileSurvey]",
    findings: "Findings",
) -> "Scan":
    from dscli.executors.cluster.audits import check

    return run_on_cluster(address, Job(chain, partial(check, require, surveys, findings)))


def _scan_files(
    address: str, stage: Stage, stream: Stream, surveys: "list[FileSurvey]", findings: "Findings"
) -> "Scan":
    from dscli.executors.cluster.audits import SurveyStep

    request, arguments = stage.request, stage.arguments
    locks = [path for path in (arguments["lock"], arguments["write_lock"]) if path]
    step = SurveyStep(request.inputs, request.config, request.options, locks)
    chain = Chain([Phase([step])], request.settings, first=stream)
    return _scan(address, chain, arguments["require"] or [], surveys, findings)
