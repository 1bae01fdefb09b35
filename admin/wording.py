"""Calls and audit records as short sentences."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from admin.vocabulary import KINDS, item_name
from catalog.analysis import Access, Resource
from catalog.tiers import ActionTier
from catalog.words import describe_resource
from pdp.approvals import Likeness, Question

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
_PAST = {"create": "added", "update": "changed", "delete": "deleted"}


class Intent(Struct):
    """What an agent wants: "delete", "/srv/app/build", and how many other resources there are."""

    verb: str
    target: str
    others: int = 0

    def __str__(self) -> str:
        return f"{self.verb} {self.target}" + (f", and {self.others} more" if self.others else "")


def by_danger(resources: Iterable[Resource]) -> list[Resource]:
    named = (resource for resource in resources if not resource.id.startswith("tool:"))
    return sorted(named, key=lambda resource: _DANGER[resource.access])


def intent(question: Question) -> Intent:
    """Never milder than the call: if its resources do not explain its tier, name the tool."""
    resources = by_danger(question.resources)
    if "opaque" in question.effects:
        return Intent("do something that Remit cannot read, with", question.tool)
    if not resources:
        return Intent("call", question.tool)
    verb, accounts_for = _VERBS[resources[0].access]
    if accounts_for < question.tier:
        verb = f"call {question.tool} on"
    elif verb == "contact" and resources[0].id.startswith("mailto:"):
        verb = "send mail to"
    target = describe_resource(resources[0]).removeprefix("mailto:")
    if len(target) > MAX_HEADLINE_TARGET:
        half = MAX_HEADLINE_TARGET // 2
        target = f"{target[:half]}…{target[-half:]}"
    return Intent(verb, target, len(resources) - 1)


def the_like(likeness: Likeness) -> str:
    """What a standing approval covers."""
    programs = ", ".join(f"`{program}`" for program in sorted(likeness.programs))
    places = ", ".join(
        f"{_VERBS[resource.access][0]} {'files in ' * resource.id.startswith('file:')}"
        f"`{describe_resource(resource)}`"
        for resource in by_danger(
            Resource(place, access)  # type: ignore[arg-type]
            for access, place in sorted(likeness.places)
        )
    )
    parts = (f"`{likeness.action}`", programs and f"running {programs}", places and f"to {places}")
    return " ".join(filter(None, parts))


def change(kind: str, body: dict[str, Any]) -> str:
    """An administrative record. A kind that is not known here is still shown, by its name."""
    actor, agent, person = (body.get(field, "") for field in ("actor", "agent", "person"))
    section = body.get("section")
    item = item_name(section, body.get("key", "")) if section in KINDS else ""
    sentences = {
        "config": f"{actor} {_PAST.get(body.get('action', ''))} {item}",
        "containment": f"{actor} widened {item}",
        "delegation": f"{agent} was given part of a session of {person}"
        if body.get("parent")
        else f"{actor} started a session of {agent} for {person}",
        "renewal": f"{actor} renewed a session of {agent}",
        "revocation": f"{actor} revoked a delegation to {agent}",
        "history_cleared": f"{actor} cleared the history of a session of {agent}",
        "sign-in": f"{person} signed in",
        "approval": {
            "expired": f"Nobody used or answered the request to call {body.get('tool')} in time",
            "withdrawn": f"{actor} withdrew a standing approval of {body.get('tool')}",
        }.get(body.get("state", ""), f"{actor} {body.get('state')} a call to {body.get('tool')}"),
    }
    return sentences.get(kind) or f"{kind.replace('_', ' ').capitalize()} {actor and f'by {actor}'}"
