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
    # On a network, a caller's paths are its own, and must not make Remit read the server's files.
    if call.upstream not in rulebook.local_upstreams or (
        gateway.installation.networked and runs_at_caller(rulebook.config.upstreams[call.upstream])
    ):
        return replace(call, undoable=False, unkept=ELSEWHERE), None
    cwd = attempt.cwd or rulebook.setting(call.upstream).cwd or ""
    kept = await gateway.keeper.before(session, call.analysis, call.workspace, cwd)
    return replace(call, undoable=not kept.problem, unkept=kept.problem), kept
