"""Whose word counts for a client's address, and how often an address may try to sign in."""

import ipaddress

import click
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from remit.gateway.oauth.limits import RateLimit, network_of
from remit.home import setting

LOOPBACK_PROXIES = "127.0.0.0/8, ::1"
SIGN_IN_PATHS = ("/sign-in/", "/oidc/", "/sign-out", "/v1/login", "/v1/openapi.json")
# Requests a second from one address, and how many may come at once.
SIGN_IN_RATE = (5, 100)


def trusted_proxies(networked: bool) -> list[str]:
    listed = setting("REMIT_PROXIES") or (LOOPBACK_PROXIES if networked else "")
    try:
        return [str(ipaddress.ip_network(each, False)) for each in listed.replace(",", " ").split()]
    except ValueError as error:
        raise click.ClickException(
            f"REMIT_PROXIES lists addresses or networks, like 10.0.0.0/8, but {error}."
        ) from None


def limiting_sign_in(app: ASGIApp) -> ASGIApp:
    limit = RateLimit(*SIGN_IN_RATE)
    refusal = PlainTextResponse(
        "Too many tries from this address. Wait a moment, then reload.", 429, {"retry-after": "1"}
    )

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        public = scope["type"] == "http" and scope["path"].startswith(SIGN_IN_PATHS)
        refused = public and not limit.allows(network_of(scope.get("client")))
        await (refusal if refused else app)(scope, receive, send)

    return limited
