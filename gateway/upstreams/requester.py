"""The client on whose behalf an upstream is asked, and what the upstream is told about it."""

from typing import Protocol

from remit.gateway.upstreams.roots import has_fixed_roots, has_own_root
from remit.pdp.config.model import Upstream
from remit.wire.jsonrpc import Json

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


class Requester(Protocol):
    session: str
    delegation: str
    person: str
    # Its legacy protocol session. Empty for a client that never says when it leaves.
    mcp_session: str
    modern: bool
    capabilities: Json
    log_level: str

    def notify(self, method: str, params: Json) -> None:
        """Pass on a notification from the upstream."""

    async def ask(self, method: str, params: Json) -> Json:
        """Pass on a request from the upstream. Raises RpcError unless the client gives a result."""


def offered(upstream: Upstream, capabilities: Json) -> Json:
    """A client's capabilities, less those that are not relayed or not the client's to offer."""
    offer = dict(capabilities)
    offer.pop("tasks", None)
    if isinstance(extensions := offer.get("extensions"), dict):
        offer["extensions"] = {k: v for k, v in extensions.items() if k != TASKS_EXTENSION}
    if has_own_root(upstream):
        offer["roots"] = {}
    elif has_fixed_roots(upstream):
        offer.pop("roots", None)
    return offer
