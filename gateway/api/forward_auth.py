"""Forward-auth: a proxy asks whether one HTTP request may pass, by its method and URL.

Proxies hand on their client's headers beside their own. So the address that the proxy was set up
with picks the headers that are believed, and those of the other proxies are never looked at.
"""

import re
from urllib.parse import quote, unquote

from starlette.types import Scope

from remit.errors import Refused
from remit.gateway.api.decisions import answer_for, unregistered
from remit.gateway.api.request import Json
from remit.gateway.decision import Attempt, runs_at_caller
from remit.gateway.enforce import enforce
from remit.gateway.mcp.headers import HeaderMap, header_map
from remit.gateway.mcp.reply import HeaderLines
from remit.gateway.state import Gateway
from remit.pdp.verdict import Reason

PREFIX = "/v1/forward-auth/"
MAX_URL = 16_384
# In bytes. Escaped, it still fits the 4 KiB that nginx keeps for headers.
MAX_REASON = 1000
BODILESS = ("GET", "HEAD", "OPTIONS")
METHOD_OVERRIDES = (b"x-http-method-override", b"x-http-method", b"x-method-override")
# Proxies keep `Upgrade` to themselves, but hand on the rest of a handshake.
UPGRADES = (b"upgrade", b"sec-websocket-key", b"sec-websocket-version")

_PRINTABLE = "".join(map(chr, range(32, 127))).replace("%", "")
_ADDRESS = re.compile(rf"{PREFIX}(nginx|traefik|envoy)/([\w-]{{1,40}})(.*)", re.ASCII | re.DOTALL)
_METHOD = re.compile(r"[A-Z][A-Z-]{0,19}")
_ORIGIN = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:.]+\])(?::\d{1,5})?", re.ASCII | re.IGNORECASE)
_TARGET = re.compile(r"/[!\"$-~]*")
# Servers disagree on where these lead: dot segments, empty ones, parameters, hidden separators.
_UNCLEAR_PATH = re.compile(r"/\.\.?(?:/|$)|//|[;\\\x00-\x1f]|%[\da-fA-F]{2}")
# PHP reads a dot in a parameter's name as an underscore, and drops spaces before it.
_OVERRIDE = re.compile(r"(?:^|[&;])[ +]*[_.]method=", re.IGNORECASE)


async def judge_request(gateway: Gateway, scope: Scope) -> tuple[int, Json, HeaderLines]:
    """200 lets the request pass. It never waits: a held request gets 403 and the link."""
    query = scope["query_string"]
    raw = (scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")
    if not (address := _ADDRESS.fullmatch(raw)):
        raise Refused(f"The address is {PREFIX}PROXY/UPSTREAM, with nginx, traefik or envoy.")
    proxy, name, rest = address.groups()
    try:
        method, origin, target = _original(proxy, scope, rest)
    except Refused as error:
        return 403, {"error": str(error)}, ()
    headers = header_map(scope["headers"])
    caller = await gateway.authenticate(
        headers, method, origin + target.partition("?")[0], scope.get("client")
    )

    if name not in gateway.rulebook.config.upstreams:
        await gateway.catch_up()
    upstream = gateway.rulebook.config.upstreams.get(name)
    withheld = _unclear(target, headers)
    if not upstream:
        withheld = unregistered(name, "http")
    elif not runs_at_caller(upstream):
        message = f"{name} is an MCP server. Forward-auth needs an upstream with the http profile."
        withheld = Reason("catalog", "unknown_upstream", message, f"upstreams/{name}")
    arguments = {"url": origin + target}
    if method not in BODILESS:
        arguments["body"] = "(not shown to Remit)"
    attempt = Attempt(name, method, arguments, withheld)
    decision = await enforce(gateway, caller, attempt, wait=0)
    answer = await answer_for(gateway, attempt, decision)
    extra = [(b"remit-decision", decision.outcome.encode()), (b"cache-control", b"no-store")]
    if decision.outcome != "allow":
        # Escaped as gRPC wants its messages, for a proxy that passes on no body.
        reason = quote(
            decision.message.encode(errors="replace")[:MAX_REASON].decode(errors="ignore"),
            _PRINTABLE,
        )
        extra.append((b"remit-reason", reason.strip().encode()))
    if decision.outcome == "pending":
        extra.append((b"remit-approval-url", decision.approval_url.encode()))
    return 200 if decision.outcome == "allow" else 403, answer, extra


def _original(proxy: str, scope: Scope, rest: str) -> tuple[str, str, str]:
    """The method, the origin, and the path with its query."""

    def one(name: str) -> str:
        values = [value for key, value in scope["headers"] if key == name.lower().encode()]
        if len(values) != 1:
            raise Refused(f"The proxy must send exactly one {name} header.")
        return str(values[0].decode("latin-1"))

    if proxy == "nginx":
        method, origin, target = map(
            one, ("X-Original-Method", "X-Original-Origin", "X-Original-URI")
        )
    elif proxy == "traefik":
        method, target = one("X-Forwarded-Method"), one("X-Forwarded-Uri")
        origin = f"{one('X-Forwarded-Proto')}://{one('X-Forwarded-Host')}"
    else:
        method, target = scope["method"], rest
        origin = f"{one('X-Forwarded-Proto')}://{one('Host')}"
    if not (_METHOD.fullmatch(method) and _ORIGIN.fullmatch(origin) and _TARGET.fullmatch(target)):
        raise Refused("The request's method, host or path is malformed.")
    if len(origin + target) > MAX_URL:
        raise Refused(f"The URL is over {MAX_URL:,} characters long.")
    return method, origin, target


def _unclear(target: str, headers: HeaderMap) -> Reason | None:
    path, _, query = target.partition("?")
    names = {name.replace(b"_", b"-") for name in headers}
    if names.intersection(UPGRADES):
        message = "An upgraded connection, such as a WebSocket, would carry calls that go unjudged."
        return Reason("catalog", "upgrade", message)
    if names.intersection(METHOD_OVERRIDES) or _OVERRIDE.search(unquote(query)):
        return Reason("catalog", "method_override", "Send the request with its real method.")
    if "%2f" in path.lower() or _UNCLEAR_PATH.search(unquote(path)):
        message = "Servers read this path in different ways. Leave out `..`, `//`, `;` and `%2F`."
        return Reason("catalog", "unclear_path", message)
    return None
