"""The decision: allow = principal and agent and delegation. Deny beats hold, hold beats allow."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from remit.catalog.identities import host_of, redact
from remit.catalog.tiers import ActionTier
from remit.catalog.words import describe
from remit.pdp.checks.approvers import approvers_for, approvers_note
from remit.pdp.checks.confinement import confinement_holds, container_holds, never_asks
from remit.pdp.checks.legs import (
    escalations,
    principal_refusals,
    resource_refusals,
    toolset_refusals,
)
from remit.pdp.checks.masks import MAY_WRITE_MASK, may_write_mask
from remit.pdp.checks.protection import NEAR_HOOKS, UNBOUNDED
from remit.pdp.checks.targets import Judged
from remit.pdp.checks.threshold import BELOW, crossing
from remit.pdp.checks.unbounded import objection_holds, sparing_guarded, why_unbounded
from remit.pdp.checks.wording import clock
from remit.pdp.config.rulebook import NEW_TOOL
from remit.pdp.delegation.authority import authority_of
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.request import Answer, Provenance, Request, Target
from remit.pdp.relations import TooManyRelations
from remit.pdp.session.memory import carries_data, provenance_of, session_facts
from remit.pdp.session.meters import Bill
from remit.pdp.session.provenance import Sighting
from remit.pdp.verdict import Reason, Verdict

REASONS_PER_CODE = 5
TOO_LARGE_TO_KEEP = Reason(
    "built-in",
    "too_large_to_keep",
    "It writes to a file that is too large for Remit to keep a copy.",
)
Evaluate = Callable[[Request, Sequence[Target]], Sequence[Answer]]


def decide(
    call: Call,
    facts: Facts,
    bill: Bill,
    judged: Sequence[Judged] = (),
    evaluate: Evaluate | None = None,
) -> Verdict:
    """`bill` is what the call would cost. Nothing is spent or remembered here.

    A caller that has the rulebook's targets for the call already may pass them as `judged`.
    `evaluate` stands in for that of the rulebook's policies.
    """
    rulebook, chain, tier = facts.rulebook, facts.chain, call.analysis.tier
    config, authority = rulebook.config, authority_of(chain, rulebook)
    refusals = [*authority.refusals(facts.now)]
    if not chain:
        return Verdict("deny", tuple(refusals), config.epoch)

    judged = judged or rulebook.targets.of(call.analysis.resources)
    try:
        judged = rulebook.related(judged, chain[0].person)
    except TooManyRelations as error:
        refusals.append(Reason("principal", "too_many_relations", str(error)))
    targets = [one.target for one in judged]
    provenance, sighting, traced = provenance_of(call, facts)
    policies, clean = rulebook.policies, provenance.state == "clean"
    reads_session = policies.reads_clean_session if clean else policies.reads_session
    crossed = crossing(call, facts) if tier.rank >= authority.asks_from else BELOW
    request = request_of(call, facts, bill if reads_session else None, provenance, crossed.routine)
    answers: Sequence[Answer] = (evaluate or policies.evaluate)(request, targets)

    if call.analysis.faults or not call.analysis.resources:
        refusals += _catalog_refusals(call)
    objections = list(rulebook.protection.objections(call.analysis, call.workspace))
    if objections:
        refusals += (each for each in objections if each.code not in (UNBOUNDED, NEAR_HOOKS))
    refusals += principal_refusals(request, rulebook, judged, answers)
    refusals += authority.tool_refusals(call.action, tier)
    if facts.toolset:
        refusals += toolset_refusals(facts.toolset, config, call.action)
    refusals += resource_refusals(chain, rulebook, call, judged)
    if refusals:
        refusals += why_unbounded(call.analysis)
    refusals += bill.refusals()

    # Looked at last, so that an approval cannot rescue a refused call.
    holds: list[Reason] = []
    if not refusals:
        if objections:
            holds, answers = objection_holds(call, facts, objections, judged, answers)
        if call.confined:
            answers = sparing_guarded(call, facts, judged, answers)
        holds += (*escalations(rulebook, judged, answers), *crossed.holds)
        if call.analysis.needs_confinement and not call.confined:
            holds += confinement_holds(call, facts)
        elif call.analysis.runs_elsewhere or (call.analysis.frees_hooks and not call.confined):
            holds += container_holds(call, facts)
        if call.analysis.programs and may_write_mask(call, facts.session.counts.masked):
            holds.append(MAY_WRITE_MASK)
        if call.overwrites_unkept and not never_asks(facts):
            holds.append(TOO_LARGE_TO_KEEP)
        if call.row is NEW_TOOL:
            holds.append(_new_tool(call, facts))
    if approvers := approvers_for(chain, config, answers) if holds else ():
        holds.append(approvers_note(approvers, config, chain[0].person))
    if holds and not clean:
        holds.append(_provenance_note(sighting, traced))
    return Verdict(
        "deny" if refusals else "pending" if holds else "allow",
        _distinct(refusals or holds),
        config.epoch,
        _deciding_policies(answers, facts),
        targets,
        provenance,
        deciding_rules(answers),
        () if refusals or holds else crossed.routine,
        approvers,
    )


def request_of(
    call: Call, facts: Facts, bill: Bill | None, provenance: Provenance, routine: Sequence[str] = ()
) -> Request:
    """What policies see. Without a bill, it has no facts about the session.

    A call that `routine` excuses has been found to carry nothing off this machine, unless it also
    sends something that is below the threshold, and so was not looked at.
    """
    chain, analysis = facts.chain, call.analysis
    if routine and any(
        each.tier >= ActionTier.EXTERNAL_COMMS and each.kind not in routine
        for each in analysis.consequences
    ):
        routine = ()
    authority = authority_of(chain, facts.rulebook)
    return Request(
        person=chain[0].person,
        groups=authority.groups,
        attributes=authority.attributes,
        upstream=call.upstream,
        action=call.action,
        tier=analysis.tier,
        effects=analysis.effects,
        reversible=analysis.reversible,
        arguments=call.arguments,
        agent=chain[-1].agent,
        trust=authority.trust,
        depth=len(chain),
        now=facts.now.timestamp(),
        carries_data=not routine and carries_data(call, facts),
        has_credential=call.has_credential and not _stays_here(routine),
        programs=analysis.programs,
        session=session_facts(facts, bill.meters, is_routine=bool(routine)) if bill else None,
        provenance=provenance,
    )


def _stays_here(routine: Sequence[str]) -> bool:
    """A token for a server on this machine is how that server is tested."""
    return "localhost" in routine and {"remote_reads", "dependencies"}.isdisjoint(routine)


def _catalog_refusals(call: Call) -> Iterator[Reason]:
    for fault in call.analysis.faults:
        yield Reason("catalog", fault.code, describe(fault), f"upstreams/{call.upstream}")
    if not call.analysis.resources:
        yield Reason("catalog", "no_resource", "Remit cannot tell what the call would touch.")


def _new_tool(call: Call, facts: Facts) -> Reason:
    page = f"{facts.rulebook.installation.admin_url}/servers/{call.upstream}"
    message = f"Remit does not know this tool yet. To stop being asked, review it at {page}"
    if call.action.removeprefix(f"{call.upstream}__").lower().startswith("mcp"):
        message += f" or put its server behind Remit: `remit connect {call.upstream} --project`."
    return Reason("catalog", "unknown_tool", message, f"upstreams/{call.upstream}")


def _provenance_note(sighting: Sighting | None, traced: str) -> Reason:
    output = "untrusted output"
    if sighting:
        output += f" from {sighting.source}, fetched at {clock(sighting.at)}"
    if traced:
        # Of a URL, it is the host that is looked for.
        target = redact(traced).removeprefix("mailto:")
        target = target if traced.startswith("mailto:") else host_of(target) or target
        if not sighting:
            unsure = "The session has read more of it than Remit could note exactly."
            return Reason("principal", "traced", f"{target} may have come from {output}. {unsure}")
        return Reason("principal", "traced", f"{target} came from {output}.")
    return Reason("principal", "tainted", f"The session has read {output}.")


def _distinct(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    """Drop repeats, and all but a few of one sort: a call may name thousands of resources."""
    if not reasons:
        return ()
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for reason in dict.fromkeys(reasons):
        seen[reason.code, reason.setting] += 1
        if seen[reason.code, reason.setting] <= REASONS_PER_CODE:
            kept.append(reason)
    return tuple(kept)


def deciding_rules(answers: Sequence[Answer]) -> dict[str, str]:
    """A rule that did several things is listed under the strictest."""
    rules, restricted = {}, False
    for answer in answers:
        for rule in answer.permits:
            rules[f"{rule.policy}/{rule.name}"] = "permit"
        if answer.escalates or answer.forbids or answer.errors:
            restricted = True
    if restricted:
        for effect, part in (("escalate", "escalates"), ("forbid", "forbids"), ("error", "errors")):
            rules |= {f"{r.policy}/{r.name}": effect for a in answers for r in getattr(a, part)}
    return rules


def _deciding_policies(answers: Sequence[Answer], facts: Facts) -> dict[str, int]:
    versions = facts.rulebook.config.versions
    return {
        rule.policy: versions.get(("policies", rule.policy), 0)
        for answer in answers
        for rule in answer.permits + answer.forbids + answer.escalates + answer.errors
    }
