"""obstore's errors in our words. It gives a status and an error code only in its messages."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from obstore import exceptions

from dscli.runtime.errors import StorageError
from dscli.runtime.urls import hide_credentials, scheme_of
from dscli.storage.retries import PASSING_STATUSES, Dropped

ENVIRONMENT = ("AWS_", "GOOGLE_", "AZURE_")
_KEYS = {
    "s3": ("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", "AWS"),
    "gs": ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE"),
    "az": ("AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY", "AZURE"),
}
_REGION = "the bucket is in another region; set AWS_REGION to it"
_BY_CODE = {
    "InvalidObjectState": "the object is archived; restore it first (aws s3api restore-object)",
    "BlobArchived": "the blob is archived; rehydrate it first (az storage blob set-tier)",
    "AuthorizationHeaderMalformed": _REGION,
    "IllegalLocationConstraintException": _REGION,
    "PermanentRedirect": _REGION,
    "ExpiredToken": "the credentials have expired; renew them",
    "RequestTimeTooSkewed": "this machine's clock is wrong",
}
_PASSING_CODES = ("SlowDown", "InternalError", "RequestTimeout")
"""S3 also sends these with 200 or 400."""


class Missing(StorageError):
    pass


class Superseded(StorageError):
    """The object no longer has the version that was asked for."""


class Refused(StorageError):
    pass


class Forbidden(Refused):
    pass


class Unsized(StorageError):
    """The response has no length."""


class OddKey(StorageError):
    """A listing met a key that obstore cannot name."""


def advice_on_keys(url: str) -> str:
    names, prefix = _KEYS[scheme_of(url)]
    return f"check {names}; {prefix}_SKIP_SIGNATURE=true reads a public bucket"


@contextmanager
def translated(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        is_bucket = re.search("NoSuchBucket|ContainerNotFound", str(error))
        raise Missing("no such bucket" if is_bucket else "no such object", file=url) from None
    except exceptions.PreconditionError:
        raise Superseded("the object changed", file=url) from None
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise failure(error, url) from None


def failure(error: Exception, url: str) -> StorageError:
    """A server's error document may repeat keys and signatures, so only its code is kept."""
    text, _, details = str(error).partition("\n\nDebug source")
    code = match[1] if (match := re.search(r"<Code>(\w+)</Code>", text)) else ""
    status = re.search(r"status code: (\d{3}(?: [A-Z][A-Za-z]*)*)", text)
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return StorageError("no such bucket", file=url)
    if re.search(r"api/token|computeMetadata|identity/oauth2", text):
        return Dropped(f"found no credentials; {advice_on_keys(url)}", file=url)
    if status or code:
        return _answer(status[1] if status else "200 OK", code, url)
    if "redirect without LOCATION" in text:
        return StorageError(_REGION, file=url)
    if "InvalidCertificate" in details:
        name = "AWS_CA_BUNDLE" if scheme_of(url) == "s3" else "SSL_CERT_FILE"
        cause = f"the store's certificate is not trusted; {name} names other authorities"
        return StorageError(cause, file=url)
    if "HTTP error" in text and "BadScheme" not in details:
        reason = re.search(r'\bmessage: "([\w ]+)"|(TimedOut)', details)
        why = f": {reason[1] or 'timed out'}" if reason else ""
        return Dropped(f"the connection failed{why}", file=url)
    if key := re.search(r'object with invalid path: .*?"(.*)"', text):
        cause = f"obstore cannot list or read the key '{key[1]}', which has an empty or odd part"
        advice = "rename it, or name the other files one by one or as a range such as {0..9}"
        return OddKey(f"{cause}; {advice}", file=url)
    if "Header missing from response" in text:
        cause = "obstore cannot read an object that comes with no length or ETag"
        advice = "if it has a Content-Encoding, read its https:// URL or a local copy"
        return Unsized(f"{cause}; {advice}", file=url)
    if kind := re.search(r"unknown variant `(\w+)`, expected `service_account`", text):
        advice = "set GOOGLE_BEARER_TOKEN=$(gcloud auth application-default print-access-token)"
        return StorageError(f"obstore cannot use {kind[1]} credentials; {advice}", file=url)
    return StorageError(_without_secrets(re.split(r"[\n<]", text, maxsplit=1)[0]), file=url)


def _answer(status: str, code: str, url: str) -> StorageError:
    number = int(status[:3])
    cause = f"the store answered {status}" + (f" ({code})" if code else "")
    if number in PASSING_STATUSES or code in _PASSING_CODES:
        dropped = Dropped(cause, file=url)
        dropped.status = number
        return dropped
    if code in _BY_CODE:
        return StorageError(f"{cause}; {_BY_CODE[code]}", file=url)
    if number in (401, 403):
        return Forbidden(f"{cause}; {advice_on_keys(url)}", file=url)
    return Refused(cause, file=url)


def _without_secrets(text: str) -> str:
    text = hide_credentials(text)
    for name, value in os.environ.items():
        is_secret = name.startswith(ENVIRONMENT) and re.search("KEY|SECRET|TOKEN|SAS", name)
        if is_secret and len(value) > 3:
            text = text.replace(value, f"${name}")
    return text
