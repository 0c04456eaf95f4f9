import base64
import random

import numpy as np
import pytest

from support.servers import Fault, FileServer

pytestmark = pytest.mark.usefixtures("no_new_processes")

DATA = b"".join(b"%d\n" % number for number in random.Random(0).sample(range(10**9), 100_000))


@pytest.mark.parametrize("lacking", [None, "ranges", "lengths", "versions"])
def test_streamed_and_seeking_formats_are_read_from_any_server(cli, web, lacking):
    if lacking:
        setattr(web, lacking, False)
    np.savez(cli / "a.npz", x=np.arange(50_000), y=np.zeros(50_000))
    web.files = {"a.jsonl": DATA, "empty.jsonl": b"", "a b.npz": (cli / "a.npz").read_bytes()}
    assert cli(f"concat {web.url}/a.jsonl {web.url}/empty.jsonl").stdout == DATA
    assert cli("concat", f"{web.url}/a b.npz:x").records == list(range(50_000))


def test_a_file_takes_three_requests(cli, web):
    web.files["a.jsonl"] = DATA
    assert cli(f"count {web.url}/a.jsonl").text == "100000\n"
    assert [request.path for request in web.requests] == [
        "/a.jsonl",
        "/_a~jsonl.dscli.json",
        "/a.jsonl",
    ]


@pytest.mark.parametrize("lacking", [None, "ranges"])
def test_a_read_resumes(cli, web, lacking):
    web.files["a.jsonl"], web.ranges = DATA, not lacking
    web.faults += [Fault("GET", status=503), Fault("GET", 3, cut_after=200_000)]
    assert cli(f"concat {web.url}/a.jsonl").stdout == DATA
    assert [fault.times for fault in web.faults] == [0, 0]


def test_a_changed_file_is_never_spliced(cli, web):
    web.files["a.jsonl"] = DATA
    change = lambda: web.files.update({"a.jsonl": DATA.replace(b"1", b"2")})  # noqa: E731
    web.faults.append(Fault("GET", cut_after=200_000, then=change))
    assert "changed while" in cli(f"count {web.url}/a.jsonl", code=5).stderr
    web.versions = False
    web.faults.append(Fault("GET", 2, cut_after=200_000))
    assert "closed early" in cli(f"count {web.url}/a.jsonl", code=5).stderr


def test_a_login_is_sent_for_the_sidecar_too_but_not_after_a_redirect(cli, web):
    cli.npy("a.npy", np.arange(6).reshape(1, 2, 3))
    cli("concat a.npy -o out/t.tfrecord")
    web.files = {name: (cli / "out" / name).read_bytes() for name in cli.names("out")}
    login = "Basic " + base64.b64encode(b"me:p/w").decode()
    web.admits = lambda request: request.headers.get("authorization") == login
    assert cli(f"concat http://me:p%2Fw@{web.host}/t.tfrecord").records == [[[0, 1, 2], [3, 4, 5]]]
    with FileServer().running() as other:
        other.files["b.jsonl"], web.redirects["b.jsonl"] = b"1\n", f"{other.url}/b.jsonl"
        assert cli(f"count http://me:p%2Fw@{web.host}/b.jsonl").text == "1\n"
    assert ["authorization" in request.headers for request in other.requests] == [False]


@pytest.mark.parametrize(
    ("command", "name", "code"),
    [
        ("count --json", "a.jsonl", 0),
        ("concat --plan", "a.jsonl", 0),
        ("concat --add-tfds-id", "a.jsonl", 0),
        ("count", "bad.jsonl", 3),
        ("count", "absent.jsonl", 5),
        ("count", "refused.jsonl", 5),
    ],
)
def test_credentials_are_never_shown(cli, web, command, name, code):
    web.files = {"a.jsonl": b'{"a":1}\n', "bad.jsonl": b'{"a":1}\n{]\n'}
    web.admits = lambda request: (
        request.path.endswith("?sig=SECRET") and "refused" not in request.path
    )
    result = cli(f"{command} http://me:SECRET@{web.host}/{name}?sig=SECRET", code=code)
    assert name in result.text + result.stderr
    assert "SECRET" not in result.text + result.stderr


def test_what_a_web_server_cannot_do_is_refused(cli, web):
    assert "cannot list" in cli(f"count {web.url}/*.jsonl", code=2).stderr
    assert "only for reading" in cli(f"concat -o {web.url}/a.jsonl", stdin="1\n", code=2).stderr
    assert "no such file" in cli(f"count {web.url}/a.jsonl", code=5).stderr
