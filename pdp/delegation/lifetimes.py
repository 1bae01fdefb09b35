"""How long connections, conversations and services' sessions go on."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from remit.errors import Refused
from remit.pdp.config.model import Agent
from remit.pdp.delegation.grants import Delegation
from remit.pdp.delegation.minting import root_expiry

MAX_DISUSE = timedelta(days=30)
# A conversation that rests longer leaves the list of live sessions, until it is taken up again.
RESTING = timedelta(hours=24)
# So each night's run has a session of its own, and a program that keeps running keeps one.
SERVICE_IDLE = timedelta(hours=2)


def disuse_limit(agent: Agent) -> timedelta | None:
    """How long a connection lasts after each use. None if the agent's sessions must be shorter."""
    return MAX_DISUSE if timedelta(hours=agent.max_session_hours) >= MAX_DISUSE else None


def as_connection(root: Delegation, agent: Agent, hours: float | None) -> Delegation:
    unused = None if hours else disuse_limit(agent)
    expires_at = root.created_at + unused if unused else root.expires_at
    return replace(root, connection=root.id, expires_at=expires_at, extends=bool(unused))


def conversation_of(connection: Delegation, id_: str, project: str, now: datetime) -> Delegation:
    root = replace(connection, id=id_, session=id_, project=project, extends=False)
    return replace(root, created_at=now, expires_at=min(connection.expires_at, now + RESTING))


def prolonged(
    connection: Delegation, used: Delegation, agent: Agent | None, now: datetime, step: timedelta
) -> Iterator[tuple[Delegation, datetime]]:
    """After a use, the new ends of a live connection and its conversation, if a `step` later."""
    end, unused = connection.expires_at, agent and connection.extends and disuse_limit(agent)
    if unused and end < now + unused - step:
        yield connection, (end := now + unused)
    is_live = not (used.is_connection or used.revoked_at)
    if is_live and used.expires_at < min(end, now + RESTING - step):
        yield used, min(end, now + RESTING)


def renewed_until(
    root: Delegation, agent: Agent | None, hours: float | None, now: datetime
) -> datetime:
    if root.parent or root.revoked_at or not agent:
        raise Refused("Only a session that has not been revoked can be renewed.")
    if root.connection and not root.is_connection:
        raise Refused("A conversation goes on for as long as its connection does. Renew that.")
    return root_expiry(agent, hours, now)


def service_expiry(root: Delegation, agent: Agent, now: datetime) -> datetime:
    """For a sign-in. That of an earlier session moves only once half its idle time has gone."""
    until = min(now + SERVICE_IDLE, root.created_at + timedelta(hours=agent.max_session_hours))
    is_due = root.expires_at < min(until, now + SERVICE_IDLE / 2)
    return until if is_due or root.created_at == now else root.expires_at
