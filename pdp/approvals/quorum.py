"""Whether the right people have approved, judged by who they are now."""

from collections.abc import Iterable

from remit.pdp.approvals.model import Approval
from remit.pdp.config.members import is_among
from remit.pdp.config.model import Approvers, Config
from remit.pdp.verdict import Reason

# The code of a reason that holds an approver's own words.
REMARK = "remark"


def counts_for(approvers: Approvers, requester: str, person: str, config: Config) -> bool:
    is_requester = person == requester
    if approvers.is_own:
        return is_requester
    return (approvers.self or not is_requester) and is_among(config, person, approvers)


def is_approver(approval: Approval, person: str, config: Config) -> bool:
    if not (needed := approval.question.approvers):
        return person == approval.person
    return any(counts_for(each, approval.person, person, config) for each in needed)


def unmet(approval: Approval, config: Config) -> list[Approvers]:
    agreed = {vote.person for vote in approval.votes if vote.approves}
    return unmet_by(agreed, approval.question.approvers, approval.person, config)


def unmet_by(
    agreed: set[str], needed: Iterable[Approvers], requester: str, config: Config
) -> list[Approvers]:
    return [
        each
        for each in needed
        if sum(counts_for(each, requester, person, config) for person in agreed) < each.count
    ]


def awaits(approval: Approval, person: str, config: Config) -> bool:
    """Whether this person's approval would bring the call nearer to running."""
    if approval.state != "pending" or not is_approver(approval, person, config):
        return False
    # Nothing is missing if someone who had approved has come back to their group.
    if not (missing := unmet(approval, config)):
        return True
    has_voted = any(vote.person == person for vote in approval.votes)
    return not has_voted and any(
        counts_for(each, approval.person, person, config) for each in missing
    )


def answers_given(approval: Approval) -> tuple[Reason, ...]:
    """For the agent and the record. A person's plain answer to their own agent adds nothing."""
    return tuple(
        Reason("approval", REMARK, f"{deed} it, and said: {vote.reason}")
        if vote.reason
        else Reason("approval", "answered", f"{deed} it.")
        for vote in approval.votes
        if vote.reason or approval.question.approvers
        for deed in [f"{vote.person} {'approved' if vote.approves else 'rejected'}"]
    )
