"""Each field of ReadConfig has an effect that can be seen."""

import json
import os
import threading
from collections import Counter

import pytest

import dscli
from dscli import ReadConfig, Settings
from dscli.storage.store import store_for

ABC = "a.jsonl b.jsonl c.jsonl"
PATIENCE = 60


@pytest.fixture
def run(cli, inline):
    """Files of 1, 5 and 3 records, numbered through."""
    for name, numbers in {"a": [0], "b": range(1, 6), "c": range(6, 9)}.items():
        cli.jsonl(f"{name}.jsonl", numbers)
    return inline


class Reads:
    """Watches the reads of local files, other than the small ones that identify a file."""

    def __init__(self, monkeypatch):
        self.seen = []
        self.before = lambda name: None
        self.is_watching = False
        store = type(store_for("a"))
        chunks = store.chunks

        def watched(store, entry, size):
            for chunk in chunks(store, entry, size):
                if self.is_watching:
                    name = os.path.basename(entry.path)
                    self.before(name)
                    self.seen.append((name, len(chunk), threading.current_thread()))
                yield chunk

        monkeypatch.setattr(store, "chunks", watched)

    def open(self, inputs=ABC, threads=4, repeat=1, **config):
        self.is_watching = False
        settings = Settings(threads=threads)
        dataset = dscli.read(inputs.split(), ReadConfig(**config), repeat=repeat, settings=settings)
        self.seen, self.is_watching = [], True
        return dataset

    @property
    def threads(self):
        return {thread for _, _, thread in self.seen}


@pytest.fixture
def reads(run, monkeypatch):
    return Reads(monkeypatch)


def test_cycle_length(run):
    assert run(f"cat {ABC} --block-length 1").records == list(range(9))
    result = run(f"cat {ABC} --interleave-block-length 1 --interleave-cycle-length 3")
    assert result.records == [0, 1, 6, 2, 7, 3, 8, 4, 5]


def test_block_length(run):
    assert run(f"cat {ABC} --cycle-length 2").records == list(range(9))
    result = run(f"cat {ABC} --cycle-length 2 --block-length 2")
    assert result.records == [0, 1, 2, 6, 7, 3, 4, 8, 5]


def test_the_order_of_tfds_interleaves_unless_the_data_is_ordered(run):
    line = f"cat {ABC} --order tfds --block-length 1"
    assert run(line).records == [0, 1, 6, 2, 7, 3, 8, 4, 5]
    assert run(line, "--ordered").records == list(range(9))


def test_shuffle_seed(run):
    orders = {run(f"cat {ABC} --shuffle-files --shuffle-seed {n}").text for n in range(30)}
    assert len(orders) == 6
    default = run(f"cat {ABC} --shuffle-files")
    assert default.text == run(f"cat {ABC} --shuffle-files --shuffle-seed 0").text
    assert "needs --shuffle-files" in run(f"cat {ABC} --shuffle-seed 3", code=2).stderr


@pytest.mark.parametrize("stage", ["cat --shuffle-files", "shuffle", "shuffle --buffer 4"])
def test_reshuffle_each_iteration(run, stage):
    def distinct_epochs(flag):
        found = run(f"{stage} {ABC} {flag} then repeat --times 8").records
        epochs = [tuple(found[at : at + 9]) for at in range(0, 72, 9)]
        assert all(sorted(epoch) == list(range(9)) for epoch in epochs)
        return len(set(epochs))

    assert distinct_epochs("") > 1
    assert distinct_epochs("--no-shuffle-reshuffle-each-iteration") == 1


def test_repeat_filenames(cli, run):
    assert run("take a.jsonl c.jsonl --repeat-filenames -n 6").records == [0, 6, 7, 8, 0, 6]
    assert run("count a.jsonl --repeat-filenames").text == "infinite\n"
    assert "endless" in run("cat a.jsonl --repeat-filenames -o out.jsonl", code=2).stderr
    cli.jsonl("empty.jsonl", [])
    assert run("cat empty.jsonl --repeat-filenames").records == []


def test_add_tfds_id(run):
    assert run("take b.jsonl c.jsonl --add-tfds-id --skip 4 -n 2").records == [
        {"value": 5, "tfds_id": "b.jsonl__4"},
        {"value": 6, "tfds_id": "c.jsonl__0"},
    ]


def test_input_context(run):
    assert run(f"cat {ABC} --worker 0/2").records == [0, 6, 7, 8]
    assert run(f"cat {ABC} --input-context 1/2").records == [1, 2, 3, 4, 5]
    assert "4 workers" in run(f"cat {ABC} --worker 0/4", code=2).stderr
    run(f"cat {ABC} --worker 2/2", code=2)


def test_assert_cardinality(cli, run):
    run("cat b.jsonl -o b.tfrecord")
    (cli / "b.tfrecord").write_bytes((cli / "b.tfrecord").read_bytes() * 2)
    assert "10 records, but 5 are declared" in run("count b.tfrecord", code=1).stderr
    assert run("count b.tfrecord --no-assert-cardinality").text == "10\n"


def test_interleave_sort(cli, run):
    assert run(f"cat {ABC} --interleave-sort reverse").records == [6, 7, 8, 1, 2, 3, 4, 5, 0]
    assert run(f"cat {ABC} --interleave-sort size").records == [0, 6, 7, 8, 1, 2, 3, 4, 5]
    assert run("cat c.jsonl a.jsonl --interleave-sort name").records == [0, 6, 7, 8]
    run(f"cat {ABC} --interleave-sort colour", code=2)
    (cli / "mine.py").write_text("def last(pieces):\n    return pieces[-1:]\n")
    assert cli(f"cat {ABC} --interleave-sort mine:last").records == [6, 7, 8]


def test_parallel_calls_for_interleave_files(reads):
    assert list(reads.open(num_parallel_calls_for_interleave_files=1)) == list(range(9))
    assert reads.threads == {threading.current_thread()}
    all_three = threading.Barrier(3, timeout=PATIENCE)
    reads.before = lambda name: all_three.wait()
    assert list(reads.open(num_parallel_calls_for_interleave_files=3)) == list(range(9))
    assert len(reads.threads) == 3


@pytest.mark.parametrize("calls", [1, 3])
def test_parallel_calls_for_decode(cli, reads, calls):
    cli.jsonl("large.jsonl", ["x" * 1000] * 8000)
    stream = reads.open("large.jsonl", threads=2, num_parallel_calls_for_decode=calls)._stream
    together = threading.Barrier(calls, timeout=PATIENCE)
    threads = set()

    def after_decoding(rows):
        if threading.current_thread() not in threads:
            threads.add(threading.current_thread())
            together.wait()
        return rows

    with stream.values().map(after_decoding).open() as batches:
        assert sum(map(len, batches)) == 8000
    assert len(threads) == calls


def test_skip_prefetch(cli, reads, monkeypatch):
    cli.jsonl("large.jsonl", ["x" * 1000] * 3000)
    with reads.open("large.jsonl c.jsonl", skip_prefetch=True)._stream.open() as batches:
        next(batches)
    assert [name for name, _, _ in reads.seen] == ["large.jsonl"]

    ahead = threading.Event()
    reads.before = lambda name: name == "c.jsonl" and ahead.set()
    with reads.open("large.jsonl c.jsonl")._stream.open() as batches:
        next(batches)
        assert ahead.wait(PATIENCE)


def test_override_buffer_size(reads):
    assert list(reads.open("b.jsonl")) == [1, 2, 3, 4, 5]
    assert [size for _, size, _ in reads.seen] == [10]
    assert list(reads.open("b.jsonl", override_buffer_size=3)) == [1, 2, 3, 4, 5]
    assert [size for _, size, _ in reads.seen] == [3, 3, 3, 1]


@pytest.mark.parametrize(
    ("cache", "limit", "times"), [(True, 999, 1), (False, 999, 3), (True, 9, 3)]
)
def test_try_autocache(reads, monkeypatch, cache, limit, times):
    monkeypatch.setattr("dscli.reading.cache.LIMIT", limit)
    assert list(reads.open(repeat=3, try_autocache=cache)) == list(range(9)) * 3
    assert Counter(name for name, _, _ in reads.seen) == dict.fromkeys(ABC.split(), times)


def test_options_threads(reads):
    assert list(reads.open(threads=1)) == list(range(9))
    assert reads.threads == {threading.current_thread()}
    assert list(reads.open(threads=2)) == list(range(9))
    assert threading.current_thread() not in reads.threads


def test_without_determinism_a_slow_file_is_overtaken(reads):
    released = threading.Event()
    reads.before = lambda name: name == "a.jsonl" and released.wait(PATIENCE)
    records = iter(reads.open(deterministic=False))
    first = next(records)
    released.set()
    assert first != 0
    assert sorted([first, *records]) == list(range(9))


@pytest.mark.parametrize(
    "flags",
    [
        "--threads 1",
        "--skip-prefetch",
        "--override-buffer-size 1",
        "--no-try-autocache",
        "--num-parallel-calls-for-decode 5",
        "--num-parallel-calls-for-interleave-files 7",
    ],
)
def test_tuning_never_changes_the_output(run, flags):
    line = f"cat {ABC} --cycle-length 2 --block-length 2 --shuffle-files --repeat 3"
    assert run(f"{line} {flags}").text == run(line).text


REORDERING = [
    "cat --shuffle-files",
    "cat --cycle-length 2",
    "cat --no-deterministic",
    "shuffle",
    "shuffle --buffer 2",
    "sort",
    "mix",
]


@pytest.mark.parametrize("stage", REORDERING)
def test_ordering_guard(run, stage):
    run("cat b.jsonl --ordered --shards 2 -o marked.jsonl")
    for inputs in ("b.jsonl --ordered", "marked.jsonl@2"):
        refused = run(f"{stage} {inputs}", code=2)
        assert "--no-ordering-guard" in refused.stderr
        assert not refused.stdout
        allowed = run(f"{stage} {inputs} --no-ordering-guard")
        assert "warning" in allowed.stderr
        assert sorted(allowed.records) == [1, 2, 3, 4, 5]
    run(f"{stage} marked.jsonl@2 --no-ordering-guard --strict -o strict.jsonl", code=1)
    run(f"{stage} marked.jsonl@2 --no-ordering-guard -o unmarked.jsonl")
    assert not run("shuffle unmarked.jsonl").stderr


@pytest.mark.parametrize("stage", ["take -n 3", "dedup", "repeat --times 2", "split --into x=1"])
def test_stages_that_keep_the_order_keep_the_mark(run, stage):
    run(f"{stage} b.jsonl --ordered -o {'{split}' if 'split' in stage else 'x'}.jsonl")
    run("shuffle x.jsonl", code=2)


def test_one_ordered_input_guards_a_mix(run):
    run("cat b.jsonl --ordered -o marked.jsonl")
    run("mix a.jsonl marked.jsonl", code=2)


def test_a_plan_lists_the_pieces_in_order_and_reads_no_record(cli, run):
    line = f"cat {ABC} --shuffle-files --shuffle-seed 4 --worker 0/2"
    ids = [record["tfds_id"] for record in run(line, "--add-tfds-id").records]
    (cli / "c.jsonl").write_text("{damaged")
    assert run(line, "--plan").records == [
        {"file": name.removesuffix("__0"), "skip": 0, "take": None}
        for name in ids
        if name.endswith("__0")
    ]
    run("cat b.jsonl --shards 2 -o b.tfrecord")
    assert [piece["take"] for piece in run("count b.tfrecord@2 --plan").records] == [3, 2]


TOML = """
interleave_block_length = 1
experimental_interleave_sort_fn = "reverse"
[input_context]
input_pipeline_id = 0
num_input_pipelines = 2
[options]
threads = 1
"""


def test_a_config_file_implies_the_order_of_tfds_and_flags_win(cli, run):
    (cli / "config.toml").write_text(TOML)
    line = f"cat {ABC} --read-config config.toml"
    assert run(line).records == [6, 0, 7, 8]
    assert run(line, "--order", "stored").records == [6, 7, 8, 0]
    assert run(line, "--worker", "1/2").records == [1, 2, 3, 4, 5]


def test_a_config_file_takes_every_field(cli):
    from dscli.reading.config_file import load_read_config

    plain = {
        "interleave_cycle_length": 3,
        "interleave_block_length": 2,
        "enable_ordering_guard": False,
        "shuffle_seed": -5,
        "shuffle_reshuffle_each_iteration": False,
        "repeat_filenames": True,
        "add_tfds_id": True,
        "assert_cardinality": False,
        "experimental_interleave_sort_fn": "size",
        "num_parallel_calls_for_interleave_files": 5,
        "num_parallel_calls_for_decode": 6,
        "skip_prefetch": True,
        "override_buffer_size": 7,
        "try_autocache": False,
    }
    nested = {
        "input_context": {"input_pipeline_id": 1, "num_input_pipelines": 4},
        "options": {"deterministic": False, "threading": {"private_threadpool_size": 8}},
    }
    fields, threads = load_read_config(str(cli.jsonl("config", [plain | nested])))
    assert fields == plain | {"input_context": (1, 4), "deterministic": False, "order": "tfds"}
    assert threads == 8


def test_a_null_block_length_is_one_as_in_tfds(cli, run):
    nulls = dict.fromkeys(["interleave_block_length", "shuffle_seed", "input_context"])
    cli.jsonl("config.json", [nulls | {"num_parallel_calls_for_decode": -1}])
    assert run(f"cat {ABC} --read-config config.json").records == [0, 1, 6, 2, 7, 3, 8, 4, 5]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ({"interleave_cycle_lenght": 2}, "did you mean 'interleave_cycle_length'"),
        ({"input_context": {"id": 0}}, "input_context.id"),
        ({"input_context": {"input_pipeline_id": 1}}, "1/1"),
        ({"options": {"threads": 0}}, "at least 1 thread"),
        ({"interleave_cycle_length": True}, "an integer"),
        ({"interleave_block_length": 0}, "from 1"),
        ({"add_tfds_id": "yes"}, "true or false"),
        ({"experimental_interleave_sort_fn": "mine:last"}, "cannot name code"),
        ([1], "an object"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_config_file_is_refused(cli, run, content, problem):
    (cli / "bad.json").write_text(content if isinstance(content, str) else json.dumps(content))
    message = run("cat a.jsonl --read-config bad.json", code=2).stderr
    assert "bad.json" in message
    assert problem in message


def test_a_missing_config_file_is_named(run):
    assert "absent.toml" in run("cat a.jsonl --read-config absent.toml", code=5).stderr
