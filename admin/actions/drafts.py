"""Drafting a policy from what an agent has done."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from remit.admin.site import Visit
from remit.audit.search import every
from remit.errors import Refused
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.audit.search import Filter
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.workbench.drafting import Draft, Observed

MAX_CALLS = 200_000
Days = Annotated[float, Meta(gt=0, le=366)]


class Period(Struct, frozen=True, forbid_unknown_fields=True):
    agent: str
    # How far to look back, and how long the policy lasts.
    days: Days = 30
    lasts_days: Days = 90


async def draft(visit: Visit, period: Period) -> Draft:
    """Nothing is saved."""
    if period.agent not in visit.config.agents:
        known = ", ".join(visit.config.agents) or "none"
        raise Refused(f"Agent {period.agent!r} does not exist. Agents: {known}.")
    now, observed = datetime.now(UTC), Observed(period.agent, await visit.rulebook())
    since = now - timedelta(days=period.days)
    wanted = Filter(agent=period.agent, outcome="allow", kind="decision", since=since)
    async for records in every(visit.db, wanted):
        calls = (msgspec.convert(record.body, DecisionRecord) for record in records)
        await visit.compute(observed.add, calls)
        if observed.calls >= MAX_CALLS:
            break
    if not observed.calls:
        raise Refused(f"{period.agent} was allowed no call in the last {period.days:g} days.")
    expires = (now + timedelta(days=period.lasts_days)).replace(microsecond=0)
    found = await visit.compute(observed.draft, await _without_draft(visit, observed), expires)
    if observed.calls >= MAX_CALLS:
        found.caveats.append(f"Only the latest {observed.calls:,} calls were read.")
    return found


async def _without_draft(visit: Visit, observed: Observed) -> Rulebook:
    """An earlier draft, which may have expired, is what the new one replaces."""
    policies = {k: v for k, v in visit.config.policies.items() if k != observed.name}
    config = replace(visit.config, policies=policies)
    return await visit.compute(Rulebook, config, visit.installation, await visit.rulebook())
