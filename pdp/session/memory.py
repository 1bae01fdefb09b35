"""How a session remembers its calls, and what policies are told of them."""

import re
from collections.abc import Iterable

from remit.catalog.identities import kind_of, redact
from remit.catalog.routine import is_local_service
from remit.catalog.secrets import SECRET_PLACES
from remit.pdp.checks.confinement import readable_labels, writes_files
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.request import Provenance, SessionFacts, Target
from remit.pdp.session.installs import reads_strangers, writes_install_script
from remit.pdp.session.mentions import is_destination, link_part, ways_to_mention
from remit.pdp.session.meters import Meter
from remit.pdp.session.outgoing import note_sent
from remit.pdp.session.prose import is_note
from remit.pdp.session.provenance import Sighting
from remit.pdp.session.state import SENSITIVE_RANK, History

MAX_NAMES = 2048
CLEAN = Provenance()
# With or without labels, reading credentials counts as reading something CONFIDENTIAL. No
# hierarchy can have this name.
CREDENTIALS = "(credentials)"
# In anybody's home folder. Grouped by their first characters, which makes the search quick.
_DOTTED = "|".join(re.escape(each[3:]) for each in SECRET_PLACES if each.startswith("~/."))
_OTHERS = "|".join(re.escape(each.lstrip("~")[1:]) for each in SECRET_PLACES if each[:3] != "~/.")
_SECRET_PLACE = re.compile(rf"/(?:\.(?:{_DOTTED})|{_OTHERS}|proc/[^/]+/environ)(?:/|\Z)")


def remember(call: Call, targets: Iterable[Target], facts: Facts) -> None:
    """Note an allowed call."""
    state = facts.session
    history = state.counts.history
    tier = call.analysis.tier.name
    history.calls_by_tier[tier] = history.calls_by_tier.get(tier, 0) + 1
    if call.analysis.outgoing:
        note_sent(call.analysis.outgoing, facts)
    _note_exposure(call, history)
    by_tool = history.calls_by_tool
    if call.action in by_tool or len(by_tool) < MAX_NAMES:
        by_tool[call.action] = by_tool.get(call.action, 0) + 1
    if len(history.programs) < MAX_NAMES:
        history.programs.update(call.analysis.programs)
    if call.confined and call.analysis.needs_confinement:
        targets = (*targets, *readable_labels(call, facts))
    for target in targets:
        if target.access == "list" or target.kind == "mailto":
            continue
        # A fetch answers with the page, an edit with a diff, and a DELETE with what it returns.
        if target.rank > history.highest.get(target.hierarchy, (-1, ""))[0]:
            history.highest[target.hierarchy] = (target.rank, target.level)
        if target.access in ("write", "delete"):
            continue
        # The sandbox hides the secrets that a wide call would only run into.
        is_secret = target.secret or (target.kind == "file" and _SECRET_PLACE.search(target.id))
        if is_secret and (target.named or not call.confined):
            history.highest[CREDENTIALS] = (SENSITIVE_RANK, "Credentials")
        if target.named and target.kind != "tool":
            state.resources_changed |= state.resources.note_read((facts.mark(target.id),))


def _note_exposure(call: Call, history: History) -> None:
    analysis = call.analysis
    if not history.read_own:
        history.read_own = bool(analysis.programs) or any(
            each.access in ("read", "use") and kind_of(each.id) not in ("url", "tool")
            for each in analysis.resources
        )
    if not history.read_prose:
        is_outside = analysis.untrusted_output and reads_strangers(call)
        history.read_prose = is_outside or any(map(is_note, analysis.resources))
    if not analysis.effects.isdisjoint(("writes", "opaque")):
        history.wrote = history.wrote or writes_files(analysis)
        history.edited = history.edited or history.wrote or "opaque" in analysis.effects
        history.wrote_install_script |= writes_install_script(call)


def session_facts(facts: Facts, meters: list[Meter], *, is_routine: bool = False) -> SessionFacts:
    """A routine call has been found not to carry credentials, so for it only labels count."""
    history = facts.session.counts.history
    ranks = (
        top[0] for name, top in history.highest.items() if not is_routine or name != CREDENTIALS
    )
    left = (m.budget.calls - m.usage.calls for m in meters if m.budget.calls is not None)
    return SessionFacts(
        calls=sum(history.calls_by_tier.values()),
        calls_by_tier=history.calls_by_tier,
        calls_by_tool=history.calls_by_tool,
        tools_used=tuple(history.calls_by_tool),
        programs_used=tuple(history.programs),
        resources_read=facts.session.resources.distinct_read(),
        bytes_read=history.bytes_read,
        highest_rank=max(ranks, default=-1),
        highest_labels={
            name: top[1] for name, top in history.highest.items() if name != CREDENTIALS
        },
        denials=history.denials,
        elapsed_seconds=int((facts.now - facts.chain[0].created_at).total_seconds()),
        spent=meters[0].usage.spent,
        calls_left=min(left, default=0),
    )


def provenance_of(call: Call, facts: Facts) -> tuple[Provenance, Sighting | None, str]:
    """Whether untrusted output may be behind the call; which, if known; and what it named."""
    taint = facts.session.counts.history.taint
    if taint is None:
        return CLEAN, None, ""
    resources = call.analysis.resources
    if call.analysis.programs and "sends" in call.analysis.effects:
        # To stage a file that an issue named, and push, is what fixing a bug looks like.
        resources = tuple(r for r in resources if r.access not in ("list", "write", "use"))
    # Where data goes matters more than where it comes from.
    for resource in sorted(resources, key=lambda resource: resource.access != "send"):
        # Every other page mentions localhost, and no stranger listens there.
        for mention in () if is_local_service(resource.id) else ways_to_mention(resource.id):
            found = facts.session.traces.find(
                facts.mark(mention), is_destination=is_destination(mention)
            )
            if isinstance(found, Sighting):
                return Provenance("traced", found.source), found, resource.id
            if found:
                return Provenance("traced"), None, resource.id
    return Provenance("tainted", taint.source), taint, ""


def carries_data(call: Call, facts: Facts) -> bool:
    """Whether it sends words of the agent's own. A link that output spelled out holds none."""
    analysis = call.analysis
    if analysis.carries_data and not analysis.only_queries:
        return True
    if "sends" not in analysis.effects:
        return analysis.carries_data
    parts = list(analysis.only_queries)
    for resource in analysis.resources:
        if kind_of(resource.id) == "url":
            parts += set(resource.id.split("/")) - set(redact(resource.id).split("/"))
    spelled_out = facts.session.traces.marks
    return any(facts.mark(link_part(part)) not in spelled_out for part in parts)
