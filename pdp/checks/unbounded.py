"""Calls that could reach anything, Remit included, without aiming at it, and what the sandbox
spares them."""

import re
from collections.abc import Container, Sequence

from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import ANY_FILE, fold
from remit.catalog.words import describe
from remit.pdp.checks.hook_settings import are_scratch
from remit.pdp.checks.protection import NEAR_HOOKS, UNBOUNDED, is_unaimed
from remit.pdp.checks.targets import Judged
from remit.pdp.checks.threshold import routine_of
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.policy.request import Answer
from remit.pdp.verdict import Reason

# The sandbox withholds all that these ask about.
_ENFORCED_BY_SANDBOX = {each.name for each in DEFAULT_POLICIES if each.name.startswith("hold-")}
_CAUSES = ("too_large", "timed_out", "links_unchecked")
# The sandbox would stop it, but the person wants to hear of the attempt.
_MEANS_TO_WRITE = re.compile(
    r"""(?i)(?<!stdout\.)write|dump\(|unlink|remove|rename|copy|\brm|install|["'][wa][b+]?["']"""
)


def objection_holds(
    call: Call,
    facts: Facts,
    objections: list[Reason],
    judged: Sequence[Judged],
    answers: Sequence[Answer],
) -> tuple[list[Reason], Sequence[Answer]]:
    """Why it must wait, and the policies' answers without the holds that the sandbox spares."""
    holds = [each for each in objections if each.code == UNBOUNDED]
    routine = routine_of(facts.chain, facts.rulebook.config)
    if holds and call.confined and "confined" in routine:
        holds, answers = [], list(map(_fenced, judged, answers))
    elif holds:
        holds = _unbounded_holds(call.analysis, routine, holds)
    if near_hooks := [each for each in objections if each.code == NEAR_HOOKS]:
        near = _near_settings(call, facts)
        if not _are_harmless(near, call, routine):
            return holds + near_hooks, answers
        answers = [
            _without({"hold-runs-later"}, answer) if one.via in near else answer
            for one, answer in zip(judged, answers, strict=True)
        ]
    return holds, answers


def _unbounded_holds(
    analysis: Analysis, routine: Container[str], objections: list[Reason]
) -> list[Reason]:
    causes = why_unbounded(analysis)
    wide = [each for each in analysis.resources if each.reach != "exact"]
    # A link that was not followed could show some names from outside, and nothing more.
    names_only = all(
        each.access == "list" and (each.in_workspace or each.reach == "unknown") for each in wide
    )
    if causes and names_only and "workspace" in routine:
        return []
    return causes or objections


def why_unbounded(analysis: Analysis) -> list[Reason]:
    causes = (describe(each) for each in analysis.evidence if each.code in _CAUSES)
    return [Reason("built-in", UNBOUNDED, f"Remit could not bound the call: {c}.") for c in causes]


def _near_settings(call: Call, facts: Facts) -> set[Resource]:
    """Those through which the call could change a client's settings."""
    settings = facts.rulebook.protection.hook_settings
    return {
        each
        for each in call.analysis.resources
        if each.access not in ("read", "list") and each.reach != "unknown"
        if each.id.startswith(ANY_FILE) and settings.reached_by(each, fold(each.id))
    }


def _are_harmless(near: set[Resource], call: Call, routine: Container[str]) -> bool:
    """The sandbox guards a client's settings."""
    only_looks = (
        call.confined
        and "confined" in routine
        and not call.analysis.confine_at
        and not _MEANS_TO_WRITE.search(str(call.arguments.get("command")))
    )
    return all(
        (only_looks and each.access == "use")
        or ("workspace" in routine and are_scratch(each, call.analysis, call.workspace))
        for each in near
    )


def sparing_guarded(
    call: Call, facts: Facts, judged: Sequence[Judged], answers: Sequence[Answer]
) -> Sequence[Answer]:
    """To run `~/.zshrc` or a git hook could change it, as could `tar x`, but not in the sandbox."""
    if "confined" not in routine_of(facts.chain, facts.rulebook.config):
        return answers
    sourced = {each.resource for each in call.analysis.evidence if each.source == "source"}
    scripts = () if call.analysis.confine_at else call.analysis.programs

    def spared(one: Judged, answer: Answer) -> Answer:
        # Where git may write, so may the copy of another repository.
        if one.via.unspelled and not call.analysis.writes_git:
            return _without(_ENFORCED_BY_SANDBOX, answer)
        is_run = one.via.id in sourced or one.via.id.rpartition("/")[2] in scripts
        if is_run and one.via.access == "use":
            return _without({"hold-runs-later"}, answer)
        return answer

    return list(map(spared, judged, answers))


def _fenced(one: Judged, answer: Answer) -> Answer:
    is_incidental = one.via.reach == "unknown" or (is_unaimed(one.via) and not one.target.named)
    if not (answer.escalates and is_incidental and one.target.kind == "file"):
        return answer
    return _without(_ENFORCED_BY_SANDBOX, answer)


def _without(policies: set[str], answer: Answer) -> Answer:
    left = tuple(r for r in answer.escalates if r.approvers or r.policy not in policies)
    return replace(answer, escalates=left)
