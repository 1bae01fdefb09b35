"""`remit login`."""

import getpass
import hashlib
import secrets
import socket
import sys
import time
from contextlib import suppress
from typing import Any

import click

from remit.api import (
    WAIT_AT_TERMINAL_SECONDS,
    Api,
    ApiError,
    Login,
    load_login,
    local,
    printable,
    remote,
    save_login,
)
from remit.home import setting

POLL_SECONDS = 1


@click.command()
@click.argument("url", required=False)
@click.option(
    "--wait",
    type=click.IntRange(1, WAIT_AT_TERMINAL_SECONDS),
    default=WAIT_AT_TERMINAL_SECONDS,
    metavar="SECONDS",
    help="How long to wait for the browser.",
)
def login(url: str | None, wait: int) -> None:
    """Sign the command line in to the admin app at URL.

    Without a URL, that is the one of the last login, or else the one in REMIT_HOME. What is stored
    only reads: you confirm each change in the browser.
    """
    url = url or setting("REMIT_ADMIN_URL") or _last_url()
    place = remote(url) if url else local()
    token = f"remit_key_{secrets.token_hex(24)}"
    name = f"{getpass.getuser()}@{socket.gethostname()}"[:100]
    asked = {"sha256": hashlib.sha256(token.encode()).hexdigest(), "name": name}
    offer = Api(place, token="").post("/v1/login", asked)
    click.echo(
        printable(f"Open this, and enter the code {offer['code']}:\n  {offer['url']}"), err=True
    )
    if sys.stderr.isatty() and offer["url"].startswith(f"{place.admin_url}/"):
        click.launch(offer["url"])
    caller = _once_accepted(Api(place, token=token), wait)
    about = {name: caller[name] for name in ("gateway_url", "tenant", "networked")}
    save_login(Login(place.admin_url if url else "", token=token, **about))
    who, until = caller["person"]["id"], caller["key"]["expires_at"][:10]
    click.echo(printable(f"Signed in to {place.admin_url} as {who}, until {until}."))


def _last_url() -> str:
    with suppress(click.ClickException):
        if last := load_login():
            return last.admin_url
    return ""


def _once_accepted(api: Api, wait: int) -> Any:
    deadline = time.monotonic() + wait
    while time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        try:
            return api.get("/v1/me")
        except ApiError as error:
            if error.status != 401:
                raise
    raise click.ClickException(f"Nobody entered the code within {wait} s. You are not signed in.")
