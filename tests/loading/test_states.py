"""A state loads on the same data wherever that lies, and on no other."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli import Loader
from dscli.loading import contents

from support import loader_states

pytestmark = pytest.mark.usefixtures("own_cache")
STORED = Path(__file__).parents[1] / "data" / "formats"


def table(name, **options):
    def write(label):
        labels = np.zeros(6000, np.int64) + 1
        labels[4000] += label
        dataset = dscli.from_records({"id": np.arange(6000), "label": labels})
        (dataset.select("label") if name.endswith("npy") else dataset).write(f"d/{name}", **options)

    return write, name, {}


def files(*versions, path="", **options):
    def write(label):
        for name, content in versions[label].items():
            Path("d", name).parent.mkdir(parents=True, exist_ok=True)
            Path("d", name).write_text(content)

    return write, path, options


def classes(label):
    Path("d/a").mkdir(parents=True)
    Path("d/a/0.png").write_text("0")
    shutil.copytree("d/a", "d/bc"[: 3 + label])
    dscli.read("d", format="images").write("t/a.tfrecord")
    shutil.rmtree("d")
    os.rename("t", "d")


def sidecar(label):
    dscli.from_records({"x": np.arange(3, dtype=["int32", "int16"][label])}).write("d/a.tfrecord")


IMAGES = {"x/0.png": "0", "x/1.png": "1"}
METADATA = "file_name,n\nx/0.png,{}\nx/1.png,{}\n"
CHANGES = {
    **{name: table(name) for name in ("a.jsonl", "a.tfrecord", "a.arrow", "a.csv", "a.npy")},
    "sidecar": (sidecar, "a.tfrecord", {}),
    "class names": (classes, "a.tfrecord", {}),
    "a file": files(IMAGES, {**IMAGES, "x/1.png": "2"}, format="images"),
    "a class": files({"a/0.png": "0", "b/1.png": "1"}, {"a/0.png": "0", "c/1.png": "1"}),
    "metadata": files(
        *({**IMAGES, "metadata.csv": METADATA.format(n, 1 - n)} for n in (0, 1)), format="images"
    ),
    "partition": files({"k=a/0.jsonl": '{"x":1}'}, {"k=b/0.jsonl": '{"x":1}'}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_data_is_refused_and_copied_data_is_not(change):
    write, path, options = CHANGES[change]

    def loader(folder):
        return Loader(dscli.read(Path(folder, path), **options), 1)

    write(0)
    state = loader("d").state_dict()
    shutil.copytree("d", "run=2/moved")
    loader("run=2/moved").load_state_dict(state)
    shutil.rmtree("d")
    write(1)
    with pytest.raises(dscli.ExpectationError, match="the state is for other data"):
        loader("d").load_state_dict(state)


def test_a_remote_file_is_known_by_its_content(inline, web):
    inline.jsonl("a.jsonl", [{"id": n, "text": "x" * 1000} for n in range(1000)])
    state = Loader(dscli.read("a.jsonl"), 1).state_dict()
    web.files["a.jsonl"] = Path("a.jsonl").read_bytes()
    Loader(dscli.read(f"{web.url}/a.jsonl"), 1).load_state_dict(state)
    web.files["a.jsonl"] = web.files["a.jsonl"].replace(b"700", b"701")
    with pytest.raises(dscli.ExpectationError, match="the state is for other data"):
        Loader(dscli.read(f"{web.url}/a.jsonl"), 1).load_state_dict(state)


def test_resuming_reads_neither_for_the_digest_nor_for_the_form(inline, monkeypatch):
    inline.jsonl("a.jsonl", [{"id": n} for n in range(9)])
    state = Loader(dscli.read("a.jsonl"), 1).state_dict()
    monkeypatch.delattr(contents, "digest_of")
    monkeypatch.delattr("dscli.loading.source.surveyed")
    assert Loader(dscli.read("a.jsonl"), 1).state_dict() == state


def test_a_large_file_that_needs_no_pass_is_sampled_to_its_end(monkeypatch):
    monkeypatch.setattr(contents, "BUDGET", 1 << 16)

    def digest(changed):
        values = np.zeros(1 << 20, np.uint8)
        values[changed] = 1
        np.save("a.npy", values)
        return Loader(dscli.read("a.npy"), 1, cache=str(changed)).state_dict()["data"]

    plain, between, *others = map(digest, [[], [100_000], [-1], slice(300_000, 700_000)])
    assert plain == between and plain not in others


def test_data_that_needs_no_index_needs_no_cache(inline):
    inline.npy("a.npy", np.arange(4))
    Path("file").touch()
    states = (Loader(dscli.read("a.npy"), 1, cache=each).state_dict() for each in ("file/c", "c"))
    assert next(states) == next(states)


def test_a_state_of_version_2_resumes_on_moved_files():
    shutil.copy(STORED / "loader-state-v1" / "data.jsonl", "moved.jsonl")
    loader = Loader(dscli.read("moved.jsonl").filter("id != 3").shuffle(seed=2), 4, seed=9)
    state = json.loads((STORED / "loader-state-v2.json").read_text())
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert [batch["id"].tolist() for batch in loader] == [[4, 0, 9, 11], [12, 5, 6, 10]]


@pytest.mark.filterwarnings("ignore:pack leaves out")
def test_a_state_of_version_1_loads_with_an_argument_that_was_a_default():
    data = dscli.read(STORED / "loader-state-v1" / "data.jsonl").select(set={"tokens": "[id, 1]"})
    loader = Loader(data.pack(4, too_long="cut"), 2)
    loader.load_state_dict(json.loads((STORED / "loader-state-v1" / "pack.json").read_text()))
    assert loader.step == 2


def test_a_state_of_version_1_over_a_mix_goes_on_with_the_weights():
    data = dscli.read(STORED / "loader-state-v1" / "data.jsonl")

    def loader(weights):
        return Loader(data.take(12).mix(data.take(skip=12), weights=weights, stop_on_empty=True), 2)

    state = json.loads((STORED / "loader-state-v1" / "mix.json").read_text())
    resumed = loader([1, 1])
    resumed.load_state_dict(state)
    assert resumed.step == 3 and (next(iter(resumed))["id"] >= 12).sum() == 1
    with pytest.raises(dscli.ExpectationError, match="the state is for other data"):
        loader([2, 1]).load_state_dict(state)


@pytest.mark.filterwarnings("ignore::dscli.DscliWarning")
@pytest.mark.parametrize("text", loader_states.DATASETS)
def test_stored_states_resume_after_every_operation_and_argument(text):
    stored = json.loads((STORED / "loader-states.json").read_text())[text]
    loader_states.write_inputs()
    for state in stored["version 1"], stored["version 2"]:
        loader = loader_states.loader_of(text)
        loader.load_state_dict(state)
        assert loader.state_dict() == stored["version 2"]
        assert loader_states.digest(next(iter(loader))) == stored["batch"]
