"""From a verdict and the session's approvals to an outcome, and the effects that go with it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from remit.pdp.approvals.asking import KeyedDigest, approval_for, binding_of
from remit.pdp.approvals.model import MAX_PENDING_PER_SESSION, Approval
from remit.pdp.approvals.quorum import answers_given, unmet, unmet_by
from remit.pdp.approvals.standing import covers
from remit.pdp.checks.masks import WRITES_MASK, writes_mask
from remit.pdp.checks.targets import Judged
from remit.pdp.decide import Evaluate, decide
from remit.pdp.effects import Advance, Ask, CountDenial, Redeem, SessionEffect, Spend
from remit.pdp.facts import Call, Facts
from remit.pdp.session.meters import Bill, bill_for
from remit.pdp.verdict import Outcome, Reason, Verdict

REJECTED = Reason("approval", "rejected", "The call was rejected. Do not repeat it unasked.")
TOO_MANY_PENDING = Reason(
    "approval",
    "too_many_pending",
    f"{MAX_PENDING_PER_SESSION} calls of this session already wait. Let the person answer those.",
)
APPROVER_LEFT = Reason(
    "approval", "approver_left", "Someone who had approved it is no longer an approver."
)
BAD_TICKET = Reason(
    "approval", "stale_round", "This round was already sent, or came too late. Start the call anew."
)


class Admission(Struct):
    """The verdict's outcome and reasons, or what the approvals made of them."""

    outcome: Outcome
    reasons: tuple[Reason, ...]
    verdict: Verdict
    effects: list[SessionEffect]
    # None if the call was turned away without being decided.
    bill: Bill | None = None
    # What a hold of this call was, or would be, bound to. Empty if nothing holds it, or if a
    # standing approval lets it through. Its approvers follow, each after a space.
    binding: str = ""
    approval: str = ""


def admit(
    call: Call,
    facts: Facts,
    approvals: Sequence[Approval],
    digest: KeyedDigest,
    *,
    ticket: str = "",
    rejected: bool = False,
    judged: Sequence[Judged] = (),
    evaluate: Evaluate | None = None,
) -> Admission:
    """Nothing changes until the effects are applied.

    `ticket` is that of a further round, and `rejected` says that the approval which this very
    request waited on was rejected.
    """
    earlier = _earlier_binding(ticket, call, facts) if ticket else None
    if ticket and earlier is None:
        return turn_away(BAD_TICKET, facts)
    if writes_mask(call, facts.session.counts.masked):
        return turn_away(WRITES_MASK, facts)
    bill = bill_for(call, facts, paid=bool(ticket))
    verdict = decide(call, facts, bill, judged, evaluate)
    admission = Admission(verdict.outcome, verdict.reasons, verdict, [], bill)
    if verdict.outcome == "pending":
        admission.binding = binding_of(call, facts, verdict, digest)
        if earlier and not rejected and _still_approved(earlier, admission, facts):
            admission.outcome, admission.binding = "allow", earlier
        else:
            _consult(admission, call, facts, approvals, digest, rejected)
    elif rejected:
        admission.outcome, admission.reasons = "deny", (*verdict.reasons, REJECTED)

    if admission.outcome == "deny":
        admission.effects.append(CountDenial())
    elif admission.outcome == "allow" and not ticket:
        admission.effects.append(Spend(call, verdict.targets, bill, facts))
    # A round that is held is decided again, and needs its ticket then.
    if ticket and admission.outcome != "pending":
        admission.effects.append(Redeem(ticket))
    return admission


def turn_away(reason: Reason, facts: Facts) -> Admission:
    """Deny a call that cannot be decided, or that its surface withholds."""
    verdict = Verdict("deny", (reason,), facts.rulebook.config.epoch)
    return Admission("deny", verdict.reasons, verdict, [CountDenial()])


def unknown_tool(upstream: str) -> Reason:
    message = "No such tool has been accepted. An administrator can accept it on the Servers page."
    return Reason("catalog", "unknown_tool", message, f"upstreams/{upstream}")


def _earlier_binding(ticket: str, call: Call, facts: Facts) -> str | None:
    """The binding that the round before was allowed under, or None if the ticket is no good."""
    held = facts.session.counts.suspended.get(ticket)
    if not held or not facts.chain or held[:2] != (facts.chain[-1].id, call.digest):
        return None
    return held[2] if facts.now.timestamp() < held[3] else None


def _still_approved(earlier: str, admission: Admission, facts: Facts) -> bool:
    binding, *agreed = earlier.split(" ")
    needed, config = admission.verdict.approvers, facts.rulebook.config
    missing = unmet_by(set(agreed), needed, facts.chain[0].person, config)
    return binding == admission.binding and not missing


def _rejection(binding: str, approvals: Sequence[Approval]) -> tuple[Reason, ...]:
    ended = [a for a in approvals if a.binding == binding and a.state in ("rejected", "refused")]
    last = max(ended, key=lambda approval: approval.created_at, default=None)
    return (REJECTED, *(answers_given(last) if last else ()))


def _consult(
    admission: Admission,
    call: Call,
    facts: Facts,
    approvals: Sequence[Approval],
    digest: KeyedDigest,
    rejected: bool,
) -> None:
    """Settle a held call by the session's approvals, or else ask."""
    effects, now = admission.effects, facts.now
    own = next(
        (each for each in approvals if each.binding == admission.binding and each.open), None
    )
    if lapsed := bool(own and own.state == "approved" and unmet(own, facts.rulebook.config)):
        admission.reasons += (APPROVER_LEFT,)
    if own and (lapsed or own.expires_at <= now):
        effects.append(Advance(own.after("expire")))
        own = None

    if rejected or (own and own.state == "rejected"):
        admission.outcome, admission.reasons = "deny", _rejection(admission.binding, approvals)
        if own and own.state == "rejected":
            effects.append(Advance(own.after("claim")))
    elif own and own.state == "approved":
        admission.outcome, admission.reasons = "allow", admission.reasons + answers_given(own)
        if own.question.approvers:
            admission.binding = " ".join((own.binding, *(vote.person for vote in own.votes)))
        effects.append(Advance(own.after("claim")))
    else:
        asked = own or approval_for(call, facts, admission.verdict, admission.binding, digest)
        waiting = sum(each.state == "pending" and now < each.expires_at for each in approvals)
        if rule := next((each for each in approvals if covers(each, asked, approvals, now)), None):
            # Nobody has looked at this call, so it gets nothing that an approval by name would.
            admission.outcome, admission.binding = "allow", ""
            if own:
                used = own.after("approve").after("claim")
                effects.append(Advance(replace(used, settled_by=rule.settled_by)))
            own = rule
        elif not own and waiting >= MAX_PENDING_PER_SESSION:
            admission.outcome, admission.reasons = "deny", (TOO_MANY_PENDING,)
        elif not own:
            effects.append(Ask(own := asked, call.arguments))
    admission.approval = own.id if own else ""
