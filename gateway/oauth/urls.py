"""The URLs by which a client knows the gateway."""

import re
from urllib.parse import unquote, urlsplit

from remit.pdp.checks.protection import Installation

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_ENDPOINT = re.compile(r"/mcp(?:/([\w-]{1,40}))?/?", re.ASCII)
_HOST = re.compile(rb"[\w.:\[\]-]+")


def origin_of(installation: Installation, host: bytes) -> str:
    """`host` has been checked to be ours. Locally that may be `localhost`, or a tunnel's port."""
    if installation.networked or not _HOST.fullmatch(host):
        return installation.gateway_url
    return f"http://{host.decode().lower()}"


def upstream_at(path: str) -> str | None:
    """The upstream that an MCP endpoint serves: empty for all, None for any other path."""
    endpoint = _ENDPOINT.fullmatch(path)
    return (endpoint[1] or "") if endpoint else None


def endpoint_path(upstream: str | None) -> str:
    return f"/mcp/{upstream}" if upstream else "/mcp"


def path_under(origin: str, url: str) -> str | None:
    """The URL's path, or None if it is not at this origin."""
    try:
        ours = "@" not in urlsplit(url).netloc and place_of(url) == place_of(origin)
    except ValueError:
        return None
    return unquote(urlsplit(url).path) if ours else None


def same_url(one: str, other: str) -> bool:
    """Whatever their queries, and however their hosts and ports are spelt."""
    path = path_under(other, one)
    return path is not None and path == path_under(other, other)


def place_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
