"""URLs, and how they are shown without the credentials that they may hold."""

import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+"
_IN_TEXT = _SCHEME + r"://\S*[^\s'\":;,.)]"
_SIGNATURE = r"(?is)\?(?=(.*&)?(sig|signature|x-amz-[\w-]+|x-goog-[\w-]+)=).*"


def is_url(path: str) -> bool:
    return "://" in path and re.match(_SCHEME + "://", path) is not None


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def shown(path: str) -> str:
    """A path without any user, password or signed query."""
    if not is_url(path):
        return path
    scheme, _, rest = path.partition("://")
    if scheme.lower() in ("http", "https"):
        rest = re.sub(r"^[^/?#]*@", "", rest, count=1)
        # A password may hold a raw / ? or #, which then follows a colon that starts no port.
        rest = re.sub(r"^[^/:\[]*:(?!\d*([/?#]|$)).*@", "", rest, count=1)
        rest = re.split(r"[?#]", rest, maxsplit=1)[0]
    else:
        rest = re.sub(r"^[^/:]*:(?!\d+(/|$)).*?@", "", rest, count=1)
        rest = re.sub(r"^([^/]*?)[\x01?]id=.*[\x02&]host=[^/]*", r"\1", rest)  # oss://
        rest = re.sub(_SIGNATURE, "", rest)
    return f"{scheme}://{rest}"


def hide_credentials(text: str) -> str:
    """A message with every URL in it made fit to show."""
    return re.sub(_IN_TEXT, lambda match: shown(match[0]), text) if "://" in text else text
