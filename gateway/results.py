"""What comes back from an allowed call: its record, its untrusted output, its further rounds."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec

from remit.gateway.decision import Decision
from remit.gateway.state import Gateway
from remit.pdp.audit.records import ResultRecord, Status
from remit.pdp.facts import Facts
from remit.pdp.session.memory import note_result, note_untrusted, own_mentions
from remit.pdp.session.mentions import mentions
from remit.pdp.session.meters import meters_of
from remit.pdp.session.provenance import Sighting
from remit.store.ledger import Draft, States

INLINE_SCAN_BYTES = 4096
MAX_SCANNED_CHARACTERS = 4_000_000
SCAN_STEP = 32_768
# No word that matters is longer, so none is lost between two steps.
SCAN_OVERLAP = 2048
ROUND_SECONDS = 900
MAX_SUSPENDED = 128


def report(gateway: Gateway, decision: Decision, status: Status, size: int) -> None:
    """Record how a call ended, without making its answer wait."""
    seconds, now = time.monotonic() - decision.admitted, datetime.now(UTC)
    gateway.tally.ended(decision, status, seconds)
    record = ResultRecord(now, decision.position, status, round(seconds * 1000, 2), size).entry()

    def settle(states: States) -> Draft:
        stored = states[decision.caller.session]
        chain = stored.chain(decision.caller.delegation)
        daily = {name: states[name].state for name in decision.states[1:]}
        facts = Facts(gateway.rulebook, chain, stored.state, daily, now, gateway.mark)
        note_result(meters_of(facts), stored.state, size, seconds)
        return Draft(record=record)

    gateway.ledger.post(decision.states, settle)


async def report_output(gateway: Gateway, decision: Decision, raw: bytes) -> None:
    """Make it durable that the session has seen this JSON. Show it to the agent only afterwards."""
    sighting = Sighting(decision.source, time.time(), decision.position)
    marks = await marks_of(gateway, raw)
    if marks and decision.call:
        marks.difference_update(map(gateway.mark, own_mentions(decision.call)))
    await taint(gateway, decision.caller.session, sighting, marks)


async def marks_of(gateway: Gateway, raw: bytes) -> set[int] | None:
    if len(raw) <= INLINE_SCAN_BYTES:
        return _marks(gateway, raw)
    return await asyncio.to_thread(_marks, gateway, raw)


async def taint(
    gateway: Gateway, session: str, sighting: Sighting, marks: Iterable[int] | None = ()
) -> None:
    """Make it durable that the session has seen untrusted output. None may mention anything."""

    def settle(states: States) -> Draft:
        note_untrusted(states[session].state, sighting, marks)
        return Draft()

    await gateway.ledger.submit((session,), settle)


async def suspend(gateway: Gateway, decision: Decision) -> str:
    """A ticket that lets the same call go one more round under the same approval."""
    ticket, caller = secrets.token_urlsafe(16), decision.caller
    digest = decision.call.digest if decision.call else ""

    def settle(states: States) -> Draft:
        counts, now = states[caller.session].state.counts, time.time()
        current = [(key, held) for key, held in counts.suspended.items() if held[3] > now]
        counts.suspended = dict(current[1 - MAX_SUSPENDED :])
        counts.suspended[ticket] = (
            caller.delegation,
            digest,
            decision.binding,
            now + ROUND_SECONDS,
        )
        return Draft()

    await gateway.ledger.submit((caller.session,), settle)
    return ticket


def _marks(gateway: Gateway, raw: bytes) -> set[int] | None:
    """None if the output cannot be gone through, so that it may mention anything."""
    try:
        text = "\n".join(dict.fromkeys(_texts(msgspec.json.decode(raw))))
    except (ValueError, RecursionError):
        return None
    if len(text) > MAX_SCANNED_CHARACTERS:
        return None
    # In steps, so that the thread lets the event loop run in between.
    steps = (text[at : at + SCAN_STEP + SCAN_OVERLAP] for at in range(0, len(text), SCAN_STEP))
    return {gateway.mark(mention) for step in steps for mention in mentions(step)}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        binary = "data" if value.get("type") in ("image", "audio") else "blob"
        for key, item in value.items():
            if key != binary or not isinstance(item, str) or " " in item or "." in item:
                yield key
                yield from _texts(item)
