import io
import json
import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import dscli
from dscli.storage.revisions import revision_of

from support.hub import TOKEN, Hub
from support.servers import Fault

pytestmark = pytest.mark.usefixtures("no_new_processes")
URL = "hf://datasets/me/set"


@pytest.fixture
def hub(web, monkeypatch, tmp_path):
    from huggingface_hub import constants

    from dscli.storage import hub

    monkeypatch.setattr(hub, "HUB", hub.HubStore())  # it remembers the start of each file
    with Hub(web).running() as server:
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server


def lines(*ids):
    return "".join(f'{{"id": {each}}}\n' for each in ids)


def parquet(*ids, **columns):
    pq.write_table(pa.table(columns or {"id": ids}), buffer := io.BytesIO())
    return buffer.getvalue()


def png(shade):
    Image.new("L", (2, 2), shade).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def card(configs):
    return f"---\nlicense: mit\nconfigs:\n{configs}\n---\n# A title\n"


@pytest.fixture
def ids(cli):
    return lambda line: [record["id"] for record in cli(f"concat {line}").records]


def test_files_globs_and_folders_over_several_pages(cli, hub, ids):
    files = {f"a/{n}.jsonl": lines(n) for n in range(11)}
    hub.push("me/set", {**files, "b/c/é #1?.jsonl": lines(20), "b/empty.jsonl": ""})
    assert ids(f"{URL}/a/3.jsonl") == [3]
    assert ids(f"{URL}/a") == ids(f"{URL}/a/") == ids(f"{URL}/a/*.jsonl") == list(range(11))
    assert ids(f"{URL}/a/{{9..10}}.jsonl") == [9, 10]
    assert ids(f"{URL}/**/*.jsonl") == [*range(11), 20]
    assert cli(f"count {URL}/a/3.jsonl --per-file").text == f"1\t{URL}/a/3.jsonl\n"
    assert "did you mean '3.jsonl'" in cli(f"count {URL}/a/3.json", code=5).stderr
    assert "no file matches" in cli(f"count {URL}/x/*", code=5).stderr


def test_the_files_of_a_model(cli, hub):
    np.savez(buffer := io.BytesIO(), x=np.arange(3), y=np.arange(5))
    hub.push("me/net", {"a.npz": buffer.getvalue()}, kind="model")
    assert cli("count hf://me/net/a.npz:y").text == "5\n"


def test_only_the_needed_ranges_are_fetched_and_the_hub_is_asked_once(cli, hub):
    noise = random.Random(0).randbytes(4_000_000)
    hub.push("me/set", {"a.parquet": parquet(id=[1, 2], blob=[noise, b""])})
    assert cli(f"count {URL}/a.parquet --sum id").text == "3\n"
    assert sum(hub.cdn.sent) < 400_000
    assert len(hub.asked("resolve")) == len(hub.asked("revision")) == 1


def test_reading_goes_on_after_faults_and_an_expired_signature(cli, hub):
    hub.push("me/set", {"a.jsonl": lines(*range(30_000))})
    hub.faults += [Fault("/revision/", status=503), Fault("/resolve/", status=429)]
    hub.cdn.faults += [Fault("GET", cut_after=99_000, then=lambda: setattr(hub, "signature", "2"))]
    assert cli(f"count {URL}/a.jsonl").text == "30000\n"
    assert not any(fault.times for fault in hub.faults + hub.cdn.faults)


@pytest.mark.parametrize("ref", ["v1", "refs/pr/3", "release/2024/a"])
def test_revisions(cli, hub, ids, ref):
    commit = hub.push("me/set", {"d/a.jsonl": lines(1)}, ref)
    hub.push("me/set", {"d/a.jsonl": lines(2)})
    for revision in (ref, ref.replace("/", "%2F"), commit):
        for path in ("", ":default", "/d", "/d/a.jsonl", "/*/*.jsonl"):
            assert ids(f"{URL}@{revision}{path}") == [1]
    assert "no branch, tag or commit 'v2'" in cli(f"count {URL}@v2/d/a.jsonl", code=5).stderr


def test_a_branch_that_moves_during_a_run(cli, hub):
    hub.push("me/set", {"a.jsonl": lines(1), "b/c.jsonl": lines(1)})
    moved = {"a.jsonl": lines(2), "b/c.jsonl": lines(3)}
    hub.faults.append(Fault("/tree/", then=lambda: hub.push("me/set", moved)))
    assert cli(f"join {URL}/a.jsonl {URL}/b --on id").records == [{"id": 1}]
    assert len(hub.asked("revision")) == 1


@pytest.mark.parametrize("old", [{"a.jsonl": lines(1)}, {"cat/1.png": png(1), "dog/1.png": png(2)}])
def test_a_dataset_and_its_copies_keep_to_their_commit(hub, tmp_path, old):
    commit = hub.push("me/set", old)
    dataset, expected = dscli.read(URL), repr(list(dscli.read(URL)))
    hub.push("me/set", {path: lines(2) if path == "a.jsonl" else png(9) for path in old})
    assert repr(list(dscli.read(URL))) != expected
    copy = pickle.loads(pickle.dumps(dataset))
    source = pickle.loads(pickle.dumps(dataset.indexed(cache=tmp_path / "cache")))
    assert repr(list(dataset)) == repr(list(copy)) == expected
    assert repr([source[at] for at in range(len(source))]) == expected
    assert {revision_of(file.entry) for file in copy.plan.read.opened().files} == {commit}


def test_the_run_report_names_the_commit(hub, inline):
    commit = hub.push("me/set", {"a.jsonl": lines(1)})
    inline(f"concat {URL} --run-report r.json")
    (read,) = json.loads((inline / "r.json").read_text())["inputs"]
    assert (read["path"], read["commit"]) == (f"{URL}/a.jsonl", commit)


def test_a_version_follows_the_content_and_not_the_commit(hub):
    def entries(**files):
        hub.push("me/set", {f"{name}.jsonl": text for name, text in files.items()})
        return [file.entry for file in dscli.read(URL).plan.read.opened().files]

    (a, b), (same, other) = entries(a=lines(1), b=lines(2)), entries(a=lines(1), b=lines(3))
    assert (a.path, a.version) == (same.path, same.version) and b.version != other.version


@pytest.mark.slow
def test_on_a_cluster(cli, hub):
    hub.push("me/set", {f"{n}.jsonl": lines(n) for n in range(4)})
    hub.faults.append(Fault("/resolve/", then=lambda: hub.push("me/set", {"0.jsonl": lines(9)})))
    cli.in_process = False
    cli(f"concat {URL} -o out.jsonl --cluster local")
    assert (cli / "out.jsonl").read_text() == lines(*range(4))
    assert len(hub.asked("revision")) == 1


@pytest.mark.parametrize("trait", ["private", "gated"])
def test_the_token_goes_to_the_hub_alone(cli, hub, ids, monkeypatch, trait):
    hub.push("me/set", {"a.jsonl": lines(1)}, **{trait: True})
    message = cli(f"count {URL}", code=5).stderr
    assert f"is {trait}" in message and "HF_TOKEN" in message
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    message = cli(f"count {URL}", code=5).stderr
    assert "refused your token" in message and "hf_wrong" not in message
    monkeypatch.delenv("HF_TOKEN")
    (cli / "token").write_text(TOKEN)
    assert ids(URL) == [1]
    assert hub.cdn.requests and not any("authorization" in r.headers for r in hub.cdn.requests)


def test_failures_name_their_cause_and_no_secret(cli, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("DSCLI_RETRY_SECONDS", "0")
    hub.push("me/set", {"a.jsonl": lines(1)})
    assert "no dataset me/other" in cli("count hf://datasets/me/other", code=5).stderr
    assert f"a dataset is {URL}" in cli("count hf://me/set/a.jsonl", code=5).stderr
    for server, status, words in (hub.cdn, 403, "403"), (hub.cdn, 500, "500"), (hub, 200, "Hub"):
        server.faults.append(Fault("GET", status=status, body=TOKEN.encode()))
        message = cli(f"count {URL}/a.jsonl", code=5).stderr
        assert words in message and URL in message and "secret" not in message
        assert "Signature" not in message
    monkeypatch.setenv("HF_TOKEN", "hf_secret\x01é")
    assert "secret" not in cli(f"count {URL}", code=5).stderr


@pytest.mark.parametrize("url", ["hf://", "hf://gpt2", "hf://datasets/me", "hf://datasets/me/a@"])
def test_a_url_that_names_no_repository(cli, hub, url):
    assert "OWNER/NAME" in cli(f"count {url}", code=2).stderr


@pytest.mark.parametrize("more", ["", "--force", "--append", "--shards 2", f"--dropped {URL}/d"])
def test_it_is_only_for_reading(cli, hub, more):
    line = f"concat - -o {URL}/a.jsonl {more}"
    assert "hf:// is only for reading" in cli(line, stdin=lines(1), code=2).stderr
    assert {request.method for request in hub.requests} <= {"GET"}


def test_splits_by_the_names_of_shards(cli, hub, ids):
    files = {f"data/train-0000{n}-of-00002.parquet": parquet(n, n + 10) for n in range(2)}
    files |= {"data/extra-00000-of-00001-ab12.parquet": parquet(5), "scores.csv": "a\n1\n"}
    hub.push("me/set", {**files, "README.md": "# No card", ".gitattributes": "*"})
    for url in URL, f"{URL}/data":
        assert ids(f"{url} --split train") == [0, 10, 1, 11]
        assert ids(f"{url} --split extra+train[1:3]") == [5, 10, 1]
        assert "extra, train" in cli(f"concat {url}", code=2).stderr
    del files["data/train-00001-of-00002.parquet"]
    hub.push("me/set", files)
    assert "is missing" in cli(f"count {URL} --split train", code=5).stderr


def test_splits_by_other_names_or_by_none(hub, ids):
    hub.push("me/set", {"train.jsonl": lines(1), "dev.jsonl": lines(2), "set.py": "import os"})
    assert ids(f"{URL} --split validation") == [2]
    hub.push("me/set", {"a/1.jsonl": lines(1), "b/1.jsonl": lines(2)})
    assert ids(URL) == ids(f"{URL} --split train") == [1, 2]


CONFIGS = """
- config_name: en
  default: true
  data_files:
  - split: train
    path: [en/b*, ./shared.jsonl]
  - split: hard
    path: en/**/a.jsonl
- config_name: no
  data_files: nb/*
- config_name: 2024.10
  data_dir: new
- config_name: lost
  data_files: [shared.jsonl, gone.jsonl]
  sep: ";"
"""


def test_a_config_that_would_change_the_records_is_refused(cli, hub):
    readme = card("configs:\n- {config_name: a, data_files: a.csv, skiprows: 2}\n")
    hub.push("me/set", {"a.csv": "id\n1\n", "README.md": readme})
    assert "cannot apply (skiprows)" in cli(f"count {URL}", code=2).stderr
    assert cli(f"count {URL}/a.csv").text == "1\n"


def test_the_configs_of_the_readme(cli, hub, ids):
    names = ["en/b1", "en/b2", "en/x/a", "shared", "nb/x", "new/train", "new/test"]
    files = {f"{name}.jsonl": lines(n) for n, name in enumerate(names)}
    readme = "\ufeff" + card(CONFIGS).replace("\n", "\r\n")
    hub.push("me/set", {**files, "nb/README.md": "", "nb/make.py": "x", "README.md": readme})
    assert f"{URL}:en: en, no, 2024.10, lost" in cli(f"count {URL}", code=2).stderr
    assert "no config 'fr'" in cli(f"count {URL}:fr", code=2).stderr
    assert ids(f"{URL}:en --split train") == [0, 1, 3]
    assert ids(f"{URL}@main:en --split hard") == [2]
    assert ids(f"{URL}:no") == ids(f"{URL}:no --split train") == ids(f"{URL}/nb") == [4]
    assert ids(f"{URL}:2024.10 --split test") == [6]
    message = cli(f"count {URL}:lost", code=5).stderr
    assert "gone.jsonl: the README names it" in message
    assert ids(f"{URL}:lost --allow-missing") == [3]
    cli.jsonl("own.jsonl", [{"id": 2}, {"id": 3}])
    assert cli(f"join own.jsonl {URL}:en --split hard --on id --how semi").records == [{"id": 2}]


@pytest.mark.parametrize(
    "configs", ["- [", "- data_files: a", "- {config_name: a, data_files: [[[]]]}"]
)
def test_a_damaged_readme(cli, hub, configs):
    hub.push("me/set", {"a.jsonl": lines(1), "README.md": card(configs)})
    assert "README.md: its configs cannot be read" in cli(f"count {URL}", code=3).stderr


def test_a_config_of_images_names_the_way(cli, hub):
    readme = card("- {config_name: a, data_files: 'pics/**'}")
    hub.push("me/set", {"pics/1.png": png(1), "pics/2.png": png(2), "README.md": readme})
    assert f"{URL}/pics with --from images" in cli(f"count {URL}", code=2).stderr
    assert cli(f"count {URL}/pics --from images").text == "2\n"


def test_the_hubs_copy_in_parquet(cli, hub, ids):
    names = ["en/train-part0", "en/train-part1", "en/test", "fr/partial-train"]
    files = {f"{name}/0000.parquet": parquet(n) for n, name in enumerate(names)}
    hub.push("me/set", {**files, ".gitattributes": "*"}, "refs/convert/parquet")
    url = f"{URL}@refs/convert/parquet"
    assert "en, fr" in cli(f"count {url}", code=2).stderr
    assert ids(f"{url}:en --split train") == [0, 1]
    assert ids(f"{url}/en/test/0000.parquet") == [2]
    assert "partial-train" in cli(f"count {url}:fr --split train", code=2).stderr


def test_a_lock_holds_over_commits_that_leave_the_data(cli, hub):
    hub.push("me/set", {"a.jsonl": lines(1)})
    cli(f"check {URL} --write-lock a.lock")
    hub.push("me/set", {"a.jsonl": lines(1), "README.md": "New"})
    assert json.loads(cli(f"check {URL} --lock a.lock --json").text)["fault_count"] == 0
    hub.push("me/set", {"a.jsonl": lines(2)})
    cli(f"check {URL} --lock a.lock", code=1)


def test_a_config_and_a_glob_at_a_revision(cli, hub):
    files = {"README.md": card("- {config_name: en, data_dir: en}"), "en/test.parquet": parquet(7)}
    for ref in ("main", "v2"):
        hub.push("my-team/reviews", files, ref)
    url = "hf://datasets/my-team/reviews"
    examples = [f"head {url}:en --split test", f"count '{url}@v2/en/*.parquet'"]
    assert [cli(line).records for line in examples] == [[{"id": 7}], [1]]
