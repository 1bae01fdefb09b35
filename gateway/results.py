"""What comes back from an allowed call: its record, its untrusted output, its further rounds."""

import asyncio
import secrets
import time
from datetime import UTC, datetime

from remit.gateway.admission import facts_of
from remit.gateway.decision import Decision
from remit.gateway.state import Gateway
from remit.pdp.audit.records import ResultRecord, Status
from remit.pdp.effects import CountResult, Suspend
from remit.pdp.observe import Observation, Origin, observe, origin_of
from remit.pdp.session.meters import meters_of
from remit.store.ledger import Draft, States

INLINE_SCAN_BYTES = 4096


def report(gateway: Gateway, decision: Decision, status: Status, size: int) -> None:
    """Record how a call ended, without making its answer wait."""
    seconds, now = time.monotonic() - decision.admitted, datetime.now(UTC)
    gateway.tally.ended(decision, status, seconds)
    record = ResultRecord(now, decision.position, status, round(seconds * 1000, 2), size).entry()

    def settle(states: States) -> Draft[None]:
        meters = meters_of(facts_of(gateway, decision.caller, decision.states, states, now))
        return Draft(None, record, (CountResult(meters, size, seconds),))

    gateway.ledger.post(decision.states, settle)


async def report_output(gateway: Gateway, decision: Decision, raw: bytes) -> None:
    assert decision.call, "only an allowed call has output"
    origin = origin_of(decision.call, decision.position, gateway.mark)
    await take_in(gateway, decision.caller.session, origin, raw)


async def take_in(gateway: Gateway, session: str, origin: Origin, raw: bytes | None) -> Observation:
    """Make it durable that the session has seen this JSON. Show it to the agent only afterwards."""
    if raw is None or len(raw) <= INLINE_SCAN_BYTES:
        seen = observe(origin, raw, time.time(), gateway.mark)
    else:
        seen = await asyncio.to_thread(observe, origin, raw, time.time(), gateway.mark)
    if seen.effects:
        await gateway.ledger.enter(session, *seen.effects)
    return seen


async def suspend(gateway: Gateway, decision: Decision) -> str:
    """A ticket that lets the same call go one more round under the same approval."""
    ticket, caller = secrets.token_urlsafe(16), decision.caller
    digest = decision.call.digest if decision.call else ""
    effect = Suspend(ticket, caller.delegation, digest, decision.binding, time.time())
    await gateway.ledger.enter(caller.session, effect)
    return ticket
