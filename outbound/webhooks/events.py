"""Which records of the audit chain are worth a message. So none holds more than the log does."""

import asyncio
import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from remit.pdp.audit.chain import Checkpoint
from remit.pdp.config.model import WebhookEvent
from remit.store.database import Database
from remit.store.webhooks import notable_records, still_waiting

# So many positions are read at a time.
SPAN = 500
# A session's denials for one reason make one alert in this time, however often the agent retries.
QUIET_SECONDS = 600
MAX_LISTED = 5
OWN_LEG = "built-in"
DENIALS = {
    OWN_LEG: "An agent tried to reach Remit itself",
    "traced": "A call was denied because untrusted content led to it",
    "budget": "An agent has used up a budget",
    "changed_tool": "A call was denied because its tool changed after it was accepted",
}
CHANGES = {
    "containment": "A change lets agents do more than before",
    "token_reuse": "A token was used twice, so its session was ended",
    "key_rotation": "The signing and encryption keys were rotated",
    "prune": "Old audit records were pruned",
}
CALL_FIELDS = ("person", "agent", "session", "tool", "tier")


class Event(Struct, frozen=True):
    # The same for every attempt, and for every record that is the same news.
    id: str
    type: WebhookEvent
    at: datetime
    # Remit's own words. Whatever an agent or a person wrote is in `data`.
    title: str
    # A page of the admin app.
    path: str
    data: dict[str, Any]


async def events_in(db: Database, after: int, through: int) -> list[tuple[int, Event]]:
    """Each with its record's position. An approval that is already answered is no news."""
    found: list[tuple[int, Event]] = []
    for row in await notable_records(db, after, through, list(CHANGES)):
        found += ((row["seq"], event) for event in _events(*row))
        await asyncio.sleep(0)
    waiting = await still_waiting(db, [event.id for _, event in found if event.type == "approval"])
    # A repeated call joins its approval, and only the first has the approval's own time.
    asked = {(approval, at): names for approval, at, names in waiting}
    for _, event in found:
        if names := asked.get((event.id, event.at)):
            event.data["approvers"] = names
    return [(seq, e) for seq, e in found if e.type != "approval" or (e.id, e.at) in asked]


def checkpoint_event(checkpoint: Checkpoint) -> Event:
    title = f"The audit chain is signed up to record {checkpoint.seq}"
    data = {"record": checkpoint.seq, "hash": checkpoint.hash, "checkpoint": checkpoint.token}
    event_id = _id("checkpoint", checkpoint.hash)
    return Event(event_id, "checkpoint", checkpoint.at, title, "/activity", data)


def damage_event(message: str) -> Event:
    title, data = "The audit chain is damaged", {"alert": "audit_damaged", "damage": message}
    return Event(_id("damage", message), "alert", datetime.now(UTC), title, "/activity", data)


def _events(seq: int, at: datetime, kind: str, body: str) -> Iterator[Event]:
    try:
        record = msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return
    page = f"/activity/{seq}"
    if kind in CHANGES:
        fields = {name: value for name, value in record.items() if name not in ("kind", "at")}
        data = {"alert": kind, **fields, "record": seq}
        yield Event(_id(seq, body), "alert", at, CHANGES[kind], page, data)
        return
    reasons, resources = record.get("reasons", ()), record.get("resources", ())
    data = {name: record[name] for name in CALL_FIELDS if name in record} | {
        "resources": [resource["id"] for resource in resources[:MAX_LISTED]],
        "more_resources": len(resources[MAX_LISTED:]),
        "reasons": [reason["message"] for reason in reasons[:MAX_LISTED]],
        "record": seq,
    }
    if approval := record["outcome"] == "pending" and record.get("approval"):
        title, page = "A call is waiting for approval", f"/approvals/{approval}"
        yield Event(approval, "approval", at, title, page, {"approval": approval, **data})
        return
    causes = {OWN_LEG if reason["leg"] == OWN_LEG else reason["code"] for reason in reasons}
    if cause := next((cause for cause in DENIALS if cause in causes), None):
        event_id = _id(record["session"], cause, at.timestamp() // QUIET_SECONDS)
        yield Event(event_id, "alert", at, DENIALS[cause], page, {"alert": cause, **data})


def _id(*parts: object) -> str:
    return f"evt_{hashlib.sha256(repr(parts).encode()).hexdigest()[:24]}"
