"""The process that parses and solves untried policies: a job in, one line per answer out."""

from collections.abc import Iterator

from msgspec import Struct

from remit.host.workers import serve
from remit.pdp.config.model import Policy
from remit.pdp.config.names import Names
from remit.pdp.policy.checking import Checker, Surroundings, misses

# A message, its line, and whether it keeps the policy from being saved.
Finding = tuple[str, int | None, bool]


class Check(Struct, tag=True):
    """Answered with a list of `Finding`s for each policy."""

    policies: list[Policy]
    surroundings: Surroundings
    names: Names | None
    # The policies that these replace.
    stored: dict[str, Policy]


class Compare(Struct, tag=True):
    """Answered with one `Containment`."""

    candidate: list[Policy]
    baseline: list[Policy]
    homes: tuple[str, ...]
    now: float
    seconds: float


def answers(job: Check | Compare) -> Iterator[object]:
    if isinstance(job, Compare):
        from remit.pdp.policy.containment import compare

        yield compare(job.candidate, job.baseline, job.homes, job.now, job.seconds)
        return
    checker = Checker(job.surroundings)
    for policy in job.policies:
        found = [(str(fault), fault.line, True) for fault in checker.faults(policy)]
        if job.names and not found:
            missed = misses(policy, job.names, job.stored.get(policy.name))
            found = [(miss.message, line, miss.is_mistake) for miss, line in missed]
        yield found


if __name__ == "__main__":
    serve(Check | Compare, answers)
