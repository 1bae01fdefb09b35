"""People, and what each has handed out, as far as the visitor may see them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from msgspec import Struct

from remit.admin.actions import tools
from remit.admin.site import Visit
from remit.catalog.pacing import pace
from remit.errors import NotFound
from remit.pdp.config.identities import Identity
from remit.pdp.config.model import Person
from remit.pdp.delegation.effective import Effective, effective
from remit.store import access, identities


class Principal(Struct):
    person: Person
    # Their account at the identity provider, once they have signed in with it.
    identity: Identity | None
    live_sessions: int


def find(visit: Visit, person: str) -> Person:
    """Someone else and nobody get the same answer."""
    if person in visit.config.people and visit.visitor.sees(person):
        return visit.config.people[person]
    raise NotFound(f"There is no person {person!r}.")


async def search(visit: Visit, text: str, after: str, limit: int) -> list[Principal]:
    """In the order of their ids. `text` is looked for in ids, names, roles and groups."""
    wanted, people, own = text.casefold(), visit.config.people, visit.visitor.confined_to

    def find() -> Iterator[Person]:
        for id_ in sorted(people.keys() & {own} if own else people):
            pace()
            person = people[id_]
            text = "\n".join((id_, person.name, *person.roles, *person.groups))
            if id_ > after and wanted in text.casefold():
                yield person

    return await describe(visit, await visit.compute(list, islice(find(), limit)))


async def describe(visit: Visit, people: list[Person]) -> list[Principal]:
    ids = [person.id for person in people]
    linked = await identities.list_identities(visit.db, ids)
    counts = await access.count_live_sessions(visit.db, ids)
    return [Principal(p, linked.get(p.id), counts.get(p.id, 0)) for p in people]


async def handed_out(visit: Visit, person: str) -> Effective:
    found, rulebook = find(visit, person), await visit.rulebook()
    live = await access.live_delegations(visit.db, person)
    usable = {action for rows in (await tools.accepted(visit)).values() for action in rows}
    absent = {action for _, action, _ in rulebook.tools()} - usable
    return await visit.compute(effective, rulebook, found, live, datetime.now(UTC), absent)
