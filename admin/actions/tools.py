"""The tools that can be called today, counted as the Servers page counts them."""

from functools import partial

from msgspec import Struct

from remit.admin.actions.servers import all_servers
from remit.admin.site import Visit
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Person
from remit.pdp.config.rulebook import Rulebook, action_name

# By server, and then by the tool's full name.
Tools = dict[str, dict[str, Row]]


class Permitted(Struct):
    server: str
    accepted: int
    # For each tool, the highest tier at which a policy could permit a call.
    tools: dict[str, ActionTier]


async def accepted(visit: Visit) -> Tools:
    """A profile has rows for tools that a server may lack, and that nobody may have accepted."""
    found = {}
    for name, server in (await all_servers(visit)).items():
        names = server.named("accepted")
        if not server.discovered:
            names += (tool for tool in server.upstream.tools if tool != "*")
        found[name] = {action_name(name, tool): server.row(tool) for tool in names}
    return found


async def permitted(visit: Visit, person: Person) -> list[Permitted]:
    """An upper bound: what a rule asks of a particular call is taken to be met."""
    return await visit.compute(_permitted, await visit.rulebook(), person, await accepted(visit))


def _permitted(rulebook: Rulebook, person: Person, tools: Tools) -> list[Permitted]:
    found = []
    for server, rows in tools.items():
        tiers = partial(rulebook.permitted_tiers, person, server)
        highest = {name: tier for name, row in sorted(rows.items()) for tier in tiers(name, row)}
        found.append(Permitted(server, len(rows), highest))
    return found
