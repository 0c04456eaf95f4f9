"""hf://, the repositories of the Hugging Face Hub, for reading.

huggingface_hub lists the files. Their bytes come by ranges, as from any web server.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, NoReturn
from urllib.parse import unquote

from urllib3 import BaseHTTPResponse

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.urls import shown
from dscli.storage import hub_api
from dscli.storage.base import Entry, read_only
from dscli.storage.hub_api import Item, Repository
from dscli.storage.remote import RemoteStore
from dscli.storage.revisions import Pin, held, hold, pin_of
from dscli.storage.web import body_of, range_header
from dscli.storage.web_requests import Refused, get

_URL = re.compile(
    r"(?s)(?P<start>\w+://(?:(?P<kind>dataset|model|space)s/|(?!(?:dataset|model|space)s/))"
    r"(?P<id>[^/@:]+/[^/@:]+))"
    r"(?:@(?P<revision>[^/:]+))?(?P<rest>(?:[/:].*)?)"
)
_FORMS = (
    "write hf://datasets/OWNER/NAME[@REVISION][/PATH or :CONFIG], "
    "or hf://OWNER/NAME[@REVISION]/PATH for a model's files"
)
_KEPT_ADDRESSES = 1024


class Location(NamedTuple):
    repository: Repository
    revision: str
    commit: str
    root: str
    """The URL up to the path, as it was written."""
    path: str
    config: str | None = None

    def listing(self, folder: str, recursive: bool = False) -> dict[str, Item]:
        return hub_api.listing(self.repository, self.commit, folder, recursive, self.root)

    def entry(self, path: str, item: Item) -> Entry:
        url = f"{self.root}/{path}" if path else self.root
        access = Pin(self.commit, self.root.partition("@")[2].count("/")).put_in(url)
        return Entry(url, "folder" if item.size is None else "file", *item, access)


def location_of(url: str) -> Location:
    if not (match := _URL.fullmatch(shown(url).rstrip("/"))):
        raise UsageError(f"this names no repository; {_FORMS}", file=url)
    repository = Repository.named(match["kind"] or "model", match["id"])
    readings = list(_readings(match["revision"], match["rest"]))

    def name(written: str) -> str:
        return f"{repository.kind} {repository.id}@{unquote(written)}"

    def at(written: str, rest: str, commit: str) -> Location:
        root = f"{match['start']}@{written}" if match["revision"] else match["start"]
        config, path = (rest[1:], "") if rest.startswith(":") else (None, rest.lstrip("/"))
        return Location(repository, unquote(written), commit, root, path, config)

    if pin := pin_of(url):
        return at(*next(each for each in readings if each[0].count("/") == pin.slashes), pin.commit)
    for written, rest in [each for each in readings if held(name(each[0]))] or readings:
        if commit := held(name(written)) or hub_api.commit_of(repository, unquote(written), url):
            return at(written, rest, hold(name(written), commit))
    raise StorageError(f"there is no branch, tag or commit '{unquote(readings[0][0])}'", file=url)


def _readings(revision: str | None, rest: str) -> Iterator[tuple[str, str]]:
    """Each revision that it may name, and what follows. Git has never both `a` and `a/b`."""
    if not revision:
        yield "main", rest
        return
    while match := re.fullmatch(r"(?s)(/[^/:*?[]+)((?:[/:].*)?)", rest):
        if not re.fullmatch(r"refs(/[^/]+)?", revision):
            yield revision, rest
        revision, rest = revision + match[1], match[2]
    yield revision, rest


class HubStore(RemoteStore):
    def __init__(self) -> None:
        super().__init__()
        self._addresses: dict[Entry, str] = {}
        """Where the Hub has sent a file's reader. It limits how often it may be asked."""

    def stat(self, path: str) -> Entry | None:
        at = location_of(path)
        if not at.path:
            return at.entry("", Item())
        item = at.listing(at.path.rpartition("/")[0]).get(at.path)
        return at.entry(at.path, item) if item is not None else None

    def list(self, folder: str) -> Sequence[Entry]:
        if not _URL.fullmatch(shown(folder)):  # what lies above a repository
            return []
        at = location_of(folder)
        return [at.entry(*each) for each in at.listing(at.path).items()]

    def files_below(self, folder: str) -> Iterator[Entry]:
        at = location_of(folder)
        entries = (at.entry(*each) for each in at.listing(at.path, recursive=True).items())
        return (entry for entry in entries if entry.kind == "file")

    def pinned(self, path: str) -> str:
        at = location_of(path)
        return at.entry(at.path, Item()).access or path

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        with self._response(entry, range_header(start, stop)) as response:
            yield from body_of(response, entry, start, stop, size)

    @contextmanager
    def _response(self, entry: Entry, wanted: str) -> Iterator[BaseHTTPResponse]:
        with ExitStack() as stack:
            response = None
            if address := self._addresses.get(entry):
                with suppress(StorageError):  # its signature has expired
                    response = stack.enter_context(get(address, wanted))
            if response is None:
                response = stack.enter_context(self._from_hub(entry, wanted))
            yield response

    @contextmanager
    def _from_hub(self, entry: Entry, wanted: str) -> Iterator[BaseHTTPResponse]:
        at = location_of(entry.access or entry.path)
        url = at.repository.file_url(at.commit, at.path)
        self._addresses.pop(entry, None)
        try:
            with get(url, wanted, hub_api.authorization()) as response:
                if response.url and not response.url.startswith(f"{at.repository.endpoint}/"):
                    if len(self._addresses) >= _KEPT_ADDRESSES:
                        self._addresses.clear()
                    self._addresses[entry] = response.url
                yield response
        except Refused as error:
            if error.is_elsewhere:
                raise StorageError(
                    f"after the Hub's redirect, {error.cause}", file=entry.path
                ) from None
            raise hub_api.refusal(at.repository, error.status, error.headers, entry.path) from None
        except StorageError as error:
            error.file = entry.path
            raise

    def begin(self) -> NoReturn:
        raise read_only("hf://")


HUB = HubStore()
