"""Does one set of policies let through anything that another denies or holds?"""

from collections.abc import Iterable
from importlib.util import find_spec

from remit.pdp.config.model import Policy
from remit.pdp.policy.approver_rules import drops_approvers
from remit.pdp.policy.containment.result import Containment, Example

__all__ = ["Containment", "Example", "compare"]


def compare(
    candidate: Iterable[Policy],
    baseline: Iterable[Policy],
    homes: tuple[str, ...],
    now: float,
    seconds: float = 10,
) -> Containment:
    """Compare them over every request from `now` on. This blocks, and parses what it is given."""
    if find_spec("cvc5") is None:
        return Containment("unknown", "It needs a solver: `pip install 'remit-gateway[analysis]'`.")
    from remit.pdp.policy.containment.search import Search

    candidate, baseline = list(candidate), list(baseline)
    found = Search(candidate, baseline, homes, now, seconds).run()
    # The solver tells a hold from an allow, but not one approver from another.
    changed = [policy.name for policy in baseline if drops_approvers(policy, candidate)]
    if changed and found.verdict == "contained":
        return Containment("unknown", f"A rule of {changed[0]} that names approvers is changed.")
    return found
