"""The sandbox of a wrapped server: as the gateway has it, and kept from the session's files."""

import asyncio
from contextlib import suppress

import msgspec

from remit.bridge.session import Session
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Confine, Upstream
from remit.sdk import sessionfile
from remit.sdk.client import Post, Steps
from remit.sdk.errors import RemitError
from remit.wire.jsonrpc import Json

ASKING_SECONDS = 10


async def confined(upstream: Upstream, session: Session) -> tuple[Upstream, Installation]:
    """If the gateway cannot be asked, the server gets the default sandbox."""

    def asking() -> Steps[Json]:
        return (yield Post("/v1/listing", {"upstream": upstream.name}))

    gateway, private = "", sessionfile.private_paths(session.path)
    with suppress(RemitError, TimeoutError):
        credentials = sessionfile.load(session.path)
        gateway = credentials.gateway
        private += filter(None, [credentials.home])
        async with asyncio.timeout(ASKING_SECONDS):
            answer = await (await session.client(may_sign_in=False)).arun(asking())
        stated = msgspec.convert(answer.get("confine", True), bool | Confine)
        upstream = msgspec.structs.replace(upstream, confine=stated)
    return upstream, Installation(gateway, "", False, private[0], None, (), tuple(private[1:]))
