"""Where a part listens, and the address by which others know it."""

import errno
import ipaddress
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

import click

LOOPBACK = "127.0.0.1"
GATEWAY_PORT = 8470
ADMIN_PORT = 8471
BACKLOG = 2048
PORT = click.IntRange(0, 65535)

host_option = click.option(
    "--host",
    default=LOOPBACK,
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Anything but loopback needs --public-url.",
)


class Place(NamedTuple):
    host: str
    port: int
    # The option that sets the port, for naming in an error.
    option: str


class Origin(click.ParamType[str]):
    """A URL's scheme, host and port, in the form that browsers send."""

    name = "URL"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            url = urlsplit(value.strip())
            host, port = (url.hostname or "").encode("idna").decode(), url.port
        except ValueError as error:
            self.fail(f"{value!r} is not a URL: {error}", param, ctx)
        extras = url.path.strip("/") or url.query or url.fragment or url.username
        if url.scheme not in ("http", "https") or not host or extras:
            self.fail("give only a scheme, host and port, like https://remit.example", param, ctx)
        usual = 443 if url.scheme == "https" else 80
        return f"{url.scheme}://{_bracketed(host)}" + ("" if port in (None, usual) else f":{port}")


def check_reach(host: str, public_url: str | None) -> None:
    if not public_url and not is_loopback(host):
        raise click.UsageError(
            f"--host {host} lets other machines connect, so it needs --public-url: the address "
            "that they will use."
        )


def listen(place: Place) -> socket.socket:
    host = place.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, place.port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise click.ClickException(
                f"Port {place.port} is in use. Stop what listens there, or choose another port "
                f"with {place.option} (0 picks a free one)."
            ) from None
        raise click.ClickException(f"Cannot listen on {host}: {error.strerror}") from None


def local_address(listener: socket.socket) -> str:
    """The host and port at which this machine reaches a listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"{_bracketed(host)}:{port}"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
