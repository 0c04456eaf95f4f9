"""az:// against Azurite. `make test-azure` installs it, and names its program in AZURITE."""

import base64
import hmac
import http.client
import itertools
import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import obstore
import pytest
from obstore.store import AzureStore

from support.servers import Fault, Proxy

ACCOUNT, KEY = "dummy", base64.b64encode(b"dummy-key-for-tests").decode()
_containers = itertools.count()


@pytest.fixture(scope="module")
def azurite_port():
    options = "--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --silent"
    words = [os.environ["AZURITE"], *options.split(), "--skipApiVersionCheck"]
    environment = {**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = (
                re.search(r"listens on http://127.0.0.1:(\d+)", line) for line in server.stdout
            )
            yield int(next(filter(None, lines))[1])
        finally:
            server.kill()


class Container:
    """A new one. dscli reaches it through `proxy`."""

    def __init__(self, proxy):
        self.proxy, name = proxy, f"box-{next(_containers)}"
        self.url = f"az://{name}"
        self._create(name)
        endpoint = f"http://127.0.0.1:{proxy.port}/{ACCOUNT}"
        self._client = AzureStore(name, endpoint=endpoint, client_options={"allow_http": True})

    def _create(self, name):
        """obstore cannot."""
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = [f"{header}:{value}" for header, value in headers.items()]
        resource = f"/{ACCOUNT}/{ACCOUNT}/{name}"
        signed = "\n".join(["PUT", *[""] * 11, *lines, resource, "restype:container"])
        signature = base64.b64encode(hmac.digest(base64.b64decode(KEY), signed.encode(), "sha256"))
        headers["authorization"] = f"SharedKey {ACCOUNT}:{signature.decode()}"
        connection = http.client.HTTPConnection("127.0.0.1", self.proxy.port)
        connection.request("PUT", f"/{ACCOUNT}/{name}?restype=container", headers=headers)
        assert connection.getresponse().status == 201
        connection.close()

    def put(self, key, data):
        obstore.put(self._client, key, data)

    def contents(self):
        keys = [meta["path"] for meta in obstore.list(self._client).collect()]
        return {key: bytes(obstore.get(self._client, key).bytes()) for key in keys}


@pytest.fixture
def az(azurite_port, only_loopback, monkeypatch):
    with Proxy(azurite_port).running() as proxy:
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT)
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", KEY)
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{proxy.url}/{ACCOUNT}")
        yield Container(proxy)


@pytest.mark.parametrize("name", ["t.tfrecord.gz", "t.npz", "t.parquet"])
def test_a_container_gets_the_bytes_of_a_local_run_and_reads_them_back(inline, az, name):
    records = [{"id": n, "x": [n, -n]} for n in range(100)]
    inline.jsonl("in.jsonl", records)
    inline(f"concat in.jsonl --shards 3 -o out/{name}")
    inline(f"concat in.jsonl --shards 4 -o {az.url}/out/{name}")
    inline(f"concat in.jsonl --shards 3 --force -o {az.url}/out/{name}")
    assert az.contents() == {
        f"out/{each}": (inline / "out" / each).read_bytes() for each in inline.names("out")
    }
    assert inline(f"concat {az.url}/out/{name}@3").records == records


def test_a_large_blob_goes_in_parts_and_a_read_of_it_resumes(inline, az):
    data = b'"%s"\n' % random.Random(0).randbytes(1 << 19).hex().encode() * 20
    inline(f"concat -o {az.url}/a.jsonl", stdin=data)
    assert sum("comp=block&" in request.path for request in az.proxy.requests) == 2
    az.proxy.faults += [Fault("GET", 2, status=503), Fault("GET", 2, cut_after=3 << 20)]
    assert inline(f"concat {az.url}/a.jsonl").stdout == data


def test_a_listing_goes_on_past_its_first_page(inline, az):
    """A page holds 5,000 keys."""

    def put(number):
        az.put(f"many/{number:04}.jsonl", b"%d\n" % number if number % 1000 == 9 else b"")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(5010)))
    assert inline(f"concat {az.url}/many").records == list(range(9, 5010, 1000))
    assert any("marker=" in request.path for request in az.proxy.requests)


def test_the_folders_of_blobfuse_are_folders(inline, az):
    az.put("zero", b"")
    az.put("zero/a.jsonl", b"1\n")
    assert inline(f"concat {az.url}/zero").records == [1]


@pytest.mark.parametrize("ends", [True, False])
def test_a_source_outlives_a_pending_copy(inline, az, pauses, monkeypatch, ends):
    az.put("t.jsonl", b"0\n")
    pending = {"x-ms-copy-status": "pending"}
    az.proxy.faults.append(
        Fault("PUT .*t.jsonl", status=202, headers=pending, then=lambda: az.put("t.jsonl", b""))
    )

    def pause(seconds):
        pauses.append(seconds)
        if ends and len(pauses) == 6:
            (staged,) = (data for key, data in az.contents().items() if key.endswith(".tmp"))
            az.put("t.jsonl", staged)

    monkeypatch.setattr("dscli.storage.retries.sleep", pause)
    result = inline(f"concat --force -o {az.url}/t.jsonl", stdin="1\n", code=0 if ends else 5)
    assert "has not finished a copy" in result.stderr
    assert sorted(az.contents().values()) == ([b"1\n"] if ends else [b"", b"1\n"])


def test_what_is_missing_or_refused_is_named(inline, az, monkeypatch):
    assert "no such bucket" in inline("count az://absent/a.jsonl", code=5).stderr
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=")
    assert "AZURE_SKIP_SIGNATURE" in inline(f"count {az.url}/a.jsonl", code=5).stderr
