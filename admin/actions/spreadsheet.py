"""The audit log as CSV, for reading. It proves nothing: the export of the chain does that."""

from collections.abc import AsyncIterator

from remit.admin import wording
from remit.admin.actions import activity
from remit.admin.site import Visit
from remit.admin.text import visible_plain
from remit.admin.vocabulary import OUTCOMES
from remit.audit.spreadsheet import csv_head, csv_row
from remit.catalog.pacing import pace
from remit.catalog.words import describe_resource
from remit.pdp.audit.search import Filter
from remit.store.audit import Record

WHO = ("person", "agent", "session", "tool")
COLUMNS = ("record", "time", "kind", "outcome", *WHO, "project", "tier", "what", "reasons")


async def rows(visit: Visit, wanted: Filter) -> AsyncIterator[str]:
    """Newest first."""
    yield csv_head(COLUMNS)
    async for records in activity.every(visit, wanted):
        yield await visit.compute(_lines, records, wanted)


def _lines(records: list[Record], wanted: Filter) -> str:
    table = (_row(event) for event in map(activity.event, records) if event.fits(wanted))
    return "".join(csv_row(visible_plain(str(cell)) for cell in row) for row in table)


def _row(event: activity.Event) -> list[object]:
    pace()
    record, call = event.record, event.decision
    outcome = OUTCOMES[event.outcome][0] if call else ""
    who = (record.body.get(field) or "" for field in WHO)
    row = [record.seq, record.at.isoformat(), record.kind, outcome, *who, event.project]
    if not call:
        return [*row, "", wording.change(record.kind, record.body), ""]
    touched = (f"{r.access} {describe_resource(r)}" for r in wording.by_danger(call.resources))
    return [*row, call.tier or "", "; ".join(touched), " ".join(r.message for r in call.reasons)]
