"""Calls and audit records as short sentences."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from remit.admin.vocabulary import APPROVAL_STATES, KINDS, item_name
from remit.catalog.analysis import Access, Resource
from remit.catalog.tiers import ActionTier
from remit.catalog.words import TIER_WORDS, describe_resource, name_of
from remit.pdp.approvals.model import Approval, Question
from remit.pdp.verdict import Reason

MAX_HEADLINE_TARGET = 120
# Most dangerous first, each with the highest tier that its verb accounts for.
_VERBS: dict[Access, tuple[str, ActionTier]] = {
    "delete": ("delete", ActionTier.DESTRUCTIVE),
    "send": ("contact", ActionTier.EXTERNAL_COMMS),
    "write": ("write to", ActionTier.INTERNAL_MODIFY),
    "use": ("use", ActionTier.REASONING),
    "read": ("read", ActionTier.READ_ONLY),
    "list": ("list", ActionTier.READ_ONLY),
}
_DANGER = {access: place for place, access in enumerate(_VERBS)}
_ALSO = {"session": ", and its like for the session", "always": ", and its like for the project"}
_CAUSES = {"revoked": "by revoking its session", "withdrawn": "by withdrawing an answer"}
_PAST = {"create": "added", "update": "changed", "delete": "deleted"}


class Intent(Struct):
    """What an agent wants: "delete", "/srv/app/build", " and all below it"."""

    verb: str
    target: str
    rest: str = ""
    # Whether this names in full all that the call touches.
    complete: bool = False

    def __str__(self) -> str:
        return f"{self.verb} {self.target}{self.rest}"


def place(resource: Resource) -> tuple[str, str]:
    """A resource's name, and the words after it that say how far it reaches."""
    name, whole = name_of(resource.id), describe_resource(resource)
    reach = whole.removeprefix(name)
    return (name, reach) if reach.startswith(" ") and not resource.glob else (whole, "")


def by_danger(resources: Iterable[Resource]) -> list[Resource]:
    named = (resource for resource in resources if not resource.id.startswith("tool:"))
    return sorted(named, key=lambda resource: _DANGER[resource.access])


def intent(question: Question) -> Intent:
    """Never milder than the call: if its resources do not explain its tier, name what runs."""
    resources = by_danger(question.resources)
    runs = ", ".join(question.runs[:3]) + " and more" * (len(question.runs) > 3)
    if "opaque" in question.effects:
        return Intent("do something that Remit cannot read, with", question.tool)
    if not resources:
        return Intent("run", runs) if runs else Intent("call", question.tool)
    verb, accounts_for = _VERBS[resources[0].access]
    if accounts_for < question.tier:
        verb = f"run {runs} on" if runs else f"call {question.tool} on"
    elif verb == "contact" and resources[0].id.startswith("mailto:"):
        verb = "send mail to"
    elif verb == "contact" and question.carries_data:
        verb = "send data to"
    target, reach = place(resources[0])
    target, others = target.removeprefix("mailto:"), len(resources) - 1
    complete = not others and len(target) <= MAX_HEADLINE_TARGET
    if len(target) > MAX_HEADLINE_TARGET:
        half = MAX_HEADLINE_TARGET // 2
        target = f"{target[:half]}…{target[-half:]}"
    rest = f"{reach}, and {others} more" if others else reach
    if "sends" in question.effects and resources[0].id.startswith("file:"):
        rest += ". It also contacts another host"
    return Intent(verb, target, rest, complete)


def why_held(question: Question) -> list[Reason]:
    """The reasons, most telling first, and the threshold without the names of tiers."""
    reworded = [
        replace(reason, message=_threshold(reason, question))
        if reason.code == "threshold"
        else reason
        for reason in question.reasons
    ]
    return sorted(reworded, key=lambda reason: {"traced": 0, "threshold": 2}.get(reason.code, 1))


def _threshold(reason: Reason, question: Question) -> str:
    agent = reason.setting.partition("/")[2]
    return f"Agent {agent} has to ask before a call that {TIER_WORDS[question.tier]}."


def ending(approval: Approval) -> tuple[str, str, str]:
    """How an approval stands: a word, a tone and what it means."""
    label, tone, meaning = APPROVAL_STATES[approval.state]
    if approval.state == "expired" and approval.lasts != "once":
        unused = (
            "The agent did not repeat this very call. Later ones may have run under the answer."
        )
        return "Approved", "good", unused
    if approval.state == "approved" and approval.standing:
        return label, tone, "It runs when the agent is there to take it, and so do calls like it."
    return label, tone, meaning


def change(kind: str, body: dict[str, Any]) -> str:
    """An administrative record. A kind that is not known here is still shown, by its name."""
    actor, agent, person = (body.get(field, "") for field in ("actor", "agent", "person"))
    # A connection that starts a session, or a client that ends its own, is recorded by its id.
    by_agent = actor.startswith("dlg_")
    actor = (agent or "An agent") if by_agent else actor
    section = body.get("section")
    item = item_name(section, body.get("key", "")) if section in KINDS else ""
    whose = f"the account of {person}" if person else "the shared account"
    account = f"{whose} at {body.get('upstream')}"
    sentences = {
        "config": f"{actor} reviewed the tools of {body.get('key')}"
        if section == "pins" and body.get("action") != "delete"
        else f"{actor} {_PAST.get(body.get('action', ''))} {item}",
        "containment": f"{actor} widened {item}",
        "delegation": f"{agent} was given part of a session of {person}"
        if body.get("parent")
        else f"{actor} started a session{'' if by_agent else f' of {agent}'} for {person}",
        "conversation": f"{agent} began a conversation in {body.get('project') or 'no project'}",
        "folder_added": f"{actor} added {body.get('folder')} to the workspace of {agent}",
        "renewal": f"{actor} renewed a session of {agent}",
        "revocation": f"{actor} revoked a delegation to {agent}",
        "history_cleared": f"{actor} cleared the history of a session of {agent}",
        "consent": f"{person} connected the client {body.get('client_name')} as {agent}",
        "client": f"{actor} {_PAST.get(body.get('action', ''))} the client {body.get('client')}",
        "token_reuse": f"A {body.get('reused')} of {agent} was used twice, which ended its session",
        "prune": f"Records {body.get('first')} to {body.get('last')} were pruned for their age",
        "account": {
            "connect": f"{actor} connected {account}",
            "disconnect": f"{actor} disconnected {account}",
        }.get(body.get("action", ""), f"The provider ended {account}"),
        "key_rotation": f"{actor} rotated the signing and encryption keys",
        "undo": f"{actor} undid the file changes of "
        + (f"record {body['undoes']}" if body.get("undoes") else "a session"),
        "arguments-viewed": f"{actor} viewed the arguments of record {body.get('record')}",
        "provisioning": f"The identity provider {_PAST.get(body.get('action', ''))}"
        f" the {body.get('resource')} {body.get('name')}",
        "relations": f"{actor} {'added' if body.get('action') == 'add' else 'removed'} relations:"
        f" {len(body.get('relations', ()))}",
        "service-sign-in": f"Service {person} signed in with its {body.get('by')}",
        "sign-in": f"{person} signed in",
        "approval": {
            "expired": f"{actor} ended the request to call {body.get('tool')}, {_CAUSES[cause]}"
            if (cause := body.get("cause")) in _CAUSES
            else f"Nobody used or answered the request to call {body.get('tool')} in time",
            "endorsed": f"{actor} approved a call to {body.get('tool')}, which needs others too",
            "withdrawn": f"{actor} withdrew a standing approval of {body.get('tool')}",
            "replaced": f"{actor} replaced a standing approval of {body.get('tool')}",
            "lapsed": f"A standing approval of {body.get('tool')} came to its end",
            "approved": f"{actor} approved a call to {body.get('tool')}"
            + _ALSO.get(body.get("lasts", ""), ""),
        }.get(body.get("state", ""), f"{actor} {body.get('state')} a call to {body.get('tool')}"),
    }
    return sentences.get(kind) or f"{kind.replace('_', ' ').capitalize()} {actor and f'by {actor}'}"
