"""What a request's HTTP headers must satisfy: its origin, and agreement with its body."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from remit.gateway.oauth.urls import place_of
from remit.gateway.upstreams.listing import Tool
from remit.pdp.checks.protection import Installation
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Json, RpcError
from remit.wire.parsing import malformed

HeaderMap = dict[bytes, bytes]
LOOPBACK = ("127.0.0.1", "localhost", "::1")
PARAM_PREFIX = b"mcp-param-"
_SINGLE = (b"host", b"origin", b"authorization", b"dpop", b"content-type")
_LEVELS = (None, *jsonrpc.LOG_LEVELS)
_LEGACY = frozenset(version.encode() for version in jsonrpc.LEGACY)


class Addresses:
    """The names by which the gateway may be reached. A web page's rebound name is not one."""

    def __init__(self, installation: Installation) -> None:
        self._url = installation.gateway_url
        self._own = place_of(self._url)
        self._local = not installation.networked
        self._usual_host = urlsplit(self._url).netloc.encode()

    def check(self, headers: HeaderMap) -> None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if host != self._usual_host and not self._is_ours(
            f"{self._own[0]}://{host.decode('latin-1')}"
        ):
            message = f"The Host header does not name this gateway, which is at {self._url}."
            raise RpcError(jsonrpc.INVALID_REQUEST, message, status=403)
        if origin is not None and not self._is_ours(origin.decode("latin-1")):
            message = "The Origin header names a site that may not use this gateway."
            raise RpcError(jsonrpc.INVALID_REQUEST, message, status=403)

    def _is_ours(self, url: str) -> bool:
        """On one machine any port will do, since tunnels and containers change it."""
        try:
            origin = place_of(url)
        except ValueError:
            return False
        return "@" not in url and (origin == self._own or (self._local and origin[1] in LOOPBACK))


def header_map(lines: Sequence[tuple[bytes, bytes]]) -> HeaderMap:
    headers = dict(lines)
    if len(headers) < len(lines):
        seen = set()
        for name, _ in lines:
            if name in seen and (name in _SINGLE or name.startswith(b"mcp-")):
                raise _mismatch(f"The {name.decode('latin-1')} header appears more than once.")
            seen.add(name)
    return headers


def is_modern(headers: HeaderMap, message: Json) -> bool:
    meta = message.get("params", {}).get("_meta")
    if meta and jsonrpc.VERSION_KEY in meta:
        return True
    version = headers.get(b"mcp-protocol-version")
    if version is None or version in _LEGACY or message.get("method") == "initialize":
        return False
    if version.strip() != jsonrpc.MODERN.encode():
        raise _unsupported(version.decode("latin-1"))
    return True


def check_envelope(headers: HeaderMap, method: str, params: Json) -> None:
    """A modern request says in headers what it says in its body, for those who read only one."""
    meta = params.get("_meta") or {}
    version = meta.get(jsonrpc.VERSION_KEY)
    if not isinstance(version, str) or not isinstance(meta.get(jsonrpc.CAPABILITIES_KEY), dict):
        message = f"params._meta must have {jsonrpc.VERSION_KEY} and {jsonrpc.CAPABILITIES_KEY}."
        raise malformed(message, jsonrpc.INVALID_PARAMS)
    if headers.get(b"mcp-protocol-version", b"").strip() != version.encode():
        raise _mismatch("The MCP-Protocol-Version header is missing or differs from the body.")
    if headers.get(b"mcp-method", b"").strip() != method.encode():
        raise _mismatch("The Mcp-Method header is missing or differs from the body.")
    name = params.get(jsonrpc.NAMED_BY[method]) if method in jsonrpc.NAMED_BY else None
    if isinstance(name, str) and _decoded(headers.get(b"mcp-name")) != name.encode():
        raise _mismatch("The Mcp-Name header is missing or differs from the body.")
    if version != jsonrpc.MODERN:
        raise _unsupported(version)
    if meta.get(jsonrpc.LOG_LEVEL_KEY) not in _LEVELS:
        raise malformed(f"{jsonrpc.LOG_LEVEL_KEY} is not a log level.", jsonrpc.INVALID_PARAMS)


def param_headers(headers: HeaderMap, tool: Tool, arguments: Json, modern: bool) -> dict[str, str]:
    """The Mcp-Param-* headers to send upstream. Those the schema names come from the arguments."""
    given = {}
    if modern and PARAM_PREFIX in b"".join(headers):
        given = {
            name.decode("latin-1"): value.decode("latin-1").strip()
            for name, value in headers.items()
            if name.startswith(PARAM_PREFIX)
        }
    if given and not all(value.isascii() and value.isprintable() for value in given.values()):
        raise _mismatch("An Mcp-Param header has characters that must be base64-encoded.")
    if not tool.mirrors_arguments:
        return given
    # Loaded when the tool was listed.
    from mcp.shared import inbound

    schema = tool.definition["inputSchema"]
    if modern and (rejection := inbound.validate_mcp_param_headers(schema, arguments, given)):
        raise _mismatch(f"{rejection.message}.")
    built = inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments)
    return given | {name.lower(): value for name, value in built.items()}


def _decoded(value: bytes | None) -> bytes | None:
    if value is None:
        return None
    value = value.strip()
    if not (value.startswith(b"=?base64?") and value.endswith(b"?=")):
        return value
    with suppress(ValueError):
        return base64.b64decode(value[9:-2], validate=True)
    return None


def _mismatch(message: str) -> RpcError:
    return malformed(message, jsonrpc.HEADER_MISMATCH)


def _unsupported(version: str) -> RpcError:
    data = {"supported": [jsonrpc.MODERN], "requested": version[:40]}
    message = f"Unsupported protocol version. Use {jsonrpc.MODERN}, or begin with initialize."
    return RpcError(jsonrpc.UNSUPPORTED_VERSION, message, data, status=400)
