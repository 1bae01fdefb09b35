"""Relations that an application keeps in step, too many or too quick for the configuration."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.exceptions import HTTPException

from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input, Limit
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.catalog.identities import as_typed, lineage
from remit.catalog.pacing import pace
from remit.pdp.config.model import Count, Relation
from remit.pdp.config.validation import relation_prefix
from remit.store import relations

api = Api("Relations")
Batch = Annotated[list[Relation], Meta(max_length=10_000)]


class RelationChange(Input, frozen=True):
    add: Batch = []
    remove: Batch = []


class RelationQuery(Input, frozen=True):
    resource: str = ""
    subject: str = ""
    offset: Count = 0
    limit: Limit = 100


class RelationsChanged(Struct):
    added: int
    removed: int


def _prefix(visit: Visit, typed: str) -> str:
    pace()
    try:
        return relation_prefix(typed, visit.installation.home)
    except ValueError as error:
        raise HTTPException(400, f"{error}. Nothing was changed.") from None


def _spelled(visit: Visit, given: Iterable[Relation]) -> list[Relation]:
    return [replace(each, prefix=_prefix(visit, each.prefix)) for each in given]


@api.get("/relations", Right.SEE_ALL)
async def list_relations(visit: Visit, query: RelationQuery) -> list[Relation]:
    """List the relations that were added through this API.

    `resource` keeps those to it or to a prefix above it, and `subject` those that name that one.
    """
    line = lineage(_prefix(visit, query.resource)) if query.resource else None
    found = await relations.list_relations(visit.db, line, query.subject, query.offset, query.limit)
    return [replace(each, prefix=as_typed(each.prefix)) for each in found]


async def _describe(visit: Visit, body: RelationChange) -> Proposal:
    facts = {
        title: "\n".join(f"{r.subject}: {r.relation} of {r.prefix}" for r in _spelled(visit, given))
        for title, given in (("Add", body.add), ("Remove", body.remove))
        if given
    }
    return Proposal("change relations", facts)


@api.post("/relations", Right.CONFIGURE, _describe)
async def change_relations(visit: Visit, body: RelationChange) -> RelationsChanged:
    """Add and remove relations, all or nothing. The next call on any replica obeys the change.

    A subject is a person's id, or `group:` and a group's name.
    """
    add = await visit.compute(_spelled, visit, body.add)
    remove = await visit.compute(_spelled, visit, body.remove)
    if both := set(add).intersection(remove):
        raise HTTPException(400, f"A relation to {both.pop().prefix} is both added and removed.")
    for each in remove:
        stated = visit.config.relations.get(each.prefix)
        if stated and each.subject in stated.holders.get(each.relation, ()):
            message = f"The configuration states that relation to {each.prefix}. Remove it there."
            raise HTTPException(409, message)
    async with visit.site.paced():
        counts = await relations.change_relations(visit.db, visit.actor, add, remove)
    return RelationsChanged(*counts)
