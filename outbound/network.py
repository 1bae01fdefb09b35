"""The proxy and the certificate authorities of every request that Remit sends."""

import ssl
import sys
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from remit.errors import Refused
from remit.home import setting

if TYPE_CHECKING:
    import httpx

PROXY, NO_PROXY = "REMIT_OUTBOUND_PROXY", "REMIT_NO_PROXY"
SCHEMES = {"http": "http", "https": "https", "socks5": "socks5h", "socks5h": "socks5h"}
LOOPBACK = ("localhost", "127.0.0.0/8", "::1")
EVERYWHERE = ("*", "0.0.0.0/0", "::/0")


def proxy() -> str | None:
    """HTTPS_PROXY and its like are ignored: one that is set by accident would get credentials."""
    if not (typed := setting(PROXY)):
        return None
    with suppress(ValueError, KeyError):
        parts = urlsplit(typed if "://" in typed else f"http://{typed}")
        if parts.hostname and parts.port != 0 and not (parts.path.strip("/") or parts.query):
            return f"{SCHEMES[parts.scheme]}://{parts.netloc}"
    raise Refused(
        f"{PROXY} must be an http, https or socks5 URL, such as http://proxy.example:3128. "
        "Special characters in a password must be percent-encoded."
    )


def unproxied() -> list[str]:
    """Networks, and domains with all below them."""
    found = list(LOOPBACK)
    for entry in (setting(NO_PROXY) or "").lower().replace(",", " ").split():
        try:
            found.append(str(ip_network(entry.strip("[]"), strict=False)))
        except ValueError:
            name = entry.removeprefix("*").strip(".")
            if set(name) & set(":/*"):
                what = "domains, addresses and networks, without schemes or ports"
                raise Refused(f"{NO_PROXY} lists {what}. {entry!r} is none.") from None
            found += [name] if name else EVERYWHERE
    return found


def proxy_for(url: str) -> str | None:
    if not (stated := proxy()):
        return None
    host = urlsplit(url).hostname or ""
    for entry in unproxied():
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry):
                return None
        if entry == "*" or f".{host}".endswith(f".{entry}"):
            return None
    return stated


def tls() -> ssl.SSLContext:
    """Slow the first time. SSL_CERT_FILE and SSL_CERT_DIR replace the system's authorities."""
    return _tls(setting("SSL_CERT_FILE"), setting("SSL_CERT_DIR"))


@cache
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    if sys.platform == "darwin" and not (file or folder):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise Refused(f"SSL_CERT_FILE, {file}, gives no certificates: {error}") from None


def check() -> None:
    """Raises Refused if a setting is faulty."""
    proxy()
    unproxied()
    if setting("SSL_CERT_FILE"):
        tls()


def options_for(url: str, **more: Any) -> dict[str, Any]:
    """For an httpx client that is used for this URL's origin alone. It has no time limit."""
    import httpx

    through = proxy_for(url)
    secure = tls() if (through or "").startswith("https:") else None
    return {
        "proxy": through and httpx.Proxy(through, ssl_context=secure),
        # Plain HTTP needs no authorities, so it gets a context that trusts none.
        "verify": tls()
        if url.lower().startswith("https:")
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        "trust_env": False,
        "timeout": None,
        **more,
    }


async def client_for(url: str, **more: Any) -> "httpx.AsyncClient":
    """In a thread, since importing httpx and loading the authorities would hold up calls."""
    import asyncio

    def make() -> "httpx.AsyncClient":
        import httpx

        return httpx.AsyncClient(**options_for(url, **more))

    return await asyncio.to_thread(make)
