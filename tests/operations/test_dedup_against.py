import json
import random

import pytest

import dscli

pytestmark = pytest.mark.usefixtures("no_new_processes")
WAYS = ["--near text", "--by text", "--by text,k"]


def text(start, stop=None):
    return " ".join(f"w{n}" for n in range(start, stop or start + 60))


@pytest.fixture
def crawls(cli):
    """Texts that slide along a few long ones, so that clusters are chains."""
    draw = random.Random(0)

    def records(first, count):
        for id in range(first, first + count):
            own = text(draw.randrange(40) * 1000 + 3 * draw.randrange(12))
            yield {"id": id, "k": draw.choice([1, 2, None]), "text": own if id % 17 else None}

    for number, count in enumerate([60, 0, 90]):
        cli.jsonl(f"old/{number}.jsonl", records(-1000 + 100 * number, count))
        cli.jsonl(f"new/{number}.jsonl", records(200 * number, 2 * count))


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.mostly_slow(every=3, start=1)
@pytest.mark.parametrize("way", WAYS)
def test_it_is_old_and_then_new_without_old(cli, crawls, way):
    expected = cli(f"dedup old new {way} then filter --where 'id >= 0'").stdout
    assert expected != cli(f"dedup new {way}").stdout
    cli("select old --keep text,k -o old.parquet")
    for line in (
        "dedup new --against old",
        "dedup new --against old.parquet --memory 2000",
        "concat new then dedup --against old/0.jsonl --against 'old/[12]*'",
    ):
        assert cli(f"{line} {way}").stdout == expected
    assert cli(f"dedup --against old {way}", stdin=cli("cat new").stdout).stdout == expected
    assert cli(f"dedup new --against - {way}", stdin=cli("cat old").stdout).stdout == expected


def test_the_report_and_the_note_tell_of_new_records_alone(cli, crawls):
    cli("dedup old new --near text --report both.jsonl")
    expected = [x for x in lines_of(cli / "both.jsonl") if x["dropped"]["file"].startswith("new")]
    result = cli("dedup new --near text --against old --report new.jsonl")
    assert lines_of(cli / "new.jsonl") == expected
    assert f"dropped {len(expected)} of 300 records" in result.stderr


@pytest.mark.parametrize("way", WAYS[:2])
def test_empty_inputs_and_other_formats(cli, way):
    cli.jsonl("none.jsonl", [])
    cli.jsonl("new.jsonl", [{"text": text(0), "n": 1}, {"text": text(100), "n": 2}])
    cli.tfrecord("old.tfrecord", [{"text": text(0).encode()}])
    (cli / "old.csv").write_text(f"text,n\n{text(0)},x\n")
    for old, count in ("none.jsonl", 2), ("new.jsonl", 0), ("old.tfrecord", 1), ("old.csv", 1):
        assert len(cli(f"dedup new.jsonl {way} --against {old} --cast n=int32").records) == count
    assert not cli(f"dedup none.jsonl {way} --against new.jsonl").stdout


def test_options_reach_the_side_that_they_are_meant_for(cli):
    cli.jsonl("old/train.jsonl", [{"k": "1"}])
    cli.jsonl("old/test.jsonl", [{"k": "2"}])
    for number in range(2):
        cli.jsonl(f"new/{number}.jsonl", [{"k": str(k), "n": number} for k in (1, 2)])
    line = "--by k --against old --split train"
    assert cli(f"dedup new {line} --worker 1/2").records == [{"k": "2", "n": 1}]
    assert cli(f"cat new then dedup {line}").records == [{"k": "2", "n": 0}]
    assert "own stage" in cli(f"cat new then dedup {line} --worker 1/2", code=2).stderr


@pytest.mark.parametrize("way", WAYS[:2])
def test_mistakes(cli, way):
    cli.jsonl("new.jsonl", [{"text": "a"}])
    cli.jsonl("old.jsonl", [{"text": "b"}])
    cli.jsonl("other.jsonl", [{"body": "a"}])
    line = f"dedup new.jsonl {way} --against"
    assert "other.jsonl: no record has the field" in cli(f"{line} other.jsonl", code=2).stderr
    assert "gone.jsonl: no such file" in cli(f"{line} gone.jsonl", code=5).stderr
    assert "also the input" in cli(f"{line} old.jsonl -o old.jsonl --force", code=2).stderr
    assert "--by or --near" in cli("dedup new.jsonl --against old.jsonl", code=2).stderr
    assert "only once" in cli(f"dedup {way} --against -", code=2).stderr


def test_a_glob_that_the_shell_has_expanded_gives_no_inputs(cli, crawls):
    for line in (
        "dedup new --by text --against old/0.jsonl old/2.jsonl",
        "dedup --by text --against old/0.jsonl old/2.jsonl new",
        "cat new then dedup --by text --against=old/0.jsonl old/2.jsonl",
    ):
        assert "'old/2.jsonl' may be meant for --against" in cli(line, code=2).stderr
    expected = cli("dedup new/0.jsonl --against old --by text new/2.jsonl").stdout
    assert cli("dedup --by text --against old new").stdout == expected


@pytest.mark.mostly_slow(every=2, start=1)
@pytest.mark.parametrize("way", [{"near": "text"}, {"by": "text"}])
def test_from_python_in_epochs_and_at_random(cli, crawls, way):
    old, new = dscli.read(cli / "old"), dscli.read(cli / "new")
    expected = [each["id"] for each in old.concat(new).dedup(**way) if each["id"] >= 0]
    dataset = new.dedup(**way, against=old)
    assert [each["id"] for each in dataset.repeat(2)] == expected * 2
    source = dataset.indexed(cache=cli / "cache")
    assert [source[at]["id"] for at in range(len(source))] == expected
    with pytest.raises(dscli.UsageError, match="endless"):
        new.dedup(**way, against=old.repeat())


def test_against_a_glob_of_another_format(cli):
    cli.jsonl("today.jsonl", [{"text": text(0)}, {"text": text(100)}])
    dscli.from_records([{"text": text(1)}]).write(cli / "kept/0.parquet")
    cli("dedup today.jsonl --near text --against 'kept/*.parquet' -o new.jsonl")
    assert lines_of(cli / "new.jsonl") == [{"text": text(100)}]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["--near text --report @r.jsonl", "--by text"])
@pytest.mark.parametrize("old", ["old", "old/1.jsonl"])
def test_a_cluster_gives_the_same_bytes(cli, crawls, cluster, way, old):
    line = f"dedup @new --against @{old} {way} -o @out.jsonl --force".replace("@", f"{cli.path}/")

    def results(more):
        said = cli(f"{line} {more}").stderr
        return said, [path.read_bytes() for path in sorted(cli.path.glob("*.jsonl"))]

    assert results(f"--cluster {cluster.scheduler.address} --tmp {cli.path}") == results("")


@pytest.mark.parametrize("way", WAYS[:2])
def test_only_the_compared_field_of_old_is_read(cli, way):
    cli.jsonl("new.jsonl", [{"text": "a", "id": 1}])
    cli("cat new.jsonl -o old.parquet")
    plan = cli(f"dedup new.jsonl {way} --against old.parquet --explain").text
    assert "old.parquet; fields: text\n" in plan
