"""Writing to gs://, on an imitation that has its generations and its rights."""

import itertools
from email.utils import formatdate
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from support.servers import FileServer

LOCK = "b/d/_commit.lock.dscli.json"


class Gcs(FileServer):
    may_delete = True

    def __init__(self):
        super().__init__()
        self.generations, self._numbers = {}, itertools.count(1)

    def answer(self, request):
        url = urlsplit(request.path)
        name, query = unquote(url.path[1:]), parse_qs(url.query)
        if "list-type" in query:
            return 200, {}, self._listing(query.get("prefix", [""])[0])
        if request.method in ("GET", "HEAD"):
            status, headers, body = super().answer(request)
            generation = self.generations.get(name, 0)
            more = {"last-modified": formatdate(1e9, usegmt=True), "x-goog-generation": generation}
            return status, {**headers, **more}, body
        wanted = request.headers.get("x-goog-if-generation-match")
        if wanted and int(wanted) != (self.generations[name] if name in self.files else 0):
            return 412, {}, b""
        if not self.may_delete and (request.method == "DELETE" or name in self.files):
            return 403, {}, b"<Error><Code>AccessDenied</Code></Error>"
        if request.method == "DELETE":
            return 404 if self.files.pop(name, None) is None else 204, {}, b""
        source = request.headers.get("x-goog-copy-source")
        self.put(name, self.files[unquote(source)] if source else request.body)
        return 200, {"etag": '"1"', "x-goog-generation": self.generations[name]}, b""

    def put(self, name, content):
        self.files[name], self.generations[name] = content, next(self._numbers)

    def _listing(self, prefix):
        items = (
            f"<Contents><Key>{name[2:]}</Key><Size>{len(data)}</Size>"
            "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
            for name, data in self.files.items()
            if name[2:].startswith(prefix)
        )
        return f"<ListBucketResult>{''.join(items)}</ListBucketResult>".encode()


@pytest.fixture
def gcs(monkeypatch):
    with Gcs().running() as server:
        monkeypatch.setenv("GOOGLE_BASE_URL", server.url)
        monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
        yield server


def test_an_empty_lock_is_taken_on_the_condition_of_its_generation(inline, gcs):
    gcs.put(LOCK, b"")
    inline("concat -o gs://b/d/t.jsonl --shards 2", stdin="1\n2\n")
    taking = next(each for each in gcs.requests if each.method == "PUT" and "commit" in each.path)
    assert taking.headers["x-goog-if-generation-match"] == "1"
    assert gcs.files == {f"b/d/t-0000{n}-of-00002.jsonl": b"%d\n" % (n + 1) for n in range(2)}


@pytest.mark.parametrize(
    "line",
    [
        "concat -o gs://b/d/t.jsonl --shards 2",
        "concat -o gs://b/d/t.tfrecord",
        "extract --field t -o gs://b/d/{index}",
    ],
)
def test_without_the_right_to_delete_nothing_is_left(inline, gcs, line):
    gcs.may_delete = False
    assert "storage.objects.delete" in inline(line, stdin='{"t": "x"}', code=5).stderr
    assert gcs.files == {}
    inline("concat -o gs://b/d/t.tfrecord --no-sidecar", stdin='{"t": "x"}')
    assert list(gcs.files) == ["b/d/t.tfrecord"]
