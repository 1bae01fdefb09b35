"""The request as the plain JSON document that every language sees."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from remit.catalog.identities import lineage
from remit.pdp.policy.request import Request, SessionFacts, Target

Document = dict[str, Any]


def _time(request: Request) -> dict[str, int]:
    moment = datetime.fromtimestamp(request.now, UTC)
    return {
        "unix": int(request.now),
        "hour": moment.hour,
        "minute": moment.minute,
        "weekday": moment.isoweekday(),
    }


def _session(facts: SessionFacts | None) -> Any:
    return facts and msgspec.json.decode(msgspec.json.encode(facts))


# One function for each key, so that an engine can build only the keys that its rules read.
CONTEXT: dict[str, Callable[[Request], Any]] = {
    "tier": lambda request: request.tier.rank,
    "effects": lambda request: sorted(request.effects),
    "reversible": lambda request: request.reversible,
    "carries_data": lambda request: request.carries_data,
    "has_credential": lambda request: request.has_credential,
    "programs": lambda request: list(request.programs),
    "arguments": lambda request: request.arguments,
    "agent": lambda request: {
        "name": request.agent,
        "trust": request.trust,
        "depth": request.depth,
    },
    "provenance": lambda request: msgspec.structs.asdict(request.provenance),
    "session": lambda request: _session(request.session),
    "time": _time,
}


def resource_attributes(target: Target) -> dict[str, Any]:
    return {
        "id": target.id,
        "kind": target.kind,
        "access": target.access,
        "named": target.named,
        "in_workspace": target.in_workspace,
        "secret": target.secret,
        "relations": list(target.relations),
        "label": {"hierarchy": target.hierarchy, "level": target.level, "rank": target.rank},
    }


def action_attributes(upstream: str, action: str) -> dict[str, str]:
    return {"id": action, "upstream": upstream, "tool": action.removeprefix(f"{upstream}__")}


def document(request: Request, target: Target) -> Document:
    return {
        "principal": {
            "id": request.person,
            "groups": list(request.groups),
            "attributes": request.attributes,
        },
        "action": action_attributes(request.upstream, request.action),
        "resource": {**resource_attributes(target), "ancestors": lineage(target.id)},
        "context": {
            key: value for key, read in CONTEXT.items() if (value := read(request)) is not None
        },
    }
