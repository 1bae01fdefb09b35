"""Who may settle an approval, and what their answer does."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from remit.catalog.credentials import mask_text
from remit.errors import NotFound, Refused
from remit.pdp.approvals.model import MAX_REASON_LENGTH, Approval, Lasts, Scope, Vote
from remit.pdp.approvals.quorum import awaits, is_approver, unmet
from remit.pdp.approvals.standing import covers, overlaps, supersedes
from remit.pdp.checks.approvers import in_words
from remit.pdp.config.model import Config, Person
from remit.pdp.effects import Advance

Right = Literal["see", "approve", "reject"]


def rights_over(approval: Approval, person: Person, config: Config) -> set[Right]:
    """Only its approvers approve. The agent's person and an administrator can also reject."""
    if is_approver(approval, person.id, config):
        return {"see", "approve", "reject"}
    if person.id == approval.person or "admin" in person.roles:
        return {"see", "reject"}
    return {"see"} if "auditor" in person.roles else set()


def settle(
    approval: Approval,
    person: Person,
    known: Sequence[Approval],
    config: Config,
    now: datetime,
    *,
    approve: bool,
    lasts: Lasts = "once",
    reason: str = "",
) -> list[Advance]:
    """The answered approval comes first, and then those of `known` that the answer settles too.

    It stays pending while it needs more approvals. One rejection is final.
    Raises Refused, or NotFound for someone who may not know of the approval.
    """
    event: Literal["approve", "reject"] = "approve" if approve else "reject"
    if not (rights := rights_over(approval, person, config)):
        raise missing(approval.id)
    if event not in rights:
        who = in_words(approval.question.approvers, config, approval.person) or approval.person
        raise Refused(f"Only {who} can approve this call.")
    if approval.state != "pending":
        raise Refused(f"This call is no longer waiting: it was {approval.state}.")
    if approval.expires_at <= now:
        raise Refused("This call is no longer waiting: it has expired.")
    if approve and not awaits(approval, person.id, config):
        who = in_words(unmet(approval, config), config, approval.person)
        raise Refused(f"This call now waits for someone else. It needs the approval of {who}.")
    others = (vote for vote in approval.votes if vote.person != person.id)
    voted = replace(approval, votes=(*others, Vote(person.id, approve, now, _remark(reason))))
    answered = replace(voted.after(event), settled_by=person.id)
    if not approve or lasts == "once":
        return [Advance(voted if approve and unmet(voted, config) else answered)]
    if not approval.question.scope:
        raise Refused("A call like this can only be approved once at a time.")
    if lasts not in approval.question.offers:
        raise Refused("What a sub-agent is allowed lasts for its session at most.")
    until = now + timedelta(days=Scope.DAYS) if lasts == "always" else None
    rule = replace(answered, standing=True, lasts=lasts, lasts_until=until)
    effects = [Advance(rule)]
    for other in known:
        if other.id != rule.id and _waits(other, now) and covers(rule, other, known, now):
            effects.append(Advance(replace(other.after("approve"), settled_by=person.id)))
        elif supersedes(rule, other):
            effects.append(Advance(replace(other, standing=False)))
    return effects


def withdraw(rule: Approval, known: Sequence[Approval]) -> list[Advance]:
    """Afterwards nothing of `known` lets any of the rule's acts run unasked."""
    if not rule.standing:
        raise Refused("This is not a standing approval.")
    others = (each for each in known if each.id != rule.id and overlaps(rule, each))
    return [
        Advance(replace(each.after("expire") if unused else each, standing=False))
        for each in (rule, *others)
        if (unused := each.state == "approved") or each.standing
    ]


def _remark(typed: str) -> str:
    """It goes to the agent and, for good, into the record."""
    if len(text := " ".join(typed.split())) > MAX_REASON_LENGTH:
        raise Refused(f"A reason has {MAX_REASON_LENGTH} characters at most.")
    return mask_text("".join(filter(str.isprintable, text)))


def _waits(approval: Approval, now: datetime) -> bool:
    return approval.state == "pending" and now < approval.expires_at


def missing(approval_id: str) -> NotFound:
    return NotFound(f"There is no approval {approval_id!r}.")
