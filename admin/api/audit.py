"""The audit log."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from starlette.responses import StreamingResponse

from admin.actions import activity
from admin.api.operations import Api, Input
from admin.rights import Right
from admin.site import Visit
from store.audit import Filter, Record
from store.audit_export import export_lines
from store.audit_verify import Verification, verify
from store.checkpoints import public_keys

api = Api("Audit")


class AuditQuery(Filter, frozen=True, forbid_unknown_fields=True):
    before: int | None = None
    after: int | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class ExportQuery(Input, frozen=True):
    after: Annotated[int, Meta(ge=0)] = 0


@api.get("/audit", Right.SEE_OWN)
async def search_audit(visit: Visit, query: AuditQuery) -> list[Record]:
    """Search the log, newest first.

    For the next page, pass the last record's `seq` as `before`.
    """
    wanted = Filter(**{name: getattr(query, name) for name in Filter.__struct_fields__})
    return await activity.search(visit, wanted, query.limit, query.before, query.after)


@api.get("/audit/verify", Right.SEE_ALL)
async def verify_audit(visit: Visit) -> Verification:
    """Check the whole chain and its checkpoints."""
    return await verify(visit.db, Path(visit.installation.data_folder))


@api.get("/audit/export", Right.SEE_ALL)
async def export_audit(visit: Visit, query: ExportQuery) -> StreamingResponse:
    """Stream the records after a position, as JSON Lines."""
    lines = export_lines(visit.db, Path(visit.installation.data_folder), query.after)
    return StreamingResponse(lines, media_type="application/x-ndjson")


@api.get("/audit/key", Right.SEE_ALL)
async def get_audit_key(visit: Visit) -> dict[str, Any]:
    """Get the public keys that sign checkpoints, as a JSON Web Key Set."""
    return public_keys(visit.db)
