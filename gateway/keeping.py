"""Keep a call's files before it is decided, and tell the decision whether that worked."""

from msgspec.structs import replace

from remit.gateway.decision import Attempt, runs_at_caller
from remit.gateway.state import Gateway
from remit.host.undo.keeper import Kept
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.facts import Call

ELSEWHERE = "the files are on another machine than Remit"


async def keep_files(
    gateway: Gateway, rulebook: Rulebook, session: str, attempt: Attempt, call: Call
) -> tuple[Call, Kept | None]:
    if attempt.withheld or call.analysis.faults:
        return replace(call, undoable=False), None
    if not _is_here(gateway, rulebook, call.upstream):
        return replace(call, undoable=False, unkept=ELSEWHERE), None
    cwd = attempt.cwd or rulebook.setting(call.upstream).cwd or ""
    kept = await gateway.keeper.before(session, call.analysis, call.workspace, cwd)
    call = replace(
        call, undoable=not kept.problem, unkept=kept.problem, overwrites_unkept=kept.overwrites
    )
    return call, kept


def prepare_to_keep(gateway: Gateway, call: Call) -> None:
    """For a conversation's allowed call, which its first checkpoint is likely to follow."""
    if _is_here(gateway, gateway.rulebook, call.upstream):
        gateway.keeper.prepare(call.workspace)


def _is_here(gateway: Gateway, rulebook: Rulebook, upstream: str) -> bool:
    """On a network a caller's paths are its own, and must not make Remit read the server's."""
    return upstream in rulebook.local_upstreams and not (
        gateway.installation.networked and runs_at_caller(rulebook.config.upstreams[upstream])
    )
