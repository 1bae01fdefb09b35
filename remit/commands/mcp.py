"""`remit mcp`."""

import asyncio
import os
import re
from urllib.parse import urlsplit

import click
import msgspec

from remit.addresses import is_loopback
from remit.api import printable
from remit.bridge.session import Session
from remit.home import data_folder
from remit.pdp.config.model import UpstreamName
from remit.sdk import sessionfile
from remit.sdk.errors import RemitError
from remit.sdk.transport import Transport
from remit.wire.jsonrpc import Failure


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--session",
    "path",
    default="",
    metavar="FILE",
    help="The session file.  [default: REMIT_SESSION, or the newest session's]",
)
@click.option("--url", default="", help="A gateway to sign in to, when there is no session.")
@click.option("--upstream", default="", metavar="NAME", help="Serve this upstream alone.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def mcp(path: str, url: str, upstream: str, command: tuple[str, ...]) -> None:
    """Serve MCP on standard input and output. An MCP client starts this itself.

    It bridges to the gateway. With a COMMAND, it runs that server here instead, and asks the
    gateway about each call.
    """
    if command and not upstream:
        raise click.UsageError("Say which upstream this server is: --upstream NAME -- COMMAND...")
    try:
        msgspec.convert(upstream or "any", UpstreamName)
    except msgspec.ValidationError:
        raise click.UsageError(f"{upstream!r} cannot be an upstream's name.") from None
    path = os.path.abspath(os.path.expanduser(path)) if path else ""
    if url:
        origin = _origin(url)
        own = data_folder() / "sessions" / (re.sub(r"[^\w.-]+", "_", origin) + ".json")
        session = Session(path or sessionfile.named_path() or str(own), origin)
    else:
        # The newest session now, and not whichever is started later for another agent.
        session = Session(path or os.path.realpath(sessionfile.default_path()))
    if command:
        _wrap(session, upstream, command)
    else:
        from remit.bridge.relay import Bridge

        asyncio.run(Bridge(session, upstream).serve())


def _wrap(session: Session, upstream: str, command: tuple[str, ...]) -> None:
    from remit.bridge.wrapper import Wrapper

    try:
        asyncio.run(Wrapper(session, upstream, command).serve())
    except Failure as failure:
        raise click.ClickException(printable(f"The upstream {upstream} {failure}.")) from None


def _origin(url: str) -> str:
    try:
        origin = Transport(url).origin.lower()
    except RemitError as error:
        raise click.BadParameter(str(error), param_hint="--url") from None
    if origin.startswith("http:") and not is_loopback(urlsplit(origin).hostname or ""):
        raise click.BadParameter("A gateway on a network needs https.", param_hint="--url")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
