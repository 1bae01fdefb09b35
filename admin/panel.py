"""What an approval's card says of its approvers, and offers to whoever looks at it."""

from msgspec import Struct

from remit.pdp.approvals.model import Approval, Vote
from remit.pdp.approvals.quorum import awaits, is_approver, unmet
from remit.pdp.approvals.settling import rights_over
from remit.pdp.config.members import is_among
from remit.pdp.config.model import Approvers, Config, Person

# Pages refresh every few seconds, and finding members reads every person.
_found: dict[Approvers, tuple[Config, set[str]]] = {}


class Panel(Struct, frozen=True):
    # Whether the visitor can approve now, sees the arguments, and can reject.
    asked: bool
    party: bool
    may_reject: bool
    why_not: str
    # Each with whether it still counts.
    votes: list[tuple[Vote, bool]]
    # How many more approvals are needed, from whom, and who could give them.
    missing: list[tuple[int, str, list[str]]]


def panel_of(approval: Approval, visitor: Person, acts: bool, config: Config) -> Panel:
    """`acts` is whether the visitor may settle approvals at all."""
    viewer, waits = visitor.id, approval.state == "pending"
    voters, approves = (
        {vote.person for vote in approval.votes},
        is_approver(approval, viewer, config),
    )
    missing = []
    for each in unmet(approval, config) if waits else ():
        able = {approval.person} if each.is_own else _members(each, config)
        able = able if each.self else able - {approval.person}
        whom = ", ".join((*each.groups, *each.people)) or approval.person
        missing.append((each.count - len(able & voters), whom, sorted(able - voters)))
    if not approval.question.approvers:
        why_not = f"Only {approval.person} can see its arguments and approve it."
    elif approves:
        why_not = "It now waits for someone else."
    elif viewer == approval.person:
        why_not = "This is your agent's call, so someone else must approve it."
    else:
        why_not = "Only its approvers can approve it."
    return Panel(
        asked=acts and awaits(approval, viewer, config),
        party=acts and (approves or viewer == approval.person),
        may_reject=acts and "reject" in rights_over(approval, visitor, config),
        why_not=why_not,
        votes=[(v, not waits or is_approver(approval, v.person, config)) for v in approval.votes],
        missing=missing,
    )


def _members(approvers: Approvers, config: Config) -> set[str]:
    if any(known is not config for known, _ in _found.values()):
        _found.clear()
    if approvers not in _found:
        members = {person for person in config.people if is_among(config, person, approvers)}
        _found[approvers] = config, members
    return _found[approvers][1]
