"""Damaged requests to a running gateway get an answer, and never a 500."""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlencode, urlsplit

import pytest

from remit.dpop import Key
from remit.gateway.oauth.exchange import ACCESS_TOKEN, TOKEN_EXCHANGE
from tests.fuzz.mutation import SCALE, chance_for, damaged_text, damaged_value
from tests.support import ROOT, eventually
from tests.support.running import ENVELOPE, PROTOCOL

ROUNDS = 15 * SCALE
BACK = "http://127.0.0.1:1/back"
HELLO = {
    "protocolVersion": "2025-03-26",
    "capabilities": {"roots": {}},
    "clientInfo": {"name": "a"},
}
METHODS = {
    "tools/call": {"name": "a__echo", "arguments": {"value": "/srv/a"}, "requestState": None},
    "tools/list": {"cursor": None},
    "resources/list": {"cursor": "a"},
    "resources/read": {"uri": "file:///data/open.txt"},
    "resources/subscribe": {"uri": "file:///data/open.txt"},
    "prompts/get": {"name": "a__greet", "arguments": {"a": "b"}},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": "a__greet"},
        "argument": {"name": "a", "value": "b"},
    },
    "subscriptions/listen": {"notifications": {"resourceSubscriptions": ["file:///data/open.txt"]}},
    "logging/setLevel": {"level": "info"},
    "notifications/cancelled": {"requestId": 1},
    "initialize": HELLO,
}


def send(remit, path, headers, body):
    """Returns the status, the headers and any JSON."""
    if isinstance(body, dict) and path in ("/token", "/revoke", "/authorize"):
        body = urlencode(body, errors="surrogatepass")
        headers = {"content-type": "application/x-www-form-urlencoded", **headers}
    if path == "/authorize":
        path, body = f"{path}?{quote(str(body), '=&%+', errors='surrogatepass')}", None
    elif not isinstance(body, str):
        body = json.dumps(body)
    lines = {
        name: str(value).encode(errors="replace").translate(None, b"\r\n")
        for name, value in {"content-type": "application/json", **headers}.items()
    }
    with closing(HTTPConnection(urlsplit(remit.gateway_url).netloc, timeout=30)) as connection:
        content = body and body.encode(errors="surrogatepass")
        connection.request("GET" if body is None else "POST", path, content, lines)
        response = connection.getresponse()
        is_json = response.length and response.headers["content-type"] == "application/json"
        return response.status, response.headers, json.load(response) if is_json else None


def samples(remit, token):
    bearer = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
    legacy = bearer | {"mcp-session-id": send(remit, "/mcp", bearer, hello)[1]["mcp-session-id"]}
    for method, params in METHODS.items():
        message = hello | {"method": method, "params": params | {"_meta": {"progressToken": 1}}}
        yield "/mcp", legacy, message
        name = params.get("name") or params.get("uri", "")
        modern = {"mcp-protocol-version": PROTOCOL, "mcp-method": method, "mcp-name": name}
        yield "/mcp", bearer | modern, message | {"params": params | {"_meta": ENVELOPE}}
    yield "/mcp/a", legacy, [{"jsonrpc": "2.0", "id": 1, "result": {}}, hello | {"method": "ping"}]

    call = {"upstream": "own", "tool": "Bash", "arguments": {"command": "ls a"}, "cwd": "/srv"}
    allowed = send(remit, "/v1/decide", bearer, call)[2]
    yield "/v1/decide", bearer, call | {"wait": 0, "tainted": False, "private": ["/a"]}
    yield "/v1/decide", bearer, call | {"tool": "New"}
    yield "/v1/decide", bearer, call | {"tool": "WebFetch", "arguments": {"url": f"{BACK}?a=b"}}
    result = {"receipt": allowed["receipt"], "status": "ok", "size": 1, "untrusted": True}
    yield "/v1/results", bearer, result | {"output": {"a": "https://a.example/b"}}
    tools = [{"name": "New", "inputSchema": {"properties": {"path": {"type": "string"}}}}]
    yield (
        "/v1/listing",
        bearer,
        {"upstream": "own", "definitions": tools, "resources": ["file:///a"]},
    )
    yield "/v1/spool", bearer, {"uses": [{"id": "0" * 16, "at": 1, "voucher": allowed["receipt"]}]}
    original = {"x-original-method": "GET", "x-original-origin": "https://a.example:8"}
    yield "/v1/forward-auth/nginx/web", bearer | original | {"x-original-uri": "/b?c"}, {}

    client = {"client_name": "a", "redirect_uris": [BACK], "grant_types": ["authorization_code"]}
    own = {"client_id": send(remit, "/register", {}, client)[2]["client_id"]}
    own["resource"] = f"{remit.gateway_url}/mcp"
    yield "/register", {}, client
    pkce = {"code_challenge": "a" * 43, "code_challenge_method": "S256"}
    yield (
        "/authorize",
        {},
        own | pkce | {"response_type": "code", "redirect_uri": BACK, "state": "a"},
    )
    code = {"grant_type": "authorization_code", "code": "a.b", "code_verifier": "a" * 43}
    yield "/token", {"dpop": Key.generate().proof("POST", f"{remit.gateway_url}/token")}, own | code
    yield "/token", {}, own | {"grant_type": "refresh_token", "refresh_token": "a.b"}
    subject = {"subject_token": token, "subject_token_type": ACCESS_TOKEN, "agent": "free"}
    bounds = {"hours": "1.5", "scope": "a__*", "budget": '{"calls": 5}', "constraints": "{}"}
    yield "/token", {}, {"grant_type": TOKEN_EXCHANGE} | subject | bounds
    yield "/revoke", {}, own | {"token": "a.b.c"}


def damaged(chance, path, headers, body):
    if headers and chance.random() < 0.2:
        name = chance.choice([*headers, "origin", "last-event-id", "mcp-param-a", "traceparent"])
        return path, headers | {name: damaged_text(chance, headers.get(name, "a"))}, body
    if chance.random() < 0.1:
        return path, headers, damaged_text(chance, json.dumps(body))
    return path, headers, damaged_value(chance, body)


def start(remit, folder):
    command = [sys.executable, f"{ROOT}/tests/relay/upstream.py", f"{folder}/journal", "modern"]
    echo = {"tier": "READ_ONLY", "arguments": {"value": "path"}}
    agent = {"name": "free", "trust": "PLATFORM_TRUSTED", "caps": "none", "escalate_at": "never"}
    remit.apply(
        {
            "upstreams": [
                {"name": "a", "command": command, "tools": {"echo": echo}},
                {"name": "own", "profile": "claude-code"},
                {"name": "web", "profile": "http"},
            ],
            "agents": [agent | {"budget": {"calls": 10**8}}],
            "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
            "settings": {"hold_seconds": 0},
        }
    )
    session = remit.session("free")
    eventually(lambda: echoes(remit, session))
    return session


def echoes(remit, session):
    return "'text': '/a'" in str(remit.call(session, "a__echo", value="/a"))


@pytest.mark.timeout(300 * SCALE)
def test_no_damaged_request_breaks_the_gateway(remit, tmp_path):
    session, chance = start(remit, tmp_path), chance_for("requests")
    for sample in list(samples(remit, session["token"])) * ROUNDS:
        path, headers, body = damaged(chance, *sample)
        # The gateway would fetch a client_id that is a URL.
        client = body.get("client_id") if isinstance(body, dict) else body
        if path != "/authorize" or "://" not in str(client):
            assert send(remit, path, headers, body)[0] < 500, (path, headers, body)
    assert echoes(remit, session)
    assert "Traceback" not in remit.output
