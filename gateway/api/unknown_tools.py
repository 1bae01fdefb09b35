"""Tools that a caller runs are listed by no server, so asking about one puts it up for review."""

import re
from datetime import UTC, datetime
from typing import Any

from remit.catalog.credentials import mask_text
from remit.gateway.decision import Attempt, runs_at_caller
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.store.reports import revise_tools
from remit.store.upstreams import Definition, UpstreamStatus

MAX_QUEUED = 200
MAX_ARGUMENTS = 40

_NAME = re.compile(r"[\w.:/@-]{1,128}", re.ASCII)
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}


async def queue_tool(gateway: Gateway, caller: Caller, attempt: Attempt) -> None:
    """Keeps the tool's name and its arguments' names and types, and none of their values."""
    config, name = gateway.rulebook.config, attempt.upstream
    upstream = config.upstreams.get(name)
    if not upstream or not runs_at_caller(upstream) or not _is_plain(attempt.tool):
        return
    if not (await gateway.view(caller)).live:
        return

    def add(tools: dict[str, Definition]) -> dict[str, Definition]:
        before = tools.get(attempt.tool, {}).get("inputSchema", {}).get("properties", {})
        properties = dict(before)
        for key, value in attempt.arguments.items():
            if len(properties) < MAX_ARGUMENTS and _is_plain(key):
                properties[key] = properties.get(key) or _schema(value)
        schema = {"type": "object", "properties": properties}
        waiting = {tool: d for tool, d in tools.items() if not gateway.rulebook.row(name, tool)}
        waiting[attempt.tool] = {"name": attempt.tool, "inputSchema": schema}
        return dict(list(waiting.items())[-MAX_QUEUED:])

    version = config.versions.get(("upstreams", name), 0)
    status = UpstreamStatus(
        name=name, state="up", config_version=version, checked_at=datetime.now(UTC)
    )
    await revise_tools(gateway.db, status, add)


def _is_plain(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and mask_text(name) == name


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        first = _TYPES.get(type(value[0])) if value else None
        return {"type": "array", "items": {"type": first or "string"}}
    return {} if value is None else {"type": _TYPES[type(value)]}
