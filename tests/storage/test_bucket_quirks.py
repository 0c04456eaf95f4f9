"""Buckets as other programs and their owners leave them."""

import gzip
import json
import random
from email.utils import formatdate

import pytest

from support.servers import Fault, FileServer, Proxy


@pytest.mark.parametrize("name", ["zero", "*", "**", "z*/*"])
def test_an_empty_object_beside_a_folder_only_marks_it(inline, s3, name):
    for marker in ("zero", "zero_$folder$", "zero/"):
        s3.put(marker, b"")
    s3.put("zero/a.jsonl", b"1\n2\n")
    assert inline(f"concat {s3.url}/{name}").records == [1, 2]


def test_an_empty_object_alone_is_a_file(inline, s3):
    s3.put("a.jsonl", b"")
    assert inline(f"count {s3.url}/a.jsonl").text == "0\n"


def test_a_key_with_an_empty_part_fails_only_a_listing_that_needs_it(inline, s3):
    s3.put("d/a.jsonl", b"1\n")
    s3.put("d/logs//b.jsonl", b"2\n")
    assert inline(f"concat {s3.url}/d/*.jsonl").records == [1]
    assert "key 'd/logs//'" in inline(f"count {s3.url}/d", code=5).stderr  # it may hide data
    assert "key 'd/logs//b.jsonl'" in inline(f"count {s3.url}/d/**", code=5).stderr


def test_the_right_to_get_is_enough_for_a_named_file(inline, s3):
    inline(f"concat -o {s3.url}/a.npz", stdin='{"x":1}\n')
    inline(f"concat -o {s3.url}/t.tfrecord", stdin='{"x":true}\n')
    plain = s3.proxy.answer

    def answer(request):
        found = plain(request)
        return (403, {}, b"") if found[0] == 404 or "list-type" in request.path else found

    s3.proxy.answer = answer
    result = inline(f"concat {s3.url}/a.npz:x")
    assert result.records == [1] and "no right to list" in result.stderr
    assert inline(f"concat {s3.url}/t.tfrecord").text == '{"x":true}\n'
    assert "an absent object" in inline(f"count {s3.url}/b.npz", code=5).stderr


def test_a_sidecar_that_is_there_but_refused_is_an_error(inline, s3):
    inline(f"concat -o {s3.url}/t.tfrecord", stdin='{"x":true}\n')
    s3.proxy.faults.append(Fault("_t(~|%7E)tfrecord", 99, status=403))
    assert "403" in inline(f"count {s3.url}/t.tfrecord", code=5).stderr


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (403, "InvalidObjectState", "restore it"),
        (400, "AuthorizationHeaderMalformed", "AWS_REGION"),
        (301, "PermanentRedirect", "AWS_REGION"),
        (400, "ExpiredToken", "renew"),
        (403, "AccessDenied", "AWS_SKIP_SIGNATURE"),
    ],
)
def test_a_refusal_gets_its_own_advice(inline, s3, status, code, advice):
    s3.proxy.faults.append(Fault(".", 99, status, f"<Error><Code>{code}</Code></Error>".encode()))
    said = inline(f"count {s3.url}/a.jsonl", code=5).stderr
    assert advice in said
    assert ("AWS_ACCESS_KEY_ID" in said) == (code == "AccessDenied")


def test_a_hidden_copy_that_cannot_be_deleted_is_noted(inline, s3):
    s3.put("t.jsonl", b"0\n")
    s3.proxy.faults.append(Fault("DELETE|POST .*delete", 99, status=403))
    assert "hidden copies" in inline(f"concat --force -o {s3.url}/t.jsonl", stdin="1\n").stderr
    assert s3.contents()["t.jsonl"] == b"1\n"


@pytest.mark.parametrize(
    "lines", ["endpoint_url={}", "services=lab\n[services lab]\ns3=\n  endpoint_url={}"]
)
def test_a_profile_names_the_server(inline, s3, web, monkeypatch, lines):
    s3.put("a.jsonl", b"1\n")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    # If the profile were ignored, the request must still not leave this machine.
    monkeypatch.setenv("AWS_PROXY_URL", web.url)
    monkeypatch.setenv("AWS_PROXY_EXCLUDES", "127.0.0.1")
    monkeypatch.setenv("HTTPS_PROXY", web.url)
    (inline / "aws-config").write_text(f"[default]\n{lines.format(s3.proxy.url)}\n")
    assert inline(f"count {s3.url}/a.jsonl").text == "1\n"


@pytest.mark.parametrize("in_profile", [False, True])
def test_a_ca_bundle_is_trusted(inline, s3, authority, monkeypatch, in_profile):
    s3.put("a.jsonl", b"1\n")
    with Proxy(s3.proxy.port).with_tls(authority).running() as secure:
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
        assert "AWS_CA_BUNDLE" in inline(f"count {s3.url}/a.jsonl", code=5).stderr
        (inline / "aws-config").write_text("[default]\n" + "ca_bundle=ca.pem\n" * in_profile)
        monkeypatch.setenv(
            *("AWS_PROFILE", "default") if in_profile else ("AWS_CA_BUNDLE", "ca.pem")
        )
        assert inline(f"count {s3.url}/a.jsonl").text == "1\n"


def test_the_metadata_service_is_not_asked_if_it_is_turned_off(inline, s3, web, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", web.url)
    assert "found no credentials" in inline(f"count {s3.url}/a.jsonl", code=5).stderr
    assert web.requests == []


class Gcs(FileServer):
    """Its objects have Content-Encoding: gzip, and are unpacked unless the client takes that."""

    always_unpacks = False

    def answer(self, request):
        status, headers, body = super().answer(request)
        headers["last-modified"] = formatdate(1e9, usegmt=True)
        if status == 404 or (request.headers.get("accept-encoding") and not self.always_unpacks):
            return status, {**headers, "content-encoding": "gzip"}, body
        return 200, {"transfer-encoding": "chunked"}, gzip.decompress(self.files[request.path[1:]])


@pytest.fixture
def gcs(monkeypatch):
    with Gcs().running() as server:
        server.data = b'"%s"\n' % random.Random(0).randbytes(100_000).hex().encode()
        server.files["b/a"] = gzip.compress(server.data)
        monkeypatch.setenv("GOOGLE_BASE_URL", server.url)
        monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
        yield server


def test_a_gcs_object_with_a_content_encoding_is_read_as_it_is_stored(inline, gcs):
    assert inline("concat gs://b/a").stdout == gcs.data
    gcs.always_unpacks = True
    assert "read its https:// URL" in inline("count gs://b/a", code=5).stderr


def test_external_account_credentials_have_a_way_round(inline, gcs, monkeypatch):
    (inline / "account.json").write_text(json.dumps({"type": "external_account"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "account.json")
    assert inline("count gs://b/a").text == "1\n"
    assert not any("authorization" in request.headers for request in gcs.requests)
    monkeypatch.delenv("GOOGLE_SKIP_SIGNATURE")
    assert "set GOOGLE_BEARER_TOKEN" in inline("count gs://b/a", code=5).stderr
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummy")
    assert inline("count gs://b/a").text == "1\n"
    assert gcs.requests[-1].headers["authorization"] == "Bearer dummy"
