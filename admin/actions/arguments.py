"""The kept copy of a call's arguments."""

from typing import Any

import msgspec

from remit.admin.rights import Forbidden
from remit.admin.site import Visit
from remit.errors import NotFound
from remit.store import kept_arguments
from remit.store.audit import Record


async def kept_for(visit: Visit, record: Record) -> dict[str, Any] | None:
    """Not to be shown to anyone but the call's own person, except through `view`."""
    if record.kind != "decision":
        return None
    data = await kept_arguments.find(visit.db, record.seq, str(record.body.get("digest")))
    return None if data is None else msgspec.json.decode(data, type=dict[str, Any])


def is_own(visit: Visit, record: Record) -> bool:
    return not visit.visitor.on_disk and record.body.get("person") == visit.visitor.person.id


async def view(visit: Visit, record: Record) -> dict[str, Any]:
    """Anyone else's viewing is in the chain before they see anything."""
    if visit.visitor.on_disk:
        raise Forbidden("A credential that is stored on disk cannot read arguments. Use the page.")
    if (arguments := await kept_for(visit, record)) is None:
        raise NotFound(f"No arguments are kept for record {record.seq}.")
    if not is_own(visit, record):
        about = {name: record.body.get(name) for name in ("person", "session", "tool")}
        async with visit.db.addition(visit.actor) as addition:
            addition.record("arguments-viewed", record=record.seq, **about)
    return arguments
