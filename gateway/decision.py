"""What a surface hands to `enforce`, and what it gets back."""

from typing import Any

from msgspec import Struct

from remit.gateway.tokens import Caller
from remit.pdp.approvals.quorum import REMARK
from remit.pdp.checks.approvers import NEEDS_APPROVERS
from remit.pdp.config.model import Upstream
from remit.pdp.facts import Call
from remit.pdp.observe import source_of
from remit.pdp.session.meters import Bill
from remit.pdp.verdict import Outcome, Reason


def runs_at_caller(upstream: Upstream) -> bool:
    """Whether its tools are run by whoever asks about them, and not by the gateway."""
    return not (upstream.url or upstream.command)


class Attempt(Struct, frozen=True):
    upstream: str
    tool: str
    arguments: dict[str, Any]
    # The surface's own reason to deny, such as a tool that has changed since it was accepted.
    withheld: Reason | None = None
    # The ticket from `suspend`, if this is a further round of a call.
    resumes: str = ""
    # Where the tool will run. It counts only for an upstream whose caller runs the tool.
    cwd: str = ""
    # Absolute paths of the caller's own credentials, which are protected like Remit's folder.
    private: tuple[str, ...] = ()
    # The caller is Remit's hook and can have this command confined, or is a sandbox's proxy.
    has_launcher: bool = False
    # Those of the caller's variables that choose a cluster, an account or the like.
    variables: dict[str, str] | None = None


class Decision(Struct):
    outcome: Outcome
    reasons: tuple[Reason, ...]
    caller: Caller
    # None if the tool has no row, so that there was nothing to analyse.
    call: Call | None
    # The states that the call's result is entered in.
    states: tuple[str, ...]
    approval: str = ""
    approval_url: str = ""
    # What a hold of this call was, or would be, bound to. Empty if nothing holds it.
    binding: str = ""
    # The record's position in the audit chain, and the monotonic time when it was durable.
    position: int = 0
    admitted: float = 0
    # Of the configuration that it was made under.
    epoch: int = 0
    # Empty if the tool has no row. It outlives `call` in a receipt.
    upstream: str = ""

    # What an allowed call was charged.
    bill: Bill | None = None
    # The kinds of value that were masked in the call's output.
    masked: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        """Where the call's output comes from, fit to be recorded."""
        return source_of(self.call)

    @property
    def untrusted_output(self) -> bool:
        return self.call is not None and self.call.analysis.untrusted_output

    @property
    def message(self) -> str:
        """What the model is told of a call that does not run."""
        why = " ".join(dict.fromkeys(reason.message for reason in self.reasons))
        if self.outcome == "pending" and any(r.code == NEEDS_APPROVERS for r in self.reasons):
            return (
                f"This call has not run: it is waiting for its approvers at {self.approval_url} . "
                f"{why} Pass the link on, and repeat the call unchanged once they have answered."
            )
        if self.outcome == "pending":
            return (
                f"This call has not run: it is waiting for {self.caller.person} to approve it at "
                f"{self.approval_url} . {why} Give them the link, then repeat the call unchanged."
            )
        return f"Remit denied this call, and it did not run. {why}"

    @property
    def remarks(self) -> str:
        """What those who answered had to say."""
        return " ".join(reason.message for reason in self.reasons if reason.code == REMARK)

    def meta(self) -> dict[str, Any]:
        """The value of `_meta["remit/decision"]`."""
        meta: dict[str, Any] = {
            "outcome": self.outcome,
            "reasons": [{"leg": r.leg, "code": r.code, "message": r.message} for r in self.reasons],
            "record": self.position,
        }
        if self.outcome == "pending":
            meta |= {"approval": self.approval, "url": self.approval_url}
        return meta
