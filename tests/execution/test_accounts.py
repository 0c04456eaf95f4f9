"""The table of steps, --run-report and --dropped, against counts that Python makes."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli

from support.workdir import DSCLI, start

RECORDS = [{"id": n, "key": n * n % 700, "v": [n] * (n % 6)} for n in range(3000)]
WANTED = [{"id": n, "w": -n} for n in range(0, 3000, 7)]
FUNCTIONS = """
def twice_or_never(record):
    yield from [record] * (int(record["id"]) % 3)

def fails(record):
    assert record["id"] != 2500
    return record
"""


@pytest.fixture(autouse=True)
def data(inline):
    for at, (start_, stop) in enumerate([(0, 1000), (1000, 1000), (1000, 3000)]):
        inline.jsonl(f"in/{at}.jsonl", RECORDS[start_:stop])
    pq.write_table(pa.Table.from_pylist(RECORDS), "in.parquet", row_group_size=500)
    inline.jsonl("wanted.jsonl", WANTED)
    Path("f.py").write_text(FUNCTIONS)


def report(name="r.json"):
    return json.loads(Path(name).read_text())


def steps(name="r.json"):
    return [(s["name"], s["records_in"], s["records_out"]) for s in report(name)["steps"]]


def dropped(folder="d"):
    paths = sorted(Path(folder).iterdir())
    return {each.name: list(map(json.loads, each.read_text().splitlines())) for each in paths}


def firsts(records, key):
    return list({each[key]: each for each in reversed(records)}.values())


def test_a_report_has_every_step_file_and_count(inline):
    line = "filter in --where 'id % 3' then select --set x=1 then dedup --by key --shards 2"
    inline(f"{line} -o out.tfrecord --run-report r.json")
    kept = len(firsts([each for each in RECORDS if each["id"] % 3], "key"))
    assert steps() == [("filter", 3000, 2000), ("select", 2000, 2000), ("dedup", 2000, kept)]
    found = report()
    assert all(isinstance(step.pop("seconds"), float) for step in found.pop("steps"))
    shards = [f"out.tfrecord-0000{n}-of-00002" for n in range(2)]
    assert found == {
        "format_version": 1,
        "dscli": dscli.__version__,
        "command": shlex.split(f"{line} -o out.tfrecord --run-report r.json"),
        "status": "ok",
        "inputs": [
            {"path": f"in/{n}.jsonl", "bytes": os.path.getsize(f"in/{n}.jsonl"), "records": count}
            for n, count in enumerate([1000, 0, 2000])
        ],
        "outputs": [
            {"path": name, "bytes": os.path.getsize(name), "records": (kept + n) // 2}
            for n, name in enumerate(shards)
        ],
        "warnings": [],
    }
    stored = json.loads((Path(__file__).parents[1] / "data/formats/run-report-v1.json").read_text())
    assert stored.keys() == report().keys()
    assert all(stored[key][0].keys() == report()[key][0].keys() for key in ("inputs", "steps"))


CHAINS = {
    "concat in": [("concat", 3000, 3000)],
    "concat in --repeat 2": [("concat", 3000, 6000)],
    "filter in.parquet --where 'id < 10'": [("filter", 3000, 10)],
    "filter in.parquet --where 'id % 2' then filter --where 'id < 10'": [
        ("filter", 3000, 1500),
        ("filter", 1500, 5),
    ],
    "filter in --where 'id < 9' then filter wanted.jsonl --union --where 'id < 8'": [
        ("filter", 3000, 9),
        ("filter", 9 + len(WANTED), 10),
    ],
    "filter in --where 'id % 2' then repeat --times 3": [
        ("filter", 3000, 1500),
        ("repeat", 1500, 4500),
    ],
    "map in --function f.py:twice_or_never then batch --size 7 then unbatch": [
        ("map", 3000, 3000),
        ("batch", 3000, 429),
        ("unbatch", 429, 3000),
    ],
    "select in --set 'x=id if id < 2900 else 0.5' then sort --by key": [
        ("select", 3000, 3000),
        ("sort", 3000, 3000),
    ],
    "join in wanted.jsonl --on id --how inner": [("join", 3000, len(WANTED))],
    "zip a=in b=in.parquet": [("zip", 3000, 3000)],
    "mix in in.parquet --union": [("mix", 6000, 6000)],
    "shuffle in --cycle-length 2 then take --skip 10": [
        ("shuffle", 3000, 3000),
        ("take", 3000, 2990),
    ],
}


@pytest.fixture(params=["", "--memory 20kB", pytest.param("cluster", marks=pytest.mark.slow)])
def way(request, tmp_path):
    if request.param != "cluster":
        return request.param
    (tmp_path / "tmp").mkdir()
    address = request.getfixturevalue("cluster").scheduler.address
    return f"--cluster {address} --tmp {tmp_path / 'tmp'}"


def anywhere(line):
    """A cluster's workers have another current folder."""
    for name in "in", "in.parquet", "wanted.jsonl", "f.py:twice_or_never":
        for before in " =":
            line = f"{line} ".replace(f"{before}{name} ", f"{before}{Path.cwd() / name} ").strip()
    return line


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize("line", CHAINS)
def test_each_record_counts_once_however_many_passes_there_are(inline, line, way):
    inline(f"{anywhere(line)} {way} --shards 3 -o out.parquet --run-report r.json")
    assert steps() == CHAINS[line]
    assert sum(each["records"] for each in report()["outputs"]) == CHAINS[line][-1][2]


def ids_of(lines):
    return [each["record"]["id"] for each in lines]


@pytest.mark.parametrize("source", ["in", "in.parquet"])
def test_kept_and_dropped_add_up(inline, source, way):
    line = (
        f"filter {source} --where 'id < 2600' --where 'id % 5' then sample --fraction 1"
        " then join wanted.jsonl --on id --how anti then dedup --by key then select --keep id,v"
        " then pack --field v --length 4 --too-long drop"
    )
    inline(f"{anywhere(line)} {way} -o out.jsonl --run-report r.json --dropped d")
    low = [each for each in RECORDS if each["id"] < 2600]
    filtered = [each for each in low if each["id"] % 5]
    joined = [each for each in filtered if each["id"] % 7]
    unique = sorted(firsts(joined, "key"), key=lambda each: each["id"])
    found = dropped()
    assert list(found) == ["1-filter.jsonl", "3-join.jsonl", "4-dedup.jsonl", "6-pack.jsonl"]
    by_filter, by_join, by_dedup, by_pack = found.values()
    assert ids_of(by_filter) == [*range(2600, 3000), *range(0, 2600, 5)]
    assert [each["record"] for each in by_join] == [e for e in filtered if not e["id"] % 7]
    assert [each["record"] for each in by_dedup] == [e for e in joined if e not in unique]
    assert ids_of(by_pack) == [each["id"] for each in unique if len(each["v"]) in (0, 5)]
    assert {each["reason"] for each in by_pack} == {"v is empty", "v has more than 4 items"}
    assert by_filter[0] == {
        "record": RECORDS[2600],
        "file": str(Path.cwd() / ("in/2.jsonl" if source == "in" else source)),
        "index": 1600 if source == "in" else 2600,
        "reason": "it fails id < 2600",
    }
    for (_, given, made), lines in zip(
        [steps()[n] for n in (0, 2, 3)], found.values(), strict=False
    ):
        assert given == made + len(lines)


def test_records_that_share_a_place_are_told_apart(inline, way):
    inline.jsonl("in/0.jsonl", [{"id": [n, n + 1, n + 7]} for n in range(0, 900, 7)])
    os.remove("in/2.jsonl")
    line = "unbatch in then join wanted.jsonl --on id --how inner then dedup"
    inline(f"{anywhere(line)} {way} -o out.jsonl --dropped d")
    assert ids_of(dropped()["2-join.jsonl"]) == list(range(1, 900, 7))
    assert [each["index"] for each in dropped()["3-dedup.jsonl"]] == list(range(1, 129))


def test_a_dropped_record_keeps_its_meaning(inline):
    table = pa.table({"at": pa.array([0, 86400], pa.timestamp("s")), "b": [b"\xff", b"a"]})
    pq.write_table(table, "t.parquet")
    inline("concat t.parquet -o t.tfrecord")
    for name in "t.parquet", "t.tfrecord":
        inline(f"filter {name} --where 'at > \"1970-01-01\"' --dropped d")
        assert dropped()["1-filter.jsonl"][0]["record"] == inline(f"head {name}").records[0]


def test_an_earlier_runs_dropped_records_do_not_stay(inline):
    inline("filter in --where 'id > 5' then dedup --by key --dropped d")
    Path("d/9-notes.jsonl").write_text("{}\n")
    inline("filter in --where 'id >= 0' --dropped d")
    assert dropped() == {"1-filter.jsonl": [], "2-dedup.jsonl": [], "9-notes.jsonl": [{}]}
    Path("d/1-filter.jsonl").write_text("{}\n")
    assert "replaces only its own" in inline("filter in --where id --dropped d", code=2).stderr
    inline("concat in --dropped e")
    assert dropped("e") == {}


def test_a_failed_run_has_a_report_and_nothing_else(inline):
    line = "filter in --where 'id % 2 == 0' then map --function f.py:fails -o out.jsonl"
    told = inline(f"{line} --run-report r.json --dropped d", code=4).stderr
    assert (report()["status"], report()["outputs"]) == ("failed", [])
    assert report()["error"] in told and "in/2.jsonl: line 1501" in report()["error"]
    assert steps()[1] == ("map", 1500, 1250)
    assert not Path("d").exists() and not Path("out.jsonl").exists()
    inline("filter missing.jsonl --where id --run-report r.json", code=5)
    assert "missing.jsonl" in report()["error"] and steps() == [("filter", 0, 0)]


@pytest.mark.slow
def test_an_interrupted_run_has_a_report():
    with start("concat", "-", "-o", "out.jsonl", "--run-report", "r.json") as process:
        process.stdin.write(b"{}\n" * 1_000_000)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143
    assert (report()["status"], report()["error"]) == ("failed", "the run was interrupted")


def test_warnings_are_reported_even_if_quiet(inline):
    inline("sample in --count 5000 -q --run-report r.json")
    assert report()["warnings"] == ["--count is 5000, but there are only 3000 records"]
    assert report()["outputs"][0]["path"] == "-"


def test_a_report_holds_no_credentials(inline, web):
    web.files["wanted.jsonl"] = b'{"id": 1}'
    url = web.url.replace("://", "://me:hush@") + "/wanted.jsonl?X-Amz-Signature=hush"
    inline(f"concat a={url} --run-report r.json")
    assert "hush" not in Path("r.json").read_text()
    assert report()["inputs"][0]["path"] == f"{web.url}/wanted.jsonl"
    inline(f"map {url}x/ --function f.py:fails --arg api_key=hush --run-report r.json", code=None)
    assert "hush" not in Path("r.json").read_text() and report()["status"] == "failed"


def test_nothing_is_more_readable_than_its_source(inline):
    os.chmod("in/0.jsonl", 0o600)
    inline("filter in --where id --dropped d --run-report r.json --checkpoint work")
    made = ["r.json", *Path("d").iterdir(), *Path("work").iterdir()]
    assert {os.stat(each).st_mode & 0o077 for each in made} == {0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--run-report wanted.jsonl", "replaces only an older report"),
        ("--run-report in", "needs the name of a file"),
        ("--run-report -", "needs the name of a file"),
        ("--run-report o.jsonl -o o.jsonl", "name the same file"),
        ("--dropped wanted.jsonl", "needs a folder"),
        ("--checkpoint wanted.jsonl", "needs a folder"),
        ("--checkpoint ''", "need a name"),
        ("--checkpoint http://127.0.0.1:1/work", "only for reading"),
    ],
)
def test_refusals_come_before_the_work(inline, options, message):
    before = inline.names()
    assert message in inline(f"filter in --where id {options}", code=2).stderr
    assert inline.names() == before


def test_they_are_keywords_of_write():
    wanted = dscli.read("wanted.jsonl").filter("id % 2")
    data = dscli.read("in").join(wanted, "id", how="semi").concat(dscli.read("in").take(0))
    assert data.write("out.jsonl", run_report=Path("r.json"), dropped=Path("d")) == ["out.jsonl"]
    assert steps() == [
        ("filter", 429, 214),
        ("join", 3000, 214),
        ("take", 0, 0),
        ("concat", 214, 214),
    ]
    assert {name: len(lines) for name, lines in dropped().items()} == {
        "1-filter.jsonl": 215,
        "2-join.jsonl": 2786,
    }
    dscli.from_records(iter(RECORDS)).filter("id").write(
        "b.jsonl", run_report="r.json", dropped="d"
    )
    assert steps() == [("filter", 3000, 2999)] and dropped()["1-filter.jsonl"][0]["index"] == 0


def test_a_pipe_is_counted(inline):
    inline(
        "filter - --where 'id < 9' -o o.parquet --run-report r.json",
        stdin=Path("in/0.jsonl").read_bytes(),
    )
    assert steps() == [("filter", 1000, 9)] and report()["inputs"][0]["bytes"] is None


def at_a_terminal(*words):
    ours, theirs = pty.openpty()
    subprocess.run([DSCLI, *words], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.write(theirs, b"$")
    time.sleep(0.01)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    # A slow run has drawn its progress first, and rubbed it out.
    return re.split(r"\x1b\[2K|\x1b\[\?25h", shown)[-1].lstrip("\r").splitlines()[:-1]


@pytest.mark.slow
def test_a_terminal_gets_the_table_if_records_were_dropped_or_added(inline):
    words = "filter", "in", "--where", "id % 3", "then", "shuffle"
    table = [
        "step       records in  records out",
        "1 filter        3,000        2,000",
        "2 shuffle       2,000        2,000",
    ]
    assert at_a_terminal(*words) == at_a_terminal(*words, "then", "count") == table
    assert at_a_terminal(*words, "-q") == at_a_terminal("shuffle", "in", "then", "head") == []
    assert inline("", *words).stderr == ""
