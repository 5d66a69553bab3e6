"""Which proxy an environment names."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def proxy_in(env: Mapping[str, str], address: str) -> str | None:
    """The proxy that an environment names for an address."""
    url = urlsplit(address)
    variables = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    proxy = next((env[name] for name in variables if env.get(name)), None)
    exempt = ["localhost", "127.0.0.0/8", "::1", *(env.get("no_proxy") or env.get("NO_PROXY") or "").split(",")]
    if proxy is None or any(_covers(entry.strip().lower(), url.hostname or "", url.port) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int | None) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{host}:{port}".endswith(suffix)
