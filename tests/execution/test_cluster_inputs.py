"""What reaches the workers: inputs of every kind, pieces of large files, and a user's own files."""

import json
import logging
import os
import pickle
import random
import shutil
import threading
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.execution.cluster import sizing
from dscli.execution.dask import connection
from dscli.nodes.stream import Task
from dscli.reports.statistics.gathering import Gatherer

from support.images import write_photos
from support.servers import Fault
from support.workdir import ok, run

TOKENIZER = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"
RECORDS = [{"id": n, "text": f"é {n}" * (n % 5), "tokens": [n % 99] * 3} for n in range(900)]


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def compare(inline, cluster, tmp_path):
    """Runs a line both ways, with @ as this folder and OUT as a new one, and gives the result."""

    def once(line, *more):
        words = line.replace("@", f"{tmp_path}/").replace("OUT", str(tmp_path / "out")).split()
        result = run(*words, *more)
        files = contents(tmp_path / "out")
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        return result.code, result.text, result.stderr, files

    def both(line, code=0):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        local = once(line)
        assert local[0] == code, local[2]
        address = cluster.scheduler.address
        assert once(line, "--cluster", address, "--tmp", str(tmp_path / "tmp")) == local
        assert inline.names("tmp") == []
        return local

    return both


@pytest.fixture
def shares(monkeypatch):
    """Any file counts as large. It receives the shares of the latest run."""
    from dscli.execution.cluster import scans

    def spy(*arguments):
        found[:] = sizing.divide_files(*arguments)
        return list(found)

    found = []
    monkeypatch.setattr(sizing, "_SMALLEST_PIECE", 200)
    monkeypatch.setattr(scans, "divide_files", spy)
    return found


@pytest.mark.mostly_slow(every=16, start=2)
@pytest.mark.parametrize(
    ("name", "writing", "reading"),
    [
        ("a.tfrecord.gz", "", ""),
        ("a.npz", "--fields id,tokens", ""),
        ("a.arrow", "", ""),
        ("a.csv", "--fields id,text", ""),
        ("a.tar", "", ""),
        ("a.bin", "--fields tokens --to megatron", ""),
        ("a.bin", "--fields tokens --cast tokens=uint16 --to raw", "--from raw:uint16"),
        ("", "--tfds demo", "--split train[5:800]"),
    ],
)
def test_formats_go_out_and_come_in(compare, inline, name, writing, reading):
    inline.jsonl("a.jsonl", RECORDS)
    assert compare(f"concat @a.jsonl {writing} --shards 3 -o OUT/{name}")[3]
    inline(f"concat a.jsonl {writing} --shards 3 -o in/{name}")
    folder = "in/*.bin" if "raw" in writing else "in"
    assert compare(f"concat @{folder} {reading} -o OUT/a.parquet")[3]
    compare(f"check @{folder} {reading} --json")


def test_csv_is_typed_as_a_whole_and_its_notes_arrive(compare, inline):
    for number, rows in enumerate(["1;a\n;\n2;b", "007;c", "3;d"]):
        (inline / f"{number}.csv").write_text(f"Codes\n\ncode;name\n{rows}\n")
    _, _, told, files = compare("concat @*.csv -o OUT/a.jsonl")
    assert "left out the title" in told
    assert files["a.jsonl"].startswith(b'{"code":"1"')


@pytest.mark.slow
def test_partitions_and_folders_of_files(compare, inline):
    for year in ("2023", "2024", "x"):
        inline.jsonl(f"hive/year={year}/a.jsonl", RECORDS[:9])
    assert b'"year":"2024"' in compare("concat @hive -o OUT/a.jsonl")[3]["a.jsonl"]
    compare("concat @hive --from text:file -o OUT/a.jsonl")
    names = [f"{label}/{n}.jpg" for label in ("cat", "dog") for n in range(5)]
    write_photos(inline / "photos", names)
    compare("shuffle @photos -o OUT/a.tfrecord")
    inline.jsonl("photos/metadata.jsonl", [{"file_name": n, "size": len(n)} for n in names])
    compare("concat @photos --from images --shards 2 -o OUT/a.parquet")
    assert (
        ".jpg)"
        in compare("shuffle @photos --from images then select --set x=size/0 -o OUT/a.jsonl", 4)[2]
    )


def test_workers_open_only_what_they_read(cluster, inline, web):
    for number in range(12):
        web.files[f"{number}.jsonl"] = b'{"a":1}\n' * 20_000
    inputs = f"{web.url}/{{0..11}}.jsonl"
    ok("count", inputs, "--threads", "1")
    alone = len(web.requests)
    web.requests.clear()
    inputs = inputs.replace(".jsonl", ".jsonl?anew")  # this process remembers each file's start
    assert ok("count", inputs, "--cluster", cluster.scheduler.address).text == "240000\n"
    assert len(web.requests) <= alone


@pytest.mark.mostly_slow(every=10, start=1)
@pytest.mark.parametrize(
    ("name", "writing", "reading"),
    [
        ("a.jsonl", "", ""),
        ("a.tfrecord", "", ""),
        ("a.tfrecord", "--no-sidecar", ""),
        ("a.csv", "--fields id,text", ""),
        ("a.csv", "--fields id,text --no-sidecar", ""),
        ("a.txt", "--fields text --to text", "--from text"),
        ("a.npy", "--fields tokens", ""),
        ("a.bin", "--fields id --cast id=uint16 --to raw", "--from raw:uint16"),
        pytest.param(
            "a.array_record",
            "",
            "",
            marks=pytest.mark.skipif(not find_spec("array_record"), reason="needs array-record"),
        ),
    ],
)
def test_a_large_file_is_divided(compare, inline, shares, name, writing, reading):
    inline.jsonl("all.jsonl", RECORDS)
    inline(f"concat all.jsonl {writing} -o {name}")
    line = f"concat @{name} {reading} --add-tfds-id"
    assert f"{name}__899".encode() in compare(f"{line} -o OUT/a.jsonl")[3]["a.jsonl"]
    assert len(shares) == 8
    assert "850" in compare(f"{line} then check --require tfds_id!='{name}__850'", 1)[2]


def test_row_groups_are_divided_and_damage_keeps_its_place(compare, inline, shares):
    path = inline / "a.parquet"
    pq.write_table(pa.Table.from_pylist(RECORDS), path, row_group_size=70, write_page_checksum=True)
    inline.jsonl("b.jsonl", RECORDS[:2])
    compare("shuffle @b.jsonl @a.parquet @b.jsonl --add-tfds-id --shards 3 -o OUT/a.jsonl")
    assert sum(bool(share.piece) for share in shares) == 7
    at = pq.read_metadata(path).row_group(9).column(0).data_page_offset - 3
    path.write_bytes(path.read_bytes()[:at] + b"xx" + path.read_bytes()[at + 2 :])
    assert "record 630" in compare("count @a.parquet", 3)[2]


@pytest.mark.parametrize(
    ("between", "indent", "is_divided"),
    [("\r\n\r\n", None, True), ("\n\r", None, False), ("\n", 1, False)],
)
def test_only_proven_cuts_are_used(compare, inline, shares, between, indent, is_divided):
    text = between.join(json.dumps(record, indent=indent) for record in RECORDS)
    (inline / "a.jsonl").write_bytes(text.encode())
    assert "line" in compare("concat @a.jsonl then check --require id!=801", 1)[2]
    assert (len(shares) > 1) == is_divided


@pytest.mark.parametrize(("cell", "is_divided"), [("a", True), ('"\n\n\n"', False), ("a\n,", True)])
def test_csv_is_cut_only_between_rows(compare, inline, shares, cell, is_divided):
    (inline / "a.csv").write_text("Title\n\nid,x\n" + "".join(f"{n},{cell}\n" for n in range(900)))
    assert "line" in compare("concat @a.csv then check --require id!=801", 1)[2]
    assert (len(shares) > 1) == is_divided


def test_an_arrow_file_is_cut_between_batches(compare, inline, shares):
    table = pa.Table.from_pylist(RECORDS)
    with pa.ipc.new_file(str(inline / "a.arrow"), table.schema) as writer:
        writer.write_table(table, max_chunksize=70)
    compare("concat @a.arrow --add-tfds-id -o OUT/a.jsonl")
    assert len(shares) == 8


def test_frames_inside_a_payload_and_damage_leave_a_file_whole(compare, inline, shares):
    inner = inline.tfrecord("inner.tfrecord", [{"a": n} for n in range(300)])
    dscli.from_records([inner.read_bytes()] * 3).write("a.tfrecord", to="tfrecord:raw")
    assert compare("count @a.tfrecord")[1] == "3\n"
    inner.write_bytes(inner.read_bytes()[:7000] + b"x" + inner.read_bytes()[7001:])
    assert "byte" in compare("count @inner.tfrecord", 3)[2]
    assert len(shares) == 1


@pytest.fixture
def data(inline):
    for number in range(3):
        inline.jsonl(f"in/{number}.jsonl", RECORDS[number:60:3])
    return inline / "in"


@pytest.mark.slow
def test_a_users_function_runs_once_a_record(cluster, inline, data, monkeypatch):
    """Its files are gone once the client has sent them, as on another machine."""
    from dscli.execution.dask import dispatcher

    (inline / "helper.py").write_text("FACTOR = 3\n")
    (inline / "mine.py").write_text(
        "import os, helper\n"
        "def fix(record):\n"
        f"    with open({str(inline / 'calls')!r}, 'a') as log: print(record['id'], file=log)\n"
        "    return {'id': record['id'] * helper.FACTOR}\n"
    )
    packed = dispatcher.packed

    def packed_and_removed(plan):
        sent = packed(plan)
        os.remove("helper.py"), os.remove("mine.py")
        return sent

    monkeypatch.setattr(dispatcher, "packed", packed_and_removed)
    line = f"map {data} --function mine.py:fix then filter --where id>2 --shards 7"
    inline(f"{line} -o {inline / 'out/a.npy'} --cluster {cluster.scheduler.address}")
    assert Counter((inline / "calls").read_text().split()) == Counter(map(str, range(60)))
    assert sorted(map(int, dscli.read("out"))) == list(range(3, 180, 3))


def test_side_files_by_relative_names(compare, inline, data):
    shutil.copy(TOKENIZER, "t.json")
    (inline / "schema.json").write_text(inline("inspect in --json --cast id=int16").text)
    inline("inspect in --write-stats stats.json")
    stages = "tokenize @in --schema schema.json --tokenizer t.json --into ids then encode"
    compare(f"{stages} --stats stats.json --standardize id --shards 2 -o OUT/a.parquet")
    inline.jsonl("in/3.jsonl", [{**RECORDS[0], "id": 1 << 20}])
    assert "int16" in compare("concat @in --schema schema.json -o OUT/a.jsonl", 4)[2]


@pytest.mark.slow
def test_skipped_images_add_up(compare, inline):
    write_photos(inline / "photos", [f"{n}.jpg" for n in range(12)])
    for number in (2, 7, 11):
        (inline / f"photos/{number}.jpg").write_bytes(b"\xff\xd8\xff no image")
    line = "resize @photos --size 8 --skip-bad --shards 2 -o OUT/a.tfrecord"
    assert "left out 3 bad images" in compare(line)[2]
    compare(f"{line} --strict", 1)


def test_images_are_checked_there(compare, inline):
    write_photos(inline / "photos", [f"{n}.jpg" for n in range(12)])
    for number in (2, 7, 11):
        path = inline / f"photos/{number}.jpg"
        shutil.copy(path, path.with_suffix(".png"))
        path.write_bytes(path.read_bytes()[:-99])
    for line in ("check @photos --images", "concat @photos then check --images --require path"):
        told = compare(line, 3)[2]
        assert "3 images with the suffix of another kind" in told and "11.jpg" in told


@pytest.mark.slow
def test_statistics_and_the_report_are_the_same(compare, inline):
    draw = random.Random(0)
    for number in range(4):
        records = [
            {**RECORDS[n % 900], "x": draw.gauss(number, 1), "m": n if number else None, "k": n < 9}
            for n in range(6000 if number else 2)
        ]
        inline.jsonl(f"in/{number}.jsonl", records)
    files = compare("inspect @in --json --write-stats OUT/s.json --html OUT/a.html")[3]
    (inline / "s.json").write_bytes(files["s.json"])
    compare("filter @in --where id<0 then inspect --all")
    compare("check @in --drift @s.json --json")
    assert "'x'" in compare("filter @in --where x>2 then check --drift @s.json", 1)[2]
    assert "needs --all" in inline("inspect in --cluster local", code=2).stderr


def test_merged_statistics_equal_one_pass_past_every_limit():
    """Each part alone can list its values, and the whole cannot."""
    draw = np.random.default_rng(0)
    parts = [
        {
            "few": draw.integers(0, 9, count),
            "many": draw.integers(-(2**62), 2**62, count),
            "real": draw.normal(size=count) * 10.0**number if number else np.ones(count),
            "text": draw.integers(0, 2**40, count).astype(str),
        }
        for number, count in enumerate([60_000, 3, 60_000])
    ]
    streams = [dscli.from_records(part)._stream for part in parts]
    whole, merged = Gatherer(streams[0]), Gatherer(streams[0])
    for stream in streams:
        own = Gatherer(stream)
        for rows in stream.batches(Task()):
            own.observe(rows), whole.observe(rows)
        merged.merge(own.saved())
    assert merged.statistics().to_bytes() == whole.statistics().to_bytes()
    assert [name for name, each in merged.statistics().fields.items() if each.values] == ["few"]


@pytest.mark.parametrize("as_client", [True, False])
def test_the_python_api_runs_there(cluster, inline, data, as_client):
    settings = dscli.Settings(cluster=cluster if as_client else cluster.scheduler.address)
    dataset = dscli.read(data, settings=settings).map(lambda record: {"pid": os.getpid()})
    dataset.write(inline / "a.npy", float32=as_client)
    assert set(np.load("a.npy")) <= set(cluster.run(os.getpid).values())
    assert dataset.filter(f"pid != {os.getpid()}").count() == 60
    assert dataset.check(require=f"pid != {os.getpid()}").ok
    assert next(iter(dataset))["pid"] == os.getpid()
    assert dscli.check(data, require="id < 59", settings=settings).records == 60
    copy = pickle.loads(pickle.dumps(dscli.read(data, settings=settings)))
    assert (copy.count(), cluster.status) == (60, "running")


def test_what_cannot_be_sent_is_explained(cluster, data):
    dataset, lock = dscli.read(data, settings=dscli.Settings(cluster=cluster)), threading.Lock()
    with pytest.raises(dscli.UsageError, match="cannot be sent"):
        dataset.map(lambda record: lock.locked()).count()
    with pytest.raises(ZeroDivisionError):
        dataset.filter(lambda record: 1 // 0).count()
    with pytest.raises(dscli.UsageError, match="not a int"):
        dscli.Settings(cluster=8786)


@pytest.mark.slow
def test_inputs_rewritten_at_the_same_size_are_noticed(cluster, inline, data, web):
    """No worker has seen them before, which is the state of one that restarts."""
    settings = dscli.Settings(cluster=cluster)
    web.files["a.jsonl"] = b"1\n" * 99
    datasets = [dscli.read(each, settings=settings) for each in (data, f"{web.url}/a.jsonl")]
    web.files["a.jsonl"] = b"2\n" * 99
    (data / "1.jsonl").write_text((data / "1.jsonl").read_text().replace("1", "2"))
    for dataset in datasets:
        with pytest.raises(dscli.StorageError, match="changed"):
            dataset.write(inline / "out.jsonl")
    assert not (inline / "out.jsonl").exists()


@pytest.mark.slow
def test_a_cluster_whose_workers_have_left_says_so(cluster, web, monkeypatch, caplog):
    class Returning(logging.Handler):
        def emit(self, record):
            cluster.cluster.scale(2)

    def leave():
        cluster.cluster.scale(0)
        while cluster.nthreads():
            threading.Event().wait(0.05)

    monkeypatch.setattr(connection, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(logging.getLogger("dscli"), "handlers", [Returning()])
    caplog.set_level(logging.INFO, "dscli")
    web.files["a.jsonl"] = b"1\n" * 99
    dataset = dscli.read(f"{web.url}/a.jsonl", settings=dscli.Settings(cluster=cluster))
    web.faults.append(Fault("GET", then=leave))
    assert dataset.count() == 99
    assert "all workers have left the cluster" in caplog.text
