"""`POST /v1/decide`: may the caller run this tool?"""

import math
import time
from typing import Annotated, Any

from msgspec import Meta

from remit.catalog.identities.paths import without_dot_segments
from remit.catalog.profiles import profile_names
from remit.catalog.workspace import can_be_workspace
from remit.gateway.api.outage import voucher_for
from remit.gateway.api.receipts import receipt_for
from remit.gateway.api.request import ApiRequest, Json
from remit.gateway.api.unknown_tools import queue_tool
from remit.gateway.confinement import terms_of
from remit.gateway.conversations import announce, as_announced, in_conversation
from remit.gateway.decision import Attempt, Decision, runs_at_caller
from remit.gateway.enforce import enforce
from remit.gateway.keeping import prepare_to_keep
from remit.gateway.mcp.destinations import awaiting_review, unaccepted
from remit.gateway.results import masker_of, withdraw
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.host.projects import project_folders
from remit.host.threads import on_disk
from remit.pdp.config.model import Model, UpstreamName
from remit.pdp.config.rulebook import CODING_CLIENTS, NEW_TOOL
from remit.pdp.effects import Taint
from remit.pdp.session.provenance import Sighting
from remit.pdp.verdict import Reason
from remit.wire.methods import MAX_NAME

AbsolutePath = Annotated[str, Meta(pattern=r"^/[^\x00]*\Z", max_length=4096)]
OWN_WORD = "a source that the caller reported"


ConversationId = Annotated[str, Meta(pattern=r"^[^\x00]*\Z", max_length=200)]


class Conversation(Model, frozen=True):
    id: ConversationId
    # These count only the first time that the id is seen. `joins` is the id of its parent.
    project: AbsolutePath | None = None
    folders: Annotated[tuple[AbsolutePath, ...], Meta(max_length=100)] = ()
    joins: ConversationId = ""
    # Those that it was forked from, the latest first.
    continues: Annotated[tuple[ConversationId, ...], Meta(max_length=8)] = ()
    temporary: Annotated[tuple[AbsolutePath, ...], Meta(max_length=4)] = ()

    async def enter(self, request: ApiRequest) -> Caller:
        project, *folders = (
            without_dot_segments(each) for each in (self.project or "/", *self.folders)
        )
        home = request.gateway.installation.home
        project = project if can_be_workspace(project, [home] if home else []) else ""
        return await in_conversation(
            request.gateway,
            request.caller,
            self.id,
            project,
            tuple(folders),
            self.joins,
            tuple(map(without_dot_segments, self.temporary)),
            self.continues,
        )


class Announcement(Model, frozen=True):
    conversation: Conversation
    arguments: dict[str, Any]


class DecisionRequest(Model, frozen=True):
    upstream: UpstreamName
    tool: Annotated[str, Meta(pattern=r"^[^\x00]+\Z", max_length=MAX_NAME)]
    arguments: dict[str, Any] | None = None
    cwd: AbsolutePath | None = None
    # Of the tool's environment. Only those count that choose a cluster, an account or the like.
    variables: dict[str, Annotated[str, Meta(pattern=r"^[^\x00]*\Z", max_length=2**17)]] = {}
    # The longest that a held call waits, in seconds. The tenant's `hold_seconds` bounds it too.
    wait: Annotated[float, Meta(ge=0)] | None = None
    # These three can only make the verdict stricter.
    changed: bool = False
    tainted: bool = False
    private: Annotated[tuple[AbsolutePath, ...], Meta(max_length=8)] = ()
    conversation: Conversation | None = None
    # For Remit's hook alone: it will have the command run in the sandbox, if the answer says so.
    launcher: bool = False


async def decide(request: ApiRequest) -> Json:
    gateway, question = request.gateway, request.body(DecisionRequest)
    caller = await _caller(request, question)
    if question.tainted:
        await gateway.ledger.enter(caller.session, Taint(Sighting(OWN_WORD, time.time(), 0)))
    attempt = _attempt(request, question)
    if attempt.withheld:
        # The upstream or the tool may have been accepted a moment ago.
        await gateway.catch_up()
        attempt = _attempt(request, question)
    wait = math.inf if question.wait is None else question.wait
    decision = await enforce(gateway, caller, attempt, request.cancel_on_leaving, wait=wait)
    try:
        return await _with_terms(gateway, decision, await answer_for(gateway, attempt, decision))
    except BaseException:
        withdraw(gateway, decision)
        await gateway.keeper.ended(decision.position)
        raise


async def _with_terms(gateway: Gateway, decision: Decision, answer: Json) -> Json:
    if decision.outcome == "allow":
        answer["receipt"] = receipt_for(gateway, decision)
        answer["mask"] = masker_of(gateway, decision) is not None
        if decision.approval:
            answer["approval"] = decision.approval
        if decision.call and decision.upstream in CODING_CLIENTS:
            prepare_to_keep(gateway, decision.call)
        if decision.call and decision.call.confined:
            answer["confine"] = await terms_of(gateway, decision)
        if voucher := await voucher_for(gateway, decision):
            answer["reuse"] = voucher
    return answer


async def announce_call(request: ApiRequest) -> Json:
    """`POST /v1/announce`: a conversation is about to make this MCP call."""
    said = request.body(Announcement)
    await said.conversation.enter(request)
    await announce(request.gateway, request.caller, said.conversation.id, said.arguments)
    return {}


async def _caller(request: ApiRequest, question: DecisionRequest) -> Caller:
    gateway, caller = request.gateway, request.caller
    if question.conversation:
        return await question.conversation.enter(request)
    if caller.connection:
        caller = await as_announced(gateway, caller, question.arguments or {})
    upstream = gateway.rulebook.config.upstreams.get(question.upstream)
    unstated = upstream and runs_at_caller(upstream) and not upstream.cwd
    if not (question.cwd and unstated) or caller.project or caller.folders:
        return caller
    # A caller that tells no conversations apart has one, which began where it first asked.
    known = (caller.delegation, "") in gateway.conversations
    home = gateway.installation.home or "/"
    found = [] if known else await on_disk(project_folders, question.cwd, home)
    return await Conversation("", found[0] if found else None, tuple(found[1:])).enter(request)


async def answer_for(gateway: Gateway, attempt: Attempt, decision: Decision) -> Json:
    """Does what must be done before a caller that runs the tool itself hears the decision."""
    answer = decision.meta() | {"epoch": decision.epoch}
    if decision.call:
        answer["tier"] = decision.call.analysis.tier
    if not attempt.withheld and (not decision.call or decision.call.row is NEW_TOOL):
        await queue_tool(gateway, decision.caller, attempt)
    if decision.outcome != "allow":
        answer["message"] = decision.message
    elif decision.untrusted_output:
        # The output may never be reported, so the session counts as having read it from now.
        sighting = Sighting(decision.source, time.time(), decision.position)
        await gateway.ledger.enter(decision.caller.session, Taint(sighting))
        answer["untrusted_output"] = True
    return answer


def unregistered(name: str, profile: str = "") -> Reason:
    """Says what to add, since this is the first thing that a newcomer's hook meets."""
    profile = profile or (name if name in profile_names() else "")
    entry = f"name: {name}, profile: {profile}" if profile else f"name: {name}"
    connect = f"run `remit connect {name}`, or " if name in CODING_CLIENTS else ""
    message = (
        f"Remit has no upstream named {name}. The person can {connect}`remit apply` a file that "
        f"has `upstreams: [{{{entry}}}]`."
    )
    return Reason("catalog", "unknown_upstream", message)


def _attempt(request: ApiRequest, question: DecisionRequest) -> Attempt:
    gateway, name = request.gateway, question.upstream
    config = gateway.rulebook.config
    upstream, server = config.upstreams.get(name), request.hub.upstreams.servers.get(name)
    withheld = None
    private: tuple[str, ...] = ()
    if upstream is None:
        withheld = unregistered(name)
    elif question.changed:
        withheld = awaiting_review(name, "changed")
    elif runs_at_caller(upstream):
        # What lies in the data folder is protected already.
        inside = gateway.installation.data_folder.rstrip("/") + "/"
        private = tuple(path for path in question.private if not f"{path}/".startswith(inside))
    elif server and question.tool in server.listing.definitions:
        withheld = unaccepted(config, name, server.listing, question.tool)
    arguments, cwd = question.arguments or {}, question.cwd or ""
    launcher = question.launcher and name in CODING_CLIENTS
    return Attempt(
        name, question.tool, arguments, withheld, "", cwd, private, launcher, question.variables
    )
