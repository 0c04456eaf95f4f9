"""obstore's clients, set up from each store's usual settings."""

import os
import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from obstore.store import AzureStore, GCSStore, S3Store

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.urls import shown
from dscli.storage.bucket_errors import ENVIRONMENT, advice_on_keys, translated
from dscli.storage.retries import FIRST_PAUSE, LONGEST_PAUSE, Result, patience, retried

Purpose = Literal["any", "content", "pages", "parts"]
Environment = frozenset[tuple[str, str]]

_PAGE_SECONDS = 3
_AWS_KEY_SOURCES = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_")


def request(url: str, send: Callable[[Any, str], Result], purpose: Purpose = "any") -> Result:
    """Calls `send` with the client and the key, until it gets past any passing faults."""
    client, key = client_for(url, purpose)

    def attempt() -> Result:
        with translated(url):
            return send(client, key)

    return retried(url, attempt)


def client_for(url: str, purpose: Purpose = "any") -> tuple[Any, str]:
    """The client of a URL's bucket, and the key in it."""
    if shown(url) != url:
        cause = f"credentials belong in the environment, not in this URL; {advice_on_keys(url)}"
        raise UsageError(cause, file=shown(url))
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise UsageError(f"write it as {scheme}://BUCKET/KEY; a glob cannot span buckets", file=url)
    environment = frozenset(item for item in os.environ.items() if item[0].startswith(ENVIRONMENT))
    # Only obstore can repeat one part of an upload or one page of a listing. It waits in silence,
    # so all other waiting is ours.
    seconds = {"parts": patience(), "pages": min(patience(), _PAGE_SECONDS)}.get(purpose, 0)
    as_stored = purpose == "content" and scheme.lower() == "gs"
    with translated(url):
        return _client(scheme.lower(), bucket, environment, seconds, as_stored), key.rstrip("/")


@lru_cache(64)
def _client(
    scheme: str, bucket: str, environment: Environment, retry_seconds: float, as_stored: bool
) -> Any:
    settings = dict(environment)
    # A whole file is one response, so only silence may time out.
    options: Any = {"timeout": timedelta(days=7), "read_timeout": timedelta(minutes=2)}
    retries: Any = {
        "max_retries": 10_000 if retry_seconds else 0,
        "retry_timeout": timedelta(seconds=retry_seconds),
        "backoff": {
            "init_backoff": timedelta(seconds=FIRST_PAUSE),
            "max_backoff": timedelta(seconds=LONGEST_PAUSE),
        },
    }
    config: dict[str, Any] = {}
    if scheme == "s3":
        config = dict(_aws_config(environment))
        if bundle := config.pop("ca_bundle", None):
            options["root_certificate"] = _read_bundle(bundle)
    elif scheme == "gs" and _is_on(settings, "GOOGLE_SKIP_SIGNATURE"):
        config = {"bearer_token": "unused"}  # without one, obstore parses the credentials anyway
    if as_stored:  # GCS would unpack an object with Content-Encoding: gzip, and ignore ranges
        options["default_headers"] = {"Accept-Encoding": "gzip"}
    if any(
        re.search("ENDPOINT|BASE_URL", name) and "METADATA" not in name and value[:7] == "http://"
        for name, value in (*environment, ("ENDPOINT", config.get("endpoint", "")))
    ):
        options["allow_http"] = True
    store = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}[scheme]
    return store(bucket, client_options=options, retry_config=retries, **config)


def _is_on(settings: dict[str, str], name: str) -> bool:
    return settings.get(name, "").lower() in ("1", "true", "on", "yes", "y")


def _read_bundle(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise StorageError(f"the CA bundle cannot be read: {error.strerror}", file=path) from None


@lru_cache(8)
def _aws_config(environment: Environment) -> dict[str, Any]:
    """What the AWS tools would use, and obstore does not look for."""
    settings = dict(environment)
    is_anonymous = _is_on(settings, "AWS_SKIP_SIGNATURE")
    config = _aws_profile(settings, not is_anonymous and "AWS_ACCESS_KEY_ID" not in settings)
    if bundle := settings.get("AWS_CA_BUNDLE"):
        config["ca_bundle"] = bundle
    has_keys = "credential_provider" in config or any(
        name.startswith(_AWS_KEY_SOURCES) for name in settings
    )
    if _is_on(settings, "AWS_EC2_METADATA_DISABLED") and not (has_keys or is_anonymous):
        raise StorageError(f"found no credentials; {advice_on_keys('s3://')}")
    return config


def _aws_profile(settings: dict[str, str], needs_keys: bool) -> dict[str, Any]:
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
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError, ClientError, ConfigParseError
    from botocore.session import Session

    try:
        session = Session()
        chosen = {"ca_bundle": session.get_config_variable("ca_bundle")}
        if "AWS_REGION" not in settings:
            chosen["region"] = session.get_config_variable("region")
        has_endpoint = any(re.fullmatch("AWS_ENDPOINT(_URL(_S3)?)?", name) for name in settings)
        if not has_endpoint and not session.get_config_variable("ignore_configured_endpoint_urls"):
            profiles, profile = session.full_config, session.get_scoped_config()
            chosen["endpoint"] = ConfiguredEndpointProvider(profiles, profile, "s3").provide()
        credentials = session.get_credentials() if needs_keys else None
    except (BotoCoreError, ClientError) as error:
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

    chosen["credential_provider"] = provide if credentials else None
    return {name: value for name, value in chosen.items() if value}
