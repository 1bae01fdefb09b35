"""From a held call to what the person is asked, and to what their answer is bound."""

from collections.abc import Callable
from datetime import timedelta

import msgspec

from remit.catalog.analysis import Analysis
from remit.catalog.steps import starting_folder
from remit.catalog.tiers import ActionTier
from remit.pdp.approvals.acts import acts_of
from remit.pdp.approvals.handing import handings
from remit.pdp.approvals.model import (
    Approval,
    Question,
    Scope,
    redacted_evidence,
    redacted_resources,
)
from remit.pdp.checks.threshold import routine_of
from remit.pdp.delegation.authority import authority_of
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.approvers import names_approvers
from remit.pdp.verdict import Verdict

_NOTES = frozenset({"tainted", "traced"})
# A call that is held for any other reason, such as a policy's, is approved one run at a time.
_MAY_STAND = _NOTES | {"threshold", "not_routine", "no_sandbox", "unconfined"}
_TELLING = {
    ActionTier.DESTRUCTIVE: ("destroys", "destroying_word"),
    ActionTier.EXTERNAL_COMMS: ("sends",),
}

KeyedDigest = Callable[[bytes], bytes]
_canonical = msgspec.json.Encoder(order="deterministic").encode


def binding_of(call: Call, facts: Facts, verdict: Verdict, digest: KeyedDigest) -> str:
    """Differs as soon as anything differs that the approver is shown."""
    where = (call.setting.cwd, call.workspace.project, call.checkout, call.selected, call.confined)
    bound = (
        facts.chain[-1].id,
        call.digest,
        where,
        call.analysis,
        verdict.reasons,
        verdict.approvers,
    )
    return digest(_canonical(bound)).hex()


def approval_for(
    call: Call, facts: Facts, verdict: Verdict, binding: str, digest: KeyedDigest
) -> Approval:
    def mark(value: object) -> str:
        return digest(_canonical((call.action, value))).hex()

    chain, caller, analysis, now = facts.chain, facts.chain[-1], call.analysis, facts.now
    folder = starting_folder(call.row, call.arguments, call.setting)
    project = call.workspace.project or call.checkout.repository or call.setting.cwd or ""
    asks_from = min(authority_of(chain, facts.rulebook).asked_tiers, default=ActionTier.DESTRUCTIVE)
    acts, written = acts_of(call, project, asks_from)
    codes = {reason.code for reason in verdict.reasons}
    if handed := handings(call, verdict):
        codes.discard("escalated")
        acts = acts and [*acts, *handed] if codes - _NOTES else handed
    scope = None
    if acts and codes <= _MAY_STAND and not verdict.approvers:
        scope = Scope(
            acts=frozenset(map(mark, acts)),
            project=project,
            root_agent=chain[0].agent,
            chain=tuple(hop.id for hop in chain),
            asks_from=asks_from,
            routine=frozenset(routine_of(chain, facts.rulebook.config)),
            confined=call.confined,
        )
    question = Question(
        agent=caller.agent,
        tool=call.action,
        tier=analysis.tier,
        effects=analysis.effects,
        reversible=analysis.reversible,
        resources=redacted_resources(analysis),
        evidence=redacted_evidence(analysis),
        reasons=tuple(reason.for_the_record() for reason in verdict.reasons),
        carries_data=analysis.carries_data,
        folder=folder,
        checkout=call.checkout,
        selected=tuple(each for each in call.selected if each.value),
        runs=_telling_programs(analysis),
        names=frozenset(map(mark, [(call.digest, folder), *written])),
        scope=scope,
        usual="always" if scope and acts == handed and len(chain) == 1 else "once",
        project=call.workspace.project,
        outside=call.outside if call.outside and _may_add_folder(facts, verdict) else "",
        approvers=verdict.approvers,
    )
    return Approval(
        id=f"apr_{mark((binding, now))[:20]}",
        session=caller.session,
        delegation=caller.id,
        person=caller.person,
        binding=binding,
        state="pending",
        standing=False,
        question=question,
        created_at=now,
        expires_at=now + timedelta(seconds=facts.rulebook.config.settings.approval_seconds),
        acts=tuple(acts) if scope else (),
    )


def _telling_programs(analysis: Analysis) -> tuple[str, ...]:
    codes = _TELLING.get(analysis.tier, ())
    programs = {each.partition(" ")[0] for each in analysis.programs}
    named = (each.source for each in analysis.evidence if each.code in codes)
    return tuple(dict.fromkeys(each for each in named if each.partition(" ")[0] in programs))


def _may_add_folder(facts: Facts, verdict: Verdict) -> bool:
    """A wider workspace must not widen a sub-agent's parent, or spare anyone else's approval."""
    policies = facts.rulebook.config.policies.values()
    guarded = any(p.enabled and names_approvers(p) and "in_workspace" in p.source for p in policies)
    return len(facts.chain) == 1 and not verdict.approvers and not guarded
