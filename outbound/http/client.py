"""Sends requests, each at most once. It keeps no cookies, which would pass between sessions."""

import re
from base64 import b64encode
from collections.abc import Mapping
from typing import NamedTuple

from yarl import URL

from remit.outbound.http.connection import Response
from remit.outbound.http.routes import Route

_LINE = re.compile(r"[\w!#$%&'*+.^`|~-]+: [^\x00-\x08\n-\x1f\x7f]*", re.ASCII)
_TARGET = re.compile(r"[!-~]+")
# Only the client may say where a request ends, and what it can unpack.
_OWN = ("content-length", "transfer-encoding", "accept-encoding")


class Prepared(NamedTuple):
    """All but the body, so that it can be sent many times."""

    route: Route
    head: bytes

    async def send(self, body: bytes | None = None) -> Response:
        """Returns once the head has come. Raises OSError: NotConnected if nothing was sent."""
        connection = self.route.idle() or await self.route.connect()
        response = Response(connection)
        try:
            if body is None:
                connection.transport.write(self.head + b"\r\n")
            else:
                length = len(body)
                connection.transport.write(
                    b"%bcontent-length: %d\r\n\r\n%b" % (self.head, length, body)
                )
            while not response.status:
                await response.news()
        except BaseException:
            response.close()
            raise
        return response


class HttpClient:
    def __init__(self) -> None:
        self._routes: dict[URL, Route] = {}

    def request(self, method: str, url: URL, *headers: Mapping[str, str]) -> Prepared:
        """A later header replaces an earlier one. Raises ValueError for what HTTP cannot carry."""
        if url.scheme not in ("http", "https") or not url.host_port_subcomponent:
            raise ValueError("not an HTTP URL")
        if not (route := self._routes.get(url.origin())):
            route = self._routes[url.origin()] = Route(url.origin())
        named = {"host": url.host_port_subcomponent} | _login("authorization", url)
        target = url.raw_path_qs
        if route.is_forwarded and route.proxy:
            named |= _login("proxy-authorization", route.proxy)
            target = f"{url.origin()}{target}"
        named |= {name.lower(): value for some in headers for name, value in some.items()}
        lines = [f"{name}: {value}" for name, value in named.items() if name not in _OWN]
        lines.append("accept-encoding: gzip")
        if any(":" in name for name in named) or not all(map(_LINE.fullmatch, lines)):
            raise ValueError("not an HTTP header")
        if not _TARGET.fullmatch(target):
            raise ValueError("not an HTTP URL")
        return Prepared(route, "\r\n".join((f"{method} {target} HTTP/1.1", *lines, "")).encode())

    def close(self) -> None:
        for route in self._routes.values():
            route.close_idle()


def _login(header: str, url: URL) -> dict[str, str]:
    if not (url.user or url.password):
        return {}
    login = f"{url.user or ''}:{url.password or ''}".encode()
    return {header: f"Basic {b64encode(login).decode()}"}
