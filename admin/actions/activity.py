"""The audit log, as far as the visitor may see it."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.admin.site import Visit
from remit.audit import search as audit_search
from remit.audit.search import Found, Page
from remit.errors import NotFound
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.audit.search import Filter
from remit.store import audit
from remit.store.audit import Record
from remit.store.conversations import projects_of

# No person's id holds a space.
NO_ONE = " "


class Event(Struct):
    record: Record
    # None for an administrative record, and for a decision that is too damaged to read.
    decision: DecisionRecord | None

    @property
    def project(self) -> str:
        return self.record.project

    @property
    def outcome(self) -> str:
        """A call that was allowed and then got no answer is neither a success nor a denial."""
        if self.record.result and self.record.result.get("outcome") == "failed":
            return "failed"
        return self.decision.outcome if self.decision else ""

    def fits(self, wanted: Filter) -> bool:
        """A failed call was allowed too, but the pages keep it apart."""
        return (wanted.outcome, self.outcome) != ("allow", "failed")


def event(record: Record) -> Event:
    if record.kind == "decision":
        with suppress(msgspec.ValidationError):
            return Event(record, msgspec.convert(record.body, DecisionRecord))
    return Event(record, None)


async def events(records: Sequence[Record]) -> list[Event]:
    found = []
    for record in records:
        found.append(event(record))
        await asyncio.sleep(0)
    return found


async def _with_projects(visit: Visit, records: Sequence[Record]) -> list[Record]:
    sessions = [str(record.body.get("session", "")) for record in records]
    projects = await projects_of(visit.db, list(set(sessions)))
    pairs = zip(records, sessions, strict=True)
    return [replace(record, project=projects.get(session, "")) for record, session in pairs]


async def search(visit: Visit, wanted: Filter, page: Page) -> Found:
    found = await audit_search.search(visit.db, _seen(visit, wanted), page)
    return replace(found, records=await _with_projects(visit, found.records))


async def stream(visit: Visit, wanted: Filter, page: Page) -> AsyncIterator[Record]:
    """As `search`, but its records are read only as they are taken."""
    seqs, _ = await audit_search.locate(visit.db, _seen(visit, wanted), page)
    batches = audit.records_at(visit.db, seqs)
    return (record async for some in batches for record in await _with_projects(visit, some))


async def every(visit: Visit, wanted: Filter) -> AsyncIterator[list[Record]]:
    async for records in audit_search.every(visit.db, _seen(visit, wanted)):
        yield await _with_projects(visit, records)


async def count_calls(
    visit: Visit, wanted: Filter, minutes: int, buckets: int
) -> dict[datetime, dict[str, int]]:
    """By when each span of so many minutes starts. The last of them is still running."""
    first = (int(time.time()) // 60 // minutes + 1 - buckets) * minutes
    counts = await audit_search.count_calls(visit.db, _seen(visit, wanted), first, minutes, buckets)
    return {
        datetime.fromtimestamp((first + n * minutes) * 60, UTC): bucket
        for n, bucket in enumerate(counts)
    }


def _seen(visit: Visit, wanted: Filter) -> Filter:
    """To a member, another person's records are like those of someone who does not exist."""
    if not (own := visit.visitor.confined_to):
        return wanted
    return replace(wanted, person=own if wanted.person in (None, "", own) else NO_ONE)


async def find(visit: Visit, seq: str) -> Record:
    with suppress(NotFound, ValueError):
        record = await audit.get_record(visit.db, int(seq))
        if visit.visitor.sees(record.body.get("person", "")):
            return (await _with_projects(visit, [record]))[0]
    raise NotFound(f"There is no audit record {seq}.")
