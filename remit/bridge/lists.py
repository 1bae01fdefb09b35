"""Leaves out of a wrapped server's lists what the session could not use."""

from itertools import compress

from remit.bridge.session import Session
from remit.bridge.stdio import log
from remit.pdp.config.pins import servable
from remit.sdk.client import Post
from remit.sdk.errors import Unreachable
from remit.wire.jsonrpc import Failure, Json
from remit.wire.methods import LISTS, entries_of

ENTRIES_PER_REQUEST = 200


class Lists:
    def __init__(self, session: Session, upstream: str) -> None:
        self._session, self._upstream = session, upstream
        self._profile: str | None = None
        # The definitions that the gateway last let through, for use while it is unreachable.
        self._shown_tools: dict[str, Json] = {}
        # The tools that differ from their pins, and whether the server has changed any since.
        self.changed: set[str] = set()
        self.stale = True

    async def profile(self) -> str:
        if self._profile is None:
            await self._ask({})
        return self._profile or ""

    async def filtered(self, method: str, result: Json) -> Json:
        key = LISTS[method][1]
        if not isinstance(result.get(key), list):
            raise Failure(f"sent a malformed answer to {method}")
        entries = [(name, servable(entry)) for name, entry in entries_of(method, result)]
        try:
            shown = await self._shown(key, entries)
        except Unreachable:
            if key != "tools" or not self._shown_tools:
                raise
            shown = [self._shown_tools.get(name) == entry for name, entry in entries]
            self.changed |= {n for n, e in entries if self._shown_tools.get(n, e) != e}
        return result | {key: [entry for _, entry in compress(entries, shown)]}

    async def _shown(self, key: str, entries: list[tuple[str, Json]]) -> list[bool]:
        field = "definitions" if key == "tools" else key
        asked = [entry if key == "tools" else name for name, entry in entries]
        shown: list[bool] = []
        changed: set[str] = set()
        for start in range(0, len(asked), ENTRIES_PER_REQUEST):
            answer = await self._ask({field: asked[start : start + ENTRIES_PER_REQUEST]})
            shown += answer[key]
            changed.update(answer["changed_tools"])
            if hidden := answer["new_tools"] + answer["changed_tools"]:
                log(f"Hidden until accepted on the Servers page: {', '.join(hidden)}.")
        if key == "tools":
            for name, _ in entries:
                self._shown_tools.pop(name, None)
            self._shown_tools.update(compress(entries, shown))
            self.changed = self.changed - {name for name, _ in entries} | changed
        return shown

    async def _ask(self, entries: Json) -> Json:
        client = await self._session.client()
        answer = await client.asend(Post("/v1/listing", {"upstream": self._upstream, **entries}))
        self._profile = answer["profile"]
        return answer
