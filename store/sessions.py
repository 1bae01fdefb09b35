"""States as they are stored. A session's state comes with its delegations and open approvals."""

import secrets
from collections.abc import Collection

import msgspec
from msgspec import Struct

from remit.errors import NotFound
from remit.pdp.approvals.model import Approval, Question, Vote
from remit.pdp.delegation.grants import Chain, Delegation, Grant, chain_of
from remit.pdp.session.provenance import Traces
from remit.pdp.session.state import Counts, Resources, SessionState
from remit.store.database import Change, Database, Sql
from remit.store.long_columns import LongColumn, Row

DELEGATION_COLUMNS = (
    "id, session, parent, person, agent, bounds, created_at, expires_at, revoked_at,"
    " connection, project, folders, extends"
)
APPROVAL_COLUMNS = (
    "id, session, delegation, person, binding, state, standing, question, created_at, expires_at,"
    " settled_by, lasts, lasts_until, votes"
)
MAX_REMEMBERED_GRANT_CHARACTERS = 2**23
# The `book_entry` type: name, version, counts, resources, traces.
StateEntry = tuple[str, int, bytes, bytes | None, bytes | None]

_pack = msgspec.msgpack.Encoder().encode
_decode_votes = msgspec.json.Decoder(tuple[Vote, ...]).decode


class StoredState(Struct):
    name: str
    version: int
    state: SessionState
    delegations: dict[str, Delegation]
    # Its own that are open, rejected or standing, and its person's that last beyond a session.
    approvals: list[Approval]
    chains: dict[str, Chain] = {}

    def chain(self, leaf: str) -> Chain:
        if leaf not in self.chains:
            self.chains[leaf] = chain_of(self.delegations, leaf)
        return self.chains[leaf]

    def entry(self) -> StateEntry:
        state = self.state
        resources = _pack(state.resources) if state.resources_changed else None
        traces = _pack(state.traces) if state.traces_changed else None
        return self.name, self.version, _pack(state.counts), resources, traces

    def mark_stored(self) -> None:
        self.version += 1
        self.state.resources_changed = self.state.traces_changed = False


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


class _StoredGrant(Grant, frozen=True):
    """Its patterns were checked when it was made, which takes thirty times as long as reading."""

    tools: tuple[str, ...]


class _Grants(dict[str, Grant]):
    """By their text, since most sessions have the same few."""

    characters = 0

    def __missing__(self, text: str) -> Grant:
        self.characters += len(text)
        if self.characters > MAX_REMEMBERED_GRANT_CHARACTERS:
            self.characters = len(text)
            self.clear()
        stored = msgspec.json.decode(text, type=_StoredGrant)
        grant = self[text] = Grant(*msgspec.structs.astuple(stored))
        return grant


_grants = _Grants()
GRANTS = LongColumn("delegations", DELEGATION_COLUMNS, "bounds", _grants.__getitem__)
QUESTIONS = LongColumn(
    "approvals", APPROVAL_COLUMNS, "question", msgspec.json.Decoder(Question).decode
)


def delegation_from(row: Row, grant: Grant | None = None) -> Delegation:
    values = list(row)
    values[5], values[11] = grant or _grants[values[5]], tuple(values[11])
    return Delegation(*values)


def approval_from(row: Row, question: Question) -> Approval:
    """The row may have more columns at its end."""
    values = list(row[:14])
    values[7], values[13] = question, _decode_votes(values[13])
    return Approval(*values)


async def load_states(sql: Sql, names: Collection[str]) -> dict[str, StoredState]:
    """Those of the states that exist, read in one statement so that their parts agree."""
    rows = await sql.fetch(
        f"""
        SELECT name, version, counts, resources, traces,
            array(SELECT ({GRANTS.columns}) FROM delegations WHERE session = name),
            array(
                SELECT ({QUESTIONS.columns}) FROM approvals WHERE session = name
                AND (state IN ('pending', 'approved', 'rejected') OR standing)
                UNION ALL SELECT ({QUESTIONS.columns}) FROM approvals WHERE session = name
                AND state = 'refused'
                UNION ALL SELECT ({QUESTIONS.columns}) FROM approvals WHERE session <> name
                AND standing AND lasts = 'always'
                AND person = (SELECT person FROM delegations WHERE session = name AND id = name)
            )
        FROM books WHERE name = ANY($1)
        """,
        list(names),
    )
    found = {}
    for name, version, counts, resources, traces, delegations, approvals in rows:
        grants = await GRANTS.read(sql, delegations)
        found[name] = StoredState(
            name,
            version,
            SessionState(
                msgspec.msgpack.decode(counts, type=Counts) if counts else Counts(),
                msgspec.msgpack.decode(resources, type=Resources) if resources else Resources(),
                msgspec.msgpack.decode(traces, type=Traces) if traces else Traces(),
            ),
            {row[0]: delegation_from(row, grant) for row, grant in grants},
            [approval_from(*each) for each in await QUESTIONS.read(sql, approvals)],
        )
    return found


async def load_session(sql: Sql, session: str) -> StoredState:
    stored = (await load_states(sql, [session.replace("\0", "")])).get(session)
    if not stored or not stored.delegations:
        raise NotFound(f"There is no session {session!r}.")
    return stored


async def touch(db: Database, change: Change, sessions: Collection[str]) -> None:
    """Make every process read these sessions again before it admits another of their calls."""
    await change.connection.execute(
        "UPDATE books SET version = version + 1 WHERE name = ANY($1)", list(sessions)
    )
    await db.notices.send_each(change.connection, "session", sessions)


async def clear_history(db: Database, actor: str, session: str) -> None:
    async with db.change(actor) as change:
        stored = await load_session(change.connection, session)
        stored.state.clear_history()
        await change.connection.execute(
            "UPDATE books SET counts = $2, resources = $3, traces = $4 WHERE name = $1",
            session,
            *stored.entry()[2:],
        )
        await touch(db, change, [session])
        root = stored.delegations[session]
        change.record("history_cleared", session=session, person=root.person, agent=root.agent)
