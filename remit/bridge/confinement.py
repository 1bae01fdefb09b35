"""The sandbox of a wrapped server: as the gateway has it, and kept from the session's files."""

import asyncio
import os
from contextlib import suppress

import msgspec

from remit.bridge.session import Session
from remit.gateway.upstreams.confinement import bounds_of
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Confine, Upstream
from remit.sdk import sessionfile
from remit.sdk.client import Post
from remit.sdk.errors import RemitError

ASKING_SECONDS = 10


async def confined(upstream: Upstream, session: Session) -> tuple[Upstream, Installation]:
    """If the gateway cannot be asked, the server gets the default sandbox."""
    # A file that signing in will make can be hidden only with its folder.
    with suppress(OSError):
        os.makedirs(os.path.dirname(session.path), 0o700, exist_ok=True)
    gateway, private = "", sessionfile.private_paths(session.path)
    with suppress(RemitError, TimeoutError):
        credentials = sessionfile.load(session.path)
        gateway = credentials.gateway
        private += filter(None, [credentials.home])
        async with asyncio.timeout(ASKING_SECONDS):
            client = await session.client(may_sign_in=False)
            answer = await client.asend(Post("/v1/listing", {"upstream": upstream.name}))
        stated = msgspec.convert(answer.get("confine", True), bool | Confine)
        upstream = msgspec.structs.replace(upstream, confine=stated)
    if upstream.confine is True and bounds_of(upstream):
        # The client's roots take the place of the folders on its command line.
        upstream = msgspec.structs.replace(upstream, confine=Confine(("/",)))
    return upstream, Installation(gateway, "", False, private[0], None, (), tuple(private[1:]))
