"""Leaves out of a wrapped server's lists what the session could not use."""

from remit.bridge.session import Session
from remit.bridge.stdio import log
from remit.sdk.client import Post, Steps
from remit.sdk.errors import Unreachable
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json

# For each method: its result's key, and the key that names an entry.
LISTS = {
    "tools/list": ("tools", "name"),
    "prompts/list": ("prompts", "name"),
    "resources/list": ("resources", "uri"),
    "resources/templates/list": ("resourceTemplates", "uriTemplate"),
}
ENTRIES_PER_REQUEST = 200


class Lists:
    def __init__(self, session: Session, upstream: str) -> None:
        self._session, self._upstream = session, upstream
        self._profile: str | None = None
        # What the gateway last said of each tool, for use while it is unreachable.
        self._tools: dict[str, bool] = {}

    async def profile(self) -> str:
        if self._profile is None:
            await self._ask({})
        return self._profile or ""

    async def filtered(self, method: str, result: Json) -> Json:
        key, naming = LISTS[method]
        if not isinstance(listed := result.get(key), list):
            raise Failure(f"sent a malformed answer to {method}")
        entries = [e for e in listed if isinstance(e, dict) and isinstance(e.get(naming), str)]
        names = [entry[naming] for entry in entries]
        try:
            shown = await self._shown(key, entries, names)
        except Unreachable:
            if key != "tools" or not self._tools:
                raise
            shown = [self._tools.get(name, False) for name in names]
        if key == "tools":
            self._tools |= zip(names, shown, strict=True)
        return result | {key: [entry for entry, show in zip(entries, shown, strict=True) if show]}

    async def _shown(self, key: str, entries: list[Json], names: list[str]) -> list[bool]:
        asked = [*map(_outline, entries)] if key == "tools" else names
        shown: list[bool] = []
        for start in range(0, len(asked), ENTRIES_PER_REQUEST):
            answer = await self._ask({key: asked[start : start + ENTRIES_PER_REQUEST]})
            shown += answer[key]
            if new := answer["new_tools"]:
                log(f"Hidden until accepted on the Servers page: {', '.join(new)}.")
        return shown

    async def _ask(self, entries: Json) -> Json:
        def asking() -> Steps[Json]:
            return (yield Post("/v1/listing", {"upstream": self._upstream, **entries}))

        answer = await (await self._session.client()).arun(asking())
        self._profile = answer["profile"]
        return answer


def _outline(tool: Json) -> Json:
    """Enough to suggest a row from: its name, and its arguments' names and types."""
    properties = jsonrpc.object_at(jsonrpc.object_at(tool, "inputSchema"), "properties")
    types = {name: jsonrpc.object_at(properties, name).get("type") for name in properties}
    return {"name": tool["name"], "types": {name: str(kind) for name, kind in types.items()}}
