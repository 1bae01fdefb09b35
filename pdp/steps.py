"""The steps around a decision, which the gateway and a rehearsal both take."""

from remit.catalog.identities import redact
from remit.pdp.facts import Call, Facts
from remit.pdp.session.memory import remember
from remit.pdp.session.meters import Bill
from remit.pdp.verdict import Outcome, Reason, Verdict


def unknown_tool(upstream: str) -> Reason:
    message = "No such tool has been accepted. An administrator can accept it on the Servers page."
    return Reason("catalog", "unknown_tool", message, f"upstreams/{upstream}")


def enter(
    outcome: Outcome, call: Call | None, verdict: Verdict, bill: Bill | None, facts: Facts
) -> None:
    """Write a call into the states. `outcome` is the verdict's, or what an approval made of it."""
    if outcome == "deny":
        facts.session.counts.history.denials += 1
    elif outcome == "allow" and call and bill and not bill.paid:
        bill.pay()
        remember(call, verdict.targets, facts)


def source_of(call: Call | None) -> str:
    """Where the call's output comes from."""
    resources = call.analysis.resources if call else ()
    first = min(resources, key=lambda resource: resource.access != "send", default=None)
    return redact(first.id) if first else "a tool"
