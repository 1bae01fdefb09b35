"""The process that parses and solves untried policies: a job in, one line per answer out."""

from collections.abc import Iterator

from msgspec import Struct

from remit.host.workers import serve
from remit.pdp.config.model import Policy
from remit.pdp.policy.checking import Checker, Surroundings


class Check(Struct, tag=True):
    """Answered with a list of messages and lines for each policy."""

    policies: list[Policy]
    surroundings: Surroundings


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
        yield [(str(fault), fault.line) for fault in checker.faults(policy)]


if __name__ == "__main__":
    serve(Check | Compare, answers)
