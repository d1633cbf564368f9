"""Service URLs that may contain secrets, in their credentials or in their query."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

import httpx

from phasecast.schemas.errors import PhasecastError

# Unlike RFC 3986, this accepts a password with an unescaped "/", "?", "#" or "@": the credentials
# are the shortest prefix that leaves a valid host and path.
_URL = re.compile(
    r"""
    (?:(?P<scheme>https?)://)?
    (?:(?P<user>[^:/]*)(?::(?!//)(?P<password>.*?))?@)??
    (?P<host>(?:[\w.-]+|\[[\da-f:.]+])(?::\d{1,5})?)
    (?P<path>/[^?\#@]*)?
    (?:\?(?P<query>[^=@\#]*(?:=[^\#]*)?))?
    (?:\#[^@]*)?
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class ServiceUrl:
    """A base URL.

    Attributes:
        name: What to call it in errors and logs. It contains no secret.
        url: The whole URL, which must never be printed.
    """

    name: str
    url: httpx.URL = field(repr=False)

    def join_endpoint(self, endpoint: str, params: dict[str, str]) -> httpx.URL:
        """Append an `endpoint`, which may have a query, and `params` to the URL's own parts."""
        path, _, endpoint_query = endpoint.partition("?")
        parts = (self.url.query, endpoint_query.encode(), urlencode(params, safe=",:").encode())
        query = b"&".join(filter(None, parts))
        base_path = self.url.raw_path.partition(b"?")[0].rstrip(b"/")
        return self.url.copy_with(raw_path=base_path + path.encode() + (query and b"?" + query))

    def filter_query(self, name: str) -> ServiceUrl:
        """Get a copy without any query parameter other than `name`."""
        params = {name: self.url.params[name]} if name in self.url.params else {}
        return ServiceUrl(self.name, self.url.copy_with(params=params))


def parse_service_url(text: str, option: str) -> ServiceUrl:
    """Parse the URL in `text`. Errors call it `option`, and quote no part of it."""
    error = PhasecastError(
        f"{option} is not a valid URL", "use the form http[s]://[USER:PASSWORD@]HOST:PORT[?QUERY]"
    )
    if not (match := _URL.fullmatch(text.strip())):
        raise error
    origin, query = f"{match['scheme'] or 'http'}://{match['host']}", match["query"] or ""
    try:
        url = httpx.URL(origin + (match["path"] or "") + (query and f"?{query}"))
        if match["user"] is not None:
            user, password = unquote(match["user"]), unquote(match["password"] or "")
            url = url.copy_with(username=quote(user, safe=""), password=quote(password, safe=""))
    except httpx.InvalidURL, UnicodeError:
        raise error from None
    # With "@" in the query, what was parsed as the host could be part of a password.
    return ServiceUrl(option if "@" in query else origin, url)
