"""One call's turn with the ledger: its admission, and the record of that."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from remit.catalog.credentials import mask_text
from remit.catalog.pacing import Overrun
from remit.gateway.decision import Attempt, Decision
from remit.gateway.evaluation import Evaluation, Unevaluated
from remit.gateway.pacing import allowances
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.pdp.admit import admit, turn_away, unknown_tool
from remit.pdp.approvals.model import MAX_RECORDED, redacted_evidence, redacted_resources
from remit.pdp.audit.records import DecisionRecord
from remit.pdp.checks.targets import Judged
from remit.pdp.config.rulebook import Rulebook, action_name
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.request import Answer, Request, Target
from remit.pdp.verdict import Reason, Verdict
from remit.store.ledger import Draft, States

MAX_RECORDED_NAME = 200


class Case(Struct, frozen=True):
    # The snapshot that the call was analysed under.
    rulebook: Rulebook
    caller: Caller
    attempt: Attempt
    call: Call | None
    digest: str
    states: tuple[str, ...]
    # The approval that this very request waited on was rejected.
    rejected: bool
    # The targets of a call that has so many that they were found off the event loop.
    judged: Sequence[Judged] = ()
    evaluation: Evaluation | None = None

    def evaluate(self, request: Request, targets: Sequence[Target]) -> Sequence[Answer]:
        policies = self.rulebook.policies
        if self.evaluation and self.evaluation.holds_for(policies, request):
            return self.evaluation.answers
        try:
            return allowances.run(self.caller.session, policies.evaluate, request, targets)
        except Overrun:
            raise Unevaluated(request, targets) from None


def draft_for(gateway: Gateway, case: Case, states: States) -> Draft[Decision | None]:
    """The result is None if the call must be analysed again. Raises Unevaluated."""
    if case.rulebook is not gateway.rulebook:
        return Draft(None)
    caller, attempt, call, now = case.caller, case.attempt, case.call, datetime.now(UTC)
    facts = facts_of(gateway, caller, case.states, states, now)
    if call is None or attempt.withheld:
        admission = turn_away(attempt.withheld or unknown_tool(_name(attempt.upstream)), facts)
    else:
        admission = admit(
            call,
            facts,
            states[caller.session].approvals,
            gateway.db.keys.digest,
            ticket=attempt.resumes,
            rejected=case.rejected,
            judged=case.judged,
            evaluate=case.evaluate,
        )
    decision = Decision(admission.outcome, admission.reasons, caller, call, case.states)
    decision.binding, decision.bill = admission.binding, admission.bill
    if approval := admission.approval:
        decision.approval = approval
        decision.approval_url = f"{gateway.installation.admin_url}/approvals/{approval}"
    if case.rulebook.config.candidates and call and admission.bill and facts.chain:
        gateway.shadow.note(decision, call, facts, admission.bill, admission.verdict)
    record = _record(case, decision, admission.verdict, now)
    return Draft(decision, record.entry(), admission.effects)


def facts_of(
    gateway: Gateway, caller: Caller, names: Sequence[str], states: States, now: datetime
) -> Facts:
    """The first name is the session's, and the others are those of daily ceilings."""
    stored = states[caller.session]
    daily = {name: states[name].state for name in names[1:]} if len(names) > 1 else {}
    chain = stored.chain(caller.delegation)
    return Facts(gateway.rulebook, chain, stored.state, daily, now, gateway.mark, caller.toolset)


def _name(text: str) -> str:
    """A name that only the agent vouches for, made fit to record."""
    return mask_text(text[:MAX_RECORDED_NAME]).replace("\0", "\ufffd")


def _record(case: Case, decision: Decision, verdict: Verdict, now: datetime) -> DecisionRecord:
    caller, attempt, call = case.caller, case.attempt, case.call
    action = call.action if call else action_name(attempt.upstream, attempt.tool)
    record = DecisionRecord(
        at=now,
        outcome=decision.outcome,
        person=caller.person,
        agent=caller.agent,
        session=caller.session,
        delegation=caller.delegation,
        tool=action if call and action.isprintable() and len(action) < 64 else _name(action),
        digest=case.digest,
        epoch=verdict.epoch,
        reasons=tuple(map(Reason.for_the_record, decision.reasons)),
        policies=verdict.policies,
        provenance=verdict.provenance.state,
        approval=decision.approval,
        routine=verdict.routine,
        rules=verdict.rules,
    )
    if call:
        analysis = call.analysis
        record.tier, record.effects = analysis.tier, analysis.effects
        record.reversible = analysis.reversible
        record.resources = redacted_resources(analysis, MAX_RECORDED)
        record.abridged = record.resources != analysis.resources
        record.evidence = redacted_evidence(analysis, MAX_RECORDED)
    return record
