"""TLS for the clients that use Python's `ssl` module, with the same rules as librdkafka's."""

import ssl
from pathlib import Path

from phasecast.schemas.errors import PhasecastError


def create_ssl_context(
    ca_file: Path | str | None, cert_file: str | None = None, key_file: str | None = None
) -> ssl.SSLContext:
    """Create a client context that verifies the server's certificate chain and host name.

    Args:
        ca_file: The certificates to trust, in PEM. None is the system's.
        cert_file: The client certificate, in PEM, if the server requires one.
        key_file: Its private key, unless `cert_file` contains it.
    """
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise PhasecastError(f"cannot load the CA file {ca_file}: {error}") from error
    # Strict mode rejects a CA with no keyUsage extension, which `openssl req -x509` omits.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file)
        except OSError as error:
            message = f"cannot load the certificate {cert_file} with the key {key_file}: {error}"
            raise PhasecastError(message) from error
    return context
