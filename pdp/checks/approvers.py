"""Whose approval a held call needs."""

from collections.abc import Sequence

from remit.pdp.config.members import sponsors_of
from remit.pdp.config.model import Approvers, Config
from remit.pdp.delegation.grants import Chain
from remit.pdp.policy.request import Answer
from remit.pdp.verdict import Reason

NEEDS_APPROVERS = "approvers"
_THE_PERSON = Approvers(self=True)


def approvers_for(chain: Chain, config: Config, answers: Sequence[Answer]) -> tuple[Approvers, ...]:
    """Each of these must be met. Empty if the person whom the agent acts for decides alone."""
    service = config.people[chain[0].person].service
    root, *below = (config.agents[hop.agent].approvers for hop in chain)
    of_rules = (each for answer in answers for rule in answer.escalates for each in rule.approvers)
    named = _others(root, service.approvers if service else None, *of_rules)
    # An agent chooses its sub-agents, so theirs are only ever added.
    needed = [*(named or [sponsors_of(service) if service else _THE_PERSON]), *_others(*below)]
    return () if needed == [_THE_PERSON] else tuple(sorted(set(needed), key=repr))


def _others(*stated: Approvers | None) -> list[Approvers]:
    return [each for each in stated if each and not each.is_own]


def in_words(needed: Sequence[Approvers], config: Config, person: str) -> str:
    is_service = person in config.people and config.people[person].service
    return ", and ".join(
        person if each.is_own else f"{each}{'' if each.self or is_service else f' (not {person})'}"
        for each in needed
    )


def approvers_note(needed: Sequence[Approvers], config: Config, person: str) -> Reason:
    message = f"It needs the approval of {in_words(needed, config, person)}."
    return Reason("approval", NEEDS_APPROVERS, message)
