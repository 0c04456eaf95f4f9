"""What the Hugging Face Hub tells of a repository, and what its refusals mean to a user."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

from huggingface_hub import HfApi, constants, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers

from dscli.runtime.errors import MALFORMED, StorageError, UsageError
from dscli.runtime.urls import shown
from dscli.storage.retries import PASSING_STATUSES, Dropped, retried

Result = TypeVar("Result")
_TIMEOUT_SECONDS = 60
_LOG_IN = "set HF_TOKEN, or run: hf auth login"


class Repository(NamedTuple):
    endpoint: str
    kind: str
    """dataset, model or space."""
    id: str

    @classmethod
    def named(cls, kind: str, id: str) -> "Repository":
        """The library reads HF_ENDPOINT only when it is imported."""
        return cls((os.environ.get("HF_ENDPOINT") or constants.ENDPOINT).rstrip("/"), kind, id)

    def file_url(self, commit: str, path: str) -> str:
        where = {"repo_type": self.kind, "revision": commit, "endpoint": self.endpoint}
        return str(hf_hub_url(self.id, path, **where))


class Item(NamedTuple):
    """A file, or without a size a folder."""

    size: int | None = None
    digest: str | None = None


def authorization() -> str | None:
    header: str | None = build_hf_headers().get("authorization")
    return header


def commit_of(repository: Repository, revision: str, url: str) -> str | None:
    """None if it has no such revision. `url` is for messages."""

    def ask(api: HfApi) -> str:
        where = {"repo_type": repository.kind, "revision": revision}
        commit: str = api.repo_info(
            repository.id, **where, expand=["sha"], timeout=_TIMEOUT_SECONDS
        ).sha
        if not commit.isalnum():
            raise ValueError(commit)
        return commit

    return _answer(ask, repository, url, lambda status, code: code == "RevisionNotFound")


@lru_cache(maxsize=1024)
def listing(
    repository: Repository, commit: str, folder: str, recursive: bool, url: str
) -> dict[str, Item]:
    """By their paths in the repository. What a commit holds never changes."""

    def ask(api: HfApi) -> dict[str, Item]:
        where = {"repo_type": repository.kind, "revision": commit}
        return {
            each.path: Item(each.size, each.lfs.sha256 if each.lfs else each.blob_id)
            if isinstance(each, RepoFile)
            else Item()
            for each in api.list_repo_tree(repository.id, folder, recursive=recursive, **where)
        }

    def is_absent(status: int, code: str | None) -> bool:
        return status == 404 and code in (None, "EntryNotFound")

    return _answer(ask, repository, url, is_absent) or {}


def _answer(
    ask: Callable[[HfApi], Result],
    repository: Repository,
    url: str,
    is_absent: Callable[[int, str | None], bool],
) -> Result | None:
    """The library's messages are not passed on, since they may quote a request's headers."""
    server = shown(repository.endpoint)

    def attempt() -> Result | None:
        try:
            return ask(HfApi(repository.endpoint))
        except HfHubHTTPError as error:
            status, headers = error.response.status_code, error.response.headers
            if is_absent(status, headers.get("X-Error-Code")):
                return None
            raise refusal(repository, status, headers, url) from None
        except HFValidationError:
            raise UsageError(f"'{repository.id}' is no name of a repository", file=url) from None
        except OfflineModeIsEnabled:
            raise StorageError("HF_HUB_OFFLINE forbids reading from the Hub", file=url) from None
        except MALFORMED:
            raise StorageError(f"{server} does not answer as the Hub does", file=url) from None
        except Exception as error:  # each version of the library has another HTTP client
            raise Dropped(f"the connection to {server} failed: {_reason(error)}") from None

    return retried(url, attempt)


def _reason(error: BaseException) -> str:
    while not getattr(error, "strerror", None) and (inner := error.__cause__ or error.__context__):
        error = inner
    return getattr(error, "strerror", None) or type(error).__name__


def refusal(
    repository: Repository, status: int, headers: Mapping[str, str], url: str
) -> StorageError:
    kind, code, has_token = repository.kind, headers.get("X-Error-Code"), bool(authorization())
    answer = f"the Hub answered {status}"
    if status in PASSING_STATUSES:
        error = Dropped(answer, file=url)
        error.status = status
        return error
    if code == "GatedRepo":
        page = repository.file_url("main", "").partition("/resolve/main/")[0]
        cure = "with the account of your token" if has_token else f"and then {_LOG_IN}"
        cause = f"the {kind} is gated; ask for access at {page}, {cure}"
    elif status == 401 and has_token and code != "RepoNotFound":
        cause = f"the Hub refused your token (401); {_LOG_IN}"
    elif status in (401, 404) and code in (None, "RepoNotFound"):
        private = "and your token may not read it" if has_token else f"(then {_LOG_IN})"
        cause = f"there is no {kind} {repository.id} on the Hub, or it is private {private}"
        cause += f"; a dataset is hf://datasets/{repository.id}" * (kind == "model")
    else:
        cause = answer + ", so your token may lack the right to read it" * (
            status == 403 and has_token
        )
    return StorageError(cause, file=url)
