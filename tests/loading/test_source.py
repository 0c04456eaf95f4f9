"""The source's own interface, and what it refuses."""

import logging
import multiprocessing
import os
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import dscli

from support.stored_forms import COUNT, exact, records, write_forms
from support.toy_operation import Wrap
from support.typed_columns import ARROW_LEAVES, ARROW_NESTED, ROWS, random_column
from support.values import lines

TOKENIZER = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    return write_forms(tmp_path_factory.mktemp("forms"))


@pytest.fixture
def dataset():
    Path("a.jsonl").write_bytes(lines(records()))
    return dscli.read("a.jsonl")


def copied(forms, name):
    """Into the test's own folder, with the files that belong to it."""
    path, options, _ = forms[name]
    shutil.copytree(Path(path).parent, "data")
    return Path("data", name), options


def overwrite(path, at, data):
    """As a failing disk would: the file's time stays."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_indexes(dataset):
    source = dataset.indexed("cache")
    assert (len(source), source[37]["id"], source[-1]["id"]) == (COUNT, 37, COUNT - 1)
    assert source[np.uint8(3)]["id"] == 3 and source.__getitems__([]) == []
    assert source.batch(np.arange(-6, 0, dtype="int8")[::2])["id"].tolist() == [35, 37, 39]
    for wrong in COUNT, -COUNT - 1, 2**70, 1.0, "id", None, True, slice(2), [1]:
        with pytest.raises(IndexError):
            source[wrong]
    for wrong in [0, COUNT], np.array([2**64 - 1], "uint64"), np.ones(COUNT, bool), [[0]]:
        with pytest.raises(IndexError):
            source.batch(wrong)
    with pytest.raises(dscli.UsageError, match="at least one index"):
        source.batch([])
    with pytest.raises(dscli.UsageError, match="endless; limit it with take"):
        dataset.repeat().indexed("cache")
    with pytest.raises(dscli.UsageError, match="split must come last"):
        dataset.split("a=1,b=1").indexed("cache")


@pytest.mark.parametrize("options", [{}, {"pad": True}, {"pad_to": {"tokens": 6}, "pad_value": 9}])
@pytest.mark.parametrize("name", ["a.jsonl", "a.tfrecord", "loose.tfrecord", "a.parquet"])
def test_a_batch_is_the_datasets(forms, name, options):
    dataset = dscli.read(forms[name][0])
    source, batches = dataset.indexed("cache"), list(dataset.batch(7, **options))
    for at in reversed(range(len(batches))):
        batch = source.batch(range(COUNT)[7 * at : 7 * at + 7], **options)
        assert exact(batch) == exact(batches[at]) and batch["id"].flags.writeable
    assert source.batch([9, 2, 2], **options)["id"].ravel().tolist() == [9, 2, 2]


def test_padding_does_not_depend_on_what_was_read_before():
    Path("a.jsonl").write_bytes(lines([{"words": ["a"]}, {"words": []}, {"words": []}]))
    source = dscli.read("a.jsonl").indexed("cache")
    assert source.batch([1, 2], pad_to={"words": 1})["words"] == [[""], [""]]


@pytest.mark.slow
def test_arrow_of_every_type_is_read_in_place(caplog):
    caplog.set_level(logging.INFO, "dscli")
    rng = random.Random(0)
    for number, stored in enumerate([*ARROW_LEAVES, *ARROW_NESTED]):
        table = pa.table({"id": range(ROWS), "x": random_column(rng, stored, nulls=True)})
        with pa.ipc.new_file(f"{number}.arrow", table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
        dataset = dscli.read(f"{number}.arrow")
        wanted, picks = list(map(exact, dataset)), [4, 0, 3, 3, 1]
        found = dataset.indexed("cache").__getitems__(picks)
        assert list(map(exact, found)) == [wanted[at] for at in picks], stored
    assert "a copy" not in caplog.text


def test_late_steps_run_only_on_the_records_that_are_read(dataset):
    seen = []
    source = dataset.map(lambda record: seen.append(record["id"]) or record).shuffle().indexed("c")
    assert seen == []
    assert source.batch([3, 4])["id"].tolist() == seen and len(seen) == 2


def test_a_map_that_has_processes_runs_in_the_reader(dataset):
    assert dataset.map(process_id, processes=2).indexed("cache")[0] == os.getpid()


def process_id(record):
    return os.getpid()


def twice(record):
    yield from (record, record)


@pytest.mark.parametrize(
    "chain",
    [
        lambda ds: ds.map(dict).filter("id > 3"),
        lambda ds: ds.map(dict).batch(2),
        lambda ds: ds.map(twice),
        lambda ds: ds.map(dict, batch_size=4),
        lambda ds: ds.filter(bool),
        lambda ds: ds.apply(Wrap("inner")).dedup(),
    ],
)
def test_the_results_of_a_users_function_are_never_cached(dataset, chain):
    with pytest.raises(dscli.UsageError, match="cannot be fingerprinted; write the dataset first"):
        chain(dataset).indexed("cache")
    assert not list(Path().glob("cache/*"))


def test_a_misspelt_field_is_refused_and_a_rare_one_is_not():
    Path("a.jsonl").write_bytes(lines([*records(), {"rare": 1}]))
    dataset = dscli.read("a.jsonl")
    for chain in dataset.shuffle().select("lable"), dataset.filter("lable"), dataset.sort("lable"):
        with pytest.raises(dscli.UsageError, match="did you mean 'label'"):
            chain.indexed("cache")
    assert dataset.select("rare").indexed("cache").__getitems__([0, -1]) == [{}, {"rare": 1}]


def test_inputs_of_unequal_length_are_not_paired(dataset):
    other = dataset.filter("id > 0").select("other", set={"other": "id"})
    with pytest.raises(dscli.ExpectationError, match="ran out after 40 records"):
        dataset.zip(other).indexed("cache")


@pytest.mark.parametrize("name", ["odd.jsonl", "a.tfrecord", "a.jsonl.gz", "a.tar", "a.arrow"])
def test_an_error_names_the_place_that_iteration_does(forms, name):
    dataset, wrong = dscli.read(forms[name][0]), "1 // (id - 17)"
    mixed = dataset.shuffle()
    for chain in mixed.filter(wrong), mixed.filter(wrong).map(dict), mixed.select(set={"x": wrong}):
        with pytest.raises(dscli.DscliError) as iterating:
            list(chain)
        with pytest.raises(dscli.DscliError) as indexing:
            list(chain.indexed("cache"))
        assert str(indexing.value) == str(iterating.value) and iterating.value.place


@pytest.mark.parametrize("name", ["a.tfrecord", "a.jsonl", "a.tar", "a.array_record"])
def test_damage_after_indexing_is_found_at_its_record(forms, name):
    if name not in forms:
        pytest.skip("array-record needs Python 3.11")
    path, options = copied(forms, name)
    source = dscli.read(path, **options).indexed("cache")
    marks = {"a.jsonl": b'{"id":20,', "a.tar": b"000000020."}
    data = path.read_bytes()
    at = data.index(marks[name]) if name in marks else data.rindex("é6".encode())
    overwrite(path, at, b"\x01")
    with pytest.raises(dscli.DscliError) as iterating:
        dscli.read(path, **options).count()
    with pytest.raises(dscli.DataError) as reading:
        source.batch(range(COUNT))
    assert reading.value.file == str(path)
    assert reading.value.place == {"a.tar": reading.value.place}.get(name, iterating.value.place)
    assert reading.value.place.startswith(("record 20,", "record 34", "line 21"))
    assert source[0]["id"] == 0


@pytest.mark.parametrize("name", ["a.tfrecord", "a.jsonl", "a.npy", "a.arrow", "tokens.bin"])
def test_a_cut_file_is_refused_as_iteration_refuses_it(forms, name):
    path, options = copied(forms, name)
    os.truncate(path, path.stat().st_size - 3)
    with pytest.raises(dscli.DataError) as iterating:
        dscli.read(path, **options).count()
    with pytest.raises(dscli.DataError) as indexing:
        dscli.read(path, **options).indexed("cache")
    assert str(indexing.value) == str(iterating.value) and not list(Path().glob("cache/*"))


def test_a_shard_is_held_to_its_declared_count(forms):
    path, _ = copied(forms, "s.tfrecord@3")
    shard = Path("data/s.tfrecord-00001-of-00003")
    shard.write_bytes(shard.read_bytes() * 2)
    with pytest.raises(dscli.ExpectationError, match="records, but 14 are declared"):
        dscli.read(path).indexed("cache")
    lenient = dscli.read(path, dscli.ReadConfig(assert_cardinality=False))
    assert list(map(exact, lenient.indexed("cache"))) == list(map(exact, lenient))


def test_a_file_that_changes_under_an_index_is_refused(forms):
    shutil.copytree(Path(forms["a.jsonl"][0]).parent, "data")
    names = "a.jsonl a.tfrecord a.npy a.arrow a.tar a.array_record raw.bin tokens.bin photos"
    for name in filter(forms.__contains__, names.split()):
        source = dscli.read(f"data/{name}", **forms[name][1]).shuffle().indexed("cache")
        pickled = pickle.dumps(source)
        path = Path("data", "photos/a/0.jpg" if name == "photos" else name)
        shutil.copy(path, "new")
        os.replace("new", path)
        for each in source, pickle.loads(pickled):
            with pytest.raises(dscli.StorageError, match=r"changed since .* indexed"):
                list(each)
        assert len(list(dscli.read(f"data/{name}", **forms[name][1]).indexed("cache")))


def test_a_file_that_is_cut_or_written_to_under_an_index(forms):
    path, _ = copied(forms, "a.tfrecord")
    source = dscli.read(path).indexed("cache")
    with open(path, "r+b") as file:
        file.write(b"\xff")
    os.utime(path, ns=(0, 0))
    with pytest.raises(dscli.DataError, match=r"record 0, byte 0: length checksum .* has changed"):
        source[0]
    for change in lambda: None, lambda: os.truncate(path, 9):
        change()
        with pytest.raises(dscli.StorageError, match="has changed since it was indexed"):
            source[-1]


def ids_in(source):
    return [int(record["id"]) for record in source]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_fork_and_spawn(forms):
    names = [
        name for name in ("a.tfrecord", "a.parquet", "a.arrow", "a.array_record") if name in forms
    ]
    dataset = dscli.read([forms[name][0] for name in names]).shuffle().select(set={"x": "id + 1"})
    source, wanted = dataset.indexed("cache"), ids_in(dataset)
    with ThreadPoolExecutor(8) as pool:
        for each in source, pickle.loads(pickle.dumps(source)):
            assert [
                record["id"] for record in pool.map(each.__getitem__, range(len(each)))
            ] == wanted
    assert forked(lambda: ids_in(source)) == wanted
    shutil.rmtree("cache")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(ids_in, [source]) == wanted == ids_in(source)
        assert pool.apply(repr, [source]) == repr(source)


def forked(work):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    try:
        assert receiver.poll(30)
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def test_the_fingerprint_follows_the_data_and_not_its_place(dataset):
    def of(path, chain=lambda ds: ds.filter("id > 3").shuffle(seed=1), **options):
        return chain(dscli.read(path, **options)).indexed("cache").fingerprint

    shutil.copy("a.jsonl", "moved.jsonl")
    shutil.copy(TOKENIZER, "moved.json")
    Path("other.jsonl").write_bytes(lines(reversed(records())))
    elsewhere = {"settings": dscli.Settings(threads=3, memory=2**20)}
    fetching = {"config": dscli.ReadConfig(skip_prefetch=True)}
    # Loader states hold it, so it may never change.
    assert of("a.jsonl") == of("moved.jsonl", **elsewhere, **fetching) == "4b43ee09a6645837"
    assert of("a.jsonl", lambda ds: ds.tokenize(TOKENIZER)) == of(
        "a.jsonl", lambda ds: ds.tokenize("moved.json")
    )
    others = [
        of("a.jsonl"),
        of("other.jsonl"),
        of("a.jsonl", fields=["id"]),
        of("a.jsonl", lambda ds: ds.filter("id > 3").shuffle(seed=2)),
        of("a.jsonl", lambda ds: ds.filter("id < 37").shuffle(seed=1)),
    ]
    assert len(set(others)) == len(others)


@pytest.mark.parametrize(
    "name", ["a.tfrecord", "a.jsonl", "a.npy", "a.tar", "a.arrow", "stream.arrow"]
)
def test_a_remote_file_is_read_by_ranges(forms, web, name):
    local = dscli.read(forms[name][0], settings=dscli.Settings(sidecar=False))
    web.files[name], wanted = Path(forms[name][0]).read_bytes(), list(map(exact, local))
    source = dscli.read(f"{web.url}/{name}").indexed("cache")
    web.requests.clear()
    assert list(map(exact, source.__getitems__([30, 2, 30]))) == [wanted[at] for at in (30, 2, 30)]
    assert web.requests and all("range" in request.headers for request in web.requests)
    assert sum(path.stat().st_size for path in Path().glob("cache/*")) < 16 * COUNT + 300
    web.files[name] += b"\n"
    with pytest.raises(dscli.StorageError, match="changed"):
        source[0]


@pytest.mark.parametrize("lacks", ["ranges", "versions"])
def test_a_server_that_offers_less(dataset, web, lacks):
    web.files["a.jsonl"] = Path("a.jsonl").read_bytes()
    setattr(web, lacks, False)
    source = dscli.read(f"{web.url}/a.jsonl").take(skip=1).indexed("cache")
    assert ids_in(source) == ids_in(pickle.loads(pickle.dumps(source))) == list(range(1, COUNT))
    assert bool(list(Path().glob("cache/*"))) == (lacks == "ranges")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_bucket_after_a_fork(forms, s3):
    s3.put("a.jsonl", Path(forms["a.jsonl"][0]).read_bytes())
    s3.put("photos/a/0.jpg", photo := Path(forms["photos"][0], "a/0.jpg").read_bytes())
    source = dscli.read(f"{s3.url}/a.jsonl").indexed("cache")
    assert ids_in(source) == forked(lambda: ids_in(source)) == list(range(COUNT))
    assert forked(lambda: dscli.read(f"{s3.url}/photos").indexed("cache")[0]["image"]) == photo
    s3.put("a.jsonl", b"{}")

    def refusal():
        with pytest.raises(dscli.StorageError) as raised:
            source[0]
        return str(raised.value)

    assert "a.jsonl: the object changed" in forked(refusal)
