"""Who may use an agent, and who answers for a service."""

from collections.abc import Collection

from remit.pdp.config.model import GROUP_PREFIX, Agent, Approvers, Config, Person, Service

_ASKS_LESS = ("DESTRUCTIVE", "never")


def lacks_groups(agent: Agent, networked: bool) -> bool:
    """On a network, an agent that asks less than the default is not for just anyone."""
    return networked and agent.escalate_at in _ASKS_LESS and not agent.groups


def why_barred(config: Config, person: str, agent: Agent, networked: bool) -> str:
    """Empty if the person may use the agent."""
    if lacks_groups(agent, networked):
        return needs_groups(agent)
    if agent.groups and set(agent.groups).isdisjoint(config.groups_of(person)):
        groups = " or ".join(agent.groups)
        return f"Agent {agent.name} is for members of {groups}, and {person} is not one."
    return ""


def needs_groups(agent: Agent) -> str:
    return (
        f"Agent {agent.name} asks less than the default, so on a network it works only once an "
        "administrator names the `groups` that may use it."
    )


def can_answer(person: Person) -> bool:
    return (
        person.enabled and not person.service and not {"admin", "member"}.isdisjoint(person.roles)
    )


def is_among(config: Config, name: str, approvers: Approvers) -> bool:
    if not ((person := config.people.get(name)) and can_answer(person)):
        return False
    return name in approvers.people or not {*approvers.groups}.isdisjoint(config.groups_of(name))


def sponsors_of(service: Service) -> Approvers:
    group = service.sponsor.removeprefix(GROUP_PREFIX)
    return Approvers(people=(group,)) if group == service.sponsor else Approvers(groups=(group,))


def unsponsored(config: Config) -> Collection[str]:
    """The services whose sponsor has left, or whose sponsoring group is empty."""
    services = {p.id: sponsors_of(p.service) for p in config.people.values() if p.service}
    if not services:
        return ()
    people = {p.id for p in config.people.values() if p.enabled and not p.service}
    groups = {group for person in people for group in config.groups_of(person)}
    return {
        name
        for name, sponsors in services.items()
        if people.isdisjoint(sponsors.people) and groups.isdisjoint(sponsors.groups)
    }
