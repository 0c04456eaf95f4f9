"""What needs other records gives the bytes, remarks and errors of one machine on two workers."""

import json
import os
import random
import shutil
import signal
from functools import partial

import numpy as np
import pytest

import dscli
from dscli.execution.cluster.files import Partitions
from dscli.execution.cluster.interleaving import Turns
from dscli.execution.dask import dispatcher
from dscli.kernel import rows_from_list
from dscli.reading.interleave import interleave

from support.workdir import Workdir, run

LENGTHS = [310, 0, 1, 700, 2, 290, 9]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Uneven files. Half of the records have one `hot` key, and texts come in similar families."""
    folder, draw, ids = (
        Workdir(tmp_path_factory.mktemp("data")),
        random.Random(0),
        iter(range(9999)),
    )
    families = [[f"w{draw.randrange(999)}" for _ in range(40)] for _ in range(400)]

    def text():
        words = families[at := draw.randrange(len(families))]
        words[draw.choice([0, 20, 39])] = f"x{draw.randrange(99)}"  # so that clusters are chains
        return " ".join(words[: 3 if at % 50 == 0 else None])

    def record():
        n = next(ids)
        return {
            "id": n,
            "hot": 0 if draw.random() < 0.5 else draw.randrange(300),
            "k": draw.choice(["a", "b", "c", 7, 7.0, None]),
            "text": text(),
            "v": [n] * draw.choice([0, 1, 2, 3, 5, 11]),
            "tags": ["t"] * (n < 5),
        }

    for number, length in enumerate(LENGTHS):
        folder.jsonl(f"in/{number}.jsonl", [record() for _ in range(length)])
    for number in range(3):
        keys = [draw.randrange(400) for _ in range(99)] + [0, None]
        folder.jsonl(f"many/{number}.jsonl", [{"key": k, "n": f"{number} {k}"} for k in keys])
        folder.jsonl(f"test/{number}.jsonl", [{"q": text()[:99]} for _ in range(30)])
    folder.jsonl("each.jsonl", [{"key": n, "sign": -n} for n in reversed(range(sum(LENGTHS)))])
    folder.jsonl("none.jsonl", [])
    for number, key in enumerate([7, 9, "8"]):
        folder.jsonl(f"late/{number}.jsonl", [{"id": key}])
    (folder / "f.py").write_text(
        "def total(b):\n    return {'sum': [b['id'].sum(), len(b['id'])]}\n"
    )
    return folder.path


@pytest.fixture
def compare(data, cluster, tmp_path):
    """Runs a line both ways, with @ as the data's folder and OUT as a new one."""

    def once(line, *more):
        out = tmp_path / "out"
        result = run(*line.replace("@", f"{data}/").replace("OUT", str(out)).split(), *more)
        files = {str(p.relative_to(out)): p.is_file() and p.read_bytes() for p in out.rglob("*")}
        shutil.rmtree(out, ignore_errors=True)
        return result.code, result.text, sorted(result.stderr.splitlines()), files

    def both(line, code=0):
        (tmp := tmp_path / "tmp").mkdir(exist_ok=True)
        local = once(line)
        assert local[0] == code, local[2]
        assert once(line, "--cluster", cluster.scheduler.address, "--tmp", str(tmp)) == local
        assert not list(tmp.iterdir())
        return local

    return both


@pytest.mark.mostly_slow(every=18, start=2)
@pytest.mark.parametrize(
    "line",
    [
        "sort @in --by hot --reverse --memory 20kB",
        "sort @in --by k,text then take --skip 7 --step 3 -n 300",
        "group @in --fields id,hot --by hot --memory 20kB",
        "group @in --by k --window 40 --drop-remainder",
        "select @in --set s=str(hot) then group --by s --window 7",
        "group @in --fields id,tags --by tags --window 500",
        "shuffle @in then group --by k,hot --pad-to tags=2 --truncate",
        "dedup @in --by hot --memory 20kB",
        "dedup @in --by k",
        "dedup @in @in then dedup --by k,v",
        "dedup @in --near text --report OUT/report.jsonl",
        "dedup @in --near text --threshold 0.5 --memory 50kB",
        "dedup @none.jsonl --near text",
        "join @in @each.jsonl --on id=key",
        "join @in @each.jsonl --on id=key --memory 20kB",
        "join @in @many --on hot=key --how left --many --memory 20kB",
        "join @in @many --on hot=key --how anti --memory 20kB then head",
        "join @in @many --on k=n --how inner",
        "join @in @test --on text=q --ngrams 6 --how anti",
        "sample @in --fraction 0.3 --seed 2",
        "sample @in -n 5000",
        "sample @in -n 400 --stratify hot",
        "batch @in --size 400 --pad-to tags=2",
        "batch @in --size 7 --drop-remainder --pad then unbatch",
        "batch @in --size 9,4,2 --bucket-by v --boundaries 2,5",
        "pack @in --field v --length 8 --window 100 --too-long truncate",
        "pack @in --field v --length 7 --method concat --drop-remainder",
        "pack @in --field v --length 2000 --method concat",
        "map @in --fields id --function @f.py:total --batch-size 99",
        "zip @in @each.jsonl",
        "zip @many @in --shortest",
        "take @in --skip 5000 then sort then group --by k --window 2 then pack --length 3",
        "join @in @none.jsonl --on id=a --how left",
        "sort @many --by n then concat @each.jsonl --union --fill sign=0",
        "batch @in --fields id --size 400 --step 37",
        "batch @in --fields id --size 3 --step 311 --drop-remainder",
        "group @in --fields id,hot --by hot --window 9 --step 2 --memory 20kB",
        "group @in --fields id,k --by k --window 3 --step 50",
        "filter @in --where hot then select --enumerate i --keep id",
        "select @in --set c=id%700//300 then sample --balance c",
        "sample @in --fields id,hot --balance hot -n 2000",
    ],
)
def test_the_output_has_the_same_bytes(compare, line):
    assert compare(f"{line} --shards 3 -o OUT/a.jsonl")[3]


@pytest.mark.mostly_slow(every=16, start=1)
@pytest.mark.parametrize(
    "line",
    [
        "repeat @many --times 7 then take --skip 5",
        "repeat @many --times 0",
        "shuffle @many --repeat 2 then take -n 50 then repeat --times 2",
        "concat @in --shuffle-files --repeat 3",
        "shuffle @many --no-shuffle-reshuffle-each-iteration then repeat --times 2",
        "shuffle @many then take -n 1 then filter --where key>150 then repeat --times 4",
        "shuffle @test then dedup --near q --report OUT/report.jsonl then repeat --times 2",
        "shuffle @in --fields id then map --function @f.py:total --batch-size 99"
        " then repeat --times 2",
        "shuffle @many then join @each.jsonl --on key --how anti --memory 20kB"
        " then repeat --times 2",
        "mix @in @many @test --union --weights 4,1,0 --seed 5",
        "mix @many @in --union --stop-on-empty",
        "mix @test @none.jsonl @many --union --weights 1,0,1 --count 2500",
        "concat @in --cycle-length 3 --block-length 2 --add-tfds-id",
        "concat @in @in/3.jsonl --order tfds --shuffle-files --repeat 2",
        "take @test -n 3 then concat @many --union --cycle-length 2",
    ],
)
def test_epochs_and_turns_have_the_same_bytes(compare, line):
    assert compare(f"{line} --shards 3 -o OUT/a.jsonl")[3]


@pytest.mark.mostly_slow(every=18, start=1)
@pytest.mark.parametrize(
    "line",
    [
        "concat @in --shard-size 30kB -o OUT/a.jsonl.gz",
        "take @in -n 9 --shard-size 10 -o OUT/a.jsonl",
        "take @in -n 0 --shard-size 1kB -o OUT/a.jsonl",
        "concat @in --fields id,text,v --shard-size 40kB -o OUT/a.parquet",
        "concat @in --fields id,text --shard-size 40kB -o OUT/a.array_record",
        "concat @in --fields id,text --shard-size 400kB -o OUT/a.tar",
        "concat @in --fields id,hot --shard-size 3kB -o OUT/a.npy",
        "split @in --fields id,text --into a=3,b=1,c=0 --shard-size 50kB -o OUT/{split}.csv",
        "concat @in --fields id,text --shard-size 50kB --tfds demo -o OUT",
    ],
)
def test_shards_are_full_at_the_same_records(compare, line):
    assert compare(line)[3]


@pytest.mark.mostly_slow(every=12)
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("diff @in @in", 0),
        ("diff @in @in/0.jsonl", 1),
        ("diff @many @in --limit 150", 1),
        ("diff @none.jsonl @many", 1),
        ("shuffle @in then diff @in --unordered", 0),
        ("take @in --step 2 then concat @in/3.jsonl then diff @in --unordered", 1),
    ],
)
def test_diff_tells_the_same(compare, line, code):
    assert bool(compare(line, code)[1]) == bool(code)


def test_mix_does_not_pass_one_epoch_off_as_another(data, cluster, tmp_path):
    ds = dscli.read(data / "many", settings=dscli.Settings(cluster=cluster))
    with pytest.raises(dscli.UsageError, match="cannot repeat input 1"):
        ds.shuffle().mix(ds, count=2000).write(tmp_path / "a.jsonl")
    assert not list(tmp_path.iterdir())


def test_turns_give_the_order_of_one_machine():
    draw = random.Random(1)
    for _ in range(300):
        counts = [draw.choice([0, 1, 2, 4, 6, 13]) for _ in range(draw.randint(1, 9))]
        cycle, block, numbers = draw.randint(1, 11), draw.choice([1, 2, 3, 99]), iter(range(999))
        files = [[bytes([next(numbers)]) for _ in range(count)] for count in counts]
        readers = ((rows_from_list(f) for f in [file] if f) for file in files)
        order = b"".join(rows.joined() for rows in interleave(readers, cycle, block))
        places = Turns(counts, cycle, block).places(np.arange(sum(counts)))
        assert places.tolist() == [order.index(n) for n in range(sum(counts))]


@pytest.mark.mostly_slow(every=10)
@pytest.mark.parametrize(
    "line",
    [
        "split @in --into a=7,b=2,c=1,d=0 --seed 3 --shards 3 -o OUT/{split}.jsonl",
        "split @in --fields id,text,v --into a=1,b=1 --consecutive -o OUT/{split}/a.parquet",
        "split @in --into a=9,b=1 --stratify hot --shard-records 500 -o OUT/{split}.jsonl",
        "split @in --fields id,hot --into train=9,test=1 --by hot --shards 2 --tfds demo -o OUT",
        "dedup @in --by text then shuffle then split --into a=3,b=1 -o OUT/{split}.jsonl",
    ],
)
def test_parts_have_the_same_bytes(compare, line):
    assert compare(line)[3]


@pytest.mark.mostly_slow(every=20, start=1)
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("count @in --by hot --memory 20kB", 0),
        ("dedup @in --by text then count --by k,v --json", 0),
        ("dedup @in --by hot then count --workers 2", 1),
        ("count @in --by kk", 2),
        ("count @in --cycle-length 3 --repeat 2", 0),
        ("inspect @many --cycle-length 2 --all", 0),
        ("mix @many @test --union --strict -o OUT/a.jsonl", 1),
        ("mix @in @many --union --weights 1,3 -o OUT/a.jsonl", 1),
        ("mix @test @none.jsonl --union --count 2500 -o OUT/a.jsonl", 1),
        ("filter @in --cycle-length 2 --where idd then repeat --times 2 -o OUT/a.jsonl", 2),
        ("overlap @in @many --by hot=key --json", 1),
        ("overlap @in @many --by k=n", 0),
        ("overlap @in @many --by id=n", 4),
        ("overlap @in @in/3.jsonl --by k --json", 1),
        ("join @in @many --on id=n --how anti -o OUT/a.jsonl", 4),
        ("join @in @late --on id --how left --memory 20kB -o OUT/a.jsonl", 4),
        ("join @late @each.jsonl --on id=key -o OUT/a.jsonl", 4),
        ("dedup @late --by id -o OUT/a.jsonl", 4),
        ("split @late --by id --into a=1,b=1 -o OUT/{split}.jsonl", 4),
        ("overlap @in @in/3.jsonl --limit 3", 1),
        ("overlap @in @test --by text=q --ngrams 6 --json", 1),
        ("join @in @many --on hot=key --many -o OUT/a.jsonl", 1),
        ("join @in @many --on hot=key --how left --memory 20kB -o OUT/a.jsonl", 1),
        ("join @in @many --on hot=kye -o OUT/a.jsonl", 2),
        ("zip @in @many -o OUT/a.jsonl", 1),
        ("sort @in --by idd -o OUT/a.jsonl", 2),
        ("filter @in --where idd then concat @in then batch --size 3 -o OUT/a.jsonl", 2),
        ("pack @in --field v --length 8 --too-long error -o OUT/a.jsonl", 4),
        ("split @in --into a=1,b=0 --by k --strict -o OUT/{split}.jsonl", 1),
    ],
)
def test_reports_and_errors_are_the_same(compare, line, code):
    _, out, err, files = compare(line, code)
    assert (out or err) and not files


@pytest.mark.slow
def test_an_object_that_is_missing_late_is_listed_whole(compare, tmp_path):
    records = [{"id": n, "meta": {"a": n} if n != 1400 else None} for n in range(1500)]
    source = Workdir(tmp_path).jsonl("a.jsonl", records)
    dscli.read(source).write(tmp_path / "typed" / "a.parquet", shards=4)
    files = compare(f"batch {tmp_path / 'typed'} --size 2 -o OUT/a.jsonl")[3]
    assert json.loads(files["a.jsonl"].splitlines()[0])["meta"] == [{"a": 0}, {"a": 1}]


def test_python_reaches_the_reports(data, cluster, tmp_path, passes):
    def reports(settings):
        left, right = (dscli.read(data / name, settings=settings) for name in ("in", "many"))
        return list(left.count_by("hot")), left.overlap(right, by="hot=key")

    assert reports(dscli.Settings(cluster=cluster, tmp=str(tmp_path))) == reports(dscli.Settings())
    assert passes


@pytest.fixture
def passes(monkeypatch):
    """The partitions of each exchange."""
    seen, make = [], Partitions.__init__

    def noting(self, *arguments):
        make(self, *arguments)
        seen.append(self.counts)

    monkeypatch.setattr(Partitions, "__init__", noting)
    return seen


@pytest.mark.mostly_slow(every=8)
@pytest.mark.parametrize(
    "line",
    [
        "sort @in --by id",
        "sort @in --by tags",
        "dedup @in --by id",
        "batch @in --size 4 --bucket-by tags --boundaries 1",
    ],
)
def test_no_partition_gets_most_records(compare, passes, line):
    compare(f"{line} --shards 8 -o OUT/a.jsonl")
    assert len(passes[0]) >= 3
    assert max(passes[0]) < 0.6 * sum(LENGTHS)


def test_a_users_function_runs_once(data, cluster, tmp_path):
    def noting(record):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        return record

    ds = dscli.read(data / "many", settings=dscli.Settings(cluster=cluster))
    ds.map(noting).dedup("key").write(tmp_path / "a.parquet")
    assert len((tmp_path / "calls").read_text()) == 303


def test_without_an_output_an_exchange_asks_for_tmp(data, cluster):
    result = run("count", data / "in", "--by", "k", "--cluster", cluster.scheduler.address, code=2)
    assert "count --by needs --tmp" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "exchanges"),
    [
        # By hash and home, by sampled ranges, and by part.
        ("dedup @in --by text then sort --by hot then split --into a=1,b=1", 4),
        # A stored input, both sides by hash, and home.
        ("join @in @each.jsonl --on id=key --memory 20kB then split --into a=1 --by k", 3),
    ],
)
def test_a_worker_dies_during_each_exchange(
    compare, cluster, monkeypatch, tmp_path, line, exchanges
):
    perform, deaths = dispatcher.Dispatcher.submit, []

    def dying(mark, work, runner):
        """On its first attempt, while it reads and has its file open."""
        if not os.path.exists(mark):
            open(mark, "w").close()
            runner.interrupt = lambda: os.kill(os.getpid(), signal.SIGKILL)
        return work(runner)

    def with_a_death(self, name, works, *rest, **named):
        works = list(works)
        if name == "scatter" and len(deaths) < exchanges:
            cluster.wait_for_workers(2)
            deaths.append(str(tmp_path / f"died-{len(deaths)}"))
            works[0] = partial(dying, deaths[-1], works[0])
        return perform(self, name, works, *rest, **named)

    monkeypatch.setattr(dispatcher.Dispatcher, "submit", with_a_death)
    compare(f"{line} --shards 4 -o OUT/{{split}}.jsonl")
    assert len(deaths) == exchanges and all(map(os.path.exists, deaths))
