"""The one step that every surface passes a call through: analyse, decide, record, hold."""

import dataclasses
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from remit.catalog.analysis import Analysis
from remit.catalog.credentials import holds_credential
from remit.catalog.identities import file_identity, reaches, redact
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.errors import Unavailable
from remit.gateway.admission import Case, draft_for
from remit.gateway.analysis import analyse_call
from remit.gateway.arguments import Decided
from remit.gateway.bodies import in_worker
from remit.gateway.confinement import for_launcher
from remit.gateway.conversations import as_announced, workspace_of
from remit.gateway.decision import Attempt, Decision, runs_at_caller
from remit.gateway.evaluation import Unevaluated
from remit.gateway.holds import hold_seconds
from remit.gateway.keeping import keep_files
from remit.gateway.load import SHARE
from remit.gateway.results import report, report_output, suspend, withdraw
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.gateway.tracing import traced
from remit.host.checkout import with_surroundings
from remit.host.disk import folder_to_add
from remit.host.fairness import SERVED
from remit.host.glance import glance
from remit.host.rests import arrivals
from remit.host.threads import computing, on_disk
from remit.host.undo.keeper import Kept
from remit.host.undo.scope import may_change_files
from remit.pdp.checks.targets import Judged
from remit.pdp.checks.wording import reach_hint
from remit.pdp.config.rulebook import Rulebook, action_name
from remit.pdp.facts import Call
from remit.pdp.session.meters import daily_ceilings
from remit.pdp.verdict import Reason
from remit.store.ledger import Draft, States
from remit.wire.jsonrpc import encode
from remit.wire.parsing import with_sorted_keys

__all__ = ["Attempt", "Decision", "enforce", "report", "report_output", "suspend"]

HEARTBEAT_SECONDS = 5
DECISION_ATTEMPTS = 10
INLINE_SEARCH_BYTES = 2**14
# A large call is decided in its session's turn. Beside neighbours, so is any but a small one.
SMALL_CALL_BYTES, SMALL_CALL_RESOURCES, LARGE_CALL_BYTES = 2**9, 4, 2**17

Result = Decision | tuple[str, ...] | Case | None

_canonical = msgspec.json.Encoder(order="sorted").encode


@traced
async def enforce(
    gateway: Gateway,
    caller: Caller,
    attempt: Attempt,
    on_hold: Callable[[Decision], Awaitable[None]] | None = None,
    *,
    wait: float = math.inf,
) -> Decision:
    """Returns once the decision is durable. Run the call only if it is "allow", and only once.

    A call that needs a person is held for a while, `wait` seconds at most, with `on_hold` called
    every few seconds. Cancel the task when its client leaves. Raises Unavailable if the decision
    cannot be recorded.
    """
    if caller.connection == caller.session:
        caller = await as_announced(gateway, caller, attempt.arguments)
    SERVED.set(caller.session)
    decision = await _decide(gateway, caller, attempt)
    if decision.outcome != "pending" or not wait:
        return decision
    deadline = time.monotonic() + min(wait, hold_seconds(gateway, decision.caller))
    while decision.outcome == "pending" and (left := deadline - time.monotonic()) > 0:
        if on_hold:
            await on_hold(decision)
        if gateway.draining:
            break
        state = await gateway.waiting_room.answer(decision.approval, min(left, HEARTBEAT_SECONDS))
        if state != "pending":
            rejected = state in ("rejected", "refused")
            decision = await _decide(gateway, caller, attempt, rejected=rejected)
    return decision


async def _decide(
    gateway: Gateway, caller: Caller, attempt: Attempt, *, rejected: bool = False
) -> Decision:
    action = action_name(attempt.upstream, attempt.tool)
    if (share := SHARE.get()) and share.is_huge:
        canonical = await in_worker(with_sorted_keys, encode((action, attempt.arguments)))
    else:
        canonical = _canonical((action, attempt.arguments))
    digest, size = gateway.db.keys.digest(canonical).hex(), len(canonical)
    del canonical
    known = gateway.ledger.remembered(caller.session)
    added = known.delegations[caller.session].folders if known and known.delegations else ()
    for _ in range(DECISION_ATTEMPTS):
        rulebook = gateway.rulebook
        call = kept = None
        is_small = size <= SMALL_CALL_BYTES
        judged: list[Judged] = []
        named = attempt.upstream, attempt.tool
        if row := rulebook.row(*named) or rulebook.stand_in(*named):
            if caller.project and glance(f"{caller.project}/.git/worktrees") != "absent":
                setting = await on_disk(_setting, rulebook, caller, attempt, added)
            else:
                setting = _setting(rulebook, caller, attempt, added)
            same_disk = not (attempt.cwd and gateway.installation.networked)
            analysis = await analyse_call(
                attempt.tool,
                row,
                attempt.arguments,
                setting,
                local_files=attempt.upstream in rulebook.local_upstreams,
                same_disk=same_disk,
                size=size,
            )
            confined = False
            if attempt.has_launcher:
                analysis, confined = await on_disk(for_launcher, attempt, analysis, same_disk)
            leaks = "sends" in analysis.effects and (
                holds_credential(attempt.arguments)
                if size <= INLINE_SEARCH_BYTES
                else await computing.run(holds_credential, attempt.arguments)
            )
            changes_files = may_change_files(analysis)
            call = Call(
                attempt.upstream,
                action,
                attempt.arguments,
                digest,
                row,
                analysis,
                leaks,
                undoable=not changes_files,
                confined=confined,
                workspace=setting.workspace,
                setting=setting,
            )
            changes = analysis.programs and analysis.tier > ActionTier.READ_ONLY
            if changes and attempt.upstream in rulebook.local_upstreams:
                same_disk = not (attempt.cwd and gateway.installation.networked)
                upstream = rulebook.config.upstreams[attempt.upstream]
                variables = attempt.variables if runs_at_caller(upstream) else upstream.env
                call = await on_disk(with_surroundings, call, same_disk, variables or {})
            if attempt.private and not attempt.withheld:
                attempt = replace(attempt, withheld=_trespass(analysis, attempt.private, rulebook))
            if changes_files:
                if not all(resource.in_workspace for resource in analysis.resources):
                    call = replace(call, outside=await on_disk(folder_to_add, analysis, setting))
                call, kept = await keep_files(gateway, rulebook, caller.session, attempt, call)
            is_small &= len(analysis.resources) <= SMALL_CALL_RESOURCES
            if not rulebook.targets.is_quick(analysis.resources):
                judged = await computing.run(rulebook.targets.of, analysis.resources)
        states = (caller.session, *daily_ceilings(rulebook.config, caller.person, caller.agents))
        case = Case(rulebook, caller, attempt, call, digest, states, rejected, judged)
        decision: Result = case
        if not judged and (
            is_small or not (size > LARGE_CALL_BYTES or arrivals.has_neighbours(caller.session))
        ):
            job = partial(_draft, gateway, case, added)
            decision, position = await gateway.ledger.submit(states, job)
        if decision is case:
            decision, position = await _decide_large(gateway, case, added)
        if kept:
            await _finish_keeping(gateway, kept, decision, position)
        if isinstance(decision, tuple):
            added = decision
        elif isinstance(decision, Decision):
            decision.position, decision.admitted = position, time.monotonic()
            decision.epoch, decision.upstream = rulebook.config.epoch, call.upstream if call else ""
            if rulebook.config.settings.keep_arguments_days:
                copy = Decided(position, digest, attempt.upstream, attempt.arguments, size)
                gateway.argument_copies.note(copy)
            return decision
        attempt = _unless_tool_changed(gateway, case)
    raise Unavailable("The configuration keeps changing")


async def _finish_keeping(gateway: Gateway, kept: Kept, decision: Result, position: int) -> None:
    if not (isinstance(decision, Decision) and decision.outcome == "allow"):
        await gateway.keeper.decided(kept, 0)
        return
    decision.position = position
    try:
        await gateway.keeper.decided(kept, position)
    except BaseException:
        withdraw(gateway, decision)
        raise


async def _decide_large(gateway: Gateway, case: Case, added: tuple[str, ...]) -> tuple[Result, int]:
    stopped: list[Unevaluated] = []
    async with gateway.large_calls.turn(case.caller.session) as took:

        def job(states: States) -> Draft[Result]:
            began = time.thread_time()
            draft = _draft(gateway, case, added, states, stopped.append)
            took(time.thread_time() - began)
            return draft

        for _ in range(DECISION_ATTEMPTS):
            decision, position = await gateway.ledger.submit(case.states, job)
            if decision is not case:
                return decision, position
            case = replace(case, evaluation=await stopped[-1].evaluate(case.rulebook.policies))
    raise Unavailable("The session's other calls keep changing what the policies read")


def _draft(
    gateway: Gateway,
    case: Case,
    added: tuple[str, ...],
    states: States,
    on_stop: Callable[[Unevaluated], object] = bool,
) -> Draft[Result]:
    """If the call was analysed with other added folders than the session's, the result is those.

    If the policies were stopped, it is the case itself.
    """
    session = case.caller.session
    root = states[session].delegations.get(session)
    if root and root.folders != added:
        return Draft(root.folders)
    try:
        return draft_for(gateway, case, states)
    except Unevaluated as stopped:
        on_stop(stopped)
        return Draft(case)


def _setting(
    rulebook: Rulebook, caller: Caller, attempt: Attempt, added: tuple[str, ...]
) -> Setting:
    setting = rulebook.setting(attempt.upstream)
    if added or caller.project or caller.folders:
        # A conversation's folders are on its own machine.
        local = attempt.upstream in rulebook.local_upstreams
        stated = setting.workspace
        workspace = workspace_of(stated, caller, added) if local else stated.including(added)
        setting = dataclasses.replace(setting, workspace=workspace)
    if attempt.cwd and runs_at_caller(rulebook.config.upstreams[attempt.upstream]):
        return setting.starting_in(attempt.cwd)
    return setting


def _trespass(analysis: Analysis, private: tuple[str, ...], rulebook: Rulebook) -> Reason | None:
    # What is wide enough to take in Remit's own folder is confined or held for that.
    aimed = [each for each in analysis.resources if not rulebook.protection.is_too_wide(each)]
    for identity in map(file_identity, private):
        for resource in aimed:
            if reaches(resource, identity):
                hint = "" if resource.reach == "exact" else reach_hint(resource, identity)
                message = f"No agent may touch its session's own files ({redact(identity)}).{hint}"
                return Reason("built-in", "own_files", message)
    return None


def _unless_tool_changed(gateway: Gateway, case: Case) -> Attempt:
    """The surface checked the tool against its pin as it was before the configuration changed."""
    attempt, before, now = case.attempt, case.rulebook.config, gateway.rulebook.config
    pins = [config.pins.get(attempt.upstream) for config in (before, now)]
    old, new = (pin and pin.tools.get(attempt.tool) for pin in pins)
    if not old or old == new:
        return attempt
    message = "The tool's accepted definition changed just now. Repeat the call."
    return replace(attempt, withheld=Reason("catalog", "changed_tool", message))
