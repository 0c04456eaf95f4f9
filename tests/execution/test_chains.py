"""Random chains give the same records from rows, from columns, on a cluster and by position."""

import json
import random
import re
from pathlib import Path

import pytest

from dscli import DscliError, UsageError
from dscli.execution.accounts.steps import step_names
from dscli.execution.executor import Executor
from dscli.operations.filter import Filter
from dscli.operations.map import Map

from support.chains import COUNT, FORMS, Chain, attempt, digest, write_tables, written
from support.stored_forms import exact

pytestmark = pytest.mark.filterwarnings("ignore::dscli.DscliWarning")
LINES = (Path(__file__).parents[1] / "data" / "chains.txt").read_text().splitlines()
RECORDED = {int(line.split()[0]): line.split()[1:] for line in LINES if line[0] != "#"}
NOT_ON_A_CLUSTER = "buffer=", "repeat()"
NOT_BY_POSITION = "map(", "filter(is_even)"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("tables"))


def records_in(lines):
    """A batch has a list of JSON's loose objects, where it has an object of a struct's lists."""
    records = list(map(json.loads, lines.splitlines()))
    for record in records:
        if isinstance(meta := record.get("meta"), list):
            record["meta"] = {name: [each[name] for each in meta] for name in ("rank", "tag")}
    return records


def brief(outcome):
    return type(outcome) if isinstance(outcome, DscliError) else outcome


def is_refused(chain, outcome, steps, words):
    return (
        isinstance(outcome, UsageError)
        and words in str(outcome)
        and any(step in chain.text for step in steps)
    )


def check_forms(chain, tables):
    rows, columns = outcomes = [written(chain, tables / form, "a.jsonl") for form in FORMS]
    if isinstance(rows, DscliError) or isinstance(columns, DscliError):
        assert brief(rows) == brief(columns)
    elif rows != columns:
        assert records_in(rows) == records_in(columns)
    assert [digest(tables, each) for each in outcomes] == RECORDED[chain.seed]


def check_cluster(chain, folder, output, cluster):
    Path("tmp").mkdir()
    shared = {"cluster": cluster, "tmp": str(Path("tmp").absolute())}
    there = written(chain, folder, Path(output).absolute(), **shared)
    if not is_refused(chain, there, NOT_ON_A_CLUSTER, "cluster"):
        assert brief(there) == brief(written(chain, folder, output))


def check_positions(chain, folder, rng):
    wanted = attempt(lambda: list(chain.dataset(folder)))
    source = attempt(lambda: chain.dataset(folder).indexed("cache"))
    if is_refused(chain, source, NOT_BY_POSITION, "write the dataset first"):
        return
    found = source if isinstance(source, DscliError) else attempt(lambda: list(source))
    if isinstance(wanted, DscliError) or isinstance(found, DscliError):
        assert brief(found) == brief(wanted)
        return
    assert len(source) == len(wanted) == int(RECORDED[chain.seed][0].partition(":")[0])
    wanted = list(map(exact, wanted))
    assert list(map(exact, found)) == wanted
    picks = rng.choices(range(len(wanted)), k=20) if wanted else []
    assert list(map(exact, source.__getitems__(picks))) == [wanted[at] for at in picks]


def check_accounts(chain, folder, output, **settings):
    """Twice with a checkpoint. Each step's count is that of the chain up to it."""
    plain = written(chain, folder, output)
    if isinstance(data := attempt(lambda: chain.dataset(folder, **settings)), DscliError):
        return
    options = {"force": True, "checkpoint": "work", "run_report": "r.json", "dropped": "d"}
    reports = []
    for _ in range(2):
        found = attempt(lambda: Path(data.write(output, **options)[0]).read_bytes())
        if is_refused(chain, found, NOT_ON_A_CLUSTER, "cluster"):
            return
        assert brief(found) == brief(plain)
        reports.append(
            [list(each.values())[:3] for each in json.loads(Path("r.json").read_text())["steps"]]
        )
    nodes = list(chain.dataset(folder).plan.walk())
    if isinstance(plain, DscliError) or "shortest" in chain.text or "stop_on" in chain.text:
        return
    if not any(each.operation.stops_early for each in nodes):
        counts = [Executor(nodes[step]).count(False).records for step in step_names(nodes[-1])]
        assert reports[0] == reports[1] and [each[2] for each in reports[0]] == counts
        for path in Path("d").iterdir():
            name, given, made = reports[0][int(path.name.partition("-")[0]) - 1]
            lines = len(path.read_bytes().splitlines())
            assert given == made + lines or name == "pack" or "many" in chain.text


@pytest.fixture
def closures(monkeypatch):
    """The chains' functions are closures, which a checkpoint refuses."""
    for operation in Map, Filter:
        monkeypatch.setattr(
            operation, "code_identity", lambda self: re.sub(" at 0x.+?>", "", repr(self))
        )


@pytest.fixture(params=range(COUNT))
def chain(request):
    print(chain := Chain(request.param))
    return chain


@pytest.mark.mostly_slow(every=20, start=16)  # those 25 have every operation
def test_rows_columns_and_positions_give_what_was_recorded(chain, tables):
    rng = random.Random(chain.seed)
    check_forms(chain, tables)
    check_positions(chain, tables / rng.choice(FORMS), rng)


@pytest.mark.mostly_slow(every=240, start=16)
def test_a_cluster_gives_the_same_bytes(chain, tables, cluster):
    rng = random.Random(f"cluster {chain.seed}")
    output = rng.choice(["a.jsonl", "a.parquet", "a.arrow"])
    check_cluster(chain, tables / rng.choice(FORMS), output, cluster)


@pytest.mark.mostly_slow(every=40, start=16)
@pytest.mark.parametrize("seed", range(0, COUNT, 2))
def test_a_checkpoint_changes_no_byte_and_no_count(seed, tables, closures):
    print(chain := Chain(seed))
    rng = random.Random(f"checkpoint {seed}")
    check_accounts(chain, tables / rng.choice(FORMS), rng.choice(["a.jsonl", "a.parquet"]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, COUNT, 16))
def test_nor_does_it_on_a_cluster(seed, tables, cluster, tmp_path, closures):
    print(chain := Chain(seed))
    (tmp_path / "tmp").mkdir()
    shared = {"cluster": cluster, "tmp": str(tmp_path / "tmp")}
    check_accounts(chain, tables / FORMS[seed % 3 % 2], str(tmp_path / "a.jsonl"), **shared)
