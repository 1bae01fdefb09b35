"""An upstream's tools at one moment: their names, their encoded forms and their standing."""

import asyncio
import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from remit.gateway.upstreams.link import Link
from remit.pdp.config.model import Config, Upstream
from remit.store.upstreams import Standing, review_tools
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json

SEPARATOR = "__"
# The shortest limit among well-known clients and model APIs.
MAX_NAME = 64
MAX_PAGES = 10_000
_cursor = msgspec.json.Decoder(str | None).decode


class Tool(Struct, frozen=True):
    name: str
    # Its name among the tools of all upstreams.
    full_name: str
    definition: Json
    # Whether its schema asks for arguments to be repeated in Mcp-Param-* headers.
    mirrors_arguments: bool
    # By whether the name is prefixed, then by whether the client is modern.
    encoded: dict[tuple[bool, bool], Raw] = {}

    def as_listed(self, prefixed: bool, modern: bool) -> Raw:
        if (raw := self.encoded.get((prefixed, modern))) is None:
            shown = {**self.definition, "name": self.full_name if prefixed else self.name}
            if not modern and jsonrpc.object_at(shown, "outputSchema").get("type") != "object":
                # A legacy client would refuse the whole list over such a schema.
                shown.pop("outputSchema", None)
            raw = self.encoded[prefixed, modern] = Raw(jsonrpc.encode(shown))
        return raw


class Listing:
    def __init__(self, upstream: str, pages: Iterable[Raw] = (), digest: bytes = b"") -> None:
        self.digest = digest
        self.tools: dict[str, Tool] = {}
        self.by_full_name: dict[str, Tool] = {}
        self.unusable: dict[str, str] = {}
        for page in pages:
            for definition in msgspec.json.decode(page, type=list[Any]):
                if isinstance(definition, dict) and isinstance(definition.get("name"), str):
                    self._add(upstream, definition)
        self.definitions = {name: tool.definition for name, tool in self.tools.items()}
        self._reviewed: tuple[int, dict[str, Standing]] = (-1, {})

    def find(self, asked: str, bare: str, prefixed: bool) -> Tool | None:
        return (self.by_full_name.get(asked) if prefixed else None) or self.tools.get(bare)

    def standings(self, config: Config, name: str) -> dict[str, Standing]:
        if self._reviewed[0] != config.epoch:
            upstream = config.upstreams.get(name) or Upstream(name)
            standings = review_tools(upstream, config.pins.get(name), self.definitions)
            self._reviewed = (config.epoch, standings)
        return self._reviewed[1]

    def _add(self, upstream: str, definition: Json) -> None:
        name = definition["name"]
        mirrors = b'"x-mcp-header"' in jsonrpc.encode(definition.get("inputSchema"))
        tool = Tool(name, full_name(upstream, name), definition, mirrors)
        if rival := self.by_full_name.get(tool.full_name):
            if rival.definition != definition:
                del self.tools[rival.name], self.by_full_name[rival.full_name]
                self.unusable |= dict.fromkeys((name, rival.name), "Two tools have this name.")
        elif fault := self.unusable.get(name) or _fault(tool):
            self.unusable[name[:200]] = fault
        else:
            self.tools[name] = self.by_full_name[tool.full_name] = tool


def full_name(upstream: str, tool: str) -> str:
    """Depends on nothing but the two names, so it is the same at every start, everywhere."""
    name = f"{upstream}{SEPARATOR}{tool}"
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 11]}_{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def _fault(tool: Tool) -> str | None:
    if not tool.name.isprintable() or not 0 < len(tool.name) <= 200:
        return "Its name is empty, too long or has invisible characters."
    if tool.name == "*" or tool.name in jsonrpc.NAMED_BY:
        return "Its name has another meaning in Remit's catalog and policies."
    if not isinstance(tool.definition.get("inputSchema"), dict):
        return "It has no input schema."
    if tool.mirrors_arguments:
        # Importing the SDK takes a second, and few tools need it.
        from mcp.shared.inbound import find_invalid_x_mcp_header

        return find_invalid_x_mcp_header(tool.definition["inputSchema"])
    return None


async def fetch_listing(link: Link, known: Iterable[Listing]) -> Listing:
    """Read every page. A listing that says the same as a known one is that very object."""
    pages: list[Raw] = []
    digest, size = hashlib.sha256(), 0
    cursor: str | None = "" if link.offers("tools") else None
    try:
        while cursor is not None:
            page = await link.request("tools/list", {"cursor": cursor} if cursor else {})
            if "tools" not in page:
                raise ValueError("it has no `tools`")
            pages.append(page["tools"])
            digest.update(page["tools"])
            size += jsonrpc.size_of(page)
            cursor = _cursor(page.get("nextCursor", b"null")) or None
            if len(pages) > MAX_PAGES or size > jsonrpc.MAX_MESSAGE_BYTES:
                raise Failure("sent a list of tools that does not end")
        for listing in known:
            if listing.digest == digest.digest():
                return listing
        return await asyncio.to_thread(Listing, link.upstream.name, pages, digest.digest())
    except (ValueError, RecursionError) as error:
        raise Failure(f"sent a malformed list of tools ({error})") from None
