"""OAuth clients, and where a browser may be sent for each. All are public: none has a secret."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from urllib.parse import urlencode, urlsplit

from msgspec import Struct

from remit.errors import Refused
from remit.sdk.dpop import hash_of

Source = Literal["dynamic", "document", "administrator"]

MAX_NAME = 100
MAX_REDIRECTS = 10
MAX_URI = 500

_REST = r"[\w\-.~:/?@!$&'()*+,;=%]*"
_LOOPBACK = re.compile(
    rf"(https?://(?:127\.0\.0\.1|\[::1\]|localhost))(?::\d{{1,5}})?([/?]{_REST})?", re.ASCII
)
_WEB = re.compile(rf"https://[\w.-]+(?::\d{{1,5}})?(?:[/?]{_REST})?", re.ASCII)
_APP = re.compile(rf"([a-z][a-z0-9+.-]*):/{_REST}", re.ASCII)
# A browser acts on these itself, so they do not lead to an app.
_NOT_APPS = frozenset(
    {"http", "https", "ws", "wss", "ftp", "file", "filesystem", "blob", "data", "about"}
    | {"javascript", "vbscript", "view-source", "chrome", "intent"}
)


class Client(Struct, frozen=True):
    id: str
    # Whatever the client says, unless an administrator registered it.
    name: str
    redirect_uris: tuple[str, ...]
    source: Source
    consented_at: datetime | None = None

    def redirects_to(self, uri: str) -> bool:
        """Exact, except that a program on loopback takes whichever port is free (RFC 8252)."""
        return _without_port(uri) in map(_without_port, self.redirect_uris)


def is_loopback(uri: str) -> bool:
    return _LOOPBACK.fullmatch(uri) is not None


def _without_port(uri: str) -> str:
    local = _LOOPBACK.fullmatch(uri)
    return local[1] + (local[2] or "/") if local else uri


def new_client(name: str, redirect_uris: Sequence[str], source: Source, id: str = "") -> Client:
    """Raises Refused."""
    if not 0 < len(redirect_uris) <= MAX_REDIRECTS:
        raise Refused(f"A client needs from 1 to {MAX_REDIRECTS} redirect URIs.")
    for uri in redirect_uris:
        if len(uri) > MAX_URI:
            raise Refused(f"A redirect URI has {MAX_URI} characters at most.")
        app = _APP.fullmatch(uri)
        if not (is_loopback(uri) or _WEB.fullmatch(uri) or (app and app[1] not in _NOT_APPS)):
            raise Refused(
                f"{uri!a} cannot be a redirect URI. Use https, http on loopback or an app's own "
                "scheme, in lower case, with no user name, fragment or unescaped character."
            )
    words = "".join(c if c.isprintable() else " " for c in name[:MAX_NAME]).split()
    return Client(
        id or f"cli_{secrets.token_hex(10)}", " ".join(words), tuple(redirect_uris), source
    )


def authorization_url(
    endpoint: str, client: str, redirect: str, state: str, verifier: str, **more: str
) -> str:
    """Where Remit, as a client, sends a person's browser for a code."""
    query = {"response_type": "code", "client_id": client, "redirect_uri": redirect, "state": state}
    query |= {"code_challenge": hash_of(verifier.encode()), "code_challenge_method": "S256"}
    parts = urlsplit(endpoint)
    joined = "&".join(filter(None, (parts.query, urlencode(query | more))))
    return parts._replace(query=joined, fragment="").geturl()
