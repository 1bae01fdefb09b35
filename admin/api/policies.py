"""Finding out what policies do before they are live, and looking back at what they did."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta
from starlette.exceptions import HTTPException

from remit.admin.actions import drafts, explain, policies, review
from remit.admin.actions.confirmations import Proposal
from remit.admin.api.configuration import Applied
from remit.admin.api.operations import Api, Input
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.audit import replay
from remit.errors import NotFound
from remit.pdp.config.model import Agent, Policy
from remit.pdp.delegation.minting import GrantRequest
from remit.pdp.policy.containment import Containment
from remit.pdp.workbench.containment import grant_containment
from remit.pdp.workbench.drafting import Draft
from remit.pdp.workbench.explanation import Explanation
from remit.pdp.workbench.replay import Replay
from remit.store import shadow
from remit.store.config import deleted_policies

api = Api("Policies")


class Side(Input, frozen=True):
    """Exactly one of these."""

    policies: list[Policy] | None = None
    grant: GrantRequest | None = None
    agent: Agent | None = None

    def __post_init__(self) -> None:
        if [self.policies, self.grant, self.agent].count(None) != 2:
            raise ValueError("give exactly one of `policies`, `grant` and `agent`")


class Pair(Input, frozen=True):
    candidate: Side
    baseline: Side | None = None


class Rollback(Input, frozen=True):
    version: int


class Promotion(Input, frozen=True):
    trial: str


class Rerun(Input, frozen=True):
    policies: list[Policy] | None = None
    calls: Annotated[int, Meta(ge=1, le=replay.MAX_CALLS)] = replay.DEFAULT_CALLS


@api.post("/containment", Right.SEE_ALL, None)
async def check_containment(visit: Visit, body: Pair) -> Containment:
    """Say whether a candidate allows anything that a baseline does not. Nothing is changed.

    With no baseline, policies take the place of the live ones of their names, and an agent is
    compared with the saved one of its name.
    """
    candidate, baseline = body.candidate, body.baseline
    if candidate.policies is not None and (baseline is None or baseline.policies is not None):
        stated = baseline.policies if baseline else None
        return await policies.containment(visit, candidate.policies, stated)
    ours, theirs = (
        candidate.grant or candidate.agent,
        baseline and (baseline.grant or baseline.agent),
    )
    if candidate.agent and baseline is None:
        theirs = visit.config.agents.get(candidate.agent.name)
        if theirs is None:
            raise NotFound(f"There is no agent {candidate.agent.name!r} to compare with.")
    if not ours or not theirs:
        raise HTTPException(
            400, "Compare policies with policies, and a grant with a grant or agent."
        )
    return await visit.compute(grant_containment, ours, theirs, await visit.rulebook())


@api.post("/explain", Right.SEE_ALL, None)
async def explain_call(visit: Visit, body: explain.ImaginedCall) -> Explanation:
    """Say how a call would be decided, and why. Nothing is run or recorded."""
    return await explain.explain_call(visit, body)


@api.get("/explain/{seq}", Right.SEE_ALL)
async def explain_record(visit: Visit, seq: str) -> Explanation:
    """Say why a recorded call was decided as it was."""
    return await explain.explain_record(visit, seq)


@api.get("/policies/{name}/versions", Right.SEE_ALL)
async def list_policy_versions(visit: Visit, name: str) -> list[policies.PolicyVersion]:
    """List a policy's versions, newest first, each with its author and diff."""
    return await policies.versions(visit, name)


async def _describe_rollback(visit: Visit, name: str, body: Rollback) -> Proposal:
    edits = await policies.roll_back(visit, name, body.version, dry_run=True)
    return Proposal(f"take the policy {name} back to version {body.version}", edits=edits)


@api.post("/policies/{name}/rollback", Right.CONFIGURE, _describe_rollback)
async def roll_back_policy(visit: Visit, name: str, body: Rollback) -> Applied:
    """Save an earlier version of a policy again, as its newest."""
    return Applied(await policies.roll_back(visit, name, body.version))


@api.get("/shadow", Right.SEE_ALL)
async def get_shadow_findings(visit: Visit) -> shadow.Findings:
    """List where the candidate policies have disagreed with the live ones."""
    return await shadow.findings(visit.db, visit.config)


async def _describe_promotion(visit: Visit, body: Promotion) -> Proposal:
    edits = await policies.promote(visit, body.trial, dry_run=True)
    return Proposal("make the candidate policies live", edits=edits)


@api.post("/shadow/promote", Right.CONFIGURE, _describe_promotion)
async def promote_candidates(visit: Visit, body: Promotion) -> Applied:
    """Make all the candidates live. `trial` is that of the findings that were looked at."""
    return Applied(await policies.promote(visit, body.trial))


@api.post("/replay", Right.SEE_ALL, None)
async def replay_decisions(visit: Visit, body: Rerun) -> Replay:
    """Run policies, by default the candidates, over the latest recorded decisions."""
    return await policies.replayed(visit, body.policies, body.calls)


@api.post("/draft", Right.SEE_ALL, None)
async def draft_policy(visit: Visit, body: drafts.Period) -> Draft:
    """Draft a policy that keeps an agent to what it has done, with tests. Nothing is saved."""
    return await drafts.draft(visit, body)


@api.get("/deleted-policies", Right.SEE_ALL)
async def list_deleted_policies(visit: Visit) -> dict[str, datetime]:
    """Say when each deleted policy was deleted. Going back to one of its versions restores it."""
    return await deleted_policies(visit.db)


@api.get("/review", Right.SEE_ALL)
async def get_review(visit: Visit) -> review.Review:
    """List wide and expiring grants, unused and dominant rules, and bursts of denials."""
    return await review.review(visit)
