"""The audit log."""

from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.json import encode

from remit.admin.actions import activity, arguments
from remit.admin.api.operations import Api, Input
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.admin.streaming import Streamed
from remit.audit.checkpoints import public_keys
from remit.audit.export import export_lines
from remit.audit.search import Page
from remit.audit.verify import Verification, verify, verifying
from remit.pdp.audit.search import Filter
from remit.store.audit import Record

api = Api("Audit")


class AuditQuery(Filter, frozen=True, forbid_unknown_fields=True):
    since: Annotated[datetime, Meta(tz=True)] | None = None
    until: Annotated[datetime, Meta(tz=True)] | None = None
    before: int | None = None
    after: int | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class CountQuery(Input, frozen=True):
    minutes: Annotated[int, Meta(ge=1, le=10_080)] = 60
    spans: Annotated[int, Meta(ge=1, le=1000)] = 24
    person: str | None = None
    agent: str | None = None
    tool: str | None = None
    session: str | None = None


class Count(Struct):
    since: datetime
    allow: int
    pending: int
    deny: int
    failed: int


class Witnessed(Input, frozen=True):
    checkpoints: list[str] = []


class ExportQuery(Input, frozen=True):
    after: Annotated[int, Meta(ge=0)] = 0


@api.get("/audit", Right.SEE_OWN)
async def search_audit(visit: Visit, query: AuditQuery) -> AsyncIterator[Record]:
    """Search the log, newest first.

    For the next page, pass the last record's `seq` as `before`.
    """
    wanted = Filter(**{name: getattr(query, name) for name in Filter.__struct_fields__})
    return await activity.stream(visit, wanted, Page(query.limit, query.before, query.after))


@api.get("/audit/records/{seq}", Right.SEE_OWN)
async def get_audit_record(visit: Visit, seq: str) -> Record:
    """Get one record, with its call's result."""
    return await activity.find(visit, seq)


@api.get("/audit/records/{seq}/arguments", Right.SEE_OWN)
async def get_kept_arguments(visit: Visit, seq: str) -> dict[str, Any]:
    """Get the masked copy of a call's arguments, if one is kept.

    A viewing by anyone but the call's own person is recorded.
    """
    return await arguments.view(visit, await activity.find(visit, seq))


@api.get("/audit/counts", Right.SEE_OWN)
async def count_audit(visit: Visit, query: CountQuery) -> list[Count]:
    """Count the allowed, held, denied and failed calls in each span of minutes up to now."""
    wanted = Filter(query.person, query.agent, query.tool, query.session)
    counts = await activity.count_calls(visit, wanted, query.minutes, query.spans)
    return [Count(since, **bucket) for since, bucket in counts.items()]


@api.get("/audit/verify", Right.SEE_ALL)
async def verify_audit(visit: Visit) -> Verification:
    """Check the whole chain and its checkpoints."""
    return await verify(visit.db, Path(visit.installation.data_folder))


@api.post("/audit/verify", Right.SEE_ALL, None)
async def verify_audit_in_steps(visit: Visit, body: Witnessed) -> Streamed:
    """Check the chain, also against checkpoints that were kept elsewhere.

    The answer is JSON Lines: `checked` and `total` as the check goes on, and then the verdict.
    """
    steps = verifying(visit.db, Path(visit.installation.data_folder), body.checkpoints)
    lines = (encode(step) + b"\n" async for step in steps)
    return Streamed(lines, media_type="application/x-ndjson")


@api.get("/audit/export", Right.SEE_ALL)
async def export_audit(visit: Visit, query: ExportQuery) -> Streamed:
    """Stream the records after a position, as JSON Lines."""
    lines = export_lines(visit.db, Path(visit.installation.data_folder), query.after)
    return Streamed(lines, media_type="application/x-ndjson")


@api.get("/audit/key", Right.SEE_ALL)
async def get_audit_key(visit: Visit) -> dict[str, Any]:
    """Get the public keys that sign checkpoints, as a JSON Web Key Set."""
    return public_keys(visit.db)
