"""The three legs. Each yields its reasons to refuse, and yields nothing only for a definite yes."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from remit.catalog.identities import covers, host_of, kind_of, redact
from remit.catalog.tiers import ActionTier, TrustTier
from remit.pdp.checks.targets import Judged
from remit.pdp.checks.wording import reach_hint
from remit.pdp.config.labels import Ranks
from remit.pdp.config.members import why_barred
from remit.pdp.config.model import Config
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Chain, Constraints, Delegation, matches
from remit.pdp.facts import Call
from remit.pdp.policy.request import Answer, Request, Rule
from remit.pdp.verdict import Leg, Reason

UNCONSTRAINED = Constraints()


def chain_refusals(chain: Chain, rulebook: Rulebook, now: datetime) -> Iterator[Reason]:
    """Why the chain can do nothing at all."""
    config = rulebook.config
    if not chain:
        yield Reason("delegation", "broken_chain", "The delegation is unknown. Start a session.")
        return
    if len(chain) > config.settings.max_depth:
        message = f"The chain of delegations is deeper than {config.settings.max_depth}."
        yield Reason("delegation", "too_deep", message, "settings/")
    person = config.people.get(chain[0].person)
    if not person or not person.enabled:
        message = f"{chain[0].person} is disabled or gone. An administrator can enable them."
        yield Reason("principal", "person_disabled", message, f"people/{chain[0].person}")
    elif person.service and person.id in rulebook.unsponsored:
        message = f"The sponsor of {person.id} has left. An administrator can name another."
        yield Reason("principal", "no_sponsor", message, f"people/{person.id}")
    for hop in chain:
        if hop.revoked_at:
            message = "The delegation was revoked. The person can start a new session."
            yield Reason("delegation", "revoked", message)
        elif now >= hop.expires_at:
            link = f"{rulebook.installation.admin_url}/sessions/{hop.session}"
            message = f"The delegation has expired. The person can renew the session at {link}"
            message = message if hop is chain[0] else "The sub-agent's delegation has expired."
            yield Reason("delegation", "expired", message)
        agent = config.agents.get(hop.agent)
        if not agent or not agent.enabled:
            message = f"Agent {hop.agent} is switched off or gone. An administrator can enable it."
            yield Reason("agent", "agent_disabled", message, f"agents/{hop.agent}")
        elif person and hop.agent in rulebook.reserved_agents:
            message = why_barred(config, person.id, agent, rulebook.installation.networked)
            if message:
                yield Reason("agent", "not_a_member", message, f"agents/{hop.agent}")


def principal_refusals(
    request: Request, rulebook: Rulebook, judged: Sequence[Judged], answers: Sequence[Answer]
) -> Iterator[Reason]:
    person, action = request.person, request.action
    permits: tuple[Rule, ...] = ()
    for one, answer in zip(judged, answers, strict=True):
        # An alias borrows the permit of its resource, unless that permit makes exceptions.
        if one.target.id == one.via.id:
            permits = answer.permits
        borrowed = one.alias and any(
            r.policy not in rulebook.policies.with_exceptions for r in permits
        )
        for rule in answer.errors:
            yield _by_rule(rulebook, rule, "policy_error", "could not be evaluated, so it denies")
        for rule in answer.forbids:
            what = f"forbids {action} on {_subject(one)}"
            yield _by_rule(rulebook, rule, "forbidden", what, _hint(one))
        if not (answer.permits or answer.forbids or answer.errors or borrowed):
            message = (
                f"No policy permits {person} to use {action} on {_subject(one)}."
                f" An administrator can add one.{_hint(one)}"
            )
            yield Reason("principal", "no_permit", message, "policies/")


def escalations(
    rulebook: Rulebook, judged: Sequence[Judged], answers: Sequence[Answer]
) -> Iterator[Reason]:
    for one, answer in zip(judged, answers, strict=True):
        for rule in answer.escalates:
            yield _by_rule(rulebook, rule, "escalated", f"asks for a person, for {_subject(one)}")


def tool_refusals(
    hop: Delegation, config: Config, action: str, tier: ActionTier
) -> Iterator[Reason]:
    """The bounds of a hop's agent, as it is now, and of its grant, on a tool and a tier."""
    if agent := config.agents.get(hop.agent):
        needed = config.settings.trust_table.get(tier, TrustTier.PLATFORM_TRUSTED)
        if agent.trust < needed:
            message = f"A {tier} call needs a {needed} agent, and {agent.name} is {agent.trust}."
            yield Reason("agent", "trust", message, f"agents/{agent.name}")
        if agent.tools and not matches(agent.tools, action):
            message = f"{action} is not on the allowlist of agent {agent.name}."
            yield Reason("agent", "allowlist", message, f"agents/{agent.name}")
    if not hop.grant.covers(action):
        message = f"The delegation does not include {action}. The person can start one that does."
        yield Reason("delegation", "tool", message)
    if tier > hop.grant.max_tier:
        message = f"The call is {tier}, and the delegation goes up to {hop.grant.max_tier}."
        yield Reason("delegation", "tier", message)


def holds_tool(chain: Chain, config: Config, upstream: str, action: str, tier: ActionTier) -> bool:
    return all(
        hop.grant.constraints.upstream in ("", upstream)
        and not any(tool_refusals(hop, config, action, tier))
        for hop in chain
    )


def toolset_refusals(name: str, config: Config, action: str) -> Iterator[Reason]:
    toolset = config.toolsets.get(name)
    if not (toolset and matches(toolset.tools, action)):
        message = f"{action} is not in the toolset {name}."
        yield Reason("delegation", "toolset", message, f"toolsets/{name}")


def resource_refusals(
    chain: Chain, rulebook: Rulebook, call: Call, judged: Sequence[Judged]
) -> Iterator[Reason]:
    """The caps and constraints of every hop. Most hops repeat their parent's, so skip repeats."""
    ranks = rulebook.labels.ranks
    checked: list[object] = [{}, "none", UNCONSTRAINED]
    for hop in chain:
        if hop.grant.caps not in checked:
            checked.append(hop.grant.caps)
            yield from _cap_refusals("delegation", hop, hop.grant.caps, ranks, judged)
        agent = rulebook.config.agents.get(hop.agent)
        if agent and agent.caps not in checked and isinstance(agent.caps, dict):
            checked.append(agent.caps)
            yield from _cap_refusals("agent", hop, agent.caps, ranks, judged)
        if hop.grant.constraints not in checked:
            checked.append(hop.grant.constraints)
            yield from _constraint_refusals(hop.grant.constraints, call)


def _cap_refusals(
    leg: Leg, hop: Delegation, caps: Mapping[str, str], ranks: Ranks, judged: Sequence[Judged]
) -> Iterator[Reason]:
    for one in judged:
        target = one.target
        cap = caps.get(target.hierarchy, "")
        if 0 <= target.rank <= ranks.get(target.hierarchy, {}).get(cap, -1):
            continue
        labelled = f"is labelled {target.hierarchy} {target.level}"
        if cap:
            code, fault = "above_cap", f"{labelled}, above the {leg}'s cap of {cap}."
        elif target.hierarchy:
            code, fault = "no_cap", f"{labelled}, and the {leg} has no cap in that hierarchy."
        elif one.alias:
            continue
        else:
            code, fault = "unlabelled", f"has no label, and the {leg} has caps. Add a label rule."
        setting = f"agents/{hop.agent}" if target.hierarchy else "labels/"
        yield Reason(leg, code, f"{_subject(one)} {fault}{_hint(one)}", setting)


def _constraint_refusals(constraints: Constraints, call: Call) -> Iterator[Reason]:
    if constraints.upstream and constraints.upstream != call.upstream:
        message = f"The delegation is confined to the server {constraints.upstream}."
        yield Reason("delegation", "constraint", message)
    for resource in call.analysis.resources:
        unmet = [
            f"{key} {wanted}"
            for key, wanted, met in (
                ("id_prefix", constraints.id_prefix, covers(constraints.id_prefix, resource.id)),
                ("kind", constraints.kind, kind_of(resource.id) == constraints.kind),
                ("host", constraints.host, host_of(resource.id) == constraints.host),
            )
            if wanted and not met
        ]
        if unmet:
            message = f"{redact(resource.id)} is outside the delegation's {' and '.join(unmet)}."
            yield Reason("delegation", "constraint", message)


def _by_rule(rulebook: Rulebook, rule: Rule, code: str, what: str, hint: str = "") -> Reason:
    why = f" {rule.reason.rstrip('.')}." if rule.reason else ""
    policy = rulebook.config.policies.get(rule.policy)
    computed = "" if policy and rule.reason in policy.source else why
    message = f"Policy {rule.policy} (rule {rule.name}) {what}.{why}{hint}"
    return Reason("principal", code, message, f"policies/{rule.policy}", computed)


def _subject(one: Judged) -> str:
    return redact(one.target.id)


def _hint(one: Judged) -> str:
    named = one.target.named and one.via.reach != "unknown"
    return "" if named else reach_hint(one.via, one.target.id)
