"""Files that other programs wrote give the counts and values of their manifest."""

import hashlib
import json

import numpy as np
import pytest

from support.values import canonical, printed_features, printed_sequence
from support.wire import Example, SequenceExample, payloads_of
from support.workdir import ok, run


@pytest.fixture
def corpus(shared):
    folder = shared / "data" / "corpus"
    manifest = json.loads((folder / "manifest.json").read_text())

    def files(*formats):
        found = [
            (folder / entry["path"], entry) for entry in manifest if entry["format"] in formats
        ]
        assert found
        return found

    return files


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def digest_of(array):
    return sha256(array.astype(array.dtype.newbyteorder("<")).tobytes())


@pytest.mark.slow
def test_tfrecords(corpus, tmp_path):
    for path, entry in corpus("tfrecord"):
        assert ok("count", path).records == [entry["records"]], path
        payloads = payloads_of(ok("cat", path, "--to", "tfrecord").stdout)
        assert sha256(b"".join(payloads)) == entry["payload_sha256"], path
        records = ok("cat", path).records
        if entry["payload"] == "example":
            expected = [printed_features(Example.FromString(one).features) for one in payloads]
        elif entry["payload"] == "sequence_example":
            expected = [printed_sequence(SequenceExample.FromString(one)) for one in payloads]
        else:
            assert all(isinstance(one, str) or list(one) == ["$b64"] for one in records), path
            again = ok("cat", "--to", "tfrecord:raw", stdin=ok("cat", path).stdout).stdout
            assert payloads_of(again) == payloads, path
            continue
        assert canonical(records) == canonical(expected), path


@pytest.mark.slow
def test_examples_survive_every_other_format(corpus):
    for path, entry in corpus("tfrecord"):
        message = {"example": "tfrecord", "sequence_example": "tfrecord:sequence"}.get(
            entry["payload"]
        )
        if message:
            as_json = ok("cat", path)
            again = ok("cat", stdin=ok("cat", "--to", message, stdin=as_json.stdout).stdout)
            assert canonical(again.records) == canonical(as_json.records), path
            for name in ("t.parquet", "t.arrow"):
                ok("cat", path, "-o", name, "--force")
                assert ok("count", name).records == [entry["records"]], path


def test_arrays(corpus):
    for path, entry in corpus("npy"):
        if entry["records"] is None:
            refusal = run("cat", path)
            assert refusal.code == 3 and "pickle" in refusal.stderr
            continue
        assert ok("count", path).records == [entry["records"]], path
        ok("cat", path, "-o", "copy.npy", "--force")
        assert digest_of(np.load("copy.npy")) == entry["payload_sha256"], path
        written = run("cat", path, "-o", "t.tfrecord", "--force")
        if "surrogate" in path.name:
            assert written.code == 3 and "lone surrogate" in written.stderr
            continue
        ok("cat", "t.tfrecord", "-o", "back.npy", "--force")
        assert digest_of(np.load("back.npy")) == entry["payload_sha256"], path


def test_archives(corpus):
    for path, entry in corpus("npz"):
        whole = run("count", path)
        if entry["records"] is None:
            assert whole.code == 3 and "read one member" in whole.stderr
        else:
            assert whole.records == [entry["records"]]
        for member, facts in entry["features"].items():
            ok("cat", f"{path}:{member}", "-o", "member.npy", "--force")
            assert digest_of(np.load("member.npy")) == facts["payload_sha256"], (path, member)


def test_json(corpus):
    for path, entry in corpus("jsonl"):
        records = ok("cat", path).records
        if entry["records"] is None:
            assert records == json.loads(path.read_bytes())
        else:
            lines = "".join(canonical(record) + "\n" for record in records)
            assert (len(records), sha256(lines.encode())) == (
                entry["records"],
                entry["payload_sha256"],
            )
        written = run("cat", path, "-o", "t.tfrecord", "--force")
        if written.code:
            assert written.code == 4 and (
                "--cast" in written.stderr or "--fill" in written.stderr
            ), path
        else:
            assert ok("cat", "t.tfrecord").records == records, path


def test_array_records(corpus):
    pytest.importorskip("array_record")
    for path, entry in corpus("array_record"):
        payloads = payloads_of(ok("cat", path, "--to", "tfrecord").stdout)
        assert len(payloads) == entry["records"], path
        assert sha256(b"".join(payloads)) == entry["payload_sha256"], path


def test_files_that_are_no_data_are_named(corpus):
    for path, _ in corpus("tfrecord_index"):
        result = run("count", path)
        assert result.code == 3 and "index" in result.stderr.replace(str(path), ""), result
