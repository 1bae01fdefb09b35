"""From the holder of a token to the conversation that a call belongs to, and its workspace."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from remit.catalog.workspace import Workspace, can_be_workspace
from remit.errors import NotFound
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.host.projects import worktrees_in
from remit.host.rests import arrivals
from remit.pdp.delegation.lifetimes import prolonged
from remit.store import conversations
from remit.store.conversations import Conversation
from remit.store.delegations import get_delegation

# An expiry moves on in steps of this size, since each step is a record.
STEP = timedelta(hours=1)
MAX_REMEMBERED = 16_384


async def in_conversation(
    gateway: Gateway,
    caller: Caller,
    id_: str,
    project: str,
    folders: tuple[str, ...],
    joins: str = "",
    temporary: tuple[str, ...] = (),
    continues: tuple[str, ...] = (),
) -> Caller:
    """The folders count only if the conversation is new."""
    db, key = gateway.db, (caller.delegation, id_)
    if found := gateway.conversations.get(key):
        # Its session may have been pruned since.
        with suppress(NotFound):
            return await _entering(gateway, caller, found)
    found = await conversations.find(db, *key)
    if not found:
        if await gateway.has_ended(caller.session, caller.delegation):
            return caller
        where = Workspace(project, folders, temporary)
        found = await conversations.begin(db, *key, where, joins, continues)
    if len(gateway.conversations) >= MAX_REMEMBERED:
        gateway.conversations.clear()
    gateway.conversations[key] = found
    return await _entering(gateway, caller, found)


async def announce(gateway: Gateway, caller: Caller, id_: str, arguments: object) -> None:
    """An MCP request does not say which conversation sent it, but that one's hook saw it first."""
    await conversations.announce(gateway.db, caller.delegation, id_, _digest(gateway, arguments))


async def as_announced(gateway: Gateway, caller: Caller, arguments: dict[str, Any]) -> Caller:
    """For a call that came with a connection's token and names no conversation."""
    digest = _digest(gateway, arguments)
    found = await conversations.announcer(gateway.db, caller.delegation, digest)
    own = Conversation(caller.session, caller.project, caller.folders, caller.temporary)
    return await _entering(gateway, caller, found or own)


def in_session(caller: Caller, session: str) -> Caller:
    """`session` is the caller's own, or one of its conversations'."""
    if session in ("", caller.session):
        return caller
    arrivals.note_conversation(session, caller.session)
    return replace(caller, delegation=session, session=session)


def workspace_of(stated: Workspace, caller: Caller, added: tuple[str, ...]) -> Workspace:
    """An upstream's own folders, with the conversation's and those that the person added."""
    trees = worktrees_in(f"{caller.project}/.git") if caller.project else ()
    own = (each for each in caller.temporary if can_be_workspace(each, stated.homes))
    stated = replace(stated, temporary=tuple(dict.fromkeys((*stated.temporary, *own))))
    return stated.including((*caller.folders, *trees, *added), caller.project)


def _digest(gateway: Gateway, arguments: object) -> bytes:
    return gateway.db.keys.digest(msgspec.json.encode(arguments, order="sorted"))


async def _entering(gateway: Gateway, caller: Caller, found: Conversation) -> Caller:
    if caller.connection:
        now = datetime.now(UTC)
        connection = await get_delegation(gateway.db, caller.connection)
        if not connection.live(now):
            # The refusal should name the connection, which is what the person can renew.
            return caller
        agent = gateway.rulebook.config.agents.get(connection.agent)
        used = await get_delegation(gateway.db, found.session)
        if any(prolonged(connection, used, agent, now, STEP)):
            await conversations.prolong(gateway.db, connection.id, found.session, agent)
    caller = replace(
        caller, project=found.project, folders=found.folders, temporary=found.temporary
    )
    return in_session(caller, found.session)
