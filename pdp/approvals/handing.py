"""Handing a secret file to a program: the one hold of a policy whose answer can last."""

from remit.catalog.words import name_of
from remit.pdp.approvals.acts import Act
from remit.pdp.facts import Call
from remit.pdp.verdict import Verdict

_RULES = frozenset({"hold-secrets/handed", "hold-credentials/dotenv"})
# Code in the command line itself is the model's own way to print the file.
_OWN_CODE = frozenset({"inline_code", "piped_code"})


def handings(call: Call, verdict: Verdict) -> list[Act]:
    """One for each file, if handing them over is all that policies hold the call for."""
    holding = {rule for rule, effect in verdict.rules.items() if effect == "escalate"}
    analysis = call.analysis
    if not (holding and holding <= _RULES and analysis.programs) or "opaque" in analysis.effects:
        return []
    files = [r for r in analysis.resources if r.secret or "/.env." in f"{r.id.lower()}."]
    shown = any(r.access in ("read", "send") or r.glob for r in files)
    sent = any(r.access == "send" for r in analysis.resources)
    if shown or sent or _OWN_CODE & {e.code for e in analysis.evidence}:
        return []
    handed = dict.fromkeys(name_of(r.id) for r in files if r.access == "use")
    return [Act("hand", name, "to the programs that it runs") for name in handed]
