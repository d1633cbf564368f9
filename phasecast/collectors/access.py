"""The credentials and TLS options that every HTTP client of a cluster shares."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from phasecast.kafka.tls import create_ssl_context
from phasecast.schemas.errors import PhasecastError


@dataclass(frozen=True)
class Access:
    """How to authenticate to a web service, and how to verify it.

    Attributes:
        user: The `user.name` parameter of Hadoop's simple authentication.
        kerberos: Whether to use SPNEGO with the current Kerberos ticket.
        ca_file: The certificates to trust, in PEM. The default is the system's.
    """

    user: str | None = None
    kerberos: bool = False
    ca_file: Path | None = None

    @property
    def user_params(self) -> dict[str, str]:
        """The query parameters that name `user`."""
        return {"user.name": self.user} if self.user else {}

    def build_client_options(self) -> dict[str, Any]:
        """Build the arguments of an httpx client that sends credentials to no other address."""
        return {
            "headers": {"Accept": "application/json"},
            "verify": create_ssl_context(self.ca_file),
            "auth": _create_kerberos_auth() if self.kerberos else None,
            "follow_redirects": False,
            "trust_env": False,  # credentials must not pass through HTTP_PROXY
        }


def describe_http_error(error: Exception) -> str:
    """Describe `error`, raised by a request or by decoding its response, without any secret."""
    # A protocol error quotes the bytes received, which can echo the request's URL.
    return "HTTP protocol error" if isinstance(error, httpx.ProtocolError) else str(error)


def _create_kerberos_auth() -> httpx.Auth:
    try:
        from httpx_gssapi import HTTPSPNEGOAuth
    except ImportError as error:
        raise PhasecastError(
            "--kerberos requires httpx-gssapi", "pip install 'phasecast[kerberos]'"
        ) from error
    logging.getLogger("httpx_gssapi").setLevel(logging.CRITICAL)  # it logs a traceback per 401
    auth: httpx.Auth = HTTPSPNEGOAuth()
    return auth
