"""Why a past call was decided as it was, or how an imagined one would be."""

import asyncio
from asyncio import run_coroutine_threadsafe
from datetime import UTC, datetime
from functools import partial
from posixpath import normpath
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from remit.admin.actions import activity
from remit.admin.site import Visit
from remit.catalog.identities import kind_of
from remit.errors import Refused
from remit.host.analysing import analyse_elsewhere
from remit.pdp.approvals.model import Approval, redacted_resources
from remit.pdp.config.model import Policy
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.delegation.grants import Chain
from remit.pdp.delegation.minting import GrantRequest, new_root
from remit.pdp.facts import Facts
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.relations import subjects_of
from remit.pdp.session.meters import daily_ceilings
from remit.pdp.session.state import SessionState, marker
from remit.pdp.workbench.candidates import promoted
from remit.pdp.workbench.explanation import Explanation, deciding, leg_results, remedies
from remit.pdp.workbench.rehearsal import Rehearsal
from remit.store.approvals import list_standing
from remit.store.config import history
from remit.store.delegations import get_delegation
from remit.store.relations import relations_of
from remit.store.sessions import load_session, load_states

MAX_POLICIES_QUOTED = 50
NO_FILES = (
    "No file was looked at. A real call is also judged on where its symbolic links lead, and on "
    "whether it can be confined or undone."
)


class ImaginedCall(Struct, frozen=True, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}
    person: str = ""
    agent: str = ""
    delegation: str = ""
    # Where a tool runs that its caller runs itself, such as a coding client's.
    cwd: str = ""
    # Decide as if the candidates had been promoted.
    candidates: bool = False


async def explain_record(visit: Visit, seq: str) -> Explanation:
    """The rules are quoted from the versions that decided."""
    record = await activity.find(visit, seq)
    call = activity.event(record).decision
    if call is None:
        raise Refused(f"Record {record.seq} is not the decision of a call.")
    policies = [
        saved.item
        for name, version in list(call.policies.items())[:MAX_POLICIES_QUOTED]
        for saved in await history(visit.db, "policies", name)
        if saved.version == version and isinstance(saved.item, Policy)
    ]
    compiled = await visit.compute(PolicySet, policies, visit.installation.home)
    asked = bool(call.rules) or any(reason.code == "no_permit" for reason in call.reasons)
    return Explanation(
        outcome=call.outcome,
        person=call.person,
        agent=call.agent,
        tool=call.tool,
        tier=call.tier,
        resources=call.resources,
        legs=leg_results(call.outcome, call.reasons, asked),
        rules=deciding(call.rules, call.policies, compiled.outline()),
        would_change=remedies(call.outcome, call.reasons, call.rules),
        record=record.seq,
    )


async def explain_call(visit: Visit, call: ImaginedCall) -> Explanation:
    """In a new session of the person and the agent, or else in the delegation's as it stands."""
    rulebook = await visit.rulebook()
    tool, arguments, person, agent, delegation, cwd, candidates = astuple(call)
    if candidates:
        config = promoted(visit.config, visit.config.candidates.values())
        rulebook = await visit.compute(Rulebook, config, visit.installation, rulebook)
    if cwd and (not cwd.startswith("/") or "\0" in cwd):
        raise Refused("The working folder must be an absolute path.")
    if delegation and (person or agent):
        raise Refused("Give a delegation, or a person and an agent, but not both.")
    if delegation:
        # A copy of the session's state, which is then thrown away.
        hop = await get_delegation(visit.db, delegation)
        stored = await load_session(visit.db, hop.session)
        session = stored.chain(hop.id), stored.state, stored.approvals
    else:
        person = person or visit.actor or _only(visit.config.people, "person")
        agent = agent or _only(visit.config.agents, "agent")
        start = (rulebook, "rehearsal", person, agent, GrantRequest(), datetime.now(UTC))
        hop = await visit.compute(new_root, *start)
        session = (hop,), SessionState(), []
    rehearsal = await _as_it_stands(visit, rulebook, *session)
    loop = asyncio.get_running_loop()
    rehearsal.analyse = lambda *call: run_coroutine_threadsafe(
        analyse_elsewhere(*call), loop
    ).result()
    done = await visit.compute(partial(rehearsal.call, tool, arguments, cwd=cwd and normpath(cwd)))
    verdict, analysis = done.verdict, done.call and done.call.analysis
    looks_at_files = analysis and (
        analysis.programs or any(kind_of(each.id) == "file" for each in analysis.resources)
    )
    return Explanation(
        outcome=verdict.outcome,
        person=hop.person,
        agent=hop.agent,
        tool=tool,
        tier=analysis.tier if analysis else None,
        resources=redacted_resources(analysis) if analysis else (),
        legs=leg_results(verdict.outcome, verdict.reasons, analysis is not None),
        rules=deciding(verdict.rules, verdict.policies, rulebook.policies.outline()),
        would_change=remedies(verdict.outcome, verdict.reasons, verdict.rules),
        caveats=[NO_FILES] if looks_at_files else [],
    )


def _only(known: dict[str, Any], what: str) -> str:
    if len(known) != 1:
        raise Refused(f"Say which {what}: {', '.join(list(known)[:20]) or 'there is none yet'}.")
    return next(iter(known))


async def _as_it_stands(
    visit: Visit, rulebook: Rulebook, chain: Chain, state: SessionState, own: list[Approval]
) -> Rehearsal:
    """What was spent today, and answers that last, count in a new session too."""
    db, config, person = visit.db, rulebook.config, chain[0].person
    names = daily_ceilings(config, person, (hop.agent for hop in chain))
    stored = await load_states(db, names)
    daily = {name: stored[name].state if name in stored else SessionState() for name in names}
    relations = await relations_of(db, subjects_of(person, config.groups_of(person)))
    rulebook = rulebook.with_relations(relations, config.epoch)
    facts = Facts(rulebook, chain, state, daily, datetime.now(UTC), marker(db.keys.digest))
    return Rehearsal(facts, own + await list_standing(db, person), db.keys.digest)
