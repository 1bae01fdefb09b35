"""One call's turn with the ledger: its verdict, what it spends, its approval and its record."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
from msgspec import Struct

from remit.catalog.credentials import mask_text
from remit.gateway.decision import Attempt, Decision
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.pdp.approvals.model import (
    LIFECYCLE,
    MAX_PENDING_PER_SESSION,
    MAX_RECORDED,
    Approval,
    Event,
    Question,
    question_for,
    redacted_evidence,
    redacted_resources,
)
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.checks.targets import Judged
from remit.pdp.config.rulebook import Rulebook, action_name
from remit.pdp.decide import decide
from remit.pdp.facts import Call, Facts
from remit.pdp.session.meters import bill_for
from remit.pdp.steps import enter, unknown_tool
from remit.pdp.verdict import Reason, Verdict
from remit.store import approvals
from remit.store.ledger import Draft, States, Write
from remit.store.sessions import StoredState, new_id

MAX_RECORDED_NAME = 200

REJECTED = Reason("approval", "rejected", "The call was rejected. Do not repeat it unasked.")
TOO_MANY_PENDING = Reason(
    "approval",
    "too_many_pending",
    f"{MAX_PENDING_PER_SESSION} calls of this session already wait. Let the person answer those.",
)
BAD_TICKET = Reason(
    "approval", "stale_round", "This round was already sent, or came too late. Start the call anew."
)

_canonical = msgspec.json.Encoder(order="deterministic").encode


class Case(Struct, frozen=True):
    # The snapshot that the call was analysed under.
    rulebook: Rulebook
    caller: Caller
    attempt: Attempt
    call: Call | None
    digest: str
    states: tuple[str, ...]
    # The approval that this very request waited on was rejected.
    rejected: bool
    # The targets of a call that has so many that they were found off the event loop.
    judged: Sequence[Judged] = ()


def admit(gateway: Gateway, case: Case, states: States) -> Draft:
    """The draft's result is the Decision, or None if the call must be analysed again."""
    if case.rulebook is not gateway.rulebook:
        return Draft()
    caller, attempt, call, now = case.caller, case.attempt, case.call, datetime.now(UTC)
    stored = states[caller.session]
    daily = {name: states[name].state for name in case.states[1:]}
    facts = Facts(
        case.rulebook, stored.chain(caller.delegation), stored.state, daily, now, gateway.mark
    )
    decision = Decision("deny", (), caller, call, case.states)
    earlier = _earlier_binding(case, stored, now) if attempt.resumes else None
    writes: list[Write] = []
    bill = None

    if call is None or attempt.withheld or (attempt.resumes and earlier is None):
        reason = attempt.withheld or (BAD_TICKET if call else unknown_tool(_name(attempt.upstream)))
        verdict = Verdict("deny", (reason,), case.rulebook.config.epoch)
        decision.reasons = verdict.reasons
    else:
        bill = bill_for(call, facts, paid=earlier is not None)
        verdict = decide(call, facts, bill, case.judged)
        decision.outcome, decision.reasons = verdict.outcome, verdict.reasons
        if verdict.outcome == "pending":
            question = question_for(call, caller.agent, verdict)
            bound = _canonical((caller.delegation, case.digest, call.analysis, verdict.reasons))
            decision.binding = gateway.db.keys.digest(bound).hex()
            if decision.binding == earlier:
                decision.outcome = "allow"
            else:
                writes = _consult(gateway, case, stored, question, decision, now)
        elif case.rejected:
            decision.outcome, decision.reasons = "deny", (*verdict.reasons, REJECTED)
        if case.rulebook.config.candidates and facts.chain:
            gateway.shadow.note(decision, call, facts, bill, verdict)

    # A round that is held is decided again, and needs its ticket then.
    if earlier is not None and decision.outcome != "pending":
        del stored.state.counts.suspended[attempt.resumes]
    enter(decision.outcome, call, verdict, bill, facts)
    return Draft(decision, _record(case, decision, verdict, now).entry(), writes)


def _earlier_binding(case: Case, stored: StoredState, now: datetime) -> str | None:
    """The binding that the round before was allowed under, or None if the ticket is no good."""
    ticket = stored.state.counts.suspended.get(case.attempt.resumes)
    if not ticket or ticket[:2] != (case.caller.delegation, case.digest):
        return None
    return ticket[2] if now.timestamp() < ticket[3] else None


def _consult(
    gateway: Gateway,
    case: Case,
    stored: StoredState,
    question: Question,
    decision: Decision,
    now: datetime,
) -> list[Write]:
    """Settle a held call by the session's approvals, or else ask. Updates `decision`."""
    writes: list[Write] = []
    approval = next(
        (a for a in stored.approvals if a.binding == decision.binding and _is_open(a)), None
    )
    if approval and approval.expires_at <= now:
        writes.append(_advance(stored, approval, "expire"))
        approval = None

    if case.rejected or (approval and approval.state == "rejected"):
        decision.outcome, decision.reasons = "deny", (REJECTED,)
        if approval and approval.state == "rejected":
            writes.append(_advance(stored, approval, "claim"))
    elif approval and approval.state == "approved":
        decision.outcome = "allow"
        writes.append(_advance(stored, approval, "claim"))
    elif standing := _standing_approval(stored, question):
        decision.outcome = "allow"
        if approval:
            writes.append(_advance(stored, approval, "expire"))
        approval = standing
    elif approval is None:
        if sum(a.state == "pending" for a in stored.approvals) >= MAX_PENDING_PER_SESSION:
            decision.outcome, decision.reasons = "deny", (TOO_MANY_PENDING,)
            return writes
        approval = _new_approval(case, question, decision.binding, now)
        stored.approvals.append(approval)
        arguments = msgspec.json.encode(case.attempt.arguments)
        copy = msgspec.structs.replace(approval)
        writes.append(partial(approvals.insert, gateway.db, copy, arguments))

    if approval:
        decision.approval = approval.id
        decision.approval_url = f"{gateway.installation.admin_url}/approvals/{approval.id}"
    return writes


def _is_open(approval: Approval) -> bool:
    return (approval.state, "expire") in LIFECYCLE


def _standing_approval(stored: StoredState, question: Question) -> Approval | None:
    for approval in stored.approvals:
        granted, asked = approval.question.likeness, question.likeness
        if approval.standing and granted and asked and granted.covers(asked):
            return approval
    return None


def _new_approval(case: Case, question: Question, binding: str, now: datetime) -> Approval:
    caller = case.caller
    return Approval(
        id=new_id("apr"),
        session=caller.session,
        delegation=caller.delegation,
        person=caller.person,
        binding=binding,
        state="pending",
        standing=False,
        question=question,
        created_at=now,
        expires_at=now + timedelta(seconds=case.rulebook.config.settings.approval_seconds),
    )


def _advance(stored: StoredState, approval: Approval, event: Event) -> Write:
    approval.state = LIFECYCLE[approval.state, event]
    if not approval.standing:
        stored.approvals.remove(approval)
    return partial(approvals.update, approval=approval)


def _name(text: str) -> str:
    """A name that only the agent vouches for, made fit to record."""
    return mask_text(text[:MAX_RECORDED_NAME]).replace("\0", "\ufffd")


def _record(case: Case, decision: Decision, verdict: Verdict, now: datetime) -> DecisionRecord:
    caller, attempt, call = case.caller, case.attempt, case.call
    action = action_name(attempt.upstream, attempt.tool)
    record = DecisionRecord(
        at=now,
        outcome=decision.outcome,
        person=caller.person,
        agent=caller.agent,
        session=caller.session,
        delegation=caller.delegation,
        tool=action if call and action.isprintable() and len(action) < 64 else _name(action),
        digest=case.digest,
        epoch=verdict.epoch,
        reasons=tuple(reason.for_the_record() for reason in decision.reasons),
        policies=verdict.policies,
        provenance=verdict.provenance.state,
        approval=decision.approval,
        rules=verdict.rules,
    )
    if call:
        analysis = call.analysis
        record.tier, record.effects = analysis.tier, analysis.effects
        record.reversible = analysis.reversible
        record.resources = redacted_resources(analysis, MAX_RECORDED)
        record.abridged = record.resources != analysis.resources
        record.evidence = redacted_evidence(analysis, MAX_RECORDED)
    return record
