import socket
import time
from email.utils import formatdate

import pytest

from support.servers import Fault

SLOW_DOWN = b"<Error><Code>SlowDown</Code></Error>"


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(inline, web, pauses, as_date):
    web.files["a.jsonl"] = b"1\n"
    wait = formatdate(time.time() + 60, usegmt=True) if as_date else "60"
    web.faults.append(Fault("GET", status=429, headers={"retry-after": wait}))
    result = inline(f"count {web.url}/a.jsonl")
    assert (result.text, pauses) == ("1\n", [pytest.approx(60, abs=15 * as_date)])
    assert "429 Too Many Requests; trying again for up to 180 s" in result.stderr


def test_a_wait_past_the_limit_is_not_begun(inline, web, pauses):
    web.faults.append(Fault("GET", status=503, headers={"retry-after": "3600"}))
    assert "asks to wait 3600 s" in inline(f"count {web.url}/a.jsonl", code=5).stderr
    assert pauses == []


@pytest.mark.parametrize(
    "request_", ["HEAD", "GET .*/a.jsonl", "GET .*list-type", "PUT .*_commit", "PUT .*tmp", "POST"]
)
def test_each_request_to_a_bucket_outlasts_throttling(inline, s3, pauses, request_, monkeypatch):
    monkeypatch.setattr("dscli.storage.bucket_clients._PAGE_SECONDS", 0)
    s3.put("in/a.jsonl", b"1\n2\n")
    s3.proxy.faults.append(Fault(request_, 12, status=503, body=SLOW_DOWN))
    result = inline(f"concat {s3.url}/in --shards 2 -o {s3.url}/t.jsonl")
    assert "503 Service Unavailable" in result.stderr
    assert s3.proxy.faults[0].times == 0
    assert sorted(s3.contents().values()) == [b"1\n", b"1\n2\n", b"2\n"]
    locks = [each for each in s3.proxy.requests if each.method == "PUT" and "_commit" in each.path]
    assert all("if-none-match" in each.headers for each in locks[: 13 if "_c" in request_ else 1])


def test_throttling_that_comes_with_200_is_waited_out(inline, s3, pauses):
    s3.put("t.jsonl", b"0\n")
    s3.proxy.faults.append(Fault("PUT .*t.jsonl", 2, status=200, body=SLOW_DOWN))
    inline(f"concat --force -o {s3.url}/t.jsonl", stdin="1\n")
    assert (s3.contents(), len(pauses)) == ({"t.jsonl": b"1\n"}, 2)


def test_a_write_whose_answer_was_lost_is_no_conflict(inline, s3, pauses):
    s3.proxy.faults.append(Fault("PUT", status=500, then=lambda: s3.put("t.jsonl", b"1\n")))
    inline(f"concat -o {s3.url}/t.jsonl", stdin="1\n")
    assert (s3.contents(), len(pauses)) == ({"t.jsonl": b"1\n"}, 1)


@pytest.mark.parametrize("seconds", [None, 20])
def test_a_run_gives_up_in_time(inline, s3, pauses, monkeypatch, seconds):
    monkeypatch.setenv("DSCLI_RETRY_SECONDS", str(seconds or ""))
    s3.proxy.faults.append(Fault(".", 999, status=503))
    error = inline(f"count {s3.url}/a.jsonl", code=5).stderr
    assert f"gave up after {seconds or 180} s" in error
    assert sum(pauses) < (seconds or 180) + 10 and pauses[0] <= 0.1 and max(pauses) <= 15


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_an_address_that_never_answers_fails_soon(inline, s3, pauses, monkeypatch, scheme):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        error = inline(f"count {url if scheme == 'http' else s3.url}/a.jsonl", code=5).stderr
    assert "Connection refused; gave up after 3 s" in error
    assert sum(pauses) < 10


def test_a_wrong_limit_is_refused(inline, web, monkeypatch):
    monkeypatch.setenv("DSCLI_RETRY_SECONDS", "3m")
    assert "DSCLI_RETRY_SECONDS" in inline(f"count {web.url}/a.jsonl", code=2).stderr
