"""A session whose calls are decided and remembered as the gateway would, but never run."""

import dataclasses
from collections.abc import Callable, Iterable
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from remit.catalog.analyse import analyse
from remit.catalog.analysis import Analysis, Resource
from remit.catalog.credentials import holds_credential
from remit.catalog.rows import Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.pdp.admit import Admission, admit, turn_away, unknown_tool
from remit.pdp.approvals.asking import KeyedDigest
from remit.pdp.approvals.model import Approval, Lasts
from remit.pdp.approvals.settling import settle
from remit.pdp.config.model import Model
from remit.pdp.config.rulebook import CODING_CLIENTS, Rulebook
from remit.pdp.delegation.minting import GrantRequest, new_root
from remit.pdp.effects import CountResult, SessionEffect
from remit.pdp.facts import Call, Facts
from remit.pdp.observe import is_plain_read, observe, origin_of
from remit.pdp.session.meters import daily_ceilings, meters_of
from remit.pdp.session.state import SessionState, marker
from remit.pdp.verdict import Verdict


def _unkeyed(data: bytes) -> bytes:
    return sha256(data).digest()


class Touching(Model, frozen=True):
    """What a call is found to do, in place of the arguments that it would be found from."""

    tier: ActionTier
    resources: Annotated[tuple[Resource, ...], Meta(min_length=1)]


class Rehearsed(Struct, frozen=True):
    verdict: Verdict
    # None if the tool has no row.
    call: Call | None
    approval: str


class Rehearsal:
    def __init__(
        self, facts: Facts, approvals: Iterable[Approval] = (), digest: KeyedDigest = _unkeyed
    ) -> None:
        """The states in `facts` are written in."""
        self.facts = facts
        self.approvals = list(approvals)
        self.digest = digest
        # Whoever must not be held up puts another in its place.
        self.analyse: Callable[[str, Row, dict[str, Any], Setting], Analysis] = analyse

    @classmethod
    def start(
        cls, rulebook: Rulebook, person: str, agent: str, requested: GrantRequest, now: datetime
    ) -> Self:
        """A new session, with nothing spent today. Raises CannotGrant."""
        root = new_root(rulebook, "rehearsal", person, agent, requested, now)
        daily = {name: SessionState() for name in daily_ceilings(rulebook.config, person, [agent])}
        return cls(Facts(rulebook, (root,), SessionState(), daily, now, marker(_unkeyed)))

    def call(
        self,
        action: str,
        arguments: dict[str, Any],
        *,
        approved: bool = False,
        output: str = "",
        size: int = 0,
        touching: Touching | None = None,
        cwd: str = "",
    ) -> Rehearsed:
        """A call that is allowed, or held and `approved`, counts as run and as giving `output`."""
        facts, call = self.facts, self._analysed(action, arguments, touching, cwd)
        first = last = self._admit(action, call)
        if approved and first.outcome == "pending":
            self.answer(first.approval, approve=True)
            last = self._admit(action, call)
        if call and last.outcome == "allow":
            origin, raw = origin_of(call, 0, facts.mark), msgspec.json.encode(output)
            whole = last.binding and is_plain_read(call)
            masker = None if whole else facts.rulebook.maskers.get(call.upstream)
            self._apply(observe(origin, raw, facts.now.timestamp(), facts.mark, masker).effects)
            self._apply([CountResult(meters_of(facts), size or len(output.encode()), 0)])
        verdict = replace(first.verdict, outcome=first.outcome, reasons=first.reasons)
        return Rehearsed(verdict, call, first.approval)

    def answer(self, approval_id: str, *, approve: bool, lasts: Lasts = "once") -> None:
        approval = next(each for each in self.approvals if each.id == approval_id)
        # The person stands in for whoever would be asked.
        approval = replace(approval, question=replace(approval.question, approvers=()))
        config, known, now = self.facts.rulebook.config, self.approvals, self.facts.now
        person = config.people[approval.person]
        self._apply(settle(approval, person, known, config, now, approve=approve, lasts=lasts))

    def _admit(self, action: str, call: Call | None) -> Admission:
        if call:
            admission = admit(call, self.facts, self.approvals, self.digest)
        else:
            admission = turn_away(unknown_tool(action.partition("__")[0]), self.facts)
        self._apply(admission.effects)
        return admission

    def _apply(self, effects: Iterable[SessionEffect]) -> None:
        for effect in effects:
            effect.apply(self.facts.session, self.approvals)

    def move_to(self, now: datetime) -> None:
        self.facts = replace(self.facts, now=now)

    def _analysed(
        self, action: str, arguments: dict[str, Any], touching: Touching | None, cwd: str
    ) -> Call | None:
        rulebook = self.facts.rulebook
        upstream, _, tool = action.partition("__")
        if not tool or not (row := rulebook.row(upstream, tool)):
            return None
        digest = self.digest(msgspec.json.encode((action, arguments), order="sorted")).hex()
        server, setting = rulebook.config.upstreams[upstream], rulebook.setting(upstream)
        is_hooked, root = server.profile in CODING_CLIENTS, self.facts.chain[0]
        # A coding client's conversation begins where its call runs, unless it has begun already.
        project = (root.project or cwd) if is_hooked else ""
        workspace = setting.workspace.including(root.folders, project)
        setting = dataclasses.replace(setting, workspace=workspace)
        if (cwd or project) and not (server.url or server.command):
            setting = setting.starting_in(cwd or project)
        if touching:
            analysis = Analysis(touching.tier, frozenset(), touching.resources, reversible=True)
        else:
            analysis = self.analyse(tool, row, arguments, setting)
        leaks = "sends" in analysis.effects and holds_credential(arguments)
        # Nothing runs here, so take it that files can be kept and that a hook has its sandbox.
        confined = is_hooked and analysis.needs_confinement and not analysis.needs_host
        call = Call(upstream, action, arguments, digest, row, analysis, leaks, undoable=True)
        return replace(call, confined=confined, workspace=workspace, setting=setting)
