"""A coding client's session under the default policies, with no database. Nothing is run."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from msgspec import convert

from remit.catalog.analyse import analyse
from remit.catalog.credentials import holds_credential
from remit.catalog.routine import ROUTINE
from remit.catalog.tiers import TrustTier
from remit.catalog.workspace import Workspace
from remit.pdp.config.model import Agent, Config, Label, Person, Policy, Upstream
from remit.pdp.config.rulebook import Rulebook
from remit.pdp.decide import decide
from remit.pdp.delegation.minting import GrantRequest
from remit.pdp.facts import Call
from remit.pdp.observe import observe, origin_of
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.session.memory import remember
from remit.pdp.session.meters import bill_for
from remit.pdp.workbench.rehearsal import Rehearsal
from tests.enforce.world import INSTALLATION
from tests.support import ROOT

PROJECT = "/home/dev/code/app"
NOW = datetime(2027, 1, 1, tzinfo=UTC)


@cache
def rulebook(routine=ROUTINE, cedar="", asks_at="EXTERNAL_COMMS"):
    policies = (
        *DEFAULT_POLICIES,
        Policy("all", cedar=f"permit (principal, action, resource);{cedar}"),
    )
    agents = (
        Agent("coder", "none", TrustTier.PLATFORM_TRUSTED, routine=routine, escalate_at=asks_at),
        Agent("plain", "none", TrustTier.PLATFORM_TRUSTED),
    )
    customers = Label(f"file://{PROJECT}/customers", "commercial", "CONFIDENTIAL")
    config = Config(
        people={"owner": Person("owner")},
        agents={agent.name: agent for agent in agents},
        policies={policy.name: policy for policy in policies},
        labels={customers.prefix: customers},
        upstreams={"claude-code": Upstream("claude-code", profile="claude-code")},
    )
    return Rulebook(config, INSTALLATION)


class Session:
    def __init__(
        self,
        routine=ROUTINE,
        *,
        sandbox=True,
        undo=True,
        in_project=False,
        cedar="",
        asks_at="EXTERNAL_COMMS",
        **requested,
    ):
        self.rulebook, self.sandbox, self.undo = rulebook(routine, cedar, asks_at), sandbox, undo
        requested = convert(requested, GrantRequest)
        self.facts = Rehearsal.start(self.rulebook, "owner", "coder", requested, NOW).facts
        setting = self.rulebook.setting("claude-code").starting_in(PROJECT)
        self.setting = replace(setting, workspace=setting.workspace.including((), PROJECT))
        # With the project known, confined code counts as having read what is labelled in it.
        self.workspace = self.setting.workspace if in_project else Workspace()

    def call(self, tool, output=None, **arguments):
        """Given an output, the call counts as approved and run."""
        facts = self.facts
        row = self.rulebook.row("claude-code", tool) or self.rulebook.stand_in("claude-code", tool)
        self.analysis = analysis = analyse(tool, row, arguments, self.setting)
        can_confine = self.sandbox and tool == "Bash" and not analysis.needs_host
        call = Call(
            *("claude-code", f"claude-code__{tool}", arguments, str(arguments), row, analysis),
            has_credential=holds_credential(arguments),
            undoable=self.undo,
            confined=can_confine and analysis.needs_confinement,
            workspace=self.workspace,
        )
        verdict = decide(call, facts, bill_for(call, facts))
        if output is not None:
            remember(call, verdict.targets, facts)
            origin = origin_of(call, 0, facts.mark, watched=True)
            for effect in observe(origin, json.dumps(output).encode(), 0, facts.mark).effects:
                effect.apply(facts.session, [])
        return verdict

    def run(self, command, output=None):
        return self.call("Bash", output, command=command)


def labelled_lines():
    for line in (ROOT / "tests/cases/routine.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            yield line[:3], line[4:].replace("⏎", "\n")


def codes(verdict):
    return {reason.code for reason in verdict.reasons}
