"""What a delegation may see in lists. It only hides: every call is still decided in full."""

from typing import Any

from remit.catalog.analyse import analyse
from remit.pdp.checks.legs import chain_refusals, holds_tool, toolset_refusals
from remit.pdp.checks.threshold import routine_of
from remit.pdp.config.rulebook import GET_PROMPT, PROTOCOL_ROWS, READ_RESOURCE, action_name
from remit.pdp.decide import decide
from remit.pdp.delegation.authority import authority_of
from remit.pdp.facts import Call, Facts
from remit.pdp.session.budgets import limits
from remit.pdp.session.meters import bill_for


class View:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._dead = list(chain_refusals(facts.chain, facts.rulebook, facts.now))
        self.live = not self._dead

    def could_call(self, upstream: str, tool: str) -> bool:
        """False if every call of the tool would be denied, whatever its arguments."""
        rulebook, chain = self._facts.rulebook, self._facts.chain
        row = rulebook.row(upstream, tool)
        if row is None or not self.live:
            return False
        action = action_name(upstream, tool)
        if (name := self._facts.toolset) and any(toolset_refusals(name, rulebook.config, action)):
            return False
        if not holds_tool(chain, rulebook.config, upstream, action, row.tier):
            return False
        person = rulebook.config.people[chain[0].person]
        return rulebook.could_permit(person, upstream, action, row, chain[-1].grant.max_tier)

    def could_read(self, upstream: str, uri: str) -> bool:
        return self._would_run(upstream, READ_RESOURCE, {"uri": uri})

    def could_prompt(self, upstream: str, name: str) -> bool:
        return self._would_run(upstream, GET_PROMPT, {"name": name})

    def instructions(self) -> str:
        """The grant in words, so that the agent knows its limits."""
        if not self.live:
            return " ".join(reason.message for reason in self._dead)
        hop = self._facts.chain[-1]
        grant = hop.grant
        if not grant.tools:
            return (
                "This session has no tools, and will gain none. Ask the person to give themselves "
                f"access at {self._facts.rulebook.installation.admin_url}/ and then connect again."
            )
        asks = authority_of(self._facts.chain, self._facts.rulebook).asked_tiers
        routine = routine_of(self._facts.chain, self._facts.rulebook.config)
        budget = ", ".join(f"{name} {limit:,}" for name, limit in limits(grant.budget).items())
        sentences = [
            f"Remit checks and records each call that you make as {hop.agent} for {hop.person}.",
            f"You may make calls up to {grant.max_tier} until {hop.expires_at:%Y-%m-%d %H:%M} UTC.",
            asks and f"Calls from {asks[0]} up wait for the person's approval.",
            asks and routine and f"Routine calls do not wait: {', '.join(sorted(routine))}.",
            "If a call is pending, give the person its link and then repeat the call unchanged.",
            grant.caps and f"You may touch data labelled up to {', '.join(grant.caps.values())}.",
            grant.constraints.id_prefix and f"Stay within {grant.constraints.id_prefix}.",
            f"Your budget: {budget}.",
        ]
        return " ".join(str(sentence) for sentence in sentences if sentence)

    def _would_run(self, upstream: str, tool: str, arguments: dict[str, Any]) -> bool:
        facts = self._facts
        if not self.could_call(upstream, tool):
            return False
        row = facts.rulebook.row(upstream, tool) or PROTOCOL_ROWS[tool]
        analysis = analyse(tool, row, arguments, facts.rulebook.setting(upstream))
        call = Call(upstream, action_name(upstream, tool), arguments, "", row, analysis)
        return decide(call, facts, bill_for(call, facts, paid=True)).outcome != "deny"
