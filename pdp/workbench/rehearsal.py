"""A session whose calls are decided and remembered as the gateway would, but never run."""

from datetime import datetime
from hashlib import sha256
from typing import Any, Self

import msgspec
from msgspec import Struct

from remit.catalog.analyse import analyse
from remit.catalog.credentials import holds_credential
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.decide import decide
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.minting import GrantRequest, root_grant
from remit.pdp.facts import Call, Facts
from remit.pdp.session.memory import note_result, note_untrusted
from remit.pdp.session.mentions import mentions
from remit.pdp.session.meters import bill_for, daily_ceilings, meters_of
from remit.pdp.session.provenance import Sighting
from remit.pdp.session.state import SessionState, marker
from remit.pdp.steps import enter, source_of, unknown_tool
from remit.pdp.verdict import Verdict


class Rehearsed(Struct, frozen=True):
    verdict: Verdict
    # None if the tool has no row.
    call: Call | None


class Rehearsal:
    def __init__(self, facts: Facts) -> None:
        """The states in `facts` are written in."""
        self.facts = facts

    @classmethod
    def start(
        cls, rulebook: Rulebook, person: str, agent: str, requested: GrantRequest, now: datetime
    ) -> Self:
        """A new session, with nothing spent today. Raises CannotGrant."""
        grant, expires_at = root_grant(rulebook, person, agent, requested, now)
        root = Delegation("rehearsal", "rehearsal", None, person, agent, grant, now, expires_at)
        daily = {name: SessionState() for name in daily_ceilings(rulebook.config, person, [agent])}
        mark = marker(lambda data: sha256(data).digest())
        return cls(Facts(rulebook, (root,), SessionState(), daily, now, mark))

    def call(
        self,
        action: str,
        arguments: dict[str, Any],
        *,
        approved: bool = False,
        output: str = "",
        size: int = 0,
    ) -> Rehearsed:
        """A call that is allowed, or held and `approved`, counts as run and as giving `output`."""
        facts, call, bill = self.facts, self._analysed(action, arguments), None
        if call:
            bill = bill_for(call, facts)
            verdict = decide(call, facts, bill)
        else:
            reason = unknown_tool(action.partition("__")[0])
            verdict = Verdict("deny", (reason,), facts.rulebook.config.epoch)
        outcome = "allow" if approved and verdict.outcome == "pending" else verdict.outcome
        enter(outcome, call, verdict, bill, facts)
        if call and outcome == "allow":
            if call.analysis.untrusted_output:
                sighting = Sighting(source_of(call), facts.now.timestamp(), 0)
                note_untrusted(facts.session, sighting, map(facts.mark, mentions(output)))
            note_result(meters_of(facts), facts.session, size or len(output.encode()), 0)
        return Rehearsed(verdict, call)

    def move_to(self, now: datetime) -> None:
        self.facts = msgspec.structs.replace(self.facts, now=now)

    def _analysed(self, action: str, arguments: dict[str, Any]) -> Call | None:
        rulebook = self.facts.rulebook
        upstream, _, tool = action.partition("__")
        if not tool or not (row := rulebook.row(upstream, tool)):
            return None
        digest = sha256(msgspec.json.encode((action, arguments), order="sorted")).hexdigest()
        setting = rulebook.setting(upstream)
        analysis = analyse(tool, row, arguments, setting)
        leaks = "sends" in analysis.effects and holds_credential(arguments)
        return Call(
            upstream, action, arguments, digest, row, analysis, leaks, workspace=setting.workspace
        )
