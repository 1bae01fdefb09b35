"""How OAuth requests are read, and how they fail."""

import asyncio
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote_plus

import msgspec
from starlette.requests import Request

from remit.auth.tokens import Thumbprint
from remit.errors import Refused
from remit.gateway.oauth.urls import path_under, upstream_at

MAX_BODY_BYTES = 64 * 1024
MAX_PARAMETERS = 50
BODY_SECONDS = 10


class OAuthError(Exception):
    def __init__(self, code: str, description: str, status: int = 400) -> None:
        super().__init__(description)
        self.code = code
        self.status = status


@contextmanager
def refusing_as(code: str, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise OAuthError(code, f"{prefix}{error}") from None


class Parameters(dict[str, str]):
    """An empty parameter counts as absent, and a repeated one is an error (RFC 6749, 3.1)."""

    def __init__(self, encoded: bytes) -> None:
        try:
            pairs = parse_qsl(
                encoded.decode(), True, errors="strict", max_num_fields=MAX_PARAMETERS
            )
        except ValueError:
            message = f"The parameters are not UTF-8, or number more than {MAX_PARAMETERS}."
            raise OAuthError("invalid_request", message) from None
        for name, value in pairs:
            # RFC 8707 lets `resource` repeat, and a token is for one.
            if name == "resource" and self.get(name, "").rstrip("/") == value.rstrip("/"):
                continue
            if name in self or "\0" in value:
                raise OAuthError("invalid_request", f"{name[:50]!a} is repeated or contains NUL.")
            self[name] = value

    def __missing__(self, name: str) -> str:
        return ""

    def required(self, name: str) -> str:
        if not (value := self[name].strip()):
            raise OAuthError("invalid_request", f"The parameter {name} is missing.")
        return value

    def thumbprint(self) -> str:
        try:
            return str(msgspec.convert(self["dpop_jkt"], Thumbprint))
        except msgspec.ValidationError:
            message = "dpop_jkt must be a key's SHA-256 thumbprint, 43 characters of base64url."
            raise OAuthError("invalid_request", message) from None

    def upstream(self, origin: str, granted: str = "") -> str:
        """The upstream that `resource` names (RFC 8707), which must be within `granted`."""
        if not self["resource"]:
            return granted
        path = path_under(origin, self["resource"])
        asked = None if path is None else upstream_at(path.rstrip("/") or "/mcp")
        if asked is None:
            message = f"resource must be {origin}/mcp or {origin}/mcp/<upstream>."
            raise OAuthError("invalid_target", message)
        if granted not in ("", asked):
            raise OAuthError("invalid_target", f"This grant is for {origin}/mcp/{granted} only.")
        return asked


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    message = f"The request is larger than {MAX_BODY_BYTES // 1024} KiB."
                    raise OAuthError("invalid_request", message, 413)
    except TimeoutError:
        message = f"The request did not arrive within {BODY_SECONDS} s."
        raise OAuthError("invalid_request", message, 408) from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


async def read_form(request: Request) -> Parameters:
    wanted = "application/x-www-form-urlencoded"
    if not request.headers.get("content-type", "").lower().startswith(wanted):
        raise OAuthError("invalid_request", f"Content-Type must be {wanted}.")
    form = Parameters(await read_body(request))
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        user, secret = _basic(credentials.strip())
        form["client_id"] = form["client_id"] or user
        if secret and form["grant_type"] == "client_credentials":
            form["client_secret"] = form["client_secret"] or secret
    return form


def _basic(credentials: str) -> tuple[str, str]:
    """A client that expected a secret names itself this way, even if it was given none."""
    try:
        user, _, secret = b64decode(credentials, validate=True).decode().partition(":")
    except ValueError:
        user = secret = ""
    user = unquote_plus(user)
    if not user or not user.isprintable():
        raise OAuthError("invalid_request", "The Authorization header names no client.")
    return user, unquote_plus(secret)
