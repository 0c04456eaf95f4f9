"""An imitation of the Hugging Face Hub on loopback, with a second server as its CDN."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote

from support.servers import FileServer, Server

TOKEN = "hf_0secret0token"
_API = r"/api/(?P<kind>dataset|model)s/(?P<id>[^/]+/[^/]+)/(?P<route>revision|tree)"
_FILE = r"/(?:(?P<kind>dataset)s/)?(?P<id>[^/]+/[^/]+)/(?P<route>resolve)"
_REST = r"/(?P<revision>[^/]+)/?(?P<path>.*)"
_IN_GIT = (".md", ".json", ".csv")


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)
    private: bool = False
    gated: bool = False


def _error(status, code=None):
    return status, {"x-error-code": code} if code else {}, b'{"error": "refused"}'


class Hub(Server):
    page = 3

    def __init__(self, cdn):
        super().__init__()
        self.cdn, self.repositories, self.signature = cdn, {}, "first"
        cdn.admits = lambda request: request.path.endswith(f"?Signature={self.signature}")

    def push(self, id, files, ref="main", kind="dataset", **traits):
        """A commit that holds these files alone. Gives its hash."""
        repository = self.repositories.setdefault((kind, id), Repository(**traits))
        files = {path: v.encode() if isinstance(v, str) else v for path, v in files.items()}
        repository.refs[ref] = commit = hashlib.sha1(repr(files).encode()).hexdigest()
        repository.commits[commit] = files
        return commit

    def asked(self, route):
        return [each.path for each in self.requests if f"/{route}/" in each.path]

    def answer(self, request):
        address, _, query = request.path.partition("?")
        if not (at := re.fullmatch(_API + _REST, address) or re.fullmatch(_FILE + _REST, address)):
            return _error(404)
        repository = self.repositories.get((at["kind"] or "model", at["id"]))
        token = request.headers.get("authorization")
        if token not in (None, f"Bearer {TOKEN}"):
            return 401, {"x-error-message": "Invalid credentials in Authorization header"}, b""
        if not repository or (repository.private and not token):
            return _error(404, "RepoNotFound") if token else _error(401)
        revision, path = unquote(at["revision"]), unquote(at["path"])
        if (commit := repository.refs.get(revision, revision)) not in repository.commits:
            return _error(404, "RevisionNotFound")
        files = repository.commits[commit]
        if at["route"] == "revision":
            return 200, {}, json.dumps({"id": at["id"], "sha": commit}).encode()
        if at["route"] == "tree":
            return self._tree(files, path, address, parse_qs(query))
        if repository.gated and not token and path != "README.md":
            return _error(401, "GatedRepo")
        if path not in files:
            return _error(404, "EntryNotFound")
        return self._file(request, path, files[path])

    def _file(self, request, path, content):
        digest = hashlib.sha256(content).hexdigest()
        self.cdn.files[digest] = content
        signed = f"/{digest}?Signature={self.signature}"
        if path.endswith(_IN_GIT):
            return FileServer.answer(self.cdn, request._replace(path=signed))
        return 302, {"location": self.cdn.url + signed, "x-linked-etag": f'"{digest}"'}, b""

    def _tree(self, files, folder, address, query):
        start, items = f"{folder}/" * bool(folder), {}
        recursive = query["recursive"][0].lower() == "true"
        for path in sorted(path for path in files if path.startswith(start)):
            names = path[len(start) :].split("/")
            for depth in range(1, len(names) + 1 if recursive else 2):
                own = start + "/".join(names[:depth])
                items[own] = _item(own, files.get(own))
        if folder and not items:
            return _error(404, "EntryNotFound")
        first = int(query.get("cursor", [0])[0])
        following = f"{self.url}{address}?recursive={recursive}&cursor={first + self.page}"
        more = {"link": f'<{following}>; rel="next"'} if first + self.page < len(items) else {}
        return 200, more, json.dumps(list(items.values())[first : first + self.page]).encode()


def _item(path, content):
    if content is None:
        return {"type": "directory", "oid": "0" * 40, "size": 0, "path": path}
    item = {"type": "file", "oid": hashlib.sha1(content).hexdigest(), "size": len(content)}
    lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
    return {**item, "path": path, **({} if path.endswith(_IN_GIT) else {"lfs": lfs})}
