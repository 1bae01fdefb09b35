"""The audit log, as far as the visitor may see it."""

from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from admin.site import Visit
from store import audit
from store.audit import Filter, Record
from store.errors import NotFound
from store.records import DecisionRecord


class Event(Struct):
    record: Record
    # None for an administrative record, and for a decision that is too damaged to read.
    decision: DecisionRecord | None

    @property
    def outcome(self) -> str:
        """A call that was allowed and then got no answer is neither a success nor a denial."""
        if self.record.result and self.record.result.get("outcome") == "failed":
            return "failed"
        return self.decision.outcome if self.decision else ""


def event(record: Record) -> Event:
    if record.kind == "decision":
        with suppress(msgspec.ValidationError):
            return Event(record, msgspec.convert(record.body, DecisionRecord))
    return Event(record, None)


async def search(
    visit: Visit, wanted: Filter, limit: int, before: int | None = None, after: int | None = None
) -> list[Record]:
    if person := visit.visitor.confined_to:
        wanted = replace(wanted, person=person)
    return await audit.search(visit.db, wanted, before, after, limit)


async def find(visit: Visit, seq: str) -> Record:
    with suppress(NotFound, ValueError):
        record = await audit.get_record(visit.db, int(seq))
        if visit.visitor.sees(record.body.get("person", "")):
            return record
    raise NotFound(f"There is no audit record {seq}.")
