"""The client on whose behalf an upstream is asked, and what the upstream is told about it."""

from pathlib import Path
from typing import Protocol

from gateway.upstreams.wire import Json
from pdp.config import Upstream

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


class Requester(Protocol):
    session: str
    delegation: str
    person: str
    # Its legacy protocol session. Empty for a client that never says when it leaves.
    visit: str
    modern: bool
    capabilities: Json
    log_level: str

    def notify(self, method: str, params: Json) -> None:
        """Pass on a notification from the upstream."""

    async def ask(self, method: str, params: Json) -> Json:
        """Pass on a request from the upstream. Raises RpcError unless the client gives a result."""


def has_fixed_roots(upstream: Upstream) -> bool:
    """Roots can widen what a server offers, so these upstreams never get a client's."""
    return bool(upstream.cwd or upstream.profile)


def fixed_roots(upstream: Upstream) -> Json:
    return {"roots": [{"uri": Path(upstream.cwd).absolute().as_uri()}] if upstream.cwd else []}


def offered(upstream: Upstream, capabilities: Json) -> Json:
    """A client's capabilities, less those that are not relayed or not the client's to offer."""
    offer = dict(capabilities)
    offer.pop("tasks", None)
    if isinstance(extensions := offer.get("extensions"), dict):
        offer["extensions"] = {k: v for k, v in extensions.items() if k != TASKS_EXTENSION}
    if upstream.cwd:
        offer["roots"] = {}
    elif upstream.profile:
        offer.pop("roots", None)
    return offer
