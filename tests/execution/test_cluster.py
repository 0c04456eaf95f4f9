"""Every test compares a run on two worker processes with the same command on one machine."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dscli.execution.cluster.sizing import divide_files, divide_shards, partition_count
from dscli.formats.jsonl import JSON
from dscli.kernel import rows_from_list
from dscli.nodes.profiling import profile_rows
from dscli.schema.joining import joined_profile
from dscli.writing.sharding import shard_lengths

from support.servers import Fault
from support.workdir import run


@pytest.fixture
def data(cli):
    """Uneven files, one of them empty. Only the last has `late`, or a float in `x`."""
    draw, start = random.Random(0), 0
    for number, length in enumerate([700, 0, 1, 1500, 40, 300, 9]):
        records = [
            {"id": n, "x": n, "text": "é" * draw.randrange(30), "v": [n] * draw.randrange(3)}
            for n in range(start, start + length)
        ]
        if number == 6:
            records = [{**record, "x": 0.1 + record["x"], "late": 1} for record in records]
        cli.jsonl(f"in/{number}.jsonl", records)
        start += length
    return cli / "in"


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


@pytest.fixture
def compare(cli, cluster):
    """Runs a line both ways, with OUT as a new folder, and gives its common result."""

    def once(line, name, *more):
        result = run(*line.replace("OUT", str(cli / name)).split(), *more)
        told = result.stderr.replace(str(cli / name), "OUT")
        return result.code, result.text, told, contents(cli / name)

    def both(line, code=0):
        (cli / "tmp").mkdir(exist_ok=True)
        local = once(line, "local")
        assert local[0] == code, local[2]
        assert (
            once(line, "spread", "--cluster", cluster.scheduler.address, "--tmp", str(cli / "tmp"))
            == local
        )
        assert cli.names("tmp") == []
        assert (cli / "local").exists() == (cli / "spread").exists()
        return local

    return both


@pytest.mark.mostly_slow(every=12, start=1)
@pytest.mark.parametrize(
    "line",
    [
        "concat IN -o OUT/a.jsonl",
        "concat IN --ordered --shards 5 -o OUT/a.tfrecord.gz",
        "concat IN IN --shuffle-files --add-tfds-id --shard-records 999 -o OUT/a.jsonl.zst",
        "concat IN --fields id,x --float32 --shards 3 -o OUT/a.npy",
        "filter IN --where late==1 --shards 20 -o OUT/a.parquet",
        "filter IN --where id<0 --shards 2 -o OUT/a.tfrecord",
        "select IN --set y=id*2 --drop text --fill late=0 --shards 2 --tfds demo -o OUT",
        "shuffle IN --seed 7 --shards 3 -o OUT/a.tfrecord",
        "shuffle IN --seed -1 --memory 20kB --shards 40 -o OUT/a.jsonl",
        "filter IN --where id%3 then shuffle then select --drop v then shuffle -o OUT/a.arrow",
        "shuffle IN then concat IN --fill late=1 --shards 3 -o OUT/a.jsonl",
    ],
)
def test_the_output_has_the_same_bytes(compare, data, line):
    assert compare(line.replace("IN", str(data)))[3]


@pytest.mark.mostly_slow(every=12)
@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("count IN --json --batch 7", 0),
        ("count IN --workers 2", 1),
        ("shuffle IN then count --workers 2", 1),
        ("filter IN --where id%2 then shuffle then count --per-file --expect 3", 1),
        ("check IN --json --fields id,v", 0),
        ("check IN --require id<2400 --require late!=1", 4),
        ("filter IN --where id>5 then check --require id>7", 4),
        ("check IN --require idd", 2),
        ("filter IN --where txet then select --keep nope -o OUT/a.jsonl", 2),
        ("concat IN --fields id,late -o OUT/a.npy", 4),
        ("shuffle IN --ordered -o OUT/a.jsonl", 2),
    ],
)
def test_reports_and_errors_are_the_same(compare, data, line, code):
    _, out, err, files = compare(line.replace("IN", str(data)), code)
    assert (out or err) and not files


def test_a_conflict_after_a_shuffle_names_both_places(compare, cli, data):
    cli.jsonl("in/7.jsonl", [{"id": "seven"}])
    assert "7.jsonl" in compare(f"shuffle {data} -o OUT/a.parquet", 4)[2]


@pytest.mark.slow
def test_damage_is_told_in_order_and_check_goes_past_it(compare, cli):
    cli.npy("a.npy", np.arange(600))
    cli("concat a.npy --shards 6 -o in/t.tfrecord")
    compare(f"check {cli / 'in'} --write-lock OUT/data.lock")
    for number in (1, 4):
        path = cli / f"in/t.tfrecord-0000{number}-of-00006"
        path.write_bytes(path.read_bytes()[:500] + b"x" + path.read_bytes()[501:])
    assert "00001-of" in compare(f"shuffle {cli / 'in'} -o OUT/a.tfrecord", 3)[2]
    assert "00001-of" in compare(f"concat {cli / 'in'} then check", 3)[2]
    (cli / "in/t.tfrecord-00005-of-00006").unlink()
    report = json.loads(
        compare(f"check {cli / 'in'} --json --lock OUT/data.lock", 3)[1].replace("spread", "local")
    )
    assert {fault["exit_code"] for fault in report["faults"]} >= {3, 5}


def test_force_replaces_a_set_and_its_stale_shards(compare, data):
    compare(f"concat {data} --shards 4 -o OUT/a.tfrecord")
    compare(f"shuffle {data} --shards 2 -o OUT/a.tfrecord", 2)
    assert len(compare(f"shuffle {data} --shards 2 --force -o OUT/a.tfrecord")[3]) == 3


@pytest.fixture
def bucket(s3, cluster, data):
    """It holds the inputs, and the workers have its keys."""

    def adopt(settings):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(settings)

    from distributed import WorkerPlugin

    class Keys(WorkerPlugin):
        name = "keys"
        settings = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))

        def setup(self, worker):
            adopt(self.settings)

    cluster.register_plugin(Keys())
    for path in data.iterdir():
        s3.put(f"in/{path.name}", path.read_bytes())
    return s3


def outputs(bucket):
    return {
        key.removeprefix("out/"): body
        for key, body in bucket.contents().items()
        if not key.startswith("in/")
    }


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["PUT /[^/]*/tmp/", "PUT /[^/]*/out/.dscli"])
def test_killing_a_worker_halfway_changes_nothing(cli, cluster, data, bucket, moment):
    cli(f"shuffle {data} --shards 6 -o local/a.tfrecord")
    cluster.wait_for_workers(2)
    workers, killed = cluster.run(os.getpid), []

    def kill_a_busy_worker():
        busy = next(address for address, keys in cluster.processing().items() if keys)
        killed.append(workers[busy])
        os.kill(workers[busy], signal.SIGKILL)

    # The second of these uploads waits, unanswered, until the worker is dead.
    bucket.proxy.faults += [Fault(moment), Fault(moment, then=kill_a_busy_worker)]
    cli(
        f"shuffle {bucket.url}/in --shards 6 -o {bucket.url}/out/a.tfrecord --tmp {bucket.url}/tmp",
        "--cluster",
        cluster.scheduler.address,
    )
    assert len(killed) == 1
    assert outputs(bucket) == contents(cli / "local")


@pytest.mark.slow
@pytest.mark.parametrize("failing", ["PUT .*/out/.dscli", "PUT .*00002-of"])
def test_a_failure_leaves_nothing_in_a_bucket(cli, cluster, bucket, failing):
    bucket.proxy.faults.append(Fault(failing, status=403))
    line = f"shuffle {bucket.url}/in --shards 6 -o {bucket.url}/out/a.tfrecord"
    assert "403" in cli(line, "--cluster", cluster.scheduler.address, code=5).stderr
    assert outputs(bucket) == {}


@pytest.mark.slow
def test_a_cluster_is_started_on_loopback(cli, data):
    cli("shuffle in --shards 2 -o local/a.jsonl")
    line = "-m dscli shuffle in --shards 2 -o spread/a.jsonl --cluster local --threads 2"
    assert cli.shell(f"{shlex.quote(sys.executable)} {line}").stderr == ""
    assert contents(cli / "spread") == contents(cli / "local")


@pytest.mark.slow
def test_ctrl_c_stops_the_workers_quietly_and_leaves_nothing(cli, web):
    web.files["a.jsonl"] = b"1\n" * 100_000
    words = [
        sys.executable,
        "-m",
        "dscli",
        "shuffle",
        f"{web.url}/a.jsonl",
        "-o",
        "out/a.jsonl",
        "--tmp",
        ".",
    ]
    # The client asks for the file's start and its sidecar; any later request is a worker's.
    web.faults += [
        Fault("GET", 3),
        Fault("GET", then=lambda: os.killpg(process.pid, signal.SIGINT)),
    ]
    process = subprocess.Popen(
        [*words, "--cluster", "local", "--threads", "1"],
        cwd=cli.path,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert (process.communicate()[1], process.returncode, cli.names()) == (b"", 130, [])


@pytest.mark.slow
def test_relative_inputs_that_workers_cannot_see_are_explained(cli, cluster, data):
    assert "absolute" in cli("count in --cluster", cluster.scheduler.address, code=5).stderr


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("repeat IN", "never ends"),
        ("shuffle IN then repeat --times 5000 -o IN/a.npy", "1,024 epochs"),
        ("repair IN/0.jsonl -o IN/a.npy", "repair"),
        ("index IN", "index cannot run"),
        ("shuffle IN --buffer 9", "--buffer"),
        ("count -", "stdin"),
        ("count IN --fast", "--fast"),
        ("concat IN", "-o"),
    ],
)
def test_the_rest_is_refused(cluster, data, line, told):
    result = run(*line.replace("IN", str(data)).split(), "--cluster", cluster.scheduler.address)
    assert result.code == 2
    assert told in result.stderr


def test_a_missing_extra_gives_the_install_command(data):
    script = (
        "import sys; sys.modules['distributed'] = None; from dscli.cli.main import main; main()"
    )
    words = [sys.executable, "-c", script, "count", data, "--cluster", "local"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, 'pip install ".[cluster]"' in done.stderr) == (2, True)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=9), st.integers(1, 20))
def test_shard_runs_cover_every_record_once(counts, shards):
    records = iter(range(sum(counts)))
    shares = [[next(records) for _ in range(count)] for count in counts]
    runs = list(divide_shards(shard_lengths(sum(counts), shards), counts))
    read = [
        [record for share in run.partitions for record in shares[share]][run.skip :][
            : sum(run.lengths)
        ]
        for run in runs
    ]
    assert [record for part in read for record in part] == list(range(sum(counts)))
    assert sum(len(run.lengths) for run in runs) == shards
    assert all(sum(share in run.partitions for run in runs) <= 2 for share in range(len(counts)))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([0.5, "", "é"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=8))
def test_joined_profiles_equal_one_pass(values):
    rows = rows_from_list(json.dumps(value).encode() for value in values)
    parts = [profile_rows([rows[at : at + 2]], JSON) for at in range(0, len(rows) + 1, 2)]
    assert repr(reduce(joined_profile, parts)) == repr(profile_rows([rows], JSON))


def test_ten_terabytes_take_the_tasks_that_the_docs_say():
    shares = divide_files([10**9] * 10_000, slots=800)
    assert len(shares) == partition_count(10**13, len(shares), slots=800) == 1024
    assert max(share.size for share in shares) == 10**10


@pytest.mark.slow
def test_local_workers_never_import_the_command_line(cli, data, monkeypatch):
    (cli / "spy.py").write_text(
        "import sys\n"
        "def dask_teardown(worker):\n"
        "    open('seen', 'w').write(str({'dscli', 'dscli.cli'} & set(sys.modules)))\n"
    )
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", "['spy.py']")
    assert cli("count in --cluster local --threads 1").text == "2550\n"
    assert (cli / "seen").read_text() == "{'dscli'}"


@pytest.mark.slow
def test_damage_comes_back_from_a_local_cluster(cli):
    path = cli.tfrecord("cut.tfrecord", [{"a": n} for n in range(9)])
    path.write_bytes(path.read_bytes()[:-3])
    result = cli("count cut.tfrecord --cluster local --threads 1", code=3)
    assert result.stderr == cli("count cut.tfrecord", code=3).stderr
