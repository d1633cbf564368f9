"""URLs that may hold credentials: a password, a token as the user name, or a signed query."""

import re
from typing import NamedTuple

_URL_IN_TEXT = re.compile(r"\b[A-Za-z][\w+.-]{0,31}://\S+?(?=[\"']?(?:\s|$)|\"[,}])")
_CHAIN_SEPARATOR = re.compile(r"::(?=[\w+.-]{1,32}://)")  # as in simplecache::s3://bucket
_HTTP = ("http://", "https://")
_HOST = r"(?:[\w.-]+|\[[^]@]*])(?::\d+)?"
_NO_USERINFO = re.compile(
    r"[^/?#@:]*(?:[/?#]|$)"
    r"|(?:[\w-]+\.[\w.-]+|localhost|\[[^]@]*])(?::\d+)?/"  # in me:12/34@host, "me" is a user
)
# In Azure's and Oracle's URLs, "@" follows the container's name.
_NO_PASSWORD = re.compile(rf"(?:abfss?|az|hdfs|oci|viewfs|wasbs?)://(?:[\w.-]+@)?{_HOST}(?:/|$)")
_HOST_BEFORE_QUERY = re.compile(rf"(?:^|@)(?={_HOST}/[^?#@]*[?#](?:[\w.-]+=|[^@]*$))")
_LAST_HOST = re.compile(rf".*@(?={_HOST}(?:[/?#]|$))|[^?#]*@", re.DOTALL)
_USERINFO_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "/?#[]"}


class UrlParts(NamedTuple):
    """Consecutive substrings of a URL. A local path has only a `location`.

    Attributes:
        prefix: The scheme and "://", after any fsspec chain.
        userinfo: The user name and password, with the final "@".
        location: The host, port and path.
        query: The query and fragment, with the leading "?" or "#".
    """

    prefix: str
    userinfo: str
    location: str
    query: str


def split_url(url: str) -> UrlParts:
    """Split `url`. Unlike `urlsplit`, this accepts a password with "/", "@", "?" or "#" in it.

    Text that is a valid host and path, or host, path and query, is never taken for a password.
    """
    *chain, last_url = _split_chain(url)
    scheme, separator, rest = last_url.partition("://")
    if not separator or scheme == "file" or "/" in scheme:
        return UrlParts("", "", url, "")
    start = 0
    if not (_NO_USERINFO.match(rest) or _NO_PASSWORD.match(last_url)):
        match = _HOST_BEFORE_QUERY.search(rest) or _LAST_HOST.match(rest)
        start = match.end() if match else 0
    location = re.split("[?#]", rest[start:], maxsplit=1)[0]
    prefix = "::".join([*chain, scheme + separator])
    return UrlParts(prefix, rest[:start], location, rest[start + len(location) :])


def _split_chain(url: str) -> list[str]:
    """An HTTP URL is always the last of a chain, so any "::" in it is part of a password."""
    links = _CHAIN_SEPARATOR.split(url)
    last = next((n for n, link in enumerate(links) if link.startswith(_HTTP)), len(links) - 1)
    return [*links[:last], "::".join(links[last:])]


def redact_credentials(url: str) -> str:
    """Return `url` without its userinfo, query and fragment. A local path is unchanged."""
    if "://" not in url:
        return url
    parts = map(split_url, _split_chain(url))
    return "::".join(part.prefix + part.location for part in parts)


def redact_text(text: str) -> str:
    """Apply `redact_credentials` to every URL in `text`."""
    return _URL_IN_TEXT.sub(lambda match: redact_credentials(match[0]), text)


def escape_userinfo(url: str) -> str:
    """Percent-encode the delimiters in the password of `url`, so that libraries can parse it."""
    parts = split_url(url)
    userinfo = parts.userinfo.translate(_USERINFO_ESCAPES).replace("::", ":%3A")
    return "".join(parts._replace(userinfo=userinfo))


def append_path(url: str, suffix: str) -> str:
    """Append `suffix` to the path of `url`, before any query."""
    parts = split_url(url)
    return "".join(parts._replace(location=parts.location.rstrip("/") + suffix))
