"""The store itself, for what a command line cannot reach quickly."""

import glob
import os
import random

import obstore
import pytest

from dscli.runtime.errors import StorageError
from dscli.runtime.urls import hide_credentials, shown
from dscli.storage import bucket_uploads, buckets, retries
from dscli.storage.bucket_clients import client_for
from dscli.storage.store import read_whole, store_for

from support.servers import Fault

LARGE = random.Random(0).randbytes(11 << 20)


@pytest.fixture(autouse=True)
def small_parts_and_no_waiting(monkeypatch):
    monkeypatch.setattr(bucket_uploads, "PART_BYTES", 5 << 20)
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)


def upload(transaction, url, data):
    output = transaction.create(url)
    for at in range(0, len(data), 1 << 20):
        output.write(data[at : at + (1 << 20)])
    return output


def test_globs_match_as_they_do_on_disk(s3, tmp_path):
    names = ["a.j", "b.k", ".h.j", "d/a.j", "d/e/c.j", "d/.x/c.j", "f=1/a b.j", "f=2/é%41+#.j"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        s3.put(name, name.encode())
    s3.put("d/", b"")
    for pattern in [
        "*",
        "*.j",
        "**",
        "**/*.j",
        "d/**",
        "*/a.j",
        "d/**/c.j",
        "?.[jk]",
        "f=*/*",
        ".*",
        "**/e/*",
        "no/*",
    ]:
        on_disk = filter(os.path.isfile, glob.glob(f"{tmp_path}/{pattern}", recursive=True))
        found = [
            entry for entry in store_for(s3.url).glob(f"{s3.url}/{pattern}") if entry.kind == "file"
        ]
        expected = sorted(os.path.relpath(path, tmp_path) for path in on_disk)
        assert sorted(entry.path.removeprefix(f"{s3.url}/") for entry in found) == expected, pattern
        assert sorted(read_whole(entry).decode() for entry in found) == expected


def test_an_upload_in_parts_arrives_whole(s3):
    transaction = store_for(s3.url).begin()
    output = upload(transaction, f"{s3.url}/a", LARGE)
    output.close()
    transaction.publish(transaction.staged(output), f"{s3.url}/a", replace=True)
    transaction.abort()
    assert s3.contents() == {"a": LARGE}
    assert sum("partNumber" in request.path for request in s3.proxy.requests) == 3


def test_an_abandoned_upload_leaves_no_parts(s3):
    transaction = store_for(s3.url).begin()
    upload(transaction, f"{s3.url}/a", LARGE)
    transaction.abort()
    assert any("uploads" in request.path for request in s3.proxy.requests)
    assert (s3.contents(), s3.unfinished_uploads()) == ({}, [])


@pytest.mark.parametrize("failing", ["PUT .*partNumber=1", "PUT .*partNumber=3", "POST .*uploadId"])
def test_a_failed_upload_leaves_no_parts_or_says_so(s3, failing, caplog):
    caplog.set_level("INFO", "dscli")
    s3.proxy.faults.append(Fault(failing, status=400))
    transaction = store_for(s3.url).begin()
    with pytest.raises(StorageError, match="400"):
        upload(transaction, f"{s3.url}/a", LARGE).close()
    transaction.abort()
    assert s3.contents() == {}
    if obstore.__version__.startswith("0.11."):
        assert "lifecycle rule" in caplog.text
    else:
        assert s3.unfinished_uploads() == []


@pytest.mark.slow
def test_a_throttled_part_is_sent_again(s3):
    s3.proxy.faults.append(Fault("PUT .*partNumber=2", 2, status=503))
    transaction = store_for(s3.url).begin()
    upload(transaction, f"{s3.url}/a", LARGE).close()
    assert (list(s3.contents().values()), s3.proxy.faults[0].times) == ([LARGE], 0)


def test_an_object_too_large_to_copy_is_uploaded_again(s3, monkeypatch):
    monkeypatch.setattr(buckets, "_LARGEST_S3_COPY", 2)
    s3.put("a", b"old")
    transaction = store_for(s3.url).begin()
    output = upload(transaction, f"{s3.url}/a", b"new")
    output.close()
    transaction.publish(transaction.staged(output), f"{s3.url}/a", replace=True)
    transaction.abort()
    assert s3.contents() == {"a": b"new"}
    assert not any("x-amz-copy-source" in request.headers for request in s3.proxy.requests)


def test_a_read_survives_any_number_of_drops_that_make_progress(s3):
    s3.put("a", LARGE[: 3 << 20])
    s3.proxy.faults.append(Fault("GET", times=100, cut_after=300_000))
    store = store_for(s3.url)
    assert b"".join(store.chunks(store.stat(f"{s3.url}/a"), 1 << 17)) == LARGE[: 3 << 20]
    assert s3.proxy.faults[0].times <= 90


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:pw@host:8/a.npy?sig=1#x", "https://host:8/a.npy"),
        ("https://me:p@w@host/a", "https://host/a"),
        ("https://me:p/w?x@host/a", "https://host/a"),
        ("https://token@host/a@4", "https://host/a@4"),
        ("http://host:80/a@4", "http://host:80/a@4"),
        ("http://[::1]:80/a@4", "http://[::1]:80/a@4"),
        ("s3://key:se/cret@bucket/a@4", "s3://bucket/a@4"),
        ("s3://bucket/part-?/day=1/a@4", "s3://bucket/part-?/day=1/a@4"),
        ("az://box/a?sv=1&sig=2", "az://box/a"),
        ("hdfs://node:8020/a@4", "hdfs://node:8020/a@4"),
        ("oss://b\x01id=i\x02key=k/k\x02host=h/a", "oss://b/a"),
    ],
)
def test_urls_are_shown_without_credentials(url, expected):
    assert shown(url) == expected
    assert hide_credentials(f"at '{url}': gone") == f"at '{expected}': gone"


def test_other_stores_take_their_settings_from_the_environment(monkeypatch, tmp_path):
    """Setting a client up sends no request."""
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(StorageError, match="Account"):
        client_for("az://box/a")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "dummy")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXk=")
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    clients = [client_for(url) for url in ("az://box/a/b", "gs://bucket/a/b")]
    assert [(type(client).__name__, key) for client, key in clients] == [
        ("AzureStore", "a/b"),
        ("GCSStore", "a/b"),
    ]
