"""The gateway's half of the outage cache: which decisions may be reused, and their records."""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from typing import Annotated
from weakref import WeakValueDictionary

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from remit.catalog.analysis import Analysis
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier
from remit.errors import Refused
from remit.gateway.api.receipts import seal, unseal
from remit.gateway.api.request import ApiRequest, Json
from remit.gateway.conversations import in_session
from remit.gateway.decision import Decision
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.config.model import Budget, Model
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.effects import Spend
from remit.pdp.facts import Call, Facts
from remit.pdp.observe import Origin, observe
from remit.pdp.session.budgets import DEFAULT_BUDGET
from remit.pdp.session.meters import bill_for
from remit.store.ledger import Draft, States
from remit.store.reports import ReusedRecord, decision_at, recorded_uses

MAX_USES = 500
# A call that names more is not worth a voucher that is as large.
MAX_RESOURCES = 64


class Voucher(Struct, array_like=True):
    """Enough of an allowed call to enter it in the session's history again."""

    position: int
    upstream: str
    action: str
    digest: str
    row: Row
    analysis: Analysis
    source: str


class Use(Model, frozen=True):
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16,64}\Z")]
    at: Annotated[float, Meta(ge=0, le=2**35)]
    voucher: str


class Spool(Model, frozen=True):
    uses: Annotated[tuple[Use, ...], Meta(max_length=MAX_USES)]


async def voucher_for(gateway: Gateway, decision: Decision) -> Json | None:
    """Leave to use an allowed decision again during an outage, if it qualifies."""
    rulebook, caller, call = gateway.rulebook, decision.caller, decision.call
    config = rulebook.config
    if (
        not call
        or call.confined
        or decision.binding
        or decision.approval
        or config.epoch != decision.epoch
    ):
        return None
    analysis = call.analysis
    agents = [config.agents[name] for name in caller.agents]
    minutes = min(agent.outage_cache_minutes for agent in agents)
    if (
        not minutes
        or analysis.tier > ActionTier.READ_ONLY
        or analysis.needs_confinement
        or analysis.runs_elsewhere
        or len(analysis.resources) > MAX_RESOURCES
        or len(decision.states) > 1
        or any(agent.budget != Budget() for agent in agents)
        or _may_depend_on_history(rulebook, caller, call)
    ):
        return None
    chain, _ = await gateway.ledger.submit(
        decision.states, lambda states: Draft(states[caller.session].chain(caller.delegation))
    )
    if any(hop.grant.budget != DEFAULT_BUDGET for hop in chain):
        return None
    left = min(hop.expires_at.timestamp() for hop in chain) - time.time()
    voucher = Voucher(
        decision.position,
        call.upstream,
        call.action,
        call.digest,
        call.row,
        analysis,
        decision.source,
    )
    return {"seconds": min(minutes * 60, left), "voucher": seal(gateway, caller, voucher)}


def _may_depend_on_history(rulebook: Rulebook, caller: Caller, call: Call) -> bool:
    """A rule that did not apply this time may well apply after a few more calls."""
    person, analysis = rulebook.config.people[caller.person], call.analysis
    return rulebook.policies.may_read_history(
        person.id,
        rulebook.config.groups_of(person.id),
        call.upstream,
        call.action,
        analysis.tier,
        analysis.effects,
        analysis.reversible,
    )


class Spools:
    def __init__(self) -> None:
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def accept(self, request: ApiRequest) -> Json:
        """Record calls that ran during an outage. Handing one in twice records it once."""
        gateway, caller = request.gateway, request.caller
        uses, unreadable = {}, 0
        for use in request.body(Spool).uses:
            try:
                uses[use.id] = use, unseal(gateway, caller, use.voucher, Voucher)
            except Refused:
                unreadable += 1
        positions = {voucher.position for _, voucher in uses.values()}
        async with self._turns.setdefault(caller.session, asyncio.Lock()):
            originals = {at: await decision_at(gateway.db, at) for at in positions}
            since = min(positions, default=2**62)
            sessions = {original.session for original in originals.values()}
            known = {id_ for s in sessions for id_ in await recorded_uses(gateway.db, s, since)}
            entries = []
            for use, voucher in uses.values():
                if use.id not in known:
                    original = originals[voucher.position]
                    user = in_session(caller, original.session)
                    job = partial(_enter, gateway, user, use, voucher, original)
                    entries.append(gateway.ledger.submit((user.session,), job))
            await asyncio.gather(*entries)
        return {"recorded": len(entries), "unreadable": unreadable}


def _enter(
    gateway: Gateway,
    caller: Caller,
    use: Use,
    voucher: Voucher,
    original: DecisionRecord,
    states: States,
) -> Draft[None]:
    """The call has run, so it is counted whatever would be decided now."""
    stored, now = states[caller.session], datetime.now(UTC)
    rulebook, analysis = gateway.rulebook, voucher.analysis
    call = Call(voucher.upstream, voucher.action, {}, voucher.digest, voucher.row, analysis)
    facts = Facts(rulebook, stored.chain(caller.delegation), stored.state, {}, now, gateway.mark)
    targets = [one.target for one in rulebook.targets.of(analysis.resources)]
    origin = Origin(voucher.source, voucher.position, analysis.untrusted_output)
    unseen = observe(origin, None, use.at, gateway.mark)
    record = ReusedRecord(
        **asdict(replace(original, at=now)),
        reuses=voucher.position,
        reused_at=datetime.fromtimestamp(use.at, UTC).isoformat(),
        use=use.id,
    )
    spend = Spend(call, targets, bill_for(call, facts), facts)
    return Draft(None, record.entry(), (spend, *unseen.effects))
