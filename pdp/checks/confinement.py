"""When code runs in the sandbox, what is withheld from it there, and when it may not do without."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from remit.catalog.analysis import Access, Analysis, Resource
from remit.catalog.identities import ANY_FILE, file_identity, path_of, redact
from remit.catalog.tiers import ActionTier
from remit.pdp.checks.legs import resource_refusals
from remit.pdp.checks.targets import Judged
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.request import Request, Target
from remit.pdp.session.state import SENSITIVE_RANK
from remit.pdp.verdict import Reason

# Ends a command line whose author wants it run outside the sandbox. The launcher tells of it.
OUTSIDE_MARK = "# remit:unconfined"
LABEL_CODES = ("above_cap", "no_cap")


def asks_to_leave(arguments: Mapping[str, Any]) -> bool:
    command = arguments.get("command")
    return isinstance(command, str) and command.rstrip().endswith(OUTSIDE_MARK)


def confinement_holds(call: Call, facts: Facts) -> Iterator[Reason]:
    """For a call that needs the sandbox, and will not get it."""
    free = "It would run outside the sandbox, with all the rights of your account"
    if asks_to_leave(call.arguments):
        yield Reason("built-in", "unconfined", f"{free}, as the agent asks.")
    elif stop := what_stops_git(call.analysis):
        cause = f"would fail at {redact(path_of(stop))}"
        cause = "could not sign" if stop.endswith("/.git/config") else cause
        yield Reason("built-in", "unconfined", f"{free}, since git {cause} inside.")
    elif never_asks(facts):
        return
    elif call.analysis.needs_host or any(map(changes_outside, call.analysis.resources)):
        yield Reason("built-in", "unconfined", f"{free}, since a part of it cannot work inside.")
    elif facts.session.counts.history.wrote or brings_code(call.analysis):
        message = (
            "It runs code that this session wrote or may have changed, and no sandbox confines "
            "it. `remit doctor` says how to get one."
        )
        yield Reason("built-in", "no_sandbox", message)


def container_holds(call: Call, facts: Facts) -> Iterator[Reason]:
    """For code that runs in a container or on another machine, which may have the project."""
    history = facts.session.counts.history
    if not never_asks(facts) and (history.edited or brings_code(call.analysis)):
        message = (
            "It runs code that this session wrote or may have changed, in a container, on "
            "another machine or in a git hook, where the sandbox cannot confine it."
        )
        yield Reason("built-in", "no_sandbox", message)


def what_stops_git(analysis: Analysis) -> str:
    return next((each.resource for each in analysis.evidence if each.code == "stops_git"), "")


def never_asks(facts: Facts) -> bool:
    agents = facts.rulebook.config.agents
    return all(h.grant.escalate_at == agents[h.agent].escalate_at == "never" for h in facts.chain)


def changes_outside(resource: Resource) -> bool:
    changes = resource.access in ("write", "delete") and resource.reach != "unknown"
    return changes and not resource.in_workspace and resource.id.startswith(ANY_FILE)


def brings_code(analysis: Analysis) -> bool:
    return "opaque" in analysis.effects or writes_files(analysis)


def writes_files(analysis: Analysis) -> bool:
    """What a build may write as it runs does not count: that is the project's own code at work."""
    return "writes" in analysis.effects and any(
        resource.access == "write"
        and resource.id.startswith(ANY_FILE)
        and not resource.empty_folder
        and (resource.reach == "exact" or not analysis.needs_confinement)
        for resource in analysis.resources
    )


def named_paths(facts: Facts, person: str) -> list[str]:
    """The identities of the files and folders that labels, policies and relations name."""
    rulebook = facts.rulebook
    named = rulebook.labels.marks.keys() | rulebook.policies.prefixes
    if is_named := rulebook.policies.names_relation:
        named.update(rulebook.holdings(person).prefixes(is_named))
    return sorted(each for each in named if each.startswith(ANY_FILE) and each != ANY_FILE)


def withheld(
    identities: Iterable[str], access: Access, call: Call, facts: Facts, request: Request
) -> Iterator[str]:
    """The paths that a call's code may not read, or write, without a person."""
    rulebook, reads = facts.rulebook, access == "read"
    request = replace(
        request,
        tier=ActionTier.READ_ONLY if reads else ActionTier.INTERNAL_MODIFY,
        effects=frozenset({"reads" if reads else "writes"}),
        reversible=True,
    )
    for identity in identities:
        path = path_of(identity)
        resource = Resource(identity, access, in_workspace=call.workspace.contains(path))
        judged = rulebook.related(rulebook.targets.of([resource]), request.person)
        answers = rulebook.policies.evaluate(request, [one.target for one in judged])
        if (
            any(a.forbids or a.escalates or a.errors for a in answers)
            or _is_above_caps(judged, call, facts)
            or (not resource.in_workspace and _would_go_unremembered(judged[0].target, facts))
        ):
            yield path


def readable_labels(call: Call, facts: Facts) -> Iterator[Target]:
    """What is labelled in the workspace and open to the call's code, which may have read it."""
    folders = [Resource(file_identity(f), "read", "subtree") for f in call.workspace.folders]
    for one in facts.rulebook.targets.of(folders):
        if one.target.hierarchy and not _is_above_caps([one], call, facts):
            yield replace(one.target, named=False)


def _is_above_caps(judged: Sequence[Judged], call: Call, facts: Facts) -> bool:
    refusals = resource_refusals(facts.chain, facts.rulebook, call, judged)
    return any(reason.code in LABEL_CODES for reason in refusals)


def _would_go_unremembered(target: Target, facts: Facts) -> bool:
    highest, _ = facts.session.counts.history.highest.get(target.hierarchy, (-1, ""))
    return target.rank >= SENSITIVE_RANK and target.rank > highest
