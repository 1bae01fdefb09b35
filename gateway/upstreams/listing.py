"""An upstream's tools at one moment: their names, their encoded forms and their standing."""

import asyncio
import hashlib
from collections.abc import Iterable

import msgspec
from msgspec import Raw, Struct

from remit.catalog.pacing import pace
from remit.gateway.upstreams.link import Link
from remit.gateway.upstreams.repairs import Unusable, repaired_tool
from remit.host.threads import chores
from remit.pdp.config.model import Config, Pins, Upstream
from remit.pdp.config.pins import Standing, review_tools, servable
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, RpcError
from remit.wire.methods import entries_of

SEPARATOR = "__"
# Clients add the server's name: Cursor allows 60 in all, and `mcp__remit__` takes 12 of 64.
MAX_NAME = 52
HASH_LENGTH = 10
MAX_PAGES = 10_000
MAX_PROMPTS = 5000
UNDECLARED_SECONDS = 3
_cursor = msgspec.json.Decoder(str | None).decode


class Tool(Struct, frozen=True):
    name: str
    # Its name among the tools of all upstreams.
    full_name: str
    # As the upstream gave it, and as clients get it.
    definition: Json
    served: Json
    # Whether its schema asks for arguments to be repeated in Mcp-Param-* headers.
    mirrors_arguments: bool
    # By whether the name is prefixed, then by whether the client is modern.
    encoded: dict[tuple[bool, bool], Raw] = {}

    @property
    def app(self) -> str:
        """The URI of the MCP App that shows its results, if it has one."""
        meta = jsonrpc.object_at(self.served, "_meta")
        uri = jsonrpc.object_at(meta, "ui").get("resourceUri") or meta.get("ui/resourceUri")
        return str(uri or meta.get("openai/outputTemplate") or "")

    @property
    def open_to_apps(self) -> bool:
        ui = jsonrpc.object_at(jsonrpc.object_at(self.served, "_meta"), "ui")
        return not isinstance(audience := ui.get("visibility"), list) or "app" in audience

    def as_listed(self, prefixed: bool, modern: bool) -> Raw:
        if (raw := self.encoded.get((prefixed, modern))) is None:
            shown = {**self.served, "name": self.full_name if prefixed else self.name}
            if not modern and jsonrpc.object_at(shown, "outputSchema").get("type") != "object":
                # A legacy client would refuse the whole list over such a schema.
                shown.pop("outputSchema", None)
            raw = self.encoded[prefixed, modern] = Raw(jsonrpc.encode(shown))
        return raw


class Listing:
    def __init__(self, upstream: Upstream, pages: Iterable[Raw] = (), digest: bytes = b"") -> None:
        self.digest = digest
        self.tools: dict[str, Tool] = {}
        self.by_full_name: dict[str, Tool] = {}
        self.unusable: dict[str, str] = {}
        # The fields that were mended or left out, by tool.
        self.repaired: dict[str, list[str]] = {}
        for page in pages:
            for raw in msgspec.json.decode(page, type=list[Raw]):
                pace()
                definition = msgspec.json.decode(raw)
                if isinstance(definition, dict) and isinstance(definition.get("name"), str):
                    self._add(upstream, definition)
        self.definitions = {name: tool.definition for name, tool in self.tools.items()}
        self.apps = {name: tool.app for name, tool in self.tools.items() if tool.app}
        # The standings worked out so far, and what they rest on.
        self._standings: dict[str, Standing] = {}
        self._reviewed: tuple[Upstream | None, Pins | None] = None, None

    def find(self, asked: str, bare: str, prefixed: bool) -> Tool | None:
        if not prefixed:
            return self.tools.get(bare)
        cut = self.by_full_name.get
        return cut(asked) or self.tools.get(bare) or cut(_cut(asked, asked[-HASH_LENGTH:]))

    def standing(self, config: Config, name: str, tool: str) -> Standing:
        upstream, pins = config.upstreams.get(name), config.pins.get(name)
        if upstream is not self._reviewed[0] or pins is not self._reviewed[1]:
            self._reviewed, self._standings = (upstream, pins), {}
        if tool not in self._standings and tool in self.tools:
            asked = {tool: self.definitions[tool]}
            self._standings |= review_tools(upstream or Upstream(name), pins, asked)
        return self._standings.get(tool, "changed")

    def _add(self, upstream: Upstream, definition: Json) -> None:
        name = definition["name"]
        if not upstream.serves(name):
            self.unusable[name[:200]] = "The server's settings leave it out."
            return
        mirrors = b'"x-mcp-header"' in jsonrpc.encode(definition.get("inputSchema"))
        try:
            served, fault = repaired_tool(definition), ""
        except Unusable as error:
            served, fault = definition, str(error)
        # So that a tool that needs no repair is not kept twice.
        served = definition if served == definition else served
        tool = Tool(name, full_name(upstream.name, name), definition, servable(served), mirrors)
        if rival := self.by_full_name.get(tool.full_name):
            if rival.definition != definition:
                del self.tools[rival.name], self.by_full_name[rival.full_name]
                self.unusable |= dict.fromkeys((name, rival.name), "Two tools have this name.")
        elif fault := self.unusable.get(name) or fault or _fault(tool) or "":
            self.unusable[name[:200]] = fault
        else:
            self.tools[name] = self.by_full_name[tool.full_name] = tool
            if served is not definition:
                differing = (k for k, v in definition.items() if k not in served or served[k] != v)
                self.repaired[name] = list(differing)


def full_name(upstream: str, tool: str) -> str:
    """Depends on nothing but the two names, so it is the same at every start, everywhere."""
    name = f"{upstream}{SEPARATOR}{tool}"
    if len(name) <= MAX_NAME:
        return name
    return _cut(name, hashlib.sha256(name.encode()).hexdigest()[:HASH_LENGTH])


def _cut(name: str, digest: str) -> str:
    return f"{name[: MAX_NAME - HASH_LENGTH - 1]}_{digest}"


def _fault(tool: Tool) -> str | None:
    if not tool.name.isprintable() or not 0 < len(tool.name) <= 200:
        return "Its name is empty, too long or has invisible characters."
    if tool.name == "*" or tool.name in jsonrpc.NAMED_BY:
        return "Its name has another meaning in Remit's catalog and policies."
    if tool.mirrors_arguments:
        # Importing the SDK takes a second, and few tools need it.
        from mcp.shared.inbound import find_invalid_x_mcp_header

        return find_invalid_x_mcp_header(tool.served["inputSchema"])
    return None


async def lists_tools_undeclared(link: Link) -> bool:
    """Some servers forget to declare their tools. Others ignore the question, or exit over it."""
    try:
        async with asyncio.timeout(UNDECLARED_SECONDS):
            page = await link.request("tools/list", {})
    except (RpcError, Failure, TimeoutError):
        return False
    return "tools" in page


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
            # Go writes an empty list as null.
            pages.append(Raw(b"[]") if page["tools"] == Raw(b"null") else page["tools"])
            digest.update(page["tools"])
            size += jsonrpc.size_of(page)
            cursor = _cursor(page.get("nextCursor", b"null")) or None
            if len(pages) > MAX_PAGES or size > jsonrpc.MAX_MESSAGE_BYTES:
                raise Failure("sent a list of tools that does not end")
        for listing in known:
            if listing.digest == digest.digest():
                return listing
        return await chores.run(Listing, link.upstream, pages, digest.digest())
    except (ValueError, RecursionError) as error:
        raise Failure(f"sent a malformed list of tools ({error})") from None


async def fetch_prompts(link: Link) -> dict[str, Json]:
    prompts: dict[str, Json] = {}
    params: Json = {}
    for _ in range(MAX_PAGES if link.offers("prompts") else 0):
        page = jsonrpc.decode_result(await link.request("prompts/list", params))
        prompts |= entries_of("prompts/list", page)
        if not page.get("nextCursor") or len(prompts) > MAX_PROMPTS:
            break
        params = {"cursor": page["nextCursor"]}
    return prompts
