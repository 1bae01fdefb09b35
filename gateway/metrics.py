"""What a gateway counts, in plain integers. Only a scrape turns them into metrics."""

from bisect import bisect_left
from collections import defaultdict

from remit.gateway.decision import Decision
from remit.pdp.audit.records import Status
from remit.store.ledger import Draft

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Durations:
    __slots__ = ("counts", "seconds")

    def __init__(self) -> None:
        # One for each bound, and the last for all above.
        self.counts = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


class Tally:
    """An agent cannot invent a key: upstreams come from the configuration, the rest from code."""

    def __init__(self) -> None:
        # By upstream and outcome. The upstream is empty for a tool that has no row.
        self.decisions: defaultdict[tuple[str, str], int] = defaultdict(int)
        # By outcome, leg and code.
        self.reasons: defaultdict[tuple[str, str, str], int] = defaultdict(int)
        # By upstream and status.
        self.calls: defaultdict[tuple[str, str], Durations] = defaultdict(Durations)
        self.commits = Durations()

    def committed(self, drafts: list[Draft[object]], seconds: float) -> None:
        self.commits.add(seconds)
        for draft in drafts:
            if type(decision := draft.result) is not Decision:
                continue
            call, outcome = decision.call, decision.outcome
            self.decisions[call.upstream if call else "", outcome] += 1
            if outcome != "allow":
                for leg, code in {(reason.leg, reason.code) for reason in decision.reasons}:
                    self.reasons[outcome, leg, code] += 1

    def ended(self, decision: Decision, status: Status, seconds: float) -> None:
        self.calls[decision.upstream, status].add(seconds)
