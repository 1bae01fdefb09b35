"""Whether a caller's launcher will run a call in the sandbox, and on what terms."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from glob import escape, glob
from typing import Any

import msgspec
from msgspec.structs import replace

from remit.catalog.analysis import Analysis, Evidence, Resource
from remit.catalog.identities import ANY_FILE, file_identity, path_of
from remit.catalog.routine import CONTROL_PORTS
from remit.catalog.secrets import SECRET_PLACES, is_secret_name
from remit.catalog.shell.outline import commands_by_start, outline
from remit.catalog.tiers import ActionTier
from remit.catalog.tunnels import TUNNEL_ROWS, as_tunnel
from remit.catalog.workspace import without_met
from remit.gateway.decision import Attempt, Decision
from remit.gateway.state import Gateway
from remit.host.confinement.git_conflicts import Confined, conflict
from remit.host.confinement.installation import own_folders, own_ports
from remit.host.confinement.survey import fewer, survey
from remit.host.git_hooks import confirms
from remit.host.threads import on_disk
from remit.pdp.checks.confinement import asks_to_leave, changes_outside, named_paths, withheld
from remit.pdp.checks.protection import PROGRAM_PATHS, Installation
from remit.pdp.decide import request_of
from remit.pdp.facts import Call, Facts
from remit.pdp.policy.request import Request
from remit.pdp.session.installs import may_reach_registry
from remit.pdp.session.memory import provenance_of
from remit.pdp.session.meters import bill_for
from remit.store.sessions import load_session

# Each is a mount.
MAX_RULED = 200
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "ack"})
# It sets a project up, and starts nothing that goes on running in it.
_GENERATES = re.compile(
    r"(?s)(?!.*(?:\b(?:dev|start|serve|watch)(?:\s|$)(?<!-dev )|[^&>]&(?![&>])))"
    r".*\b(?:create|init|new|degit|giget|cookiecutter|copier)\b"
)


def for_launcher(attempt: Attempt, analysis: Analysis, same_disk: bool) -> tuple[Analysis, bool]:
    """The analysis of a call whose caller has the launcher, and whether it will run confined."""
    if attempt.tool in TUNNEL_ROWS:
        return as_tunnel(attempt.tool, analysis), False
    line = attempt.arguments.get("command")
    if not isinstance(line, str) or analysis.needs_host or asks_to_leave(attempt.arguments):
        return analysis, False
    if analysis.writes_git or analysis.hooks_at:
        analysis = _with_git_placed(line, attempt.cwd or "/", analysis, same_disk)
        if analysis.needs_host:
            return analysis, False
    if analysis.confine_at:
        return analysis, True
    if any(map(_cannot_be_opened, analysis.resources)):
        return analysis, False
    # A search that would only run into a secret file finds it hidden.
    searches = analysis.tier <= ActionTier.READ_ONLY and any(r.met for r in analysis.resources)
    if analysis.needs_confinement or searches:
        return without_met(analysis), True
    return analysis, False


def _with_git_placed(line: str, folder: str, analysis: Analysis, same_disk: bool) -> Analysis:
    """Git stays outside if only its hooks need the sandbox, or if it would fail inside."""
    apart = replace(analysis, needs_confinement=True, confine_at=analysis.parts_at)
    outside = replace(apart, needs_host=True, confine_at=())
    # A search that meets a secret file is spared its question only in a whole line's sandbox.
    only_hooks = analysis.hooks_at == analysis.parts_at and not any(
        r.met for r in analysis.resources
    )
    if not analysis.parts_at:
        choices = [] if analysis.frees_hooks else [analysis]
    elif analysis.frees_hooks or analysis.confine_at or only_hooks:
        choices = [apart]
    else:
        choices = [analysis, apart]
    for choice in choices:
        if not (choice.needs_confinement and choice.writes_git and same_disk):
            return choice
        if not (path := conflict(folder, _commands(line, choice))):
            return choice
        stop = Evidence("stops_git", "", file_identity(path.encode(errors="replace").decode()))
        outside = replace(outside, evidence=(stop, *analysis.evidence))
    return outside


def _commands(line: str, analysis: Analysis) -> Iterator[tuple[list[str], Confined]]:
    for at, words in commands_by_start(line):
        if not analysis.confine_at:
            yield words, "all"
        elif at in analysis.confine_at:
            yield words, "hooks" if at in analysis.hooks_at else "all"
        else:
            yield words, "nothing"


def _cannot_be_opened(resource: Resource) -> bool:
    """Outside the workspace a mount can open only what exists, and nothing for deleting.

    Among git's hooks it is the same.
    """
    is_hook = resource.access == "write" and "/.git/hooks/" in resource.id
    return (is_hook or changes_outside(resource)) and (
        resource.access == "delete" or not os.path.exists(path_of(resource.id))
    )


async def terms_of(gateway: Gateway, decision: Decision) -> dict[str, Any]:
    """The `confine` of an answer. The hook makes the sandbox's plan from it."""
    call, caller = decision.call, decision.caller
    assert call
    stored = gateway.ledger.remembered(caller.session)
    stored = stored or await load_session(gateway.db, caller.session)
    chain, now = stored.chain(caller.delegation), datetime.now(UTC)
    facts = Facts(gateway.rulebook, chain, stored.state, {}, now, gateway.mark)
    installation, analysis, workspace = gateway.installation, call.analysis, call.workspace
    request = request_of(
        call, facts, bill_for(call, facts, paid=True), provenance_of(call, facts)[0]
    )
    local = not installation.networked
    ruled = await on_disk(_ruled, call, facts, request, local)
    # What a person was shown by name, and agreed to.
    agreed = [r for r in analysis.resources if decision.binding and r.reach != "unknown"]
    agreed = [resource for resource in agreed if not (resource.met or resource.unspelled)]
    files = [r for r in agreed if r.id.startswith(ANY_FILE)]
    opened = [path_of(r.id) for r in files if r.access == "write" and _is_closed(r)]
    terms = {
        "at": analysis.confine_at,
        "hooks_at": analysis.confine_at and analysis.hooks_at,
        "folders": workspace.folders,
        "temporary": workspace.temporary,
        "hidden": [*SECRET_PLACES, *ruled["hidden"], *own_folders(installation)],
        "read_only": ruled["read_only"],
        "code": PROGRAM_PATHS,
        "shown": [path_of(r.id) for r in files if r.access != "list"] + ruled["shown"],
        "opened": opened + ruled["opened"],
        "variables": [r.id[4:] for r in agreed if r.id.startswith("env:")],
        "closed_ports": [*own_ports(installation), *CONTROL_PORTS],
        "writes_git": analysis.writes_git,
        "installs": may_reach_registry(analysis, stored.state.counts.history),
        "searches": not analysis.needs_confinement and not _SEARCHERS.isdisjoint(analysis.programs),
        "generates": bool(_GENERATES.match(call.arguments["command"][:2000])),
    }
    return terms | await on_disk(_looked_up, call, installation, patience=6)


def _is_closed(resource: Resource) -> bool:
    """The whole of a workspace folder is no reason to open what is guarded in it."""
    return not resource.id.startswith("file:///dev/") and not (
        resource.in_workspace and resource.reach == "subtree"
    )


def _looked_up(call: Call, installation: Installation) -> dict[str, Any]:
    found: dict[str, Any] = msgspec.to_builtins(outline(call.arguments["command"]))
    asked = {path_of(q.about) for q in call.analysis.questions if q.kind == "stubs_suffice"}
    frequent = (confirms("frequent_hooks", folder, installation.home) for folder in asked)
    found["frequent_hooks"] = bool(call.analysis.hooks_at) and any(frequent)
    if not installation.networked:
        folders, state = call.workspace.folders, installation.data_folder
        found["survey"] = survey(folders, call.analysis.writes_git, state)
    return found


def _ruled(call: Call, facts: Facts, request: Request, local: bool) -> dict[str, list[str]]:
    """The paths that the rules withhold, and those in them that the rules give back."""
    named, workspace = named_paths(facts, request.person), call.workspace
    if local:
        named = [found for identity in named for found in _existing(identity)]
    inside = [identity for identity in named if workspace.contains(path_of(identity))]
    hidden = list(withheld(named, "read", call, facts, request))
    read_only = list(withheld(inside, "write", call, facts, request))
    folders, refused = tuple(f"{path}/" for path in hidden), set(hidden)
    given = (path for path in map(path_of, (*inside, *named)) if path not in refused)
    plain = (path for path in given if path.startswith(folders) and _is_plain(path))
    shown = list(dict.fromkeys(plain))[:MAX_RULED]
    return {
        "hidden": fewer(hidden, MAX_RULED, workspace.folders),
        "read_only": fewer(read_only, MAX_RULED, workspace.folders),
        "shown": shown,
        "opened": [path for path in shown if workspace.contains(path) and path not in read_only],
    }


def _is_plain(path: str) -> bool:
    """Secret files and settings are guarded by their names, whoever holds them."""
    return not ("/." in path or is_secret_name(os.path.basename(path)))


def _existing(prefix: str) -> list[str]:
    if prefix.endswith("*"):
        pattern = escape(path_of(prefix[:-1])) + "*"
        return [file_identity(path) for path in glob(pattern, include_hidden=True)]
    return [prefix] * os.path.exists(path_of(prefix))
