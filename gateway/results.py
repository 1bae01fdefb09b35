"""What comes back from an allowed call: its record, its untrusted output, its further rounds."""

import secrets
import time
from datetime import UTC, datetime

from msgspec.structs import replace

from remit.catalog.masking.masker import Masker
from remit.catalog.pacing import Overrun
from remit.gateway.admission import facts_of
from remit.gateway.decision import Decision
from remit.gateway.pacing import allowances
from remit.gateway.state import Gateway
from remit.host.analysing import pool
from remit.host.fairness import SERVED
from remit.host.threads import computing
from remit.host.workers import WorkerFailed
from remit.pdp.audit.records import ResultRecord, Status
from remit.pdp.effects import CountResult, Suspend
from remit.pdp.observe import Observation, Origin, is_plain_read, observe, origin_of
from remit.pdp.session.meters import meters_of
from remit.pdp.session.state import marker
from remit.store.ledger import Draft, States

INLINE_SCAN_BYTES = 4096
THREAD_SCAN_BYTES = 2**18
SCAN_SECONDS = 120
# For an upstream that was deleted while its call ran.
_ANY_SECRET = Masker()


def report(gateway: Gateway, decision: Decision, status: Status, size: int) -> None:
    """Record how a call ended, without making its answer wait."""
    seconds, now = time.monotonic() - decision.admitted, datetime.now(UTC)
    gateway.tally.ended(decision, status, seconds)
    milliseconds = round(seconds * 1000, 2)
    record = ResultRecord(
        now, decision.position, status, milliseconds, size, decision.masked
    ).entry()

    def settle(states: States) -> Draft[None]:
        meters = meters_of(facts_of(gateway, decision.caller, decision.states, states, now))
        return Draft(None, record, (CountResult(meters, size, seconds),))

    gateway.ledger.post(decision.states, settle)


def withdraw(gateway: Gateway, decision: Decision) -> None:
    """The call was allowed, but its caller is never told so. Say that, and give its charge back."""
    if decision.outcome == "allow" and decision.bill:
        gateway.ledger.withdraw(decision.states, decision.bill, decision.position)


def masker_of(gateway: Gateway, decision: Decision) -> Masker | None:
    """None if the call's output is delivered whole."""
    if decision.binding and decision.call and is_plain_read(decision.call):
        return None
    return gateway.rulebook.maskers.get(decision.upstream, _ANY_SECRET)


def is_watched(gateway: Gateway, decision: Decision) -> bool:
    """Whether the agent may send words of its own unasked, so that what it is shown matters."""
    agent = gateway.rulebook.config.agents.get(decision.caller.agents[0])
    return bool(agent and agent.routine)


async def report_output(
    gateway: Gateway, decision: Decision, raw: bytes, masker: Masker | None = None
) -> Observation:
    assert decision.call, "only an allowed call has output"
    origin = origin_of(
        decision.call, decision.position, gateway.mark, watched=is_watched(gateway, decision)
    )
    return await take_in(gateway, decision.caller.session, origin, raw, masker)


async def take_in(
    gateway: Gateway, session: str, origin: Origin, raw: bytes | None, masker: Masker | None = None
) -> Observation:
    """Make it durable that the session has seen this JSON. Show it to the agent only afterwards."""
    if raw is None or len(raw) <= INLINE_SCAN_BYTES:
        job = (origin, raw, time.time(), gateway.mark, masker)
        try:
            seen = allowances.run(session, observe, *job)
        except Overrun:
            seen = await computing.run(observe, *job)
    elif len(raw) <= THREAD_SCAN_BYTES or not (origin.untrusted or origin.kind):
        seen = await computing.run(observe, origin, raw, time.time(), gateway.mark, masker)
    else:
        seen = await _observe_large(gateway, origin, raw, masker)
    if seen.effects:
        await gateway.ledger.enter(session, *seen.effects)
    return seen


async def _observe_large(
    gateway: Gateway, origin: Origin, raw: bytes, masker: Masker | None
) -> Observation:
    """Masks are found by compiled code, in a thread. Going through the words needs a process."""
    now, mark = time.time(), marker(gateway.db.keys.portable_digest)
    unread = replace(origin, untrusted=False, kind="")
    masked = await computing.run(observe, unread, raw, now, mark, masker)
    async with gateway.scans.turn(SERVED.get(), SCAN_SECONDS):
        job = (origin, masked.output or raw, now, mark)
        try:
            read = await pool.run(observe, *job, seconds=SCAN_SECONDS)
        except (OSError, WorkerFailed):
            read = await computing.run(observe, *job)
    return replace(masked, effects=masked.effects + read.effects)


async def suspend(gateway: Gateway, decision: Decision) -> str:
    """A ticket that lets the same call go one more round under the same approval."""
    ticket, caller = secrets.token_urlsafe(16), decision.caller
    digest = decision.call.digest if decision.call else ""
    effect = Suspend(ticket, caller.delegation, digest, decision.binding, time.time())
    await gateway.ledger.enter(caller.session, effect)
    return ticket
