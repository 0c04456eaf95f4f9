"""obstore's clients, set up from each store's usual credentials, and their errors in our words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.urls import hide_credentials, shown
from dscli.storage.remote import RETRIES

_ENVIRONMENT = ("AWS_", "GOOGLE_", "AZURE_")
_ADVICE = {
    "s3": "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "check GOOGLE_APPLICATION_CREDENTIALS",
    "az": "check AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
}


def client_for(url: str) -> tuple[Any, str]:
    """The client of a URL's bucket, and the key in it."""
    if shown(url) != url:
        cause = (
            f"credentials belong in the environment, not in this URL; {_ADVICE[url[:2].lower()]}"
        )
        raise UsageError(cause, file=shown(url))
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise UsageError(f"write it as {scheme}://BUCKET/KEY; a glob cannot span buckets", file=url)
    environment = frozenset(item for item in os.environ.items() if item[0].startswith(_ENVIRONMENT))
    with translated(url):
        return _client(scheme.lower(), bucket, environment), key.rstrip("/")


@lru_cache(64)
def _client(scheme: str, bucket: str, environment: frozenset[tuple[str, str]]) -> Any:
    settings = dict(environment)
    # A whole file is one response, so only silence may time out.
    options: Any = {"timeout": timedelta(days=7), "read_timeout": timedelta(minutes=2)}
    retries: Any = {"max_retries": RETRIES, "backoff": {"init_backoff": timedelta(seconds=0.1)}}
    if any(
        "ENDPOINT" in name and "METADATA" not in name and value.startswith("http://")
        for name, value in settings.items()
    ):
        options["allow_http"] = True
    if scheme == "s3":
        return S3Store(
            bucket, client_options=options, retry_config=retries, **_aws_profile(settings)
        )
    store = GCSStore if scheme == "gs" else AzureStore
    return store(bucket, client_options=options, retry_config=retries)


def _aws_profile(settings: dict[str, str]) -> dict[str, Any]:
    """obstore reads no files in ~/.aws, so botocore does, if there are any."""
    files = (
        settings.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        settings.get("AWS_CONFIG_FILE", "~/.aws/config"),
    )
    if "AWS_PROFILE" not in settings and not any(
        os.path.exists(os.path.expanduser(file)) for file in files
    ):
        return {}
    require_extra("remote", "an AWS profile", "botocore")
    from botocore.exceptions import BotoCoreError, ConfigParseError
    from botocore.session import Session

    chosen: dict[str, Any] = {}
    is_anonymous = settings.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true")
    try:
        session = Session()
        if "AWS_REGION" not in settings and (region := session.get_config_variable("region")):
            chosen["region"] = region
        credentials = (
            None if is_anonymous or "AWS_ACCESS_KEY_ID" in settings else session.get_credentials()
        )
    except BotoCoreError as error:
        cause = (
            "a file in ~/.aws cannot be parsed" if isinstance(error, ConfigParseError) else error
        )
        raise StorageError(f"the AWS profile cannot be used: {cause}") from None

    def provide() -> dict[str, Any]:
        assert credentials
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(timezone.utc) + timedelta(minutes=10),
        }

    return {**chosen, "credential_provider": provide} if credentials else chosen


class Missing(StorageError):
    pass


class Superseded(StorageError):
    """The object no longer has the version that was asked for."""


@contextmanager
def translated(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Missing(
            "no such bucket" if "NoSuchBucket" in str(error) else "no such object", file=url
        ) from None
    except exceptions.PreconditionError:
        raise Superseded("the object changed", file=url) from None
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise StorageError(_cause(error, url), file=url) from None


def _cause(error: Exception, url: str) -> str:
    """A server's error document may repeat keys and signatures, so only its code is kept."""
    text = str(error).partition("\n\nDebug source")[0]
    code = re.search(r"<Code>(\w+)</Code>", text)
    status = re.search(r"status code: (\d{3}(?: [A-Z][A-Za-z]*)*)", text)
    if code and code[1] == "NoSuchBucket":
        return "no such bucket"
    if status:
        cause = f"the store answered {status[1]}" + (f" ({code[1]})" if code else "")
        return f"{cause}; {_ADVICE[url[:2].lower()]}" if status[1][:3] in ("401", "403") else cause
    cause = hide_credentials(re.split(r"[\n<]", text, maxsplit=1)[0])
    for name, value in os.environ.items():
        if (
            name.startswith(_ENVIRONMENT)
            and re.search("KEY|SECRET|TOKEN|SAS", name)
            and len(value) > 3
        ):
            cause = cause.replace(value, f"${name}")
    if re.search(r"api/token|computeMetadata|identity/oauth2", cause):
        return f"found no credentials; {_ADVICE[url[:2].lower()]}"
    return cause
