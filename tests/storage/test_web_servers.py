"""Web servers as they really answer."""

import base64
import itertools
import re
from email.utils import formatdate

import numpy as np
import pytest

from support.servers import Fault, FileServer

DATA = b"".join(b"%d\n" % number for number in range(40_000))
MATRIX = [[0, 1, 2], [3, 4, 5]]


def altering(server, alter):
    """`alter` takes the request, and changes or replaces its answer."""
    plain = server.answer
    server.answer = lambda request: alter(request, *plain(request))


@pytest.fixture
def typed(inline, web):
    """The URL of a file whose shape only its sidecar knows."""
    inline.npy("a.npy", np.array([MATRIX]))
    inline("concat a.npy -o out/t.tfrecord")
    web.files = {name: (inline / "out" / name).read_bytes() for name in inline.names("out")}
    return f"{web.url}/t.tfrecord"


@pytest.mark.parametrize("signed", [".", "t.tfrecord"])
def test_a_sidecar_is_asked_for_with_the_query_and_then_without(inline, web, typed, signed):
    web.admits = lambda request: (
        request.path.endswith("?sig=SECRET") == bool(re.search(signed, request.path))
    )
    result = inline(f"concat {typed}?sig=SECRET")
    assert (result.records, result.stderr) == ([MATRIX], "")


def test_a_refused_sidecar_is_noted(inline, web, typed):
    web.admits = lambda request: request.path == "/t.tfrecord?sig=SECRET"
    said = inline(f"concat {typed}?sig=SECRET").stderr
    assert "asked for a sidecar, the server answered 403" in said and "SECRET" not in said


@pytest.mark.parametrize("status", [202, 403, 500])
def test_a_sidecar_that_is_there_but_not_sent_is_an_error(inline, web, typed, pauses, status):
    web.faults.append(Fault("dscli.json", 99, status=status))
    said = inline(f"concat {typed}", code=5).stderr
    assert str(status) in said and "--no-sidecar" in said
    assert inline(f"count {typed} --no-sidecar").text == "1\n"


@pytest.mark.parametrize("status", [201, 202, 204])
def test_only_some_successes_hold_the_file(inline, web, status):
    web.files["a.jsonl"] = b"1\n"
    web.faults.append(Fault("a.jsonl", status=status))
    assert f"answered {status}" in inline(f"count {web.url}/a.jsonl", code=5).stderr


@pytest.mark.parametrize("status", range(520, 525))
def test_cloudflare_s_statuses_pass(inline, web, pauses, status):
    web.files["a.jsonl"] = b"1\n"
    web.faults.append(Fault("a.jsonl", 2, status=status))
    assert inline(f"count {web.url}/a.jsonl").text == "1\n"


def test_a_passing_fault_does_not_lose_a_sidecar(inline, web, typed, pauses):
    web.faults += [Fault("dscli.json", 2, status=500), Fault("dscli.json", 9, status=503)]
    assert inline(f"concat {typed}").records == [MATRIX]


@pytest.mark.parametrize(
    ("answer", "is_noted"),
    [
        ((200, {}, b"<!doctype html><p>Welcome"), False),
        ((200, {}, b'{"error": "not found"}'), True),
        ((500, {}, b""), True),
        ((302, {"location": "/again"}, b""), True),
    ],
)
def test_any_answer_to_an_unknown_path_leaves_a_file_readable(
    inline, web, pauses, answer, is_noted
):
    web.files["a.jsonl"] = b"1\n"
    altering(web, lambda request, *plain: answer if plain[0] == 404 else plain)
    result = inline(f"count {web.url}/a.jsonl")
    assert (result.text, "sidecar" in result.stderr) == ("1\n", is_noted)
    assert sum(pauses) < 1


@pytest.mark.parametrize("quirk", ["first chunked", "later chunked", "no total", "now", "weak"])
def test_an_unchanged_file_is_not_taken_for_a_changed_one(inline, web, quirk):
    np.savez(inline / "a.npz", x=np.arange(40_000))
    web.files = {"a.jsonl": DATA, "a.npz": (inline / "a.npz").read_bytes()}
    clock = itertools.count(1_700_000_000)

    def alter(request, status, headers, body):
        is_first = request.headers.get("range", "").startswith("bytes=0-")
        if status != 404 and quirk == ("first chunked" if is_first else "later chunked"):
            headers = {"etag": headers["etag"], "transfer-encoding": "chunked"}
            return 200, headers, web.files[request.path[1:]]
        if status == 206 and quirk == "no total":
            headers["content-range"] = headers["content-range"].partition("/")[0] + "/*"
        if headers and quirk == "now":
            headers["date"] = headers["last-modified"] = formatdate(next(clock), usegmt=True)
            del headers["etag"]
        if headers and quirk == "weak" and is_first:
            headers["etag"] = "W/" + headers["etag"]
        return status, headers, body

    altering(web, alter)
    assert inline(f"concat {web.url}/a.jsonl").stdout == DATA
    assert inline(f"concat {web.url}/a.npz:x").stdout == DATA


def test_an_old_time_serves_as_a_version(inline, web, pauses):
    web.files["a.jsonl"], web.versions, stamp = DATA, False, {"last-modified": formatdate(1e9)}
    altering(web, lambda request, status, headers, body: (status, headers | stamp, body))
    web.faults.append(Fault("GET", cut_after=100_000))
    assert inline(f"concat {web.url}/a.jsonl").stdout == DATA
    touch = lambda: stamp.update({"last-modified": formatdate(1.1e9)})  # noqa: E731
    web.faults.append(Fault("GET", cut_after=100_000, then=touch))
    assert "changed while" in inline(f"count {web.url}/a.jsonl", code=5).stderr


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_redirects_are_followed_on_one_connection(inline, web, status):
    web.files["b.jsonl"] = DATA
    web.faults.append(Fault("/a.jsonl", 9, status, b"Moved", {"location": "b.jsonl"}))
    assert inline(f"concat {web.url}/a.jsonl").stdout == DATA
    assert len(web.connections) == 1


def test_https_needs_a_trusted_certificate(cli, authority, monkeypatch):
    with FileServer().with_tls(authority).running() as web:
        web.files["a.jsonl"] = DATA
        assert "SSL_CERT_FILE" in cli(f"count {web.url}/a.jsonl", code=5).stderr
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        web.connections.clear()
        assert cli(f"concat {web.url}/a.jsonl").stdout == DATA
        assert len(web.connections) == 1


def test_a_proxy_is_used_unless_the_host_is_exempt(inline, web, monkeypatch):
    web.files["a.jsonl"] = b"1\n"
    with FileServer().running() as proxy:
        proxy.answer = lambda request: web.answer(
            request._replace(path=request.path.removeprefix(web.url))
        )
        monkeypatch.setenv("http_proxy", f"http://me:pw@{proxy.host}")
        assert (inline(f"count {web.url}/a.jsonl").text, web.requests) == ("1\n", [])
        login = proxy.requests[0].headers["proxy-authorization"]
        assert login == "Basic " + base64.b64encode(b"me:pw").decode()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        proxy.requests.clear()
        assert (inline(f"count {web.url}/a.jsonl").text, proxy.requests) == ("1\n", [])
