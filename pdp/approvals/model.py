"""Approvals: what a person is asked, what their answer covers, and how long it lasts."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Effect, Evidence, Resource
from remit.catalog.identities import redact
from remit.catalog.selections import Selected
from remit.catalog.tiers import ActionTier
from remit.catalog.workspace import Checkout
from remit.pdp.approvals.acts import Act
from remit.pdp.config.model import Approvers
from remit.pdp.verdict import Reason

# "rejected" becomes "refused" once the agent has been told.
State = Literal["pending", "approved", "used", "rejected", "refused", "expired"]
Event = Literal["approve", "reject", "claim", "expire"]
Lasts = Literal["once", "session", "always"]

LIFECYCLE: dict[tuple[State, Event], State] = {
    ("pending", "approve"): "approved",
    ("pending", "reject"): "rejected",
    ("pending", "expire"): "expired",
    ("approved", "claim"): "used",
    ("approved", "expire"): "expired",
    ("rejected", "claim"): "refused",
    ("rejected", "expire"): "refused",
}
MAX_PENDING_PER_SESSION = 50
# Of a call's resources and evidence, the audit log keeps this many each.
MAX_RECORDED = 200
MAX_REASON_LENGTH = 500


class Scope(Struct, frozen=True):
    """What an answer that lasts would cover, and for whom."""

    # How long "always" is.
    DAYS: ClassVar[int] = 30
    # Keyed digests. The acts themselves quote the arguments, so they are stored encrypted.
    acts: frozenset[str]
    # Empty for a call that runs in no folder.
    project: str
    root_agent: str
    # The ids of the delegations, from the root down to the one that asks.
    chain: tuple[str, ...]
    asks_from: ActionTier
    routine: frozenset[str]
    confined: bool


class Question(Struct, frozen=True, weakref=True):
    """What the approver is shown, beside the arguments."""

    agent: str
    tool: str
    tier: ActionTier
    effects: frozenset[Effect]
    reversible: bool
    resources: tuple[Resource, ...]
    evidence: tuple[Evidence, ...]
    reasons: tuple[Reason, ...]
    carries_data: bool = False
    folder: str = ""
    checkout: Checkout = Checkout()
    selected: tuple[Selected, ...] = ()
    # The catalog's names for the programs that give the call its tier.
    runs: tuple[str, ...] = ()
    # Keyed digests of the call and of each held program in it, exactly as they are written.
    names: frozenset[str] = frozenset()
    # None if only this very run can be approved.
    scope: Scope | None = None
    # How long a plain "approve" lasts.
    usual: Lasts = "once"
    # Where its conversation began, and the folder that the person can add to its workspace.
    project: str = ""
    outside: str = ""
    # Each of these must be met. Empty if the person whom the agent acts for decides alone.
    approvers: tuple[Approvers, ...] = ()

    @property
    def offers(self) -> tuple[Lasts, ...]:
        """Nothing that a sub-agent is given outlives it."""
        if not self.scope:
            return ("once",)
        return ("once", "session") if self.scope.chain[1:] else ("once", "session", "always")


class Vote(Struct, frozen=True):
    """One person's answer."""

    person: str
    approves: bool
    at: datetime
    reason: str = ""


class Approval(Struct, frozen=True):
    id: str
    session: str
    delegation: str
    person: str
    # A keyed digest of the delegation, the arguments, where the call runs and the question.
    binding: str
    state: State
    # The answer lasts, and has been neither withdrawn nor replaced.
    standing: bool
    question: Question
    created_at: datetime
    expires_at: datetime
    settled_by: str | None = None
    lasts: Lasts = "once"
    # For "always".
    lasts_until: datetime | None = None
    votes: tuple[Vote, ...] = ()
    # The scope in words. It is kept only while the call waits or the answer stands.
    acts: tuple[Act, ...] = ()

    @property
    def open(self) -> bool:
        return (self.state, "expire") in LIFECYCLE

    def after(self, event: Event) -> "Approval":
        return replace(self, state=LIFECYCLE[self.state, event])

    def stands(self, now: datetime) -> bool:
        return self.standing and (self.lasts_until is None or now < self.lasts_until)


def redacted_resources(analysis: Analysis, most: int | None = None) -> tuple[Resource, ...]:
    return tuple(
        Resource(redact(r.id), r.access, r.reach, in_workspace=r.in_workspace, secret=r.secret)
        for r in analysis.resources[:most]
    )


def redacted_evidence(analysis: Analysis, most: int | None = None) -> tuple[Evidence, ...]:
    return tuple(
        replace(found, resource=redact(found.resource)) if found.resource else found
        for found in analysis.evidence[:most]
    )
