"""`POST /v1/listing`: which of the things that a caller's own server lists are worth showing?"""

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta

from remit.errors import Refused
from remit.gateway.api.decisions import unregistered
from remit.gateway.api.request import ApiRequest, Json
from remit.gateway.api.unknown_tools import review_listed
from remit.gateway.mcp.lists import expand
from remit.pdp.config.model import Model, UpstreamName
from remit.wire.methods import MAX_URI

MAX_ENTRIES = 200
Names = Annotated[tuple[str, ...], Meta(max_length=MAX_ENTRIES)]


class Listing(Model, frozen=True, rename="camel"):
    upstream: UpstreamName
    definitions: Annotated[tuple[Json, ...], Meta(max_length=MAX_ENTRIES)] = ()
    prompts: Names = ()
    resources: Names = ()
    resource_templates: Names = ()


async def visible(request: ApiRequest) -> Json:
    """True or false for each entry. Nothing is decided.

    New and changed tools go up for review.
    """
    return await request.gateway.load.slices.run(request.caller.session, _visible(request))


async def _visible(request: ApiRequest) -> Json:
    gateway, listing = request.gateway, request.body(Listing)
    view, name = await gateway.view(request.caller), listing.upstream
    rulebook = gateway.rulebook
    if name not in rulebook.config.upstreams:
        raise Refused(unregistered(name).message)
    standings = await review_listed(gateway, name, listing.definitions) if view.live else []
    named = list(zip((tool.get("name") for tool in listing.definitions), standings, strict=False))

    async def readable(uri: str) -> bool:
        # Each costs a decision, so other requests get a turn.
        await asyncio.sleep(0)
        return len(uri) <= MAX_URI and view.could_read(name, expand(uri, {}))

    return {
        "profile": rulebook.config.upstreams[name].profile,
        "confine": msgspec.to_builtins(rulebook.config.upstreams[name].confine),
        "new_tools": [tool for tool, standing in named if standing == "new"],
        "changed_tools": [tool for tool, standing in named if standing == "changed"],
        "tools": [s == "accepted" and view.could_call(name, str(tool)) for tool, s in named],
        "prompts": [view.could_prompt(name, prompt) for prompt in listing.prompts],
        "resources": [await readable(uri) for uri in listing.resources],
        "resourceTemplates": [await readable(uri) for uri in listing.resource_templates],
    }
