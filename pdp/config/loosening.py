"""How a change loosens who approves, who may use an agent, or how a service signs in."""

from collections.abc import Iterator

from remit.pdp.config.members import sponsors_of
from remit.pdp.config.model import Agent, Approvers, Person


def approver_widenings(before: Approvers | None, after: Approvers | None) -> Iterator[str]:
    """None stands for the person whom the agent acts for. To name others instead is stricter."""
    if before is None or before.is_own:
        return
    if after is None or after.is_own:
        yield f"no longer needs the approval of {before}"
    else:
        added = {*after.groups} - {*before.groups} | {*after.people} - {*before.people}
        yield from (f"lets {name} approve its calls" for name in sorted(added))
        if after.self > before.self:
            yield "lets approvers approve their own calls"
        if after.count < before.count:
            yield f"lowers the approvals that a call needs from {before.count} to {after.count}"


def audience_widenings(before: Agent, after: Agent) -> Iterator[str]:
    if before.groups and not after.groups:
        yield "lets anyone use it"
    elif before.groups:
        yield from (f"lets {name} use it" for name in after.groups if name not in before.groups)


def service_widenings(before: Person, after: Person) -> Iterator[str]:
    if not (new := after.service):
        return
    if not (old := before.service):
        yield f"lets a service act unattended, as agent {new.agent}"
        return
    if old.agent != new.agent:
        yield f"lets it act as agent {new.agent}"
    if old.sponsor != new.sponsor:
        yield f"makes {new.sponsor} its sponsor"
    yield from approver_widenings(
        old.approvers or sponsors_of(old), new.approvers or sponsors_of(new)
    )
    if {*new.public_keys} - {*old.public_keys}:
        yield "lets another key sign in as it"
    added = (each for each in new.workloads if each not in old.workloads)
    yield from (f"lets {each.subject} of {each.issuer} sign in as it" for each in added)
