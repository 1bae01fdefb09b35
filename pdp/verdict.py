"""The answer to "may it run?"."""

from typing import Literal

from msgspec import Struct

from remit.catalog.routine import Routine
from remit.pdp.config.model import Approvers
from remit.pdp.policy.request import Provenance, Target

Outcome = Literal["allow", "deny", "pending"]
Leg = Literal["catalog", "built-in", "principal", "agent", "delegation", "approval"]


class Reason(Struct, frozen=True, omit_defaults=True):
    """Why a call is denied or held."""

    leg: Leg
    code: str
    # Says what would change the outcome.
    message: str
    # The setting behind it, as "<kind>/<key>": "agents/coder", "policies/limits".
    setting: str = ""
    # Words in the message that a policy computed. They may quote the arguments.
    computed: str = ""

    def for_the_record(self) -> "Reason":
        return Reason(self.leg, self.code, self.message.replace(self.computed, ""), self.setting)


class Verdict(Struct, frozen=True):
    outcome: Outcome
    reasons: tuple[Reason, ...]
    epoch: int
    # The version of each policy that decided.
    policies: dict[str, int] = {}
    # Every identity that was judged, with its label.
    targets: list[Target] = []
    provenance: Provenance = Provenance()
    # What each rule that applied did, by "<policy>/<rule>": permit, forbid, escalate or error.
    rules: dict[str, str] = {}
    # The kinds of routine without which an allowed call would have waited.
    routine: tuple[Routine, ...] = ()
    # Who must approve a held call, unless that is just the person whom the agent acts for.
    approvers: tuple[Approvers, ...] = ()
