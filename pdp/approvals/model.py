"""Approvals: what a person is asked, what their answer covers, and how long it lasts."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Effect, Evidence, Resource
from remit.catalog.identities import host_of, lineage, redact
from remit.catalog.tiers import ActionTier
from remit.pdp.facts import Call
from remit.pdp.verdict import Reason, Verdict

# "rejected" becomes "refused" once the agent has been told.
State = Literal["pending", "approved", "used", "rejected", "refused", "expired"]
Event = Literal["approve", "reject", "claim", "expire"]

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


class Likeness(Struct, frozen=True):
    """The calls that a standing approval covers."""

    action: str
    tier: ActionTier
    effects: frozenset[Effect]
    programs: frozenset[str]
    # Hosts and folders, each with what is done there.
    places: frozenset[tuple[str, str]]
    carries_data: bool
    # What acts, and how. Approving `rm x && git push` must not cover `git push --force`.
    acts: frozenset[tuple[str, str]]

    def covers(self, other: "Likeness") -> bool:
        return (
            other.action == self.action
            and other.tier <= self.tier
            and other.effects <= self.effects
            and other.programs <= self.programs
            and other.places <= self.places
            and other.acts <= self.acts
            and other.carries_data <= self.carries_data
        )


class Question(Struct, frozen=True):
    """What the approver is shown, beside the arguments."""

    agent: str
    tool: str
    tier: ActionTier
    effects: frozenset[Effect]
    reversible: bool
    resources: tuple[Resource, ...]
    evidence: tuple[Evidence, ...]
    reasons: tuple[Reason, ...]
    # None if only this very call can be approved.
    likeness: Likeness | None


class Approval(Struct, frozen=True):
    id: str
    session: str
    delegation: str
    person: str
    # A keyed digest of the delegation, the arguments and the question.
    binding: str
    state: State
    standing: bool
    question: Question
    created_at: datetime
    expires_at: datetime
    settled_by: str | None = None

    @property
    def open(self) -> bool:
        return (self.state, "expire") in LIFECYCLE

    def after(self, event: Event) -> "Approval":
        return replace(self, state=LIFECYCLE[self.state, event])

    def covers(self, question: Question) -> bool:
        granted, asked = self.question.likeness, question.likeness
        return bool(self.standing and granted and asked and granted.covers(asked))


def question_for(call: Call, agent: str, verdict: Verdict) -> Question:
    analysis = call.analysis
    return Question(
        agent=agent,
        tool=call.action,
        tier=analysis.tier,
        effects=analysis.effects,
        reversible=analysis.reversible,
        resources=redacted_resources(analysis),
        evidence=redacted_evidence(analysis),
        reasons=tuple(reason.for_the_record() for reason in verdict.reasons),
        likeness=_likeness(call, verdict),
    )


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


def _likeness(call: Call, verdict: Verdict) -> Likeness | None:
    """Opaque code, and whatever a policy asked about, are approved one call at a time."""
    analysis = call.analysis
    if (
        "opaque" in analysis.effects
        or any(reason.code == "escalated" for reason in verdict.reasons)
        or any(resource.reach == "unknown" for resource in analysis.resources)
    ):
        return None
    places = frozenset((resource.access, _place(resource)) for resource in analysis.resources)
    # The places are stored in the clear, so none may hold a secret.
    if any(redact(place) != place for _, place in places):
        return None
    programs = frozenset(analysis.programs)
    acts = frozenset((found.code, found.source) for found in analysis.evidence)
    return Likeness(
        call.action, analysis.tier, analysis.effects, programs, places, analysis.carries_data, acts
    )


def _place(resource: Resource) -> str:
    line = lineage(resource.id)
    if resource.id.startswith("file:"):
        if resource.reach == "exact":
            return line[min(1, len(line) - 1)]
        # Deleting one file, or one folder, is not like deleting the folders beside it.
        return f"{resource.id.rstrip('/')}/{resource.glob or '**'}"
    on_a_host = host_of(resource.id) and not resource.id.startswith("mailto:")
    return line[-2] if on_a_host else resource.id
