"""Checks that every request passes first, and headers that every response carries."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.pdp.checks.protection import Installation

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
MAX_BODY_BYTES = 16 * 2**20
MAX_PUBLIC_BODY_BYTES = 2**16
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, installation: Installation) -> None:
        self.app = app
        self.installation = installation
        self.address = urlsplit(installation.admin_url)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in {**HEADERS, "cache-control": caching}.items():
                    headers.setdefault(name, value)
            await send(message)

        return await (self._refusal(scope) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if scope["path"] != "/healthz" and not self._is_ours(host):
            return PlainTextResponse(f"Use {self.installation.admin_url} for this app.", 421)
        own_origin = f"{self.address.scheme}://{host}"
        if scope["method"] not in ("GET", "HEAD") and headers.get("origin") not in (
            None,
            own_origin,
        ):
            return PlainTextResponse("This request came from another site.", 403)
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return PlainTextResponse("The address contains a NUL character.", 400)
        return None

    def _is_ours(self, host: str) -> bool:
        """A name that someone else controls may point here, so only our own are answered."""
        if host == self.address.netloc.lower():
            return True
        name, _, port = host.rpartition(":")
        # Any port, since a tunnel may renumber it.
        return not self.installation.networked and name in LOOPBACK_NAMES and port.isdigit()


async def read_body(request: Request, *, known: bool) -> bytes:
    """`known` says that the sender has shown a credential, and so may send more."""
    limit = MAX_BODY_BYTES if known else MAX_PUBLIC_BODY_BYTES
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise HTTPException(413, f"The request is larger than {limit // 1024:,} KiB.")
    except ClientDisconnect:
        raise HTTPException(408, "The client left.") from None
    return bytes(body)
