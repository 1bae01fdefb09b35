"""What `admit` and `observe` want changed. The ledger applies these and commits them."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from remit.pdp.approvals.model import Approval
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.request import Target
from remit.pdp.session.budgets import refund
from remit.pdp.session.memory import remember
from remit.pdp.session.meters import Bill, Meter
from remit.pdp.session.provenance import Addition, Marks, Sighting
from remit.pdp.session.state import SessionState

ROUND_SECONDS = 900
MAX_SUSPENDED = 128


class SessionEffect(Struct, frozen=True):
    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        raise NotImplementedError


class Spend(SessionEffect, frozen=True):
    """An allowed call is paid for and remembered."""

    call: Call
    targets: list[Target]
    bill: Bill
    facts: Facts

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        self.bill.pay()
        remember(self.call, self.targets, self.facts)


class Refund(SessionEffect, frozen=True):
    """A call that was paid for did not run. Its resources stay counted: a retry has the same."""

    bill: Bill
    # The states of its daily ceilings, as they are now.
    daily: Mapping[str, SessionState]

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        for meter in self.bill.meters:
            state = self.daily[meter.setting] if meter.daily else session
            if usage := state.counts.usage.get(meter.account):
                refund(meter.budget, usage, self.bill.charge)


class CountDenial(SessionEffect, frozen=True):
    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        session.counts.history.denials += 1


class Ask(SessionEffect, frozen=True):
    approval: Approval
    arguments: dict[str, Any]

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        approvals.append(self.approval)


class Advance(SessionEffect, frozen=True):
    """An approval moves on, to the state that it has here."""

    approval: Approval

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        approvals[:] = (each for each in approvals if each.id != self.approval.id)
        if self.approval.standing or self.approval.state not in ("used", "expired"):
            approvals.append(self.approval)


class Suspend(SessionEffect, frozen=True):
    """A ticket lets the same call go one more round under the same approval."""

    ticket: str
    delegation: str
    digest: str
    binding: str
    now: float

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        counts, until = session.counts, self.now + ROUND_SECONDS
        current = [(key, held) for key, held in counts.suspended.items() if held[3] > self.now]
        counts.suspended = dict(current[1 - MAX_SUSPENDED :])
        counts.suspended[self.ticket] = (self.delegation, self.digest, self.binding, until)


class Redeem(SessionEffect, frozen=True):
    ticket: str

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        del session.counts.suspended[self.ticket]


class Taint(SessionEffect, frozen=True):
    """The session has seen untrusted output."""

    sighting: Sighting
    # The hosts and addresses that it mentions. None means that it may mention anything.
    destinations: Marks | None = field(default_factory=Marks)
    others: Marks = field(default_factory=Marks)

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        history = session.counts.history
        history.taint = history.taint or self.sighting
        if self.destinations is None:
            session.traces.flood()
            session.traces_changed = True
        else:
            session.trace(Addition(self.sighting, self.destinations, self.others))


class NoteMask(SessionEffect, frozen=True):
    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        session.counts.masked = True


class NoteShown(SessionEffect, frozen=True):
    marks: Marks
    prose: Marks = field(default_factory=Marks)

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        session.trace(Addition(None, others=self.marks, prose=self.prose))


class CountResult(SessionEffect, frozen=True):
    meters: list[Meter]
    size: int
    seconds: float

    def apply(self, session: SessionState, approvals: list[Approval]) -> None:
        session.counts.history.bytes_read += self.size
        for meter in self.meters:
            usage = meter.usage
            usage.bytes_read += self.size
            usage.active_seconds += self.seconds
