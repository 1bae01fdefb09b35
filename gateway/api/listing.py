"""`POST /v1/listing`: which of the things that a caller's own server lists are worth showing?"""

import asyncio
from typing import Annotated

from msgspec import Meta

from remit.errors import Refused
from remit.gateway.api.decisions import unregistered
from remit.gateway.api.request import ApiRequest, Json
from remit.gateway.api.unknown_tools import queue_tool
from remit.gateway.decision import Attempt
from remit.gateway.mcp.destinations import MAX_URI
from remit.gateway.mcp.lists import expand
from remit.pdp.config.model import Model, UpstreamName
from remit.wire.jsonrpc import NAMED_BY

MAX_ENTRIES = 200
# A value of each JSON type, which is how the queue of new tools learns an argument's type.
SAMPLES = {"string": "", "boolean": True, "integer": 0, "number": 0, "object": {}, "array": []}
Names = Annotated[tuple[str, ...], Meta(max_length=MAX_ENTRIES)]


class Tool(Model, frozen=True):
    name: str
    # The JSON type of each argument.
    types: dict[str, str] = {}


class Listing(Model, frozen=True, rename="camel"):
    upstream: UpstreamName
    tools: Annotated[tuple[Tool, ...], Meta(max_length=MAX_ENTRIES)] = ()
    prompts: Names = ()
    resources: Names = ()
    resource_templates: Names = ()


async def visible(request: ApiRequest) -> Json:
    """True or false for each entry. Nothing is decided. A tool without a row goes up for review."""
    gateway, listing = request.gateway, request.body(Listing)
    view, name = await gateway.view(request.caller), listing.upstream
    rulebook = gateway.rulebook
    if name not in rulebook.config.upstreams:
        raise Refused(unregistered(name).message)
    new = [tool for tool in listing.tools if not rulebook.row(name, tool.name)]
    for tool in new:
        arguments = {argument: SAMPLES.get(kind) for argument, kind in tool.types.items()}
        await queue_tool(gateway, request.caller, Attempt(name, tool.name, arguments))

    async def readable(uri: str) -> bool:
        # Each costs a decision, so other requests get a turn.
        await asyncio.sleep(0)
        return len(uri) <= MAX_URI and view.could_read(name, expand(uri, {}))

    return {
        "profile": rulebook.config.upstreams[name].profile,
        "new_tools": [tool.name for tool in new],
        "tools": [t.name not in NAMED_BY and view.could_call(name, t.name) for t in listing.tools],
        "prompts": [view.could_prompt(name, prompt) for prompt in listing.prompts],
        "resources": [await readable(uri) for uri in listing.resources],
        "resourceTemplates": [await readable(uri) for uri in listing.resource_templates],
    }
