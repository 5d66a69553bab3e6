"""Which certificate authorities an environment trusts."""

import ssl
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple


class Authorities(NamedTuple):
    """With neither, the system's."""

    file: str | None
    folder: str | None


def authorities_in(env: Mapping[str, str]) -> Authorities:
    return Authorities(env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None)


@lru_cache(maxsize=8)
def tls_context(authorities: Authorities) -> ssl.SSLContext:
    """Slow the first time. Raises ValueError with the reason."""
    try:
        context = ssl.create_default_context(cafile=authorities.file, capath=authorities.folder)
    except OSError as error:
        raise ValueError(f"SSL_CERT_FILE ({authorities.file}) cannot be used: {error}") from None
    if any(authorities) or (sys.platform != "darwin" and context.get_ca_certs()):
        return context
    import truststore  # it knows where a system keeps what OpenSSL does not find, but looks again for each connection

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
